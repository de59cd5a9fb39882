"""Starts processes that all have the same number of threads."""

import os
import subprocess
import sys
from collections.abc import Callable
from multiprocessing import Pipe
from typing import Self, TypeVar

from .settings import ROOT, TITLES, BenchmarkError

T = TypeVar("T")

_THREAD_VARIABLES = (
    "GRADSMITH_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def environment(threads: int) -> dict[str, str]:
    return {**os.environ, **dict.fromkeys(_THREAD_VARIABLES, str(threads)), "JAX_PLATFORMS": "cpu"}


class Worker:
    """A framework's own process. Calls block, so no two frameworks ever run at once."""

    def __init__(self, framework: str, threads: int) -> None:
        self._title = TITLES[framework]
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.worker", str(theirs.fileno()), str(threads)],
                cwd=ROOT,
                env=environment(threads),
                pass_fds=[theirs.fileno()],
                stdout=sys.__stderr__,  # keeps a framework's chatter out of the tables
            )

    def call(self, function: Callable[[], T]) -> T:
        """Calls a picklable function in the process."""
        result: T
        try:
            self._connection.send(function)
            result, failure = self._connection.recv()
        except (EOFError, ConnectionError):
            status = self._process.wait()
            raise BenchmarkError(f"the {self._title} process ended with status {status}") from None
        if failure:
            raise BenchmarkError(f"{self._title} failed:\n{failure}")
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            self._process.kill()
        self._connection.close()
        self._process.wait()
