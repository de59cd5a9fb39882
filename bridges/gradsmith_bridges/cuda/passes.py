"""Divides a formula's kernel among blocks and lanes, as gs_passes.h describes.

That depends on shapes and strides alone, so each run gives the same bits.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gradsmith_runtime.launch.native import DType, Shape

from .program import (
    ABSENT,
    THREADS,
    Address,
    Program,
    View,
    ceil_divide,
    dense_strides,
    merged_axes,
    next_power_of_two,
    padded,
)

POSITION = -2  # as a dtype
_PACK, _WARP = 4, 32
_PACKS_PER_LANE = 4
_ENOUGH_BLOCKS = 1024
_RUN = 128  # so many slices may be added one by one
_SHARED_BYTES = THREADS * 8


class Operand(NamedTuple):
    address: Address | int
    code: int
    strides: Shape  # in bytes
    is_summed: bool = False

    @staticmethod
    def of(view: View | None, rank: int) -> Operand:
        if view is None:
            return Operand(0, ABSENT, (0,) * rank)
        return Operand(
            view.address, view.code, tuple(x * view.dtype.itemsize for x in view.strides)
        )


class Division(NamedTuple):
    lanes: int
    groups: int
    chunks: int


@dataclass(frozen=True)
class Sweep:
    """One launch of a formula's kernel."""

    program: Program
    function: str
    summing: str  # the kernel that sums a gradient
    dtype: DType  # of the arithmetic
    passes: Sequence[tuple[int, int]]  # over the elements: whom each serves, and its totals
    attributes: Sequence[int] = ()
    wanted: int = 0

    def add(
        self,
        shape: Shape,
        reduced: Shape | None,
        operands: list[Operand],
        gradients: dict[int, View],
    ) -> None:
        """`reduced` is None for an elementwise kernel. `gradients` are by operand number."""
        box = _Box(shape, reduced, operands)
        sums = {k: x for k, x in gradients.items() if x.shape != shape}
        by_rows = [k for k in sums if box.is_same_in_each_slice(k)]
        division = box.divided(bool(by_rows))
        extents, parts = box.extents, {}
        for k in sums:
            target = box.operands[k]
            own = extents
            if k in by_rows:
                rows = min(box.slices, division.groups * (THREADS // division.lanes))
                own = (rows, *[1] * (box.slice_rank - 1), *extents[box.slice_rank :])
            view = self.program.new_view(self.dtype, own, dense_strides(own, box.order))
            box.operands[k] = Operand.of(view, len(own))._replace(is_summed=k in by_rows)
            parts[k] = view, target
        self._launch(box, division)
        for view, target in parts.values():
            self.add_sum(view, target)

    def add_sum(self, terms: View, target: Operand) -> None:
        """Over the axes along which the target has no stride."""
        reduced = tuple(axis for axis, stride in enumerate(target.strides) if not stride)
        summing = Sweep(self.program, self.summing, "", self.dtype, [(0, 1)])
        summing.add(terms.shape, reduced, [Operand.of(terms, len(terms.shape)), target], {})

    def _launch(self, box: _Box, division: Division) -> None:
        lanes, groups, chunks = division
        totals = sum(count for _, count in self.passes)
        partials: Address | int = 0
        launches = [(-1, chunks)]
        if totals and chunks > 1:
            partials = self.program.reserve(totals * box.slices * chunks * self.dtype.itemsize)
            needed = (
                k for k, (serves, _) in enumerate(self.passes) if not serves or serves & self.wanted
            )
            launches = [(k, chunks) for k in needed]
            if self.passes[-1][1]:  # its totals are still in parts
                launches.append((len(self.passes), 1))
        operands = [
            word
            for x in box.operands
            for word in (x.address, x.code, x.is_summed, *padded(x.strides))
        ]
        for number, blocks_per_group in launches:
            argument = [
                *(box.slice_rank, len(box.extents), *padded(box.extents)),
                *(box.slices, box.count, box.packs, box.packs_in_row, lanes, box.is_across),
                *(groups, chunks, number, self.wanted, partials, *operands, *self.attributes, 0),
            ]
            self.program.add(self.function, groups * blocks_per_group, _SHARED_BYTES, argument)


class _Box:
    """The merged axes of a launch: at least one of slices, and then at least one of elements."""

    def __init__(self, shape: Shape, reduced: Shape | None, operands: Sequence[Operand]) -> None:
        strides = [x.strides for x in operands]
        long = [axis for axis, length in enumerate(shape) if length != 1]
        leader = max(strides, key=lambda x: sum(bool(x[axis]) for axis in long))
        order = sorted(long, key=lambda axis: -abs(leader[axis]))
        if reduced is None:
            runs = merged_axes(shape, order, strides)
            of_slices, of_elements = runs[:-1], runs[-1:]
        else:
            of_slices = merged_axes(shape, [k for k in order if k not in reduced], strides)
            of_elements = merged_axes(shape, [k for k in order if k in reduced], strides)
        runs = [*(of_slices or [(1, -1)]), *(of_elements or [(1, -1)])]
        self.extents, self.slice_rank = tuple(length for length, _ in runs), len(of_slices) or 1
        self.operands = [
            x._replace(strides=tuple(0 if axis < 0 else x.strides[axis] for _, axis in runs))
            for x in operands
        ]
        self.is_across = bool(of_slices) and of_slices[-1][1] == order[-1]
        self.order = sorted(range(len(runs)), key=lambda k: [-1, *order].index(runs[k][1]))
        self.slices = math.prod(self.extents[: self.slice_rank])
        self.count = math.prod(self.extents[self.slice_rank :])
        self.packs_in_row = ceil_divide(self.extents[-1], _PACK)
        self.packs = math.prod(self.extents[self.slice_rank : -1]) * self.packs_in_row
        self._reduces = reduced is not None

    def is_same_in_each_slice(self, operand: int) -> bool:
        strides = self.operands[operand].strides[: self.slice_rank]
        return self.slices > 1 and not self.is_across and not any(strides)

    def divided(self, sums_slices: bool) -> Division:
        # Lanes that sum over slices each have a row of memory, so there should be few such rows.
        packs_per_lane = 1 if sums_slices else _PACKS_PER_LANE
        lanes = next_power_of_two(
            max(ceil_divide(self.packs, packs_per_lane), min(self.packs, _WARP))
        )
        if self.is_across:
            lanes = min(lanes, THREADS // min(next_power_of_two(self.slices), _WARP))
        lanes = min(lanes, THREADS)
        in_block = THREADS // lanes
        groups = ceil_divide(self.slices, in_block)
        chunks = max(ceil_divide(self.packs, lanes * packs_per_lane), 1)
        if self._reduces:
            is_short = self.packs <= 2 * lanes * _PACKS_PER_LANE
            chunks = 1 if is_short else max(min(chunks, _ENOUGH_BLOCKS // 2 // max(groups, 1)), 1)
        if sums_slices:
            groups = max(
                min(groups, ceil_divide(_ENOUGH_BLOCKS, chunks)), ceil_divide(groups, _RUN)
            )
        return Division(lanes, groups, chunks)
