"""Where compiled modules live, what they are called, and how they are loaded."""

from __future__ import annotations

import os
import struct
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import blake2b
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from .errors import BuildError

# Raised when what packages use of the runtime changes; see docs/compatibility.md.
ABI_VERSION = 2

SOURCE_FOLDER = "csrc"
BUILD_FOLDER = "_build"
MODULES_FOLDER = "modules"
CORE_MODULE = "_gradsmith_core"
KERNELS_MODULE = "_gradsmith_kernels"

BASELINE = "baseline"
# Best first: the features that NumPy must find for each level, and the flag that turns each on.
# -march=x86-64-v3 would also allow BMI2 and others, which NumPy does not report.
X86_LEVELS = {"x86-64-v3": {"AVX2": "-mavx2", "FMA3": "-mfma", "F16C": "-mf16c"}}

# Of a 64-bit ELF header: the start of its section table, and the size and number of entries.
_ELF_HEADER = struct.Struct("=40xQ10xHH2x")
_ELF_MAGIC = b"\x7fELF\x02"


def is_x86() -> bool:
    return os.uname().machine in ("x86_64", "amd64")


def all_levels() -> tuple[str, ...]:
    """The instruction sets of this architecture, best first. A wheel has a binary for each."""
    return (*(X86_LEVELS if is_x86() else ()), BASELINE)


def cpu_levels() -> tuple[str, ...]:
    """The instruction sets that may run here, best first."""
    features: dict[str, bool] = import_module("numpy._core._multiarray_umath").__cpu_features__
    levels = tuple(
        level for level in all_levels() if all(map(features.get, X86_LEVELS.get(level, ())))
    )
    highest = os.environ.get("GRADSMITH_CPU_LEVEL") or levels[0]
    if highest not in levels:
        raise ValueError(
            f"GRADSMITH_CPU_LEVEL is {highest!r}, but this CPU runs only: {', '.join(levels)}"
        )
    return levels[levels.index(highest) :]


def cache_folder() -> Path:
    if chosen := os.environ.get("GRADSMITH_CACHE"):
        return Path(chosen).absolute()
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gradsmith"
    except RuntimeError:
        raise BuildError(
            "there is no home folder to keep the build cache in. Set GRADSMITH_CACHE to a folder."
        ) from None


def mark_used(path: Path) -> None:
    """The cache drops first what was used longest ago."""
    with suppress(OSError):
        os.utime(path)


def digest(*parts: bytes | str) -> str:
    hashed = blake2b(digest_size=10)
    for part in parts:
        hashed.update(part.encode() if isinstance(part, str) else part)
        hashed.update(b"\0")
    return hashed.hexdigest()


class Sources(NamedTuple):
    """The C of one binary."""

    digest: str
    read: Callable[[], Mapping[str, bytes]]  # each file, by name


def build_digest(*sources: bytes | str) -> str:
    """Names a binary. A rebuilt one needs a new path, or the old code keeps running."""
    return digest(str(ABI_VERSION), os.environ.get("GRADSMITH_CFLAGS", ""), *sources)


def sources_in(package: Path) -> Sources:
    """Those of a package that is written by hand, and so has no manifest."""
    folder, files = os.path.join(package, SOURCE_FOLDER), {}
    for name in sorted(os.listdir(folder)):
        if name.endswith((".c", ".h", ".json")):
            with open(os.path.join(folder, name), "rb", buffering=0) as file:
                files[name] = file.read()
    return Sources(build_digest(*files, *files.values()), lambda: files)


def binary_name(module: str, sources: str, level: str) -> str:
    return f"{module}-{sources}-{level}{EXTENSION_SUFFIXES[0]}"


def is_whole(path: Path) -> bool:
    """Whether a binary or object file is there to its end. Loading a cut-off one can crash."""
    try:
        with open(path, "rb", buffering=0) as file:
            header = file.read(_ELF_HEADER.size)
            if len(header) < _ELF_HEADER.size or not any(header):
                return False
            if not header.startswith(_ELF_MAGIC):
                return True  # macOS checks a binary's length itself
            # The section table comes last. A power cut can leave zeros in its place.
            start, size, count = _ELF_HEADER.unpack(header)
            last = os.pread(file.fileno(), size, start + size * max(count - 1, 0))
            return len(last) == size and any(last)
    except (OSError, OverflowError):
        return False


def load_binary(package: Path, module: str, sources: Sources | None = None) -> ModuleType:
    """Loads the package's own binary, else the cached one, which is built if need be."""
    sources, levels = sources or sources_in(package), cpu_levels()
    faults = []
    for level in levels:
        shipped = package / BUILD_FOLDER / binary_name(module, sources.digest, level)
        if shipped.exists():
            try:
                loaded = _import_extension(module, shipped)
                break
            except ImportError as error:
                faults.append(f"{error}. Reinstall {package.name}, or generate it again.")
    else:
        try:
            loaded = _load_cached(package, module, sources, levels[0])
        except BuildError as error:
            if faults:
                raise BuildError(f"{faults[0]} Compiling another failed:", str(error)) from None
            raise
    for fault in faults:
        warnings.warn(f"{fault} Another binary is used instead.", stacklevel=1)
    return loaded


def _load_cached(package: Path, module: str, sources: Sources, level: str) -> ModuleType:
    cached = cache_folder() / MODULES_FOLDER / binary_name(module, sources.digest, level)
    with suppress(ImportError):
        loaded = _import_extension(module, cached)
        mark_used(cached)
        return loaded
    from .build import build_module

    try:
        files = sources.read()
    except (OSError, ValueError) as error:
        raise BuildError(
            f"the C sources of {package} are damaged: {error}. Reinstall it, or generate it again."
        ) from None
    return _import_extension(module, build_module(sources._replace(read=lambda: files), module))


def _import_extension(name: str, path: Path) -> ModuleType:
    if not is_whole(path):
        raise ImportError(f"{path} is cut off or cannot be read")
    loader = ExtensionFileLoader(name, str(path))
    spec = spec_from_loader(name, loader)
    assert spec is not None
    module = module_from_spec(spec)
    loader.exec_module(module)
    # Every package's binary has the same module name, so none may claim it.
    sys.modules.pop(name, None)
    return module
