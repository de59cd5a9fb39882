"""The folder of a generated package: comparing it, writing it, and building its kernels."""

from __future__ import annotations

import contextlib
import difflib
import errno
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from gradsmith_runtime.errors import BuildError, UndefinedSymbolError
from gradsmith_runtime.packages.package import MANIFEST
from gradsmith_runtime.toolchain import binaries, cuda
from gradsmith_runtime.toolchain.build import Progress, build_module
from gradsmith_runtime.toolchain.kernel_sources import kernel_sources

from .definitions.source import Text
from .definitions.spec import CBody
from .diagnostics import DefinitionError, Problem
from .emit.c_names import symbol_of
from .emit.package import stamp
from .plan import PackagePlan, UsageError
from .publishing import drafted

Files = Mapping[str, str]

_COMPILER_ERROR = re.compile(
    r"^(?:.*/)?(\w+\.c):(\d+):(\d+): (?:fatal )?error: (.*)$", re.MULTILINE
)
_C_WORD = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|\w+""", re.DOTALL)
_BODY_MARK = "    /* From the definition: */"
_BODY_INDENT = 4


def _present(folder: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        ignored = ("__pycache__", binaries.BUILD_FOLDER)
        folders[:] = sorted(name for name in folders if name not in ignored and name[0] != ".")
        for name in sorted(name for name in names if name[0] != "."):
            yield Path(parent, name).relative_to(folder).as_posix()


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


def _is_stamped(path: Path, name: str) -> bool:
    with path.open("rb") as file:
        return stamp(name).encode(errors="replace") in file.read(512)


def _ours(folder: Path) -> set[str]:
    """The files in `folder` that gradsmith wrote: those that bear its stamp or that it listed."""
    present = {name for name in _present(folder) if (folder / name).is_file()}
    ours = {name for name in present if _is_stamped(folder / name, name)}
    if MANIFEST in ours:
        # If it is damaged, as by a merge conflict, the stamps still tell.
        with contextlib.suppress(ValueError, KeyError, TypeError):
            ours |= present.intersection(json.loads(_read(folder / MANIFEST))["files"])
    return ours


def differences(files: Files, folder: Path) -> Iterator[str]:
    """The lines of a diff from what is in `folder` to what should be."""
    for name in sorted({*files, *_present(folder)}):
        if name in files:
            yield from diff(folder / name, files[name])
        else:
            yield f"{folder / name}: left over; the definitions do not generate this file\n"


def diff(path: Path, expected: str) -> Iterator[str]:
    if not path.is_file():
        yield f"{path}: missing\n"
        return
    old, new = _read(path).splitlines(keepends=True), expected.splitlines(keepends=True)
    for line in difflib.unified_diff(old, new, str(path), f"{path} (regenerated)"):
        yield line if line.endswith("\n") else f"{line}\n"


def check_writable(files: Files, folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file, not a folder")
    ours = _ours(folder)
    in_the_way = {(folder / name).parent for name in files if not (folder / name).parent.is_dir()}
    names = [*files, "ops.py"]  # which the folder `ops` would hide
    _refuse([*sorted(in_the_way), *(folder / name for name in names if name not in ours)])


def check_page_writable(path: Path) -> None:
    if not (path.is_file() and _is_stamped(path, path.name)):
        _refuse([path])


def _refuse(paths: Sequence[Path]) -> None:
    if foreign := [str(path) for path in paths if os.path.lexists(path)]:
        raise UsageError(
            f"gradsmith did not write {', '.join(foreign)}, and will not overwrite what is not its "
            "own. Move it, or send the output elsewhere."
        )


def write_package(
    files: Files,
    folder: Path,
    pages: Mapping[Path, str],
    binary: Path | None,
    cubins: Mapping[str, bytes] | None = None,
) -> int:
    """Writes what changed and removes what is no longer generated; returns how many sources."""
    check_writable(files, folder)
    obsolete = [folder / name for name in _ours(folder) - files.keys()]
    sources = changed({folder / name: text for name, text in files.items()} | dict(pages))
    built, outdated = _binary_changes(binary, cubins or {}, folder) if binary else ({}, [])
    try:
        with drafted(built | sources):
            _drop_cached_code([*obsolete, *sources])
            # Where names ignore case, an obsolete file can be the one that is about to be written.
            written = {str(path).lower() for path in sources}
            for path in obsolete:
                if str(path).lower() in written:
                    path.unlink(missing_ok=True)
        # Until the manifest is in place, the old package may need these.
        for path in (*obsolete, *outdated):
            if str(path).lower() not in written:
                path.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from None
    return len(obsolete) + len(sources)


def _drop_cached_code(paths: Sequence[Path]) -> None:
    """Python trusts its cache when a file keeps its size and its second."""
    for path in paths:
        for cached in (path.parent / "__pycache__").glob(f"{path.stem}.*.pyc"):
            cached.unlink(missing_ok=True)


def cannot_write(folder: Path, error: OSError) -> UsageError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return UsageError(f"cannot write {folder}: {error.strerror}. Make room, and try again.")
    return UsageError(f"cannot write {folder}: {error}. Choose a folder that you may write to.")


def changed(texts: Mapping[Path, str]) -> dict[Path, bytes]:
    """The files that do not yet hold their text."""
    return {
        path: text.encode()
        for path, text in texts.items()
        if not (path.exists() and _read(path) == text)
    }


def _binary_changes(
    binary: Path, cubins: Mapping[str, bytes], folder: Path
) -> tuple[dict[Path, bytes], list[Path]]:
    """What to write so that the package holds these, and the binaries of other sources."""
    builds = folder / binaries.BUILD_FOLDER
    module, sources, _ = binary.name.split("-", 2)
    outdated = set(builds.glob(f"{module}-*")) - set(builds.glob(f"{module}-{sources}-*"))
    files = {} if (builds / ".gitignore").exists() else {builds / ".gitignore": b"*\n"}
    outdated |= set(builds.glob("*.cubin"))
    for name, content in {binary.name: binary.read_bytes(), **cubins}.items():
        outdated.discard(target := builds / name)
        if not (target.exists() and target.read_bytes() == content):
            files[target] = content
    return files, sorted(outdated)


def build_cubins(
    read: Callable[[str], bytes], architectures: Sequence[str], progress: Progress | None = None
) -> dict[str, bytes]:
    """`read` takes a path in the package. Without `architectures`, it is for the GPUs present."""
    units = cuda.units_of(json.loads(read(MANIFEST)), read)
    from gradsmith_bridges.cuda import driver  # it brings in ml_dtypes, which is slow to import

    return cuda.cubins_of(units, architectures or driver.architectures(), progress)


def build_kernels(plan: PackagePlan, files: Files, progress: Progress | None = None) -> Path | None:
    """Compiles into the cache, away from the package, which a faulty C body must leave alone."""
    manifest = json.loads(files[MANIFEST])
    if not manifest["units"]:
        return None
    sources = kernel_sources(manifest, lambda path: files[path].encode())
    try:
        return build_module(sources, binaries.KERNELS_MODULE, progress)
    except BuildError as error:
        bodies = {
            f"{symbol_of(name)}.c": op.spec.body.text
            for name, op in plan.ops.items()
            if isinstance(op.spec.body, CBody)
        }
        if isinstance(error, UndefinedSymbolError):
            problems = list(_mentions(error, bodies.values()))
        else:
            problems = list(_located(error.compiler_output, bodies, files))
        if problems:
            raise DefinitionError(*problems) from None
        raise


def _mentions(error: UndefinedSymbolError, bodies: Iterable[Text]) -> Iterator[Problem]:
    """Where each hand-written body first names the symbol, outside comments and strings."""
    for text in bodies:
        for word in _C_WORD.finditer(text.value):
            if word[0] == error.symbol:
                yield Problem(text.place_of(word.start()), f"C: {error}")
                break


def _located(output: str, bodies: Mapping[str, Text], files: Files) -> Iterator[Problem]:
    """The compiler's errors in hand-written bodies, at their lines in the definitions."""
    ended = set()
    for name, line, column, message in _COMPILER_ERROR.findall(output):
        if name not in bodies or name in ended:
            continue
        lines = bodies[name].value.rstrip().splitlines(keepends=True)
        first = files[f"{binaries.SOURCE_FOLDER}/{name}"].split("\n").index(_BODY_MARK) + 2
        row = max(int(line) - first, 0)
        if row >= len(lines):  # an unclosed brace or statement shows only after the body
            offset = len("".join(lines)) - 1
            ended.add(name)
        else:
            within = min(max(int(column) - 1 - _BODY_INDENT, 0), len(lines[row].rstrip()) - 1)
            offset = len("".join(lines[:row])) + max(within, 0)
        yield Problem(bodies[name].place_of(offset), f"C: {message}")
