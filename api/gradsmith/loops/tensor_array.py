"""A growing list of tensors that can be a loop variable."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from typing import Self, SupportsIndex

import numpy as np

from gradsmith_runtime.launch.native import DType, next_order
from gradsmith_runtime.tensors.grad_mode import replay_journal
from gradsmith_runtime.tensors.operands import as_tensor
from gradsmith_runtime.tensors.standard import ops
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike

from .slots import Slots


class TensorArray:
    """Slots that each hold a tensor of one dtype, with its history.

    Tensors are copied in and out, so a slot never changes and loops can share it.
    """

    __slots__ = ("_order", "_slots")

    def __init__(self, tensors: Iterable[TensorLike] = ()) -> None:
        self._slots, self._order = Slots(), next_order()
        for tensor in tensors:
            self.write(len(self), tensor)

    def write(self, i: SupportsIndex, x: TensorLike) -> Self:
        """Replaces slot `i`, or adds one if `i` is the length. Returns this array."""
        position, dtype = self._position("write", i, len(self) + 1), self._dtype
        if dtype is not None and isinstance(x, int | float):  # a Python number never widens
            x = np.array(x, np.result_type(dtype, x))
        given = as_tensor("TensorArray.write", "x", x)
        if dtype is not None and given.dtype != dtype:
            raise TypeError(f"TensorArray.write: the array holds {dtype}, not {given.dtype}")
        if (journal := replay_journal.get()) is not None:
            journal.before_write(self)
        self._slots = self._slots.put(position, ops.copy(given))
        return self

    def _append(self, tensor: Tensor) -> None:
        """Adds a slot with no check and no copy."""
        self._slots = self._slots.put(self._slots.length, tensor)

    @property
    def _dtype(self) -> DType | None:
        return self._slots.get(0)._data.dtype if self._slots.length else None

    def read(self, i: SupportsIndex) -> Tensor:
        return ops.copy(self._slots.get(self._position("read", i, len(self))))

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
        if not -len(self) <= position < limit:
            raise IndexError(
                f"TensorArray.{method}: slot {position} is out of range for length {len(self)}"
            )
        return position + len(self) if position < 0 else position

    def _filled(self, method: str) -> list[Tensor]:
        if not len(self):
            raise ValueError(f"TensorArray.{method}: the array is empty")
        return list(self._slots.tensors())

    def __len__(self) -> int:
        return self._slots.length

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.read, range(len(self)))

    def __repr__(self) -> str:
        dtype = f", dtype={self._dtype}" if len(self) else ""
        return f"TensorArray(length={len(self)}{dtype})"
