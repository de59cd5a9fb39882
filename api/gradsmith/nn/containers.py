"""Modules that hold a list of others, named "0", "1" and so on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Generic, Self, TypeVar, overload

from .module import Module

_Item = TypeVar("_Item", bound=Module)


class ModuleList(Module, Generic[_Item]):
    """A list whose modules belong to the model, as those in a plain list do not."""

    def __init__(self, modules: Iterable[_Item] = ()) -> None:
        self._length = 0
        self.extend(modules)

    def append(self, module: _Item) -> Self:
        self._put(self._length, module)
        self._length += 1
        return self

    def extend(self, modules: Iterable[_Item]) -> Self:
        for module in list(modules):
            self.append(module)
        return self

    def _put(self, position: int, module: _Item) -> None:
        if not isinstance(module, Module):
            raise TypeError(f"{type(self).__name__} holds modules, not {module!r}")
        setattr(self, str(position), module)

    def _position(self, index: int) -> int:
        if not -self._length <= index < self._length:
            raise IndexError(f"index {index} is out of range for {self._length} modules")
        return range(self._length)[index]

    def _part(self, modules: list[_Item]) -> ModuleList[_Item]:
        return ModuleList(modules)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[_Item]:
        return map(vars(self).__getitem__, map(str, range(self._length)))

    @overload
    def __getitem__(self, index: int) -> _Item: ...
    @overload
    def __getitem__(self, index: slice) -> ModuleList[_Item]: ...
    def __getitem__(self, index: int | slice) -> _Item | ModuleList[_Item]:
        if isinstance(index, slice):
            return self._part(list(self)[index])
        module: _Item = getattr(self, str(self._position(index)))
        return module

    def __setitem__(self, index: int, module: _Item) -> None:
        self._put(self._position(index), module)


class Sequential(ModuleList[Module]):
    """Passes its input through each module in turn."""

    def __init__(self, *modules: Module) -> None:
        super().__init__(modules)

    def _part(self, modules: list[Module]) -> Sequential:
        return Sequential(*modules)

    def forward(self, x: Any) -> Any:
        for module in self:
            x = module(x)
        return x
