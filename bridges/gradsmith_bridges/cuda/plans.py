"""What a generated `cuda.py` says of each kernel, and how that becomes a program for one call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gradsmith_runtime.launch.layouts import Layout, Role
from gradsmith_runtime.launch.native import DType, Shape
from gradsmith_runtime.tensors.backend import TENSORS
from gradsmith_runtime.tensors.operands import FLOAT64
from gradsmith_runtime.tensors.standard import IndexedDomain

from .passes import POSITION, Operand, Sweep
from .program import Program, View, dense_strides
from .stages import Plan, Tiles, add_conversion, tiles_fit

__all__ = ["Passes", "Plan", "Stages", "evaluate", "tile_length"]


class Call(NamedTuple):
    """One launch. It holds no address, so a program can be kept for it."""

    dtype: DType  # of the arithmetic
    shape: Shape
    axes: Shape  # the reduced ones
    views: tuple[View | None, ...]  # of the inputs and the results
    attributes: bytes

    def wanted(self, layout: Layout) -> int:
        results = zip(layout.results, self.views[len(layout.inputs) :], strict=True)
        bits = sum(1 << slot.argument for slot, x in results if x and slot.role is Role.GRADIENT)
        return (bits + 2**63) % 2**64 - 2**63


@dataclass(frozen=True, eq=False)
class Passes:
    source: str
    function: str
    passes: Sequence[tuple[int, int]]

    def fits(self, dtype: DType) -> bool:
        return True

    def add_to(self, program: Program, layout: Layout, call: Call) -> None:
        rank, attributes = len(call.shape), np.frombuffer(call.attributes, np.int64).tolist()
        operands = [Operand.of(view, rank) for view in call.views]
        for slot in layout.words:
            counted = rank if attributes[-1] < 0 else attributes[-1]
            strides = [
                x if rank - k <= counted else 0 for k, x in enumerate(dense_strides(call.shape))
            ]
            is_position = slot.argument < 0
            operands.append(
                Operand(0, POSITION, tuple(strides)) if is_position else operands[slot.argument]
            )
        results = enumerate(layout.results, len(layout.inputs))
        gradients = {
            k: x for k, slot in results if slot.role is Role.GRADIENT and (x := call.views[k])
        }
        wanted, summing = call.wanted(layout), f"{self.source}_sum"
        sweep = Sweep(program, self.function, summing, call.dtype, self.passes, attributes, wanted)
        sweep.add(call.shape, call.axes if layout.reduces else None, operands, gradients)


@dataclass(frozen=True, eq=False)
class Stages:
    source: str
    plan: Callable[..., None]  # takes a Plan and the attributes
    attribute_kinds: str
    tiles: Tiles

    def fits(self, dtype: DType) -> bool:
        return tiles_fit(self.tiles, dtype)

    def add_to(self, program: Program, layout: Layout, call: Call) -> None:
        """The stages need every input, their own dtypes, and a gradient for each slice."""
        words, reals = (np.frombuffer(call.attributes, x).tolist() for x in (np.int64, FLOAT64))
        attributes = [
            words[k] if x == "i" else reals[k] for k, x in enumerate(self.attribute_kinds)
        ]
        rank, convert = len(call.shape), f"{self.source}_convert"
        views: list[View | None] = []
        for slot, view in zip((*layout.inputs, *layout.results), call.views, strict=True):
            dtype, is_input = (
                call.dtype if slot.dtype is None else slot.dtype,
                slot.role is Role.INPUT,
            )
            core = [x.fixed if x.fixed >= 0 else words[x.attribute] for x in slot.core]
            shape = (*((1,) * rank if is_input else call.shape), *core)
            if view is None and slot.role is Role.GRADIENT:
                own = None
            elif view is None or (not is_input and view.shape != shape):
                own = program.new_view(dtype, shape, dense_strides(shape))
            else:
                own = (
                    view
                    if view.dtype == dtype
                    else program.new_view(dtype, view.shape, view.strides)
                )
            if own and own is not view and is_input:
                add_conversion(program, convert, own, view)
            views.append(own)
        time = (rank + words[1], bool(words[2])) if layout.recurs else None
        wanted = call.wanted(layout)
        self.plan(
            Plan(program, self.source, call.dtype, call.shape, time, views, words, wanted),
            *attributes,
        )
        summing = Sweep(program, "", f"{self.source}_sum", call.dtype, ())
        for view, own in list(zip(call.views, views, strict=True))[len(layout.inputs) :]:
            if view and own and own.shape != view.shape:
                summing.add_sum(own, Operand.of(view, len(view.shape)))
            elif view and own and own is not view:
                add_conversion(program, convert, view, own)


def tile_length(length: int, most: int) -> int:
    return max(min(length, most), 1)


def evaluate(primitive: str, *numbers: Any) -> Any:
    """A function of the formula language, for lengths and attributes."""
    return getattr(IndexedDomain(FLOAT64, [], TENSORS), primitive)(*numbers)
