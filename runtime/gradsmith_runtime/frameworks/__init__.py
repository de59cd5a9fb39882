"""Runs generated ops on the tensors of other frameworks. Its modules are imported on demand."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from types import ModuleType


def framework_modules(package: str) -> Callable[[str], ModuleType]:
    """The `__getattr__` of a generated package."""

    def find(name: str) -> ModuleType:
        if name not in ("torch", "jax"):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return import_module(f"{package}.{name}")

    return find
