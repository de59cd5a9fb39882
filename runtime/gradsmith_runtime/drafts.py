"""Files are written as drafts and published by rename, so that nobody sees half of one."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = ".gradsmith-draft-"


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A private folder in `parent`. Any that a killed process left there are removed first."""
    parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(parent, os.O_RDONLY)
    try:
        # Every writer shares a lock on the parent, so whoever gets it alone knows of no other.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for abandoned in parent.glob(f"{_PREFIX}*"):
                shutil.rmtree(abandoned, ignore_errors=True)
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        with tempfile.TemporaryDirectory(
            prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True
        ) as folder:
            yield Path(folder)
    finally:
        os.close(descriptor)


@contextmanager
def drafted(files: Mapping[Path, bytes]) -> Iterator[None]:
    """Writes all the drafts, runs the block, and publishes them. A full disk changes nothing."""
    parents = sorted({path.parent for path in files})
    new = {above for parent in parents for above in (parent, *parent.parents) if not above.exists()}
    try:
        with ExitStack() as stack:
            drafts = {parent: stack.enter_context(draft_folder(parent)) for parent in parents}
            for path, content in files.items():
                (drafts[path.parent] / path.name).write_bytes(content)
            yield
            for path in files:
                (drafts[path.parent] / path.name).replace(path)
    except BaseException:
        for folder in sorted(new, reverse=True):
            with suppress(OSError):
                folder.rmdir()
        raise


def publish(files: Mapping[Path, bytes]) -> None:
    with drafted(files):
        pass
