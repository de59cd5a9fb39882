"""Evaluates a kernel's layout on shapes, whose lengths may be the symbols of a tracing compiler.

csrc/layout.c does the same for real arrays. When it finds that they do not fit, this says why.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .native import DType, Kernel, Shape
from .shapes import Shapes, broadcast, broadcast_shapes, reduced_axes, with_rank

# These follow the enums of csrc/gs_kernel.h.
Role = enum.Enum("Role", "INPUT OUTPUT UPDATE STATISTIC GRADIENT LOCAL STATE", start=0)
_DTYPES = tuple(map(np.dtype, ("bool", "int32", "int64", "float32", "float64")))
_COMBINES = ("store", "sum", "max", "min")


class Length(NamedTuple):
    name: str
    fixed: int  # or -1
    attribute: int  # or -1


class Slot(NamedTuple):
    """An array that a kernel reads or writes."""

    name: str
    role: Role
    is_per_slice: bool
    dtype: DType | None  # None for T
    combine: str
    argument: int  # of a gradient: the position of its tensor
    core: tuple[Length, ...]  # the last axes, which a body sees


class Result(NamedTuple):
    shape: Shape
    dtype: DType
    aligned: Shape  # with length 1 for each axis of the launch that it lacks
    order: list[int]  # its axes from the slowest in memory to the fastest


class Solution(NamedTuple):
    shape: Shape  # what the inputs broadcast to, without their core axes
    axes: Shape  # the reduced ones
    aligned: list[Shape | None]  # each input's shape, with every axis of the launch
    results: list[Result | None]  # None for one that is not made


class Layout:
    def __init__(self, kernel: Kernel) -> None:
        self.op, self.attribute_count, kind, compiled, slots, lengths = kernel.describe()
        self._reduces, self._recurs, self._is_body = kind
        self._compiled = [dtype for dtype, flag in zip(_DTYPES, compiled, strict=True) if flag]
        self._lengths = [Length(*fields) for fields in lengths]
        self._slots = [self._slot(*fields) for fields in slots]
        self.inputs = [slot for slot in self._slots if slot.role is Role.INPUT]
        hidden = (Role.INPUT, Role.LOCAL, Role.STATE)
        self.results = [slot for slot in self._slots if slot.role not in hidden]

    def _slot(
        self, name: str, role: int, level: int, dtype: int, combine: int, argument: int, core: Shape
    ) -> Slot:
        fixed, lengths = (*_DTYPES, None)[dtype], tuple(self._lengths[k] for k in core)
        return Slot(name, Role(role), bool(level), fixed, _COMBINES[combine], argument, lengths)

    def solve(
        self,
        dtype: DType,
        inputs: Shapes,
        attributes: Sequence[Any],
        strides: Shapes = (),
        *,
        axis: Any = -1,
        keepdims: bool = False,
        reverse: bool = False,
        keeps: bool = True,
        shapes: Shapes = (),
        wanted: Sequence[Any] = (),
    ) -> Solution:
        """What the kernel would make of inputs of these shapes. The keywords are the kernel's.

        Without the inputs' `strides`, results are row-major.
        """
        outers, lengths = self._measure(inputs, attributes)
        if not self._is_body:
            full = broadcast(self.op, [slot.name for slot in self.inputs], [*outers, *shapes])
        elif (outer := broadcast_shapes(outers)) is not None:
            full = outer
        else:
            raise self._misfit("the outer axes could not be broadcast together", inputs)
        axes = reduced_axes(self.op, axis, len(full)) if self._reduces else ()
        if self._needs_elements() and any(full[k] == 0 for k in axes):
            raise ValueError(f"{self.op}: an axis of length 0 has no largest or smallest value")
        aligned = self._aligned(inputs, len(full), axes)
        order = _memory_order(full, aligned, self._aligned(strides, len(full), axes))
        if self._is_body:
            order.sort()

        def result(slot: Slot) -> Result | None:
            outer = tuple(1 if slot.is_per_slice and k in axes else n for k, n in enumerate(full))
            lacks = axes if slot.is_per_slice and slot.role is Role.OUTPUT and not keepdims else ()
            if slot.role is Role.GRADIENT:
                if not wanted[slot.argument] or (shape := shapes[slot.argument]) is None:
                    return None
                outer, lacks = with_rank(shape, len(full)), tuple(range(len(full) - len(shape)))
            elif slot.role is Role.STATISTIC and self._recurs and not keeps:
                return None
            # A length that only an absent tensor has is 0.
            core = [lengths.get(length, 0) for length in slot.core]
            has = [k for k in range(len(full)) if k not in lacks]
            shape = (*(outer[k] for k in has), *core)
            places = [*(has.index(k) for k in order if k in has), *range(len(has), len(shape))]
            return Result(shape, self._dtype_of(slot, dtype), (*outer, *core), places)

        return Solution(full, axes, aligned, [result(slot) for slot in self.results])

    def refuse(self, dtype: DType, *arguments: Any, **settings: Any) -> NoReturn:
        """Takes the arguments of a call that the kernel has found not to fit."""
        count = len(self.inputs)
        inputs = [None if array is None else array.shape for array in arguments[:count]]
        self.solve(dtype, inputs, arguments[count:], **settings)
        # All that is left is an input with one value for each slice, which `solve` trusts.
        raise self._misfit("operands could not be broadcast together", inputs)

    def _measure(
        self, inputs: Shapes, attributes: Sequence[Any]
    ) -> tuple[list[Shape | None], dict[Length, int]]:
        """Each input's outer axes, and the lengths of the core axes."""
        lengths = {length: length.fixed for length in self._lengths if length.fixed >= 0}
        for length in self._lengths:
            if length.attribute >= 0:
                given = lengths[length] = attributes[length.attribute]
                if given < 0:
                    raise ValueError(f"{self.op}: {length.name} is a length and cannot be {given}")
        outers: list[Shape | None] = []
        for slot, shape in zip(self.inputs, inputs, strict=True):
            if shape is None or slot.is_per_slice:
                outers.append(None)
                continue
            rank = len(shape) - len(slot.core)
            if rank < 0:
                raise self._misfit(f"{slot.name} needs at least {len(slot.core)} axes", inputs)
            outers.append(shape[:rank])
            for length, found in zip(slot.core, shape[rank:], strict=True):
                if found != lengths.setdefault(length, found):
                    due = length.name if length.fixed >= 0 else f"{length.name} = {lengths[length]}"
                    raise self._misfit(f"{slot.name} has length {found} where {due} is due", inputs)
        return outers, lengths

    def _aligned(self, values: Shapes, rank: int, axes: Shape) -> list[Shape | None]:
        """The inputs' shapes or strides, with a 1 for each axis of the launch that they lack."""
        aligned: list[Shape | None] = []
        for slot, value in zip(self.inputs, values, strict=False):
            if value is not None and slot.is_per_slice and len(value) < rank:
                kept = iter(with_rank(value, rank - len(axes)))
                value = tuple(1 if axis in axes else next(kept) for axis in range(rank))
            aligned.append(None if value is None else with_rank(value, rank + len(slot.core)))
        return aligned

    def _needs_elements(self) -> bool:
        has_slice_output = any(s.is_per_slice and s.role is Role.OUTPUT for s in self.results)
        return has_slice_output and any(slot.combine in ("max", "min") for slot in self._slots)

    def _dtype_of(self, slot: Slot, dtype: DType) -> DType:
        if slot.role is Role.STATISTIC:  # it has the dtype of the arithmetic
            return next(x for x in _DTYPES[_DTYPES.index(dtype) :] if x in self._compiled)
        return dtype if slot.dtype is None else slot.dtype

    def _misfit(self, problem: str, inputs: Shapes) -> ValueError:
        operands = ", ".join(
            f"{slot.name} {shape} as ({', '.join(length.name for length in slot.core)})"
            for slot, shape in zip(self.inputs, inputs, strict=True)
        )
        return ValueError(f"{self.op}: {problem}; got {operands}")


layout_of = functools.lru_cache(Layout)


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
