"""Compiles a package's C into one extension module: units side by side, only those that changed."""

from __future__ import annotations

import _ctypes
import ctypes
import errno
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import BuildError, UndefinedSymbolError
from . import binaries
from .binaries import Sources
from .cache import in_cache, locked
from .cores import default_thread_count
from .drafts import draft_folder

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
_GLUE = "cffi-glue.c"
# The dynamic loader's words on Linux and on macOS.
_UNDEFINED = re.compile(r"(?:undefined symbol: |symbol not found in flat namespace '_)(\w+)")


class _Unit(NamedTuple):
    """One run of the compiler."""

    source: Path
    flags: tuple[str, ...]
    target: Path


class _Compiler:
    def __init__(self, level: str, cache: Path, drafts: Path) -> None:
        self.command = _words("CC") or ["cc"]
        found = shutil.which(self.command[0])
        if found is None:
            raise self._unusable("was not found")
        self.extra_flags = _words("GRADSMITH_CFLAGS")
        self.flags = (*_FLAGS, *level_flags(level))
        status = os.stat(found)
        self.identity = repr((self.command, self.extra_flags, status.st_size, status.st_mtime_ns))
        self.objects, self.drafts = cache / "objects", drafts
        self._started: list[subprocess.Popen[str]] = []
        self._starting, self._is_stopped = threading.Lock(), False

    def _unusable(self, why: str) -> BuildError:
        return BuildError(
            f"gradsmith needs a C compiler to build kernels, and {self.command[0]!r} {why}. "
            "Install gcc or clang, or set CC to one."
        )

    def unit(self, source: Path, flags: Sequence[str], *contents: bytes | str) -> _Unit:
        flags = (*self.flags, *flags)
        key = binaries.digest(*contents, self.identity, *flags)
        return _Unit(source, flags, self.objects / f"{key}.o")

    def _start(self, arguments: Sequence[str]) -> subprocess.Popen[str]:
        with self._starting:
            if self._is_stopped:
                raise BuildError("the build was stopped")
            try:
                process = subprocess.Popen(
                    [*self.command, *arguments],
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    encoding="utf-8",
                    errors="replace",
                    # Its scratch files go where they are cleared away if it is killed.
                    env={**os.environ, "LC_ALL": "C", "TMPDIR": str(self.drafts)},
                )
            except OSError as error:
                raise self._unusable(f"does not start ({error.strerror})") from None
            self._started.append(process)
            return process

    def stop(self) -> None:
        """Kills every run that is under way, and lets no other start."""
        with self._starting:
            self._is_stopped = True
        for process in self._started:
            if process.poll() is None:
                _kill(process)

    def run(self, arguments: Sequence[str], name: str) -> Path:
        """Returns a draft called `name`."""
        draft = self.drafts / name
        with self._start([*arguments, *self.extra_flags, "-o", str(draft)]) as process:
            try:
                _, said = process.communicate()
            except BaseException:
                self.stop()
                raise
        if process.returncode:
            for code in (errno.ENOSPC, errno.EDQUOT):
                if os.strerror(code) in said:
                    raise OSError(code, os.strerror(code))
            said = said or f"{self.command[0]} ended with status {process.returncode}.\n"
            raise BuildError(f"the C compiler failed on {name}:", said)
        if not draft.exists():
            raise self._unusable("wrote nothing")
        return draft

    def compile(self, unit: _Unit) -> None:
        if unit.source == self.drafts / _GLUE:
            _write_glue(unit.source)
        self.run([*unit.flags, "-c", str(unit.source)], unit.target.name).replace(unit.target)

    def link(self, units: Sequence[_Unit], name: str) -> Path:
        shared = (
            ["-bundle", "-undefined", "dynamic_lookup"] if sys.platform == "darwin" else ["-shared"]
        )
        objects = [str(unit.target) for unit in units]
        return self.run([*shared, *objects, "-pthread", "-lm", "-ldl"], name)


def _words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise BuildError(f"{variable} cannot be split into words: {error}") from None


def level_flags(level: str) -> tuple[str, ...]:
    base = ("-march=x86-64",) if binaries.is_x86() else ()  # a compiler's default may be higher
    return (*base, *binaries.X86_LEVELS.get(level, {}).values())


def _kill(process: subprocess.Popen[str]) -> None:
    """Kills a compiler with the programs that it started, which do the work."""
    with suppress(ImportError):  # a wheel is built without psutil
        import psutil

        with suppress(psutil.Error):
            driver = psutil.Process(process.pid)
            driver.suspend()  # or it could start another
            for child in driver.children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()
    process.kill()


def build_module(sources: Sources, module: str, progress: Progress | None = None) -> Path:
    """The cached binary of `sources`, for this CPU. It is built unless it is sound."""
    level = binaries.cpu_levels()[0]
    name = binaries.binary_name(module, sources.digest, level)

    def build(cache: Path) -> Path:
        target = cache / binaries.MODULES_FOLDER / name
        if not _is_sound(target):
            with locked(cache, name):
                if not _is_sound(target):
                    with draft_binary(sources, module, level, cache, progress) as draft:
                        draft.replace(target)
        binaries.mark_used(target)
        return target

    return in_cache(build)


@contextmanager
def draft_binary(
    sources: Sources, module: str, level: str, cache: Path, progress: Progress | None
) -> Iterator[Path]:
    """A newly linked binary, removed after the block. This CPU need not have the level."""
    name = binaries.binary_name(module, sources.digest, level)
    with draft_folder(cache / binaries.MODULES_FOLDER) as drafts:
        compiler = _Compiler(level, cache, drafts)
        units = _units(sources, module, compiler)
        for unit in units:
            binaries.mark_used(unit.target)
        missing = [unit for unit in units if not binaries.is_whole(unit.target)]
        _compile(compiler, missing, progress)
        try:
            draft = compiler.link(units, name)
        except BuildError:  # a cached object may be damaged in a way that only the linker sees
            _compile(compiler, [unit for unit in units if unit not in missing], progress)
            draft = compiler.link(units, name)
        if level in binaries.cpu_levels():
            _try_loading(draft)
        yield draft


def _try_loading(binary: Path) -> None:
    """The linker lets undefined names pass, since Python's own are known only on loading."""
    try:
        _ctypes.dlclose(ctypes.CDLL(str(binary), os.RTLD_NOW)._handle)
    except OSError as error:
        if undefined := _UNDEFINED.search(str(error)):
            raise UndefinedSymbolError(undefined[1]) from None
        if os.statvfs(binary).f_flag & getattr(os, "ST_NOEXEC", 0):
            raise OSError(errno.EACCES, "its file system is mounted noexec") from None
        raise BuildError("what the C compiler built cannot be loaded:", str(error)) from None


def _is_sound(binary: Path) -> bool:
    if not binaries.is_whole(binary):
        return False
    try:
        _try_loading(binary)
    except BuildError:
        return False
    return True


def _units(sources: Sources, module: str, compiler: _Compiler) -> list[_Unit]:
    # A private copy cannot change between being hashed and being compiled.
    folder, files = compiler.drafts / binaries.SOURCE_FOLDER, sources.read()
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    headers = binaries.digest(*(files[name] for name in sorted(files) if name.endswith(".h")))
    python = ("-isystem", sysconfig.get_path("include"))
    if module == binaries.CORE_MODULE:
        flags = ("-O3", *python, "-isystem", np.get_include())
        return [
            compiler.unit(folder / name, flags, files[name], headers, sys.version, np.__version__)
            for name in sorted(files)
            if name.endswith(".c")
        ]
    import _cffi_backend

    units = [
        compiler.unit(folder / name, flags, files[name], headers)
        for name, variants in json.loads(files["units.json"])["units"].items()
        for flags in variants
    ]
    glue = (_KERNEL_TABLE, _cffi_backend.__version__, sys.version)
    return [*units, compiler.unit(compiler.drafts / _GLUE, ("-O0", *python), *glue)]


def _write_glue(path: Path) -> None:
    """cffi's wrapper around the kernel table. It is the same for every package."""
    from cffi import FFI

    ffi = FFI()
    ffi.cdef(_KERNEL_TABLE)
    ffi.set_source(binaries.KERNELS_MODULE, _KERNEL_TABLE, compiler_verbose=False)
    with path.open("w", encoding="utf-8") as file:
        ffi.emit_c_code(file)  # type: ignore[arg-type]  # the stubs predate file objects


def _compile(compiler: _Compiler, units: Sequence[_Unit], progress: Progress | None) -> None:
    compiler.objects.mkdir(exist_ok=True)
    failures: dict[Path, str] = {}
    pool = ThreadPoolExecutor(default_thread_count())
    try:
        running = {pool.submit(compiler.compile, unit): unit for unit in units}
        for done, future in enumerate(as_completed(running), start=1):
            try:
                future.result()
            except BuildError as error:
                if not error.compiler_output:  # the compiler itself is at fault
                    raise
                failures.setdefault(running[future].source, error.compiler_output)
            if progress:
                progress(done, len(units))
    except BaseException:
        compiler.stop()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
    if failures:
        names = ", ".join(source.name for source in sorted(failures))
        output = "".join(dict.fromkeys(failures[source] for source in sorted(failures)))
        if re.search(r"fatal error: '?(Python|pyconfig)\.h", output):
            raise BuildError(
                "gradsmith needs Python's C headers to build kernels. Install them: the package is "
                "python3-dev on Debian and Ubuntu, and python3-devel on Fedora."
            )
        raise BuildError(f"the C compiler failed on {names}:", output)
