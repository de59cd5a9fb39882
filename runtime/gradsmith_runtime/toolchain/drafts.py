"""Files are written as drafts and published by rename, so that nobody sees half of one."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = ".gradsmith-drafts-"
_LOCK_SUFFIX = ".lock"
_ABANDONED_AFTER = 24 * 3600  # seconds


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A private folder in `parent`. Any that a killed process left there are removed first."""
    parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(parent)
    descriptor, lock = _new_lock(parent)
    try:
        lock.with_suffix("").mkdir(mode=0o700)
        yield lock.with_suffix("")
    finally:
        _remove(lock)
        os.close(descriptor)


def _host_prefix() -> str:
    return f"{_PREFIX}{zlib.crc32(os.fsencode(os.uname().nodename)):08x}-"


def _new_lock(parent: Path) -> tuple[int, Path]:
    """A writer locks a file beside its folder. NFS shares a file's lock, but not a folder's."""
    while True:
        descriptor, name = tempfile.mkstemp(_LOCK_SUFFIX, _host_prefix(), parent)
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        if os.path.exists(name):  # until it was locked, it looked abandoned
            return descriptor, Path(name)
        os.close(descriptor)


def _remove_abandoned(parent: Path) -> None:
    for path in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - _ABANDONED_AFTER:
                _remove(path.with_suffix(_LOCK_SUFFIX))
            # A mount option can keep every lock local, so another host's free lock proves nothing.
            elif path.suffix == _LOCK_SUFFIX and path.name.startswith(_host_prefix()):
                with path.open("r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove(path)


def _remove(lock: Path) -> None:
    shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
    with suppress(OSError):
        lock.unlink()
