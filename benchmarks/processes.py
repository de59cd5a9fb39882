"""Starts processes that all have the same number of threads."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from multiprocessing import Pipe
from pathlib import Path
from typing import Self, TypeVar

from .settings import BASELINE, GRADSMITH, ROOT, TITLES, BenchmarkError, Settings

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

    def __init__(self, framework: str, threads: int, checkout: Path | None = None) -> None:
        """With `checkout`, it imports gradsmith from there."""
        self._title, variables = TITLES[framework], environment(threads)
        if checkout:
            folders = {str(path.parent.parent) for path in checkout.glob("*/gradsmith*/py.typed")}
            variables["PYTHONPATH"] = os.pathsep.join(folders)
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.worker", str(theirs.fileno()), str(threads)],
                cwd=ROOT,
                env=variables,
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


@contextmanager
def workers_for(frameworks: Sequence[str], settings: Settings) -> Iterator[dict[str, Worker]]:
    checkouts = {GRADSMITH: None, BASELINE: settings.baseline} if settings.baseline else {}
    with ExitStack() as stack:
        yield {
            name: stack.enter_context(Worker(name, settings.threads, checkouts.get(name)))
            for name in checkouts or frameworks
        }


def framework_of(worker: str) -> str:
    return GRADSMITH if worker == BASELINE else worker
