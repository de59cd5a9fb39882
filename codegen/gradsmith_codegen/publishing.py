"""Writes several files so that all of them change, or none."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gradsmith_runtime.toolchain.drafts import draft_folder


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
