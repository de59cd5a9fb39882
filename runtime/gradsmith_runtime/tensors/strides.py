"""Where the elements of an array lie in memory, told by strides and never by a list of them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..errors import GradError
from ..launch.native import Array, DType, Shape, empty


def is_nested(array: Array) -> bool:
    """Whether each stride exceeds the reach of all smaller ones, as after any slicing."""
    reach = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < reach:
            return False
        reach += stride * (length - 1)
    return True


def has_overlap(array: Array) -> bool:
    """Whether two of its elements share memory."""
    if array.flags.forc or is_nested(array):
        return False
    axes = [axis for axis in zip(array.strides, array.shape, strict=True) if axis[1] > 1]
    if sum(abs(stride) * (length - 1) for stride, length in axes) < array.nbytes - array.itemsize:
        return True
    offsets = sum(np.ix_(*[np.arange(length) * stride for stride, length in axes]))
    return bool(np.diff(np.sort(offsets, None)).min() < array.itemsize)


def is_same_memory(one: Array, other: Array) -> bool:
    is_alike = (one.shape, one.strides, one.dtype) == (other.shape, other.strides, other.dtype)
    return is_alike and one.ctypes.data == other.ctypes.data


class Layout(NamedTuple):
    """The axes of an array from the largest stride down, and which of them run backward."""

    axes: Shape
    flips: tuple[Any, ...]

    @staticmethod
    def of(array: Array) -> Layout:
        strides = array.strides
        axes = sorted(range(array.ndim), key=lambda axis: -abs(strides[axis]))
        flips = [slice(None, None, -1 if strides[axis] < 0 else 1) for axis in axes]
        return Layout(tuple(axes), (*flips, ...))

    def in_memory_order(self, array: Array) -> Array:
        ordered: Array = array.transpose(self.axes)[self.flips]
        return ordered

    def empty(self, shape: Shape, dtype: DType) -> Array:
        """An array in this layout, with no gaps."""
        memory: Array = empty(tuple([shape[axis] for axis in self.axes]), dtype)[self.flips]
        return memory.transpose(sorted(range(len(shape)), key=self.axes.__getitem__))


class Window(NamedTuple):
    """Where a view lies in its base, counted in elements as if the base had no gaps."""

    layout: Layout
    offset: int
    shape: Shape
    strides: Shape

    @staticmethod
    def of(view: Array, base: Array) -> Window:
        layout = Layout.of(base)
        if not view.size:
            return Window(layout, 0, view.shape, (0,) * view.ndim)
        memory = layout.in_memory_order(base)
        if not (memory.flags.c_contiguous or is_nested(memory)):
            raise GradError(
                "a view cannot follow the edits of a tensor whose axes interleave in memory, as "
                "as_strided can make them; edit a copy"
            )
        axes = [axis for axis in zip(memory.strides, memory.shape, strict=True) if axis[1] > 1]

        def position(distance: int) -> int:
            place = 0
            for stride, length in axes:
                index, distance = divmod(distance, stride)
                place = place * length + index
            return place

        start = view.ctypes.data - memory.ctypes.data
        offset = position(start)
        strides = [
            position(start + stride) - offset if length > 1 else 0
            for stride, length in zip(view.strides, view.shape, strict=True)
        ]
        return Window(layout, offset, view.shape, tuple(strides))

    @staticmethod
    def flat(shape: Shape) -> Window:
        """All the elements, row by row."""
        return Window(Layout(tuple(range(len(shape))), (...,)), 0, (math.prod(shape),), (1,))

    def fits(self, array: Array) -> bool:
        return self.layout.in_memory_order(array).flags.c_contiguous

    def cut(self, array: Array) -> Array:
        """The same view of an array that has the base's shape, and that `fits`."""
        memory, size = self.layout.in_memory_order(array), array.itemsize
        strides = [stride * size for stride in self.strides]
        return np.ndarray(self.shape, array.dtype, memory, self.offset * size, strides)
