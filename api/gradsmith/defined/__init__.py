"""The packages that `load_ops` and `define_ops` return. Pickles name this module.

Each call makes a package with separate bound kernels. It lives as long as it or one of its ops is
in use. A pickle of either carries the definitions, so any process can make the package again.
"""

from __future__ import annotations

import functools
import os
import sys
import uuid
import warnings
import weakref
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import Any

from gradsmith_codegen.digests import definitions_digest
from gradsmith_codegen.importing import cached_package, import_folder
from gradsmith_codegen.plan import PackagePlan, plan_package
from gradsmith_runtime.packages.package import FRAMEWORKS, package_of
from gradsmith_runtime.toolchain import binaries

from . import by_name
from .by_name import Definitions
from .kernels import Kernels, LeftBehind, portable
from .modules import DefinedModule, make_picklable, release

sys.meta_path.append(by_name.Finder())


@dataclass(eq=False)
class _Instance:
    """What one call made."""

    package: ModuleType
    definitions: Definitions
    kernels: Kernels = field(default_factory=dict)
    # Tells this instance, with these kernels, from every other in every process.
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)

    def bind_kernel(self, name: str, function: Callable[..., Any]) -> None:
        """Makes `function` the kernel that definitions call `name`."""
        package_of(self.package).registry.bind(name, function)
        self.kernels[name], self.identity = function, uuid.uuid4().hex

    def framework(self, name: str) -> ModuleType:
        if name not in FRAMEWORKS:
            raise AttributeError(f"module {self.package.__name__!r} has no attribute {name!r}")
        module = vars(self.package)[name] = _framework(self.definitions, name)
        return module

    def reduce(self) -> tuple[Any, ...]:
        state = self.identity, portable(self.kernels)
        return _restore, (self.definitions, self.identity), state, None, None, _rebind


_instances: weakref.WeakValueDictionary[str, _Instance] = weakref.WeakValueDictionary()


def define(
    files: Iterable[tuple[str, bytes | str]], skip: Collection[str], has_cuda: bool
) -> ModuleType:
    given = list(files)
    plan = plan_package(given, skip)
    for warning in plan.warnings:
        warnings.warn(str(warning), stacklevel=3)
    named = tuple((os.path.basename(path), text) for path, text in given)
    digest = (
        binaries.digest(definitions_digest(plan), "cuda") if has_cuda else definitions_digest(plan)
    )
    return _instantiate(Definitions(digest, named, tuple(skip), has_cuda), plan)


def _instantiate(definitions: Definitions, plan: PackagePlan) -> ModuleType:
    name = f"{definitions.module}_{uuid.uuid4().hex[:12]}"
    package = import_folder(cached_package(plan, definitions.has_cuda), name)
    by_name.remember(definitions)
    instance = _instances[name] = _Instance(package, definitions)
    vars(package).update(bind_kernel=instance.bind_kernel, __getattr__=instance.framework)
    make_picklable(package, instance.reduce)
    parts = [module for key, module in list(sys.modules.items()) if key.startswith(f"{name}.")]
    for part in parts:
        parent, _, last = part.__name__.rpartition(".")
        make_picklable(part, functools.partial(_as_attribute, sys.modules[parent], last))
    release([package, *parts], successor=definitions.module)
    return package


def _as_attribute(parent: ModuleType, name: str) -> tuple[Any, ...]:
    return getattr, (parent, name)


def _alive() -> list[_Instance]:
    """Those that are still in use."""
    return [instance for ref in _instances.valuerefs() if (instance := ref())]


def _restore(definitions: Definitions, identity: str) -> ModuleType:
    found = (instance.package for instance in _alive() if instance.identity == identity)
    return next(found, None) or _instantiate(definitions, definitions.plan())


def _rebind(package: ModuleType, state: tuple[str, Kernels]) -> None:
    instance, (identity, kernels) = _instances[package.__name__], state
    if instance.identity != identity:
        for name, function in kernels.items():
            instance.bind_kernel(name, _bound_here(instance, name, function))
        instance.identity = identity


def _bound_here(instance: _Instance, name: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
    """A spawned worker binds its parent's lambdas again as it imports the main module."""
    if isinstance(kernel, LeftBehind):
        for other in _alive():
            is_same = other.definitions.digest == instance.definitions.digest
            if is_same and kernel.stands_for(other.kernels.get(name)):
                return other.kernels[name]
    return kernel


def _framework(definitions: Definitions, name: str) -> ModuleType:
    """All instances share these, which stay registered with the framework and call no Python."""
    module = sys.modules.get(f"{definitions.module}.{name}")
    if not isinstance(module, DefinedModule):
        by_name.remember(definitions)
        module = import_module(f"{definitions.module}.{name}")
        make_picklable(module, lambda: (_framework, (definitions, name)))
    return module
