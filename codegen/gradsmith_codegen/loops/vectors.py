"""Chooses the index that a nest of loops runs in lanes, by what each choice would cost.

Lengths are unknown here, so each is taken to be middling, unless the formula shows it to be short.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from ..formulas import ir
from ..formulas.ir import Expr, Index, Role
from ..formulas.target import Target
from ..indexed import bounds, terms
from ..indexed.lanes import LANE
from ..indexed.linear import linear, slope
from ..indexed.model import READ, REDUCE, SORT, Array, Program
from ..indexed.ranges import nesting
from ..indexed.sizes import is_bounded, lengths_in
from ..indexed.solving import ragged_indices
from ..indexed.terms import TRUE, conjuncts
from ..indexed.traits import BINDERS, arrays_in, is_integer, outside_binders, traits

_LANES, _MIDDLING, _SHORT, _NARROWED = 8, 64, 4, 2
# In cycles for a vector.
_GATHER, _UNKNOWN_STRIDE, _MERGING_LANES = 12, 3, 10
_PACKING = 3  # for each element


class Vectors:
    def __init__(self, program: Program, target: Target, is_brief: bool) -> None:
        self._target, self.is_brief = target, is_brief
        self.unfinished: set[Array] = set()  # what the present stage writes as it goes
        self.banded: set[Array] = set()  # what is there only up to the present band
        self._short, self._long = _windows(program)
        self._choices: dict[tuple[Expr, tuple[Index, ...]], tuple[float, Index | None]] = {}

    def trips(self, index: Index, conditions: Iterable[Expr] = ()) -> int:
        for condition in conditions:
            if index in ragged_indices(condition) and any(
                array.role in (Role.STATISTIC, Role.STORED) for array in arrays_in([condition])
            ):
                return _NARROWED
        return self._length(bounds.extent(index))

    def _length(self, length: Expr | None) -> int:
        if length and length.op == ir.CONSTANT:
            return int(min(max(length.value, 1), _MIDDLING))
        return _SHORT if length in self._short else _MIDDLING

    def has_interior(self, index: Index) -> bool:
        return not self.is_brief and bounds.extent(index) in self._short

    def is_surely_long(self, index: Index) -> bool:
        length = bounds.extent(index)
        return length in self._long or bool(length and length.op == ir.CONSTANT)

    def ranking(
        self, roots: Sequence[Expr], loops: Sequence[Index], conditions: Sequence[Expr]
    ) -> list[tuple[float, Index | None]]:
        """Each choice with its cost, the cheapest first. With None, the reductions choose."""
        found = self._ranked(roots, loops, conditions, (), [LANE] if LANE in loops else [])
        return found or self._ranked(roots, loops, conditions, (), [*reversed(loops), None])

    def packed_axis(self, read: Expr, vector: Index, around: Sequence[Index]) -> int | None:
        """The axis that a copy of the array should have last, where the loops read it often."""
        array: Array = read.value.array
        axes = [axis for axis, subscript in enumerate(read.operands) if vector in subscript.indices]
        is_reused = sum(is_bounded([index]) for index in around) > len(array.shape)
        is_whole = array not in self.unfinished and array not in self.banded
        if read.value.fill is None or len(axes) != 1 or not is_reused or not is_whole:
            return None
        is_along = slope(read.operands[axes[0]], vector) is ir.ONE
        return axes[0] if is_along and axes[0] < len(array.shape) - 1 else None

    def row_of(self, roots: Sequence[Expr], outer: Sequence[Index]) -> Index | None:
        """The one loop of a plain reduction along the rows of an array, if it runs in lanes."""
        nodes = outside_binders(roots)
        match [node for node in nodes if node.op in BINDERS]:
            case [node] if len(terms.loops_of(node)) == len(outer) == 1:
                reads = (x for x in ir.walk(roots) if x.op == READ)
                is_plain = not traits(node.operands[0]).has_reduction and all(
                    x.value.fill for x in reads
                )
                return self.of_reduction(node, tuple(outer)) if is_plain else None
        return None

    def of_reduction(self, node: Expr, outer: tuple[Index, ...]) -> Index | None:
        return self._best(node, outer)[1]

    def _best(self, node: Expr, outer: tuple[Index, ...]) -> tuple[float, Index | None]:
        if (node, outer) not in self._choices:
            loops, term = terms.loops_of(node), node.operands[0]
            candidates = list(reversed(loops))
            if is_integer(term) or (node.op == REDUCE and node.value.is_ordered):
                candidates = []
            elif node.op == REDUCE and node.value.kind.endswith(("max", "min")):
                candidates = candidates[:1]  # so the terms come in order
            found = self._ranked(
                [term], loops, conjuncts(node.operands[1]), outer, [None, *candidates]
            )
            costs = [(cost + _MERGING_LANES * bool(vector), vector) for cost, vector in found]
            self._choices[node, outer] = min(costs, key=lambda choice: choice[0])
        return self._choices[node, outer]

    def _ranked(
        self,
        roots: Sequence[Expr],
        loops: Sequence[Index],
        conditions: Sequence[Expr],
        outer: tuple[Index, ...],
        candidates: Iterable[Index | None],
    ) -> list[tuple[float, Index | None]]:
        found = []
        for vector in candidates:
            order = loop_order(loops, conditions, vector)
            if vector and (order[-1] != vector or self.trips(vector, conditions) <= _NARROWED):
                continue
            if (cost := self._cost(roots, order, conditions, outer, vector)) < math.inf:
                found.append((cost, vector))
        return sorted(found, key=lambda choice: choice[0])

    def _cost(
        self,
        roots: Sequence[Expr],
        loops: Sequence[Index],
        conditions: Sequence[Expr],
        outer: tuple[Index, ...],
        vector: Index | None,
    ) -> float:
        """Of one run of the loops. A node lies inside the last loop that it varies with."""
        runs = [1.0]
        for index in loops:
            trips = self.trips(index, conditions)
            runs.append(runs[-1] * (math.ceil(trips / _LANES) if index == vector else trips))
        total = runs[-1]
        for node in outside_binders([*roots, *conditions]):
            depth = max(
                (k + 1 for k, index in enumerate(loops) if index in node.indices), default=0
            )
            around = (*outer, *loops[:depth])
            if node.op == READ and vector and self.packed_axis(node, vector, around) is not None:
                size = math.prod(map(self._length, node.value.array.shape))
                shared_by = math.prod(map(self.trips, outer)) / (_LANES if vector in outer else 1)
                total += runs[depth] + _PACKING * size / shared_by
            elif node.op not in BINDERS:
                total += runs[depth] * self._unit(node, vector)
            elif vector not in around:
                total += runs[depth] * self._best(node, around)[0]
            elif vector in node.indices and not _runs_in_lanes(node, vector):
                return math.inf
            else:
                tests = conjuncts(node.operands[1])
                inner = loop_order(terms.loops_of(node), tests, None)
                total += runs[depth] * self._cost(node.operands[:1], inner, tests, around, vector)
        return total

    def _unit(self, node: Expr, vector: Index | None) -> float:
        varies = vector is not None and vector in node.indices
        if node.op == READ:
            if not vector or not varies:
                return 1
            *others, last = (slope(subscript, vector) for subscript in node.operands)
            if last is not None and all(step is ir.ZERO for step in others):
                return (
                    1 if last is ir.ONE else _GATHER if last.op == ir.CONSTANT else _UNKNOWN_STRIDE
                )
            return _GATHER
        if not node.operands:
            return 0
        if node.type.kind == "real" and node.op != "real":
            return self._target.cost_of([node])
        is_division = node.op in ("floor_divide", "remainder")
        if vector and varies and is_integer(node) and slope(node, vector) is None:
            return 40 if is_division else 3
        return 5 if is_division else 1 if varies and not is_integer(node) else 0.3


def loop_order(
    loops: Sequence[Index], conditions: Sequence[Expr], vector: Index | None
) -> list[Index]:
    return nesting(sorted(loops, key=lambda index: index == vector), conditions)


def _runs_in_lanes(node: Expr, vector: Index) -> bool:
    """Whether the lanes can share its loops."""
    if node.op == SORT or (node.value.is_ordered and node.operands[1] is not TRUE):
        return False
    bounding = (
        x for x in conjuncts(node.operands[1]) if set(ragged_indices(x)) & set(node.value.loops)
    )
    return all(slope(side, vector) for condition in bounding for side in condition.operands)


def _windows(program: Program) -> tuple[set[Expr | None], set[Expr | None]]:
    """In x[i + k], the index that spans the axis is long, and the other is a short window."""
    short: set[Expr] = set()
    long: set[Expr] = set()
    for node in ir.walk(program.values):
        pairs = zip(node.operands, node.value.array.shape, strict=True) if node.op == READ else ()
        for subscript, length in pairs:
            parts = [term for term in linear(subscript).terms if len(term.indices) == 1]
            extents = [x for part in parts for i in part.indices if (x := bounds.extent(i))]
            spanning = [x for x in extents if lengths_in(x) >= lengths_in(length)]
            if spanning and len(spanning) < len(extents):
                short.update(x for x in extents if x not in spanning)
                long.update((*spanning, length))
    return {*(short - long)}, {*long}
