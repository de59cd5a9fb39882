"""A growing list of tensors that can be a loop variable."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from typing import Self, SupportsIndex

import numpy as np

from ..operands import as_tensor
from ..standard import ops
from ..tensor import Tensor, TensorLike


class TensorArray:
    """Slots that each hold a tensor of one dtype, with its history.

    Tensors are copied in and out, so a slot never changes and loops can share it.
    """

    __slots__ = ("_slots",)

    def __init__(self, tensors: Iterable[TensorLike] = ()) -> None:
        self._slots: list[Tensor] = []
        for tensor in tensors:
            self.write(len(self), tensor)

    def write(self, i: SupportsIndex, x: TensorLike) -> Self:
        """Replaces slot `i`, or adds one if `i` is the length. Returns this array."""
        slots = self._slots
        position = self._position("write", i, len(slots) + 1)
        if slots and isinstance(x, int | float):  # a Python number never widens
            x = np.array(x, np.result_type(slots[0].dtype, x))
        given = as_tensor("TensorArray.write", "x", x)
        if slots and given.dtype != slots[0].dtype:
            raise TypeError(
                f"TensorArray.write: the array holds {slots[0].dtype}, not {given.dtype}"
            )
        slots[position : position + 1] = [ops.copy(given)]
        return self

    def read(self, i: SupportsIndex) -> Tensor:
        return ops.copy(self._slots[self._position("read", i, len(self._slots))])

    def stack(self, axis: int = 0) -> Tensor:
        """The slots, joined along a new axis."""
        return ops.stack(self._filled("stack"), axis)

    def concat(self, axis: int = 0) -> Tensor:
        """The slots, joined along an axis that they have."""
        return ops.concat(self._filled("concat"), axis)

    def _position(self, method: str, i: SupportsIndex, limit: int) -> int:
        try:
            position = operator.index(i)
        except TypeError:
            raise TypeError(f"TensorArray.{method}: i must be an integer, not {i!r}") from None
        if not -len(self._slots) <= position < limit:
            raise IndexError(
                f"TensorArray.{method}: slot {position} is out of range for length {len(self)}"
            )
        return position + len(self._slots) if position < 0 else position

    def _filled(self, method: str) -> list[Tensor]:
        if not self._slots:
            raise ValueError(f"TensorArray.{method}: the array is empty")
        return self._slots

    def __len__(self) -> int:
        return len(self._slots)

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.read, range(len(self)))

    def __repr__(self) -> str:
        dtype = f", dtype={self._slots[0].dtype}" if self._slots else ""
        return f"TensorArray(length={len(self)}{dtype})"
