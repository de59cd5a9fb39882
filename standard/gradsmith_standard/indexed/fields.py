"""Tensors whose axes have names, so that they broadcast as the terms of a formula do."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .arithmetic import Arithmetic

# A Field, or a Python number if only lengths and attributes decide it.
Value = Any
CONDITION, INTEGER, REAL = range(3)

_serials = itertools.count()


class Axis:
    """That of an index, or an outer one. Every field has its axes in the order of their making."""

    def __init__(self, length: int) -> None:
        self.length, self.serial = length, next(_serials)


def in_order(axes: Iterable[Axis]) -> list[Axis]:
    return sorted(set(axes), key=lambda axis: axis.serial)


def axes_of(*values: Value) -> list[Axis]:
    return in_order(axis for value in values for axis in getattr(value, "axes", ()))


def without(axes: Iterable[Axis], others: Sequence[Axis]) -> list[Axis]:
    return [axis for axis in axes if axis not in others]


def lengths(axes: Iterable[Axis]) -> tuple[int, ...]:
    return tuple([axis.length for axis in axes])


def is_empty(axes: Iterable[Axis]) -> bool:
    return any(axis.length == 0 for axis in axes)


def _operator(name: str, is_reflected: bool = False) -> Callable[[Field, Value], Any]:
    if is_reflected:
        return lambda self, other: getattr(self.xp, name)(other, self)
    return lambda self, other: getattr(self.xp, name)(self, other)


class Field:
    """A value at each combination of some indices. It is the same along any other axis."""

    def __init__(self, xp: Arithmetic, tensor: Any, axes: Sequence[Axis] = ()) -> None:
        self.xp, self.axes = xp, in_order(axes)
        self.tensor = self._permuted(tensor, axes, self.axes)

    def _permuted(self, tensor: Any, old: Sequence[Axis], new: Sequence[Axis]) -> Any:
        if list(old) == list(new):
            return tensor
        return self.xp.backend.ops.permute_dims(tensor, tuple(map(old.index, new)))

    def along(self, axes: Sequence[Axis]) -> Any:
        """Its tensor, ready to broadcast with one that has all of these axes, in order."""
        if len(self.axes) in (0, len(axes)):
            return self.tensor
        return self.tensor.reshape(tuple([a.length if a in self.axes else 1 for a in axes]))

    def arranged(self, axes: Sequence[Axis]) -> Any:
        """A tensor with just these axes, in this order. They include its own."""
        full, tensor = in_order(axes), self.tensor
        if full != self.axes:
            tensor = self.xp.backend.ops.broadcast_to(self.along(full), lengths(full))
        return self._permuted(tensor, full, axes)

    def grouped(self, *groups: Sequence[Axis]) -> Any:
        """The same, with each group flattened into one axis."""
        tensor = self.arranged([axis for group in groups for axis in group])
        return tensor.reshape(tuple([math.prod(lengths(group)) for group in groups]))

    def expanded(self, axes: Iterable[Axis]) -> Field:
        full = in_order([*self.axes, *axes])
        return Field(self.xp, self.arranged(full), full)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")

    def __neg__(self) -> Value:
        return self.xp.negative(self)


class Variable(Field):
    """An index as a number."""

    def __init__(self, xp: Arithmetic, axis: Axis, start: int = 0) -> None:
        counted = xp.integers(Field(xp, xp.backend.arange(axis.length, xp.like), [axis]))
        super().__init__(xp, (counted + start if start else counted).tensor, [axis])
        self.axis, self.start = axis, start

    def _shifted(self, other: Value) -> Value:
        """It stays a variable, by which a read is a slice."""
        if type(other) is not int:
            return self.xp.add(self, other)
        return Variable(self.xp, self.axis, self.start + other) if other else self

    __add__ = __radd__ = _shifted
