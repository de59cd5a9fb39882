"""Builds and loads the kernels of stage_kernels.c."""

import functools
from pathlib import Path
from types import SimpleNamespace

from gradsmith_runtime.launch import native
from gradsmith_runtime.toolchain import binaries
from gradsmith_runtime.toolchain.kernel_sources import kernel_sources

SOURCE = Path(__file__).with_suffix(".c")
NAMES = ("picked", "slopes", "last", "product", "smallest")


@functools.cache
def stage_kernels():
    text = SOURCE.read_bytes()
    unit = {
        "flags": [["-O1", "-DGS_FLOAT32"], ["-O1", "-DGS_FLOAT64"]],
        "kernels": [f"{name}_float{bits}" for name in NAMES for bits in (32, 64)],
    }
    files = {f"csrc/{SOURCE.name}": binaries.digest(text)}
    sources = kernel_sources({"units": {SOURCE.name: unit}, "files": files}, lambda _: text)
    return SimpleNamespace(**native.load_kernels(SOURCE.parent, sources))


def costs(work=10.0, least_parts=1, most_parts=1000, stored_bytes=0, scratch_bytes=0):
    """The attributes of `picked` and `slopes` that follow the lengths."""
    return work, least_parts, most_parts, stored_bytes, scratch_bytes
