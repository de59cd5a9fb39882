"""A generated package, as the runtime sees it.

The manifest is read once, on import, and every file is checked against it. So what runs comes from
one run of `gradsmith generate`, even if a later run replaces the files or is cut short.
"""

from __future__ import annotations

import json
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import cache_from_source
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from ..launch import native
from ..toolchain.binaries import ABI_VERSION, other_abi
from ..toolchain.kernel_sources import kernel_sources
from .python_kernels import KernelRegistry

MANIFEST = "gradsmith.json"
CUDA_PLANS = "_frameworks/cuda.py"
FRAMEWORKS = ("torch", "jax")
# The parent of the packages that `load_ops` and `define_ops` make.
DEFINED = "gradsmith.defined"


class Package:
    def __init__(self, module: str, file: str, abi: int) -> None:
        """Takes the name and the file of the package's `ops` module."""
        self.root, self.folder = module.rpartition(".")[0], Path(file).parent.parent
        self.name = "defined_ops" if self.root.startswith(f"{DEFINED}.") else self.root
        if abi != ABI_VERSION:
            raise other_abi(self.name)
        try:
            manifest = json.loads((self.folder / MANIFEST).read_bytes())
            self.manifest: dict[str, Any] = manifest
            self.digest: str = manifest["definitions"]
            self.files: dict[str, str] = manifest["files"]
            self.sources = kernel_sources(manifest, lambda path: (self.folder / path).read_bytes())
        except (OSError, ValueError, KeyError, TypeError):
            raise self.mismatch(f"its {MANIFEST} is missing, damaged or out of date") from None
        self.registry = KernelRegistry(self.name)
        # A module, since Python looks up its attributes fastest.
        self.kernels: Any = ModuleType(f"{self.root}.kernels")
        if manifest["units"]:
            vars(self.kernels).update(native.load_kernels(self.folder, self.sources))

    def mismatch(self, reason: str) -> ImportError:
        return ImportError(
            f"the files of {self.name} do not belong together: {reason}. If it was generated again "
            "while this program ran, restart the program. Otherwise run `gradsmith generate`."
        )

    def check(self, path: str, digest: str) -> None:
        """Each module calls this first, with the digest that it was generated with."""
        if self.files.get(path) != digest:
            # Python trusts its cached code when a file keeps its size and its second.
            with suppress(OSError):
                Path(cache_from_source(str(self.folder / path))).unlink()
            raise self.mismatch(f"{path} is from another run of the generator")

    def export_ops(self) -> None:
        """Fills `ops.__all__`. Pickles name `ops`, whichever definition file an op is in."""
        ops = sys.modules[f"{self.root}.ops"]
        found = {name: op for name, op in vars(ops).items() if isinstance(op, FunctionType)}
        for op in found.values():
            op.__module__ = ops.__name__
        vars(ops)["__all__"] = sorted(found)

    def framework(self, name: str) -> ModuleType:
        """The package's `__getattr__`, which imports `torch` and `jax` when they are first used."""
        if name not in FRAMEWORKS:
            raise AttributeError(f"module {self.root!r} has no attribute {name!r}")
        return import_module(f"{self.root}.{name}")


def package_of(module: ModuleType) -> Package:
    """The package that a generated module belongs to."""
    package: Package = module._package
    return package
