"""Predicts a kernel's results from shapes, whose lengths may be the symbols of a tracing compiler.

The runtime's csrc/layout.c does the same for real arrays.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from gradsmith_runtime.launch.layouts import DTYPES, Layout, Role, Slot
from gradsmith_runtime.launch.native import DType, Shape
from gradsmith_runtime.launch.shapes import Shapes, with_rank

from .halves import widened

_TIME_AXIS = 1  # among the attributes of a recurrence without a layout


class Result(NamedTuple):
    shape: Shape
    dtype: DType
    aligned: Shape  # with length 1 for each axis of the launch that it lacks
    order: list[int]  # its axes from the slowest in memory to the fastest
    axes: list[int]  # those of the launch that it has


class Solution(NamedTuple):
    shape: Shape  # what the inputs broadcast to, without their core axes
    axes: Shape  # the reduced ones
    aligned: list[Shape | None]  # each input's shape, with every axis of the launch
    results: list[Result | None]  # None for one that is not made
    whole_axes: Shape  # along these, a part of the launch does not give a part of its results


class SymbolicLayout(Layout):
    def solve(
        self,
        dtype: DType,
        inputs: Shapes,
        attributes: Sequence[Any],
        strides: Shapes = (),
        *,
        axis: Any = -1,
        keepdims: bool = False,
        keeps: bool = True,
        shapes: Shapes = (),
        wanted: Sequence[Any] = (),
    ) -> Solution:
        """What the kernel would make of inputs of these shapes. The keywords are the kernel's.

        Without the inputs' `strides`, results are row-major.
        """
        full, axes, lengths = self.check(inputs, attributes, axis, shapes)
        aligned = self._aligned(inputs, len(full), axes)
        order = _memory_order(full, aligned, self._aligned(strides, len(full), axes))
        if self._takes_slices:
            order.sort()

        def result(slot: Slot) -> Result | None:
            outer = tuple(1 if slot.is_per_slice and k in axes else n for k, n in enumerate(full))
            lacks = axes if slot.is_per_slice and slot.role is Role.OUTPUT and not keepdims else ()
            if slot.role is Role.GRADIENT:
                if not wanted[slot.argument] or (shape := shapes[slot.argument]) is None:
                    return None
                shape = shape[: len(shape) - len(slot.core)]
                outer, lacks = with_rank(shape, len(full)), tuple(range(len(full) - len(shape)))
            elif slot.role is Role.STATISTIC and self.recurs and not keeps:
                return None
            # A length that only an absent tensor has is 0.
            core = [lengths.get(length, 0) for length in slot.core]
            has = [k for k in range(len(full)) if k not in lacks]
            shape = (*(outer[k] for k in has), *core)
            places = [*(has.index(k) for k in order if k in has), *range(len(has), len(shape))]
            return Result(shape, self._dtype_of(slot, dtype), (*outer, *core), places, has)

        whole = (len(full) + attributes[_TIME_AXIS],) if self.recurs else axes
        if any(slot.role is Role.LOW_WORD and slot.argument < 0 for slot in self._slots):
            whole = tuple(range(len(full)))  # it draws random numbers by position
        return Solution(full, axes, aligned, [result(slot) for slot in self.results], whole)

    def _aligned(self, values: Shapes, rank: int, axes: Shape) -> list[Shape | None]:
        """The inputs' shapes or strides, with a 1 for each axis of the launch that they lack."""
        aligned: list[Shape | None] = []
        for slot, value in zip(self.inputs, values, strict=False):
            if value is not None and slot.is_per_slice and len(value) < rank:
                kept = iter(with_rank(value, rank - len(axes)))
                value = tuple(1 if axis in axes else next(kept) for axis in range(rank))
            aligned.append(None if value is None else with_rank(value, rank + len(slot.core)))
        return aligned

    def _dtype_of(self, slot: Slot, dtype: DType) -> DType:
        if slot.role is Role.STATISTIC and slot.dtype is None:  # that of the arithmetic
            return self.arithmetic(dtype)
        return dtype if slot.dtype is None else slot.dtype

    def arithmetic(self, dtype: DType) -> DType:
        """What the kernel computes in, for that element type."""
        return next(x for x in DTYPES[DTYPES.index(widened(dtype)) :] if x in self._compiled)


layout_of = functools.lru_cache(SymbolicLayout)


def _memory_order(full: Shape, shapes: Shapes, strides: Shapes) -> list[int]:
    """A formula's results follow the last input that spans every axis."""
    order = list(range(len(full)))
    for shape, stride in reversed(list(zip(shapes, strides, strict=False))):
        if shape is None or stride is None:
            continue
        long = [axis for axis in order if full[axis] != 1]
        if all(shape[axis] != 1 and stride[axis] != 0 for axis in long):
            by_stride = sorted(long, key=lambda axis: -abs(stride[axis]))
            for place, axis in zip(long, by_stride, strict=True):
                order[place] = axis
            break
    return order
