"""Loads the files of a generated package that serve all frameworks."""

from __future__ import annotations
import __future__

import sys
from importlib import import_module
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from gradsmith_runtime.packages.package import Package, package_of


def define_functions(module: str) -> ModuleType:
    """Runs the files of functions in `module`, which is the package's `torch` or `jax`."""
    package, namespace, exported = package_of(sys.modules[module]), vars(sys.modules[module]), []
    for path in _paths(package, "functions"):
        loader = SourceFileLoader(module, str(package.folder / path))
        code, defined = loader.get_code(module), dict[str, Any]()
        assert code
        exec(code, namespace, defined)
        exported += defined["__all__"]
        # An op of an earlier file may be called `annotations`.
        namespace |= {n: x for n, x in defined.items() if x is not __future__.annotations}
    namespace["__all__"] = sorted(exported)
    return sys.modules[module]


def rules_of(module: str) -> list[ModuleType]:
    """The modules of rules in the package that `module` belongs to."""
    package = package_of(sys.modules[module])
    names = (path.removesuffix(".py").replace("/", ".") for path in _paths(package, "rules"))
    return [import_module(f"{package.root}.{name}") for name in names]


def _paths(package: Package, kind: str) -> list[str]:
    paths = [p for p in package.files if p.startswith("_frameworks/") and p.endswith(f"{kind}.py")]
    for path in paths:
        if not (package.folder / path).exists():
            raise package.mismatch(f"{path} is missing")
    return paths
