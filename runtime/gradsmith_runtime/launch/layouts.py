"""Reads a kernel's layout, and says why shapes do not fit it when csrc/layout.c has found so.

The bridges check the symbolic lengths of a tracing compiler with it too.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .native import DType, Kernel, Shape
from .shapes import Shapes, broadcast, broadcast_shapes, reduced_axes

# These follow the enums of csrc/gs_kernel.h.
Role = enum.Enum("Role", "INPUT OUTPUT UPDATE STATISTIC GRADIENT LOCAL LOW_WORD HIGH_WORD", start=0)
DTYPES = tuple(map(np.dtype, ("bool", "int32", "int64", "float32", "float64")))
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
    core: tuple[Length, ...]  # the last axes, which a body or a stage sees


class Layout:
    def __init__(self, kernel: Kernel) -> None:
        self.op, self.attribute_count, kind, compiled, slots, lengths = kernel.describe()
        self.reduces, self.recurs, is_body, is_indexed = kind
        self._takes_slices = is_body or (is_indexed and not self.recurs)
        self._compiled = [dtype for dtype, flag in zip(DTYPES, compiled, strict=True) if flag]
        self._lengths = [Length(*fields) for fields in lengths]
        self._slots = [self._slot(*fields) for fields in slots]
        self.inputs = [slot for slot in self._slots if slot.role is Role.INPUT]
        hidden = (Role.INPUT, Role.LOCAL, Role.LOW_WORD, Role.HIGH_WORD)
        self.results = [slot for slot in self._slots if slot.role not in hidden]
        self.words = [slot for slot in self._slots if slot.role in (Role.LOW_WORD, Role.HIGH_WORD)]

    def _slot(
        self, name: str, role: int, level: int, dtype: int, combine: int, argument: int, core: Shape
    ) -> Slot:
        fixed, lengths = (*DTYPES, None)[dtype], tuple(self._lengths[k] for k in core)
        return Slot(name, Role(role), bool(level), fixed, _COMBINES[combine], argument, lengths)

    def check(
        self, inputs: Shapes, attributes: Sequence[Any], axis: Any, shapes: Shapes
    ) -> tuple[Shape, Shape, dict[Length, int]]:
        """The shape of the launch, its reduced axes, and the lengths of the core axes."""
        outers, lengths = self._measure(inputs, attributes)
        if not self._takes_slices:
            full = broadcast(self.op, [slot.name for slot in self.inputs], [*outers, *shapes])
        elif (outer := broadcast_shapes([*outers, *self._outer_axes(shapes, lengths)])) is not None:
            full = outer
        else:
            raise self._misfit("the outer axes could not be broadcast together", inputs)
        axes = reduced_axes(self.op, axis, len(full)) if self.reduces else ()
        if self._needs_elements() and any(full[k] == 0 for k in axes):
            raise ValueError(f"{self.op}: an axis of length 0 has no largest or smallest value")
        return full, axes, lengths

    def refuse(self, dtype: DType, *arguments: Any, **settings: Any) -> NoReturn:
        """Takes the arguments of a call that the kernel has found not to fit."""
        count = len(self.inputs)
        inputs = [None if array is None else array.shape for array in arguments[:count]]
        self.check(inputs, arguments[count:], settings.get("axis", -1), settings.get("shapes", ()))
        # All that is left is an input with one value for each slice, which `check` trusts.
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

    def _outer_axes(self, shapes: Shapes, lengths: dict[Length, int]) -> Iterator[Shape]:
        """Those of each tensor that has a gradient."""
        for slot in self.results:
            is_given = slot.role is Role.GRADIENT and slot.argument < len(shapes)
            if not is_given or (shape := shapes[slot.argument]) is None:
                continue
            rank = len(shape) - len(slot.core)
            core = tuple(lengths.get(length, 0) for length in slot.core)
            if rank < 0 or tuple(shape[rank:]) != core:
                raise ValueError(f"{self.op}: {slot.name} {shape} must end in the lengths {core}")
            yield shape[:rank]

    def _needs_elements(self) -> bool:
        has_slice_output = any(s.is_per_slice and s.role is Role.OUTPUT for s in self.results)
        return has_slice_output and self.finds_extremes

    @property
    def finds_extremes(self) -> bool:
        return any(slot.combine in ("max", "min") for slot in self._slots)

    def _misfit(self, problem: str, inputs: Shapes) -> ValueError:
        operands = ", ".join(
            f"{slot.name} {shape} as ({', '.join(length.name for length in slot.core)})"
            for slot, shape in zip(self.inputs, inputs, strict=True)
        )
        return ValueError(f"{self.op}: {problem}; got {operands}")
