"""Modules that can be pickled, with their functions, and that are freed when they are dropped."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterable
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any, Self


class DefinedModule(ModuleType):
    """Like a function, it is its own copy."""

    __reducer__: Callable[[], tuple[Any, ...]]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.__reducer__()

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


class _ModuleName(str):
    """The `__module__` of an op.

    A function has no `__reduce__`: it is pickled as its own name and its module's. But from
    protocol 4 the module's name is pickled like any object, so it can bring the module along.
    """

    module: ModuleType

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.module, "__name__")


def make_picklable(module: ModuleType, reducer: Callable[[], tuple[Any, ...]]) -> None:
    module.__class__ = DefinedModule
    vars(module)["__reducer__"] = reducer
    name = _ModuleName(module.__name__)
    name.module = module
    for value in vars(module).values():
        if isinstance(value, FunctionType | type) and value.__module__ == name:
            line = vars(value).get("__firstlineno__")
            value.__module__ = name
            if line:  # Python 3.13 drops it here, and `inspect` then finds no source
                setattr(value, "__firstlineno__", line)  # noqa: B010


class _WeakModule(ModuleType):
    """Stands for a module in `sys.modules`, where pickle looks for it, without keeping it alive."""

    def __init__(self, module: ModuleType, successor: str) -> None:
        super().__init__(module.__name__)
        self.__target__, self.__successor__ = weakref.ref(module), successor
        self.__names__ = {name for name in vars(module) if not name.startswith("__")}

    def __getattr__(self, name: str) -> Any:
        module = self.__target__()
        if module is None and name in self.__names__:
            module = import_module(self.__successor__)
        return getattr(module, name)


def release(modules: Iterable[ModuleType], successor: str) -> None:
    """Lets a package and its parts be freed. After that, their names lead to `successor`."""
    for name, module in sys.modules.copy().items():
        if type(module) is _WeakModule and module.__target__() is None:
            sys.modules.pop(name, None)
    package, *parts = modules
    for module in (package, *parts):
        suffix = module.__name__.removeprefix(package.__name__)
        sys.modules[module.__name__] = _WeakModule(module, successor + suffix)
