"""Writing to the build cache: locks, its size, and what stands in when it cannot be written."""

from __future__ import annotations

import atexit
import fcntl
import functools
import os
import re
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from ..errors import BuildError
from . import binaries

_Result = TypeVar("_Result")

SIZE_LIMIT = 500 * 2**20
# In seconds. What was used so lately may be in use, and the cache is measured no more often.
_RECENT = 3600
_SECTIONS = (binaries.MODULES_FOLDER, "objects", "packages", "locks")
# GRADSMITH_CACHE may name a folder that holds other things too.
_OUR_NAME = re.compile(r"_gradsmith_\w+-[0-9a-f]{20}-.+|[0-9a-f]{20}(\.[co])?")


def in_cache(work: Callable[[Path], _Result]) -> _Result:
    """Runs `work` on the cache or, if that is full or read-only, on a temporary folder."""
    cache = binaries.cache_folder()
    try:
        _prune(cache)
        return work(cache)
    except OSError as error:
        fault = f"the build cache {cache} cannot be used ({error.strerror or error})"
    advice = "Make room in it, or set GRADSMITH_CACHE to a folder that you may write to."
    try:
        result = work(_stand_in(os.getpid()))
    except OSError as error:
        raise BuildError(
            f"{fault}, nor can a temporary folder ({error.strerror or error}). {advice}"
        ) from error
    warnings.warn(f"{fault}, so each process compiles anew. {advice}", stacklevel=1)
    return result


@functools.cache
def _stand_in(owner: int) -> Path:
    folder = tempfile.mkdtemp(prefix="gradsmith-")

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # a forked child inherits this function
            shutil.rmtree(folder, ignore_errors=True)

    return Path(folder)


@contextmanager
def locked(cache: Path, name: str) -> Iterator[None]:
    """Only spares repeated work; no result depends on it. The OS drops it if its holder dies."""
    path = cache / "locks" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough after a fork
                path.unlink()


def _prune(cache: Path) -> None:
    """Removes what was used longest ago, until the rest fits in SIZE_LIMIT."""
    stamp, lately = cache / ".gradsmith-pruned", time.time() - _RECENT
    with suppress(OSError):  # no cache yet, a read-only one, or another process at the same job
        if stamp.exists() and stamp.stat().st_mtime > lately:
            return
        total = 0
        for used, size, path in sorted(_entries(cache), reverse=True):
            total += size
            if total > SIZE_LIMIT and used < lately:
                if path.is_dir():
                    shutil.rmtree(path, ignore_errors=True)
                else:
                    path.unlink(missing_ok=True)
        stamp.touch()


def _entries(cache: Path) -> Iterator[tuple[float, int, Path]]:
    for section in _SECTIONS:
        for path in (cache / section).glob("*"):
            if _OUR_NAME.fullmatch(path.name):
                with suppress(FileNotFoundError):
                    parts = path.rglob("*") if path.is_dir() else [path]
                    yield path.stat().st_mtime, sum(part.stat().st_size for part in parts), path
