"""Compiles a package's C into one extension module: units side by side, only those that changed."""

from __future__ import annotations

import fcntl
import io
import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from . import binaries
from .errors import BuildError

Progress = Callable[[int, int], None]

# No -ffast-math and no contraction: a formula gives the IEEE result of what was written.
_FLAGS = (
    "-std=gnu11",
    "-fPIC",
    "-fvisibility=hidden",
    "-fwrapv",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-ffp-contract=off",
    "-Werror=implicit-function-declaration",
)
_KERNEL_TABLE = "const void *gs_kernel_table(void);"


@dataclass(frozen=True)
class _Unit:
    """One run of the compiler."""

    source: Path
    flags: tuple[str, ...]
    target: Path


class _Compiler:
    def __init__(self, level: str) -> None:
        self.command = shlex.split(os.environ.get("CC") or "cc")
        found = shutil.which(self.command[0])
        if found is None:
            raise BuildError(
                f"gradsmith needs a C compiler to build kernels, and {self.command[0]!r} was not "
                "found. Install gcc or clang, or set CC to one."
            )
        self.extra_flags = shlex.split(os.environ.get("GRADSMITH_CFLAGS", ""))
        level_flags = () if level == binaries.BASELINE else (f"-march={level}",)
        self.flags = (*_FLAGS, *level_flags)
        status = os.stat(found)
        self.identity = repr((self.command, self.extra_flags, status.st_size, status.st_mtime_ns))

    def unit(self, source: Path, flags: Sequence[str], depends_on: str) -> _Unit:
        flags = (*self.flags, *flags)
        key = binaries.digest(source.read_bytes(), depends_on, self.identity, *flags)
        return _Unit(source, flags, binaries.cache_folder() / "objects" / f"{key}.o")

    def run(self, arguments: Sequence[str], target: Path, what: str) -> None:
        with published(target) as draft:
            done = subprocess.run(
                [*self.command, *arguments, *self.extra_flags, "-o", str(draft)],
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                env={**os.environ, "LC_ALL": "C"},
                check=False,
            )
            if done.returncode:
                raise BuildError(f"the C compiler failed on {what}:", done.stderr)

    def compile(self, unit: _Unit) -> None:
        self.run([*unit.flags, "-c", str(unit.source)], unit.target, str(unit.source))

    def link(self, units: Sequence[_Unit], target: Path) -> None:
        shared = (
            ["-bundle", "-undefined", "dynamic_lookup"] if sys.platform == "darwin" else ["-shared"]
        )
        objects = [str(unit.target) for unit in units]
        self.run([*shared, *objects, "-pthread", "-lm", "-ldl"], target, target.name)


def build_module(
    package: Path, module: str, folder: Path, progress: Progress | None = None
) -> Path:
    """Builds the C of `package` into `folder`, unless it is there, and returns the binary."""
    level = binaries.cpu_levels()[0]
    target = folder / binaries.binary_name(module, binaries.source_digest(package), level)
    try:
        with _locked(binaries.cache_folder() / "locks" / target.name):
            if not target.exists():
                compiler = _Compiler(level)
                sources = package / binaries.SOURCE_FOLDER
                find_units = _core_units if module == binaries.CORE_MODULE else _kernel_units
                units = find_units(sources, compiler)
                _compile_missing(compiler, units, progress)
                compiler.link(units, target)
    except OSError as error:
        raise BuildError(
            f"could not build the kernels of {package.name}: {error}. "
            "GRADSMITH_CACHE chooses another folder for the build cache."
        ) from error
    return target


def _headers_digest(sources: Path) -> str:
    return binaries.digest(*(header.read_bytes() for header in sorted(sources.glob("*.h"))))


def _python_flags() -> tuple[str, ...]:
    return ("-isystem", sysconfig.get_path("include"))


def _core_units(sources: Path, compiler: _Compiler) -> list[_Unit]:
    flags = ("-O3", *_python_flags(), "-isystem", np.get_include())
    depends_on = _headers_digest(sources) + sys.version
    return [compiler.unit(source, flags, depends_on) for source in sorted(sources.glob("*.c"))]


def _kernel_units(sources: Path, compiler: _Compiler) -> list[_Unit]:
    headers = _headers_digest(sources)
    listed: dict[str, list[list[str]]] = json.loads((sources / "units.json").read_bytes())["units"]
    units = [
        compiler.unit(sources / name, flags, headers)
        for name, variants in listed.items()
        for flags in variants
    ]
    return [*units, compiler.unit(_cffi_glue(), ("-O0", *_python_flags()), sys.version)]


def _cffi_glue() -> Path:
    """cffi's wrapper around the kernel table. It is the same for every package."""
    import _cffi_backend

    name = binaries.digest(_KERNEL_TABLE, _cffi_backend.__version__)
    path = binaries.cache_folder() / "objects" / f"{name}.c"
    if not path.exists():
        from cffi import FFI

        ffi = FFI()
        ffi.cdef(_KERNEL_TABLE)
        ffi.set_source(binaries.KERNELS_MODULE, _KERNEL_TABLE, compiler_verbose=False)
        text = io.StringIO()
        ffi.emit_c_code(text)  # type: ignore[arg-type]  # the stubs predate file objects
        with published(path) as draft:
            draft.write_text(text.getvalue(), encoding="utf-8")
    return path


def _compile_missing(
    compiler: _Compiler, units: Sequence[_Unit], progress: Progress | None
) -> None:
    missing = [unit for unit in units if not unit.target.exists()]
    failures: dict[Path, BuildError] = {}
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        running = {pool.submit(compiler.compile, unit): unit for unit in missing}
        for done, future in enumerate(as_completed(running), start=1):
            try:
                future.result()
            except BuildError as error:
                failures.setdefault(running[future].source, error)
            if progress:
                progress(done, len(missing))
    finally:
        pool.shutdown(cancel_futures=True)
    if failures:
        names = ", ".join(source.name for source in sorted(failures))
        output = "".join(failures[source].compiler_output for source in sorted(failures))
        raise BuildError(f"the C compiler failed on {names}:", output)


@contextmanager
def published(target: Path) -> Iterator[Path]:
    """A path to write to, renamed to `target` on success: nobody sees half a file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".draft-") as folder:
        draft = Path(folder, target.name)
        yield draft
        draft.replace(target)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The OS drops this lock when its holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
