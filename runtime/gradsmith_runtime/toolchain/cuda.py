"""Compiles a package's CUDA into cubins, with NVRTC."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import BuildError
from . import binaries
from .build import Progress
from .cache import in_cache
from .drafts import draft_folder
from .kernel_sources import headers

SOURCE_FOLDER = "cuda"
INCLUDE = Path(__file__).with_name("include") / "cuda"

_INSTALL = "pip install 'gradsmith[cuda]'"
# A formula gives the IEEE result of what was written, as on a CPU.
_OPTIONS = ("-std=c++20", "-default-device", "-fmad=false", "-w", "--ptxas-options=-v")
_PROGRAM_TABLE = ((32, 40), (54, 56), (56, 58))  # in the ELF header: its start, item size and count
_C_LIBRARY = ("stdint.h", "stdbool.h", "string.h")


class Unit(NamedTuple):
    """One op's source, for one dtype."""

    name: str  # of its file, without the suffix
    dtype: str
    source_digest: str
    read: Callable[[], bytes]

    def digest(self, *others: str) -> str:
        return binaries.digest(self.source_digest, self.dtype, _headers_digest(), *others)

    def cubin_name(self, architecture: str) -> str:
        return f"{self.name}-{self.dtype}-{self.digest()}-{architecture}.cubin"

    def source(self) -> bytes:
        content = self.read().replace(b"\r\n", b"\n")
        if binaries.digest(content) != self.source_digest:
            raise BuildError(
                f"{self.name}.cu was changed since it was generated. Generate it again."
            )
        return content


def units_of(manifest: Mapping[str, Any], read: Callable[[str], bytes]) -> Iterator[Unit]:
    """`read` takes a path inside the package."""
    for name, dtypes in manifest.get("cuda", {}).items():
        path = f"{SOURCE_FOLDER}/{name}.cu"
        for dtype in dtypes:
            yield Unit(name, dtype, manifest["files"][path], functools.partial(read, path))


@functools.cache
def cuda_headers() -> dict[str, bytes]:
    """Those of the CPU, except where the GPU has one of the same name."""
    return headers() | {path.name: path.read_bytes() for path in sorted(INCLUDE.glob("gs_*.h"))}


@functools.cache
def _headers_digest() -> str:
    return binaries.digest(*cuda_headers().values(), *_OPTIONS)


def bindings(name: str) -> Any:
    try:
        return import_module(f"cuda.bindings.{name}")
    except ImportError:
        raise BuildError(f"CUDA kernels need NVIDIA's bindings: {_INSTALL}") from None


@functools.cache
def _nvrtc() -> Any:
    nvrtc = bindings("nvrtc")
    try:
        nvrtc.nvrtcVersion()
    except (RuntimeError, OSError):
        raise BuildError(f"compiling CUDA kernels needs NVRTC: {_INSTALL}") from None
    return nvrtc


def compile_unit(unit: Unit, architecture: str) -> tuple[bytes, str]:
    """The cubin, and what the compiler said of each kernel's registers and spills."""
    nvrtc = _nvrtc()
    known = [f"sm_{number}" for number in nvrtc.nvrtcGetSupportedArchs()[1]]
    if architecture not in known:
        raise BuildError(f"this NVRTC cannot compile for {architecture}, only {', '.join(known)}.")
    files = cuda_headers() | dict.fromkeys(_C_LIBRARY, (INCLUDE / "nvrtc_library.h").read_bytes())
    names = [name.encode() for name in files]
    _, program = nvrtc.nvrtcCreateProgram(
        unit.source(), f"{unit.name}.cu".encode(), len(files), list(files.values()), names
    )
    options = [*_OPTIONS, f"-arch={architecture}", f"-DGS_{unit.dtype.upper()}"]
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [x.encode() for x in options])
        log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        said = log.rstrip(b"\0").decode(errors="replace")
        if status:
            raise BuildError(f"NVRTC failed on {unit.name}.cu:", said)
        cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, cubin)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    return bytes(cubin), said


def cubin_of(unit: Unit, architecture: str, package: Path | None = None) -> bytes:
    """The package's own, else the cached one, which is compiled if need be."""
    name = unit.cubin_name(architecture)
    if package and _is_whole(shipped := package / binaries.BUILD_FOLDER / name):
        return shipped.read_bytes()

    def build(cache: Path) -> Path:
        target = cache / binaries.MODULES_FOLDER / name
        if not _is_whole(target):
            with draft_folder(target.parent) as drafts:
                (drafts / name).write_bytes(compile_unit(unit, architecture)[0])
                (drafts / name).replace(target)
        binaries.mark_used(target)
        return target

    return in_cache(build).read_bytes()


def cubins_of(
    units: Iterable[Unit], architectures: Sequence[str], progress: Progress | None = None
) -> dict[str, bytes]:
    """By the names that they have in a package."""
    jobs, made = list(itertools.product(units, architectures)), {}
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        for (unit, name), cubin in zip(
            jobs, pool.map(lambda job: cubin_of(*job), jobs), strict=True
        ):
            made[unit.cubin_name(name)] = cubin
            if progress:
                progress(len(made), len(jobs))
    finally:
        pool.shutdown(cancel_futures=True)
    return made


def _is_whole(cubin: Path) -> bool:
    """The driver takes no length. A cubin ends with its program headers."""
    if not binaries.is_whole(cubin):
        return False
    content = cubin.read_bytes()
    start, size, count = (int.from_bytes(content[a:b], "little") for a, b in _PROGRAM_TABLE)
    return len(content) >= start + size * count
