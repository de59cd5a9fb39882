"""Stands in for the driver: compiles CUDA source as C++, and runs it on the CPU."""

from __future__ import annotations

import ctypes
import functools
import os
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from gradsmith_runtime.errors import BuildError
from gradsmith_runtime.launch.native import Array
from gradsmith_runtime.packages.package import Package
from gradsmith_runtime.toolchain import binaries
from gradsmith_runtime.toolchain.cache import in_cache
from gradsmith_runtime.toolchain.cuda import INCLUDE, Unit, cuda_headers
from gradsmith_runtime.toolchain.drafts import draft_folder

from .kernels import Prepared

_FLAGS = ("-O1", "-w", "-fPIC", "-shared", "-ffp-contract=off", "-fno-strict-aliasing")


def _library(files: Mapping[str, bytes], main: str, *flags: str) -> Path:
    command = shlex.split(os.environ.get("CXX") or "c++")
    command += [*_FLAGS, *flags, main, *shlex.split(os.environ.get("GRADSMITH_CFLAGS", ""))]
    name = f"emulated-{binaries.digest(*files.values(), *command)}.so"

    def build(cache: Path) -> Path:
        target = cache / binaries.MODULES_FOLDER / name
        if not binaries.is_whole(target):
            with draft_folder(target.parent) as drafts:
                for path, content in files.items():
                    (drafts / path).write_bytes(content)
                try:
                    done = subprocess.run([*command, "-o", name], cwd=drafts, capture_output=True)
                except FileNotFoundError:
                    raise BuildError(
                        "emulating CUDA needs a C++ compiler. Install g++, or set CXX."
                    ) from None
                if done.returncode:
                    said = done.stderr.decode(errors="replace")
                    raise BuildError(f"the C++ compiler failed on {main}:", said)
                (drafts / name).replace(target)
        binaries.mark_used(target)
        return target

    return in_cache(build)


def _address(library: ctypes.CDLL, name: str) -> int:
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


class Emulator:
    architecture = "emulated"

    def __init__(self) -> None:
        source = {"emulator.c": (INCLUDE / "emulator.c").read_bytes()}
        library = ctypes.CDLL(str(_library(source, "emulator.c", "-xc")), os.RTLD_GLOBAL)
        self.launcher = _address(library, "gs_launch_kernel")
        self.driver = self

    def load(self, unit: Unit, package: Package) -> Callable[[str], int]:
        main = f"{unit.name}.cu"
        files = cuda_headers() | {main: unit.source()}
        path = _library(files, main, "-std=gnu++20", f"-DGS_{unit.dtype.upper()}", "-xc++")
        return functools.partial(_address, ctypes.CDLL(str(path)))

    def run_on_copies(self, prepared: Prepared, buffers: Sequence[Array]) -> None:
        prepared.run([buffer.ctypes.data for buffer in buffers], 0)


emulator = functools.cache(Emulator)
