"""Where compiled modules live, what they are called, and how they are loaded."""

from __future__ import annotations

import os
import sys
from hashlib import blake2b
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

# Raised whenever generated packages of the previous version could no longer run.
ABI_VERSION = 1

SOURCE_FOLDER = "csrc"
BUILD_FOLDER = "_build"
CORE_MODULE = "_gradsmith_core"
KERNELS_MODULE = "_gradsmith_kernels"

BASELINE = "baseline"
_X86_V3 = "x86-64-v3"
_X86_V3_FEATURES = ("AVX2", "FMA3", "F16C")


def cpu_levels() -> tuple[str, ...]:
    """The instruction sets that may run here, best first."""
    features: dict[str, bool] = import_module("numpy._core._multiarray_umath").__cpu_features__
    levels = (_X86_V3, BASELINE) if all(map(features.get, _X86_V3_FEATURES)) else (BASELINE,)
    highest = os.environ.get("GRADSMITH_CPU_LEVEL") or levels[0]
    if highest not in levels:
        raise ValueError(
            f"GRADSMITH_CPU_LEVEL is {highest!r}, but this CPU runs only: {', '.join(levels)}"
        )
    return levels[levels.index(highest) :]


def cache_folder() -> Path:
    if chosen := os.environ.get("GRADSMITH_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gradsmith"


def digest(*parts: bytes | str) -> str:
    hashed = blake2b(digest_size=10)
    for part in parts:
        hashed.update(part.encode() if isinstance(part, str) else part)
        hashed.update(b"\0")
    return hashed.hexdigest()


def source_digest(package: Path) -> str:
    """Names a package's binary. A rebuilt one needs a new path, or the old code keeps running."""
    folder = os.path.join(package, SOURCE_FOLDER)
    parts: list[bytes | str] = [str(ABI_VERSION), os.environ.get("GRADSMITH_CFLAGS", "")]
    for name in sorted(os.listdir(folder)):
        if name.endswith((".c", ".h", ".json")):
            with open(os.path.join(folder, name), "rb", buffering=0) as file:
                parts += name, file.read()
    return digest(*parts)


def binary_name(module: str, sources: str, level: str) -> str:
    return f"{module}-{sources}-{level}{EXTENSION_SUFFIXES[0]}"


def load_binary(package: Path, module: str) -> ModuleType:
    """Loads the package's own binary, else the cached one, which is built if it is missing."""
    sources, levels = source_digest(package), cpu_levels()
    for level in levels:
        shipped = package / BUILD_FOLDER / binary_name(module, sources, level)
        if shipped.exists():
            return _import_extension(module, shipped)
    cached = cache_folder() / "modules" / binary_name(module, sources, levels[0])
    if not cached.exists():
        from .build import build_module

        build_module(package, module, cached.parent)
    return _import_extension(module, cached)


def _import_extension(name: str, path: Path) -> ModuleType:
    loader = ExtensionFileLoader(name, str(path))
    spec = spec_from_loader(name, loader)
    assert spec is not None
    module = module_from_spec(spec)
    loader.exec_module(module)
    # Every package's binary has the same module name, so none may claim it.
    sys.modules.pop(name, None)
    return module
