"""Parts of a tensor, and the gradients with which backward pays only for the part."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..launch.native import Array, DType, Shape, empty
from .scattering import add_at
from .standard import ops
from .strides import Window, has_overlap

if TYPE_CHECKING:
    from .selected_rows import SelectedRows
    from .tensor import Tensor

Index = tuple[Any, ...]


class Placeholder(enum.Enum):
    # Index arrays travel beside the key, as tensors, so that nodes wrap and clear them.
    ARRAY = "array"


def join(key: Index, arrays: Sequence[Array]) -> Index:
    """The key for NumPy. It ends in `...`, so that the result is an array and never a scalar."""
    remaining = iter(arrays)
    parts = tuple([next(remaining) if part is Placeholder.ARRAY else part for part in key])
    return parts if ... in key else (*parts, ...)


def last_writes(key: Index, shape: Shape) -> Array:
    """For each value that `array[key] = values` writes, whether no later one overwrites it."""
    writer = np.empty(shape, np.intp)
    written = writer[key]
    order = np.arange(written.size).reshape(written.shape)
    writer[key] = order
    survives: Array = writer[key] == order
    return survives


class Region:
    """The elements that a key picks from a tensor, or from a window on it."""

    __slots__ = ("has_arrays", "key", "may_repeat", "window")

    def __init__(
        self, key: Index = (), indices: Sequence[Array] = (), window: Window | None = None
    ) -> None:
        self.key = join(key, [array.copy() for array in indices])
        self.window = window
        self.has_arrays = bool(indices)
        self.may_repeat = any(array.size > 1 and array.dtype != np.bool_ for array in indices)

    def fits(self, whole: Array) -> bool:
        return self.window is None or self.window.fits(whole)

    def empty(self, shape: Shape, dtype: DType) -> Array:
        """An array that `fits`."""
        return self.window.layout.empty(shape, dtype) if self.window else empty(shape, dtype)

    def frame(self, whole: Array) -> Array:
        """The view of `whole` that the key applies to."""
        return self.window.cut(whole) if self.window else whole

    def read(self, whole: Array) -> Array:
        picked = self.frame(whole)[self.key]
        if self.has_arrays and not np.may_share_memory(picked, whole):
            return picked
        copy = empty(picked.shape, picked.dtype)
        ops.copy_into(copy, picked)
        return copy

    def add(self, whole: Array, values: Array, is_zero: bool = False) -> None:
        """Adds `values` in place. `is_zero` says that `whole` holds only zeros."""
        frame = self.frame(whole)
        if self.window and has_overlap(frame):
            memory = self.window.layout.in_memory_order(whole).reshape(-1)
            axes = zip(self.window.strides, self.window.shape, strict=True)
            offsets: Any = sum(np.ix_(*[np.arange(length) * stride for stride, length in axes]))
            add_at(memory, (offsets + self.window.offset)[self.key], values)
        elif self.may_repeat and frame.flags.c_contiguous and frame.size <= 16 * values.size:
            # Flat positions, because np.add.at has a fast loop only for one axis.
            positions = np.arange(frame.size).reshape(frame.shape)[self.key]
            add_at(frame.reshape(-1), positions.ravel(), values.ravel())
        elif self.may_repeat:
            add_at(frame, self.key, values)
        elif is_zero:
            frame[self.key] = values
        elif self.has_arrays or not ops.add_into(frame[self.key], values):
            with np.errstate(all="ignore"):
                frame[self.key] += values


@dataclass(slots=True)
class RegionGradient:
    """A gradient of `shape` that is `value` in a region and zero elsewhere. Repeats add up."""

    value: Tensor
    region: Region
    shape: Shape

    @staticmethod
    def of_rows(rows: SelectedRows) -> RegionGradient:
        region = Region((Placeholder.ARRAY,), [rows.rows._data])
        return RegionGradient(rows.value, region, rows.shape)

    # These serve `picked_by`: `value` is the gradient of what the op of that name picks.

    @staticmethod
    def of_slice(shape: Shape, value: Tensor, key: Index) -> RegionGradient:
        return RegionGradient(value, Region(key), shape)

    @staticmethod
    def of_index(shape: Shape, value: Tensor, indices: list[Tensor], key: Index) -> RegionGradient:
        return RegionGradient(value, Region(key, [index._data for index in indices]), shape)

    @staticmethod
    def of_take(shape: Shape, value: Tensor, indices: Tensor, axis: int | None) -> RegionGradient:
        window = Window.flat(shape) if axis is None or not shape else None
        before = (slice(None),) * (axis % len(shape)) if axis and shape else ()
        region = Region((*before, Placeholder.ARRAY), [indices._data], window)
        return RegionGradient(value, region, shape)

    @staticmethod
    def of_take_along_axis(
        shape: Shape, value: Tensor, indices: Tensor, axis: int | None
    ) -> RegionGradient:
        if axis is None or not shape:
            return RegionGradient.of_take(shape, value, indices, None)
        axis %= len(shape)
        lines = np.ix_(*[np.arange(1 if k == axis else length) for k, length in enumerate(shape)])
        arrays = [*lines[:axis], indices._data, *lines[axis + 1 :]]
        return RegionGradient(value, Region((Placeholder.ARRAY,) * len(shape), arrays), shape)


@dataclass(slots=True)
class Total:
    """A dense gradient that nothing else refers to, so that whoever holds it may edit it."""

    value: Tensor
