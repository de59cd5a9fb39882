"""Narrows the loops of a reduction, so that its array of terms is not mostly masked.

sum(x[j] for j in range(i - 2, i + 3))            a window: j is i - 2 + w, for w in range(5)
max(x[r] for r in range(start[s], stop[s]))       the same, as wide as the longest range
sum(v[j] * y[n] for j in range(E) if dst[j] == n)  a scatter of v[j] * y[dst[j]]
    sum(v[j] for j in range(E) if dst[j] == dst[i])    a window in the order that sorts dst
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...formulas import ir
from ...formulas.ir import Expr, Index
from .. import bounds, terms
from ..linear import Linear, difference, linear, minus, plus, times
from ..model import NAN, READ, SORT, Sort
from ..solving import inequality, scatter_key
from ..traits import BINDERS, Where, is_static, outside_binders, traits
from .nodes import Terms, widest

if TYPE_CHECKING:
    from .lower import Lowering


class _Bounds(NamedTuple):
    starts: list[Expr]
    stops: list[Expr]
    others: list[Expr]  # the conditions on the index that are no bounds


def _gaps(condition: Expr) -> list[Linear]:
    """Integers that are all at least 0 just where the condition holds."""
    if terms.is_integer_test(condition, "equal"):
        gap = difference(*condition.operands)
        return [gap, gap * -1]
    found = inequality(condition)
    return [] if found is None else list(_split(found))


def _split(gap: Linear) -> Iterator[Linear]:
    for term, n in gap.terms.items():
        if term.indices and term.op in (("minimum",) if n > 0 else ("maximum", "abs")):
            first = linear(term.operands[0])
            for part in first, first * -1 if term.op == "abs" else linear(term.operands[1]):
                yield from _split(gap.without(term) + part * n)
            return
    yield gap


def _is_bounded(index: Index) -> bool:
    return bool(index.start and index.stop)


class Ranges:
    """The loops of one reduction, and the `values` that vary with them."""

    def __init__(
        self,
        values: Sequence[Expr],
        loops: Sequence[Index],
        condition: Expr,
        lowering: Lowering,
    ) -> None:
        self.values, self._loops, self._lowering = list(values), list(loops), lowering
        self._conditions = terms.conjuncts(condition)
        self._places: dict[Index, Expr] = {}

    @property
    def terms(self) -> Terms:
        return Terms(self._loops, self._conditions, self._places)

    def _roots(self) -> list[Expr]:
        return [*self.values, *self._places.values(), *self._conditions]

    def _substitute(self, index: Index, value: Expr) -> None:
        roots = self._roots()
        # A reduction inside would be done again for each term that lands on one of its results.
        stored = {
            node: self._lowering.stored(node)
            for node in outside_binders(roots)
            if node.op in BINDERS
            and index in node.indices
            and node.indices.isdisjoint(value.indices)
            and all(map(_is_bounded, node.indices))
        }
        changed = _replaced(roots, stored) if stored else roots
        new = iter(terms.substitute(changed, {index: value}))
        self.values = [next(new) for _ in self.values]
        self._places = {target: next(new) for target in self._places}
        self._conditions = terms.conjuncts(terms.all_of(new))

    def scatter(self) -> None:
        """Takes each test `key == n` as the place of a term."""
        for condition in self._conditions:
            found = scatter_key(condition, self._loops)
            if found and _is_bounded(found[0]):
                self._conditions.remove(condition)
                self._place(*found)
                return self.scatter()
        return None

    def _place(self, target: Index, place: Expr) -> None:
        self._substitute(target, place)
        self._places[target] = place
        if not all(map(_is_bounded, place.indices)):
            self._conditions += terms.within(place, target.start, target.stop)

    def count(self, index: Index) -> Expr | None:
        """If nothing but its bounds has a loop's index: removes the loop, and gives its length."""
        starts, stops, others = self._bounds(index)
        if others or any(index in x.indices for x in (*self.values, *self._places.values())):
            return None
        start, stop = _tightest(starts, stops, index)
        self._loops.remove(index)
        self._conditions = [x for x in self._conditions if index not in x.indices]
        self._conditions.append(terms.compare("less", start, stop))
        return minus(stop, start)

    def narrow(self, may_scatter: bool, checked: tuple[Expr, Expr] | None = None) -> None:
        """`checked` is a subscript and its length, if the loops look for one out of range."""
        bounded = list(filter(_is_bounded, self._loops))
        while unbounded := [index for index in self._loops if not _is_bounded(index)]:
            index = next(i for i in unbounded if all(self._ends(i)))
            self._replace_loop(index, *self._ragged(index, checked))
        for index in bounded:
            if window := self._window(index, self._bounds(index)):
                self._replace_loop(index, *window)
            else:
                self._join(index)
        free = frozenset[Index]().union(*(x.indices for x in self._conditions)) - {*self._loops}
        for index in terms.in_order(free) if may_scatter else ():
            # These bounds cannot be solved for a loop, so the terms go out from there.
            if window := self._window(index, self._bounds(index, self._is_unsolvable)):
                self._loops.append(offset := self._offset(index, window[1]))
                self._place(index, plus(window[0], ir.variable(offset)))

    def _is_unsolvable(self, gap: Linear) -> bool:
        varies = any(not term.indices.isdisjoint(self._loops) for term in gap.terms)
        return varies and all(abs(gap.coefficient(loop)) != 1 for loop in self._loops)

    def _bounds(self, index: Index, accepts: Callable[[Linear], bool] = bool) -> _Bounds:
        found = _Bounds([], [], [])
        for condition in (x for x in self._conditions if index in x.indices):
            gaps = _gaps(condition)
            usable = [gap for gap in gaps if abs(gap.coefficient(index)) == 1 and accepts(gap)]
            if not all(_is_bounded(i) for i in condition.indices - {index}):
                usable = []
            for gap in usable:
                rest = gap.without(ir.variable(index))
                if gap.coefficient(index) > 0:
                    found.starts.append((rest * -1).expression())
                else:
                    found.stops.append(plus(rest.expression(), 1))
            if not usable or len(usable) < len(gaps):
                found.others.append(condition)
        return found

    def _ends(self, index: Index) -> tuple[object, object]:
        starts, stops, _ = self._bounds(index)
        return index.start or starts, index.stop or stops

    def _window(self, index: Index, found: _Bounds) -> tuple[Expr, Expr] | None:
        """A start and a width. They are the index's own unless the window is much narrower."""
        starts, stops = ([x for x in ends if not is_static(x)] for ends in found[:2])
        extent, pairs = bounds.extent(index), [(a, b) for a in starts for b in stops]
        assert index.start and extent
        fixed = [pair for pair in pairs if is_static(minus(pair[1], pair[0]))]
        ragged = [pair for pair in pairs if any(traits(end).reads_arrays for end in pair)]
        if not fixed and not ragged:
            return None
        start, stop = (fixed or ragged)[0]
        width = minus(stop, start) if fixed else widest(minus(stop, start), extent)
        is_narrow = self._is_narrow(index, width)
        return terms.choose(is_narrow, start, index.start), terms.choose(is_narrow, width, extent)

    def _is_narrow(self, index: Index, width: Expr) -> Expr:
        """A window gathers whole rows for each term, where a masked matrix product would not."""
        nodes = [node for node in ir.walk(self.values) if index in node.indices]
        has_rows = any(node.op == READ and len(node.operands) > 1 for node in nodes)
        has_product = any(node.op == "multiply" and node.type.kind == "real" for node in nodes)
        cost = times(width, ir.constant(16 if has_rows and has_product else 2))
        return terms.compare("less_equal", cost, bounds.extent(index) or ir.ZERO)

    def _join(self, index: Index) -> None:
        """For a test `key == value` that no scatter took: equal keys lie together once sorted."""
        tests = (x for x in self._conditions if terms.is_integer_test(x, "equal"))
        for key, value in (pair for x in tests for pair in (x.operands, x.operands[::-1])):
            is_key = key.indices == {index} and traits(key).reads_arrays
            if is_key and value.indices and index not in value.indices:
                break
        else:
            return
        first, stop = (
            terms.reduction("sum", ir.ONE, [index], [test]) for test in (key < value, key <= value)
        )
        extent = bounds.extent(index)
        assert index.start and extent
        is_narrow = self._is_narrow(index, width := widest(stop - first, extent))
        offset = self._offset(index, terms.choose(is_narrow, width, extent))
        found = ir.apply(SORT, Sort(index), (key, terms.TRUE, first + ir.variable(offset)))
        self._loop_over(
            offset, index, ir.where(is_narrow, found, plus(ir.variable(offset), index.start))
        )
        self._conditions.append(terms.any_of([~is_narrow, first + ir.variable(offset) < stop]))

    def _ragged(self, index: Index, checked: tuple[Expr, Expr] | None) -> tuple[Expr, Expr]:
        starts, stops, others = self._bounds(index)
        start, stop = _tightest(starts, stops, index)
        if is_static(width := minus(stop, start)):
            return start, width
        # One more term than the axis has elements is enough to read out of range.
        axes = [checked] if checked else []
        axes += [pair for node in _sure_reads(self._roots(), index) for pair in _axes(node)]
        axes = [(x, length) for x, length in axes if linear(x).coefficient(index)]
        limits = [plus(length, 1) for _, length in axes]
        if others and axes and not checked:
            # A condition may skip any number of terms before the axis begins.
            first = _first_inside(index, *axes[0])
            limits = [plus(limits[0], 1)] if all(map(_is_bounded, first.indices)) else []
            start = bounds.maximum(start, plus(first, -1)) if limits else start
        if checked and linear(checked[0]).coefficient(index) and not others:
            width = bounds.minimum(width, limits[0])
        fixed = [minus(b, a) for a in starts for b in stops if is_static(minus(b, a))]
        if (hull := bounds.hull(width).high) is not None:
            fixed.append(hull)
        width = width if checked else minus(stop, start)
        return start, widest(width, next(iter([*fixed, *limits]), None))

    def _offset(self, index: Index, width: Expr) -> Index:
        stop = self._lowering(width)  # gates make conditions of it
        taken = frozenset(self._loops).union(*(x.indices for x in self._roots()), self._places)
        return terms.fresh(Index(f"{index.name}_offset", start=ir.ZERO, stop=stop), taken)

    def _replace_loop(self, index: Index, start: Expr, width: Expr) -> None:
        offset = self._offset(index, width)
        self._loop_over(offset, index, plus(start, ir.variable(offset)))

    def _loop_over(self, offset: Index, index: Index, value: Expr) -> None:
        self._loops[self._loops.index(index)] = offset
        self._substitute(index, value)
        self._conditions += terms.within(value, index.start, index.stop)


def _replaced(roots: Sequence[Expr], stored: dict[Expr, Expr]) -> list[Expr]:
    """Only outside reductions, where no loop can hide an index."""
    kept = {node: node for node in outside_binders(roots) if node.op in BINDERS}
    new = terms.rewrite(roots, replacing=kept | stored)
    return [new[root] for root in roots]


def _tightest(starts: Sequence[Expr], stops: Sequence[Expr], index: Index) -> tuple[Expr, Expr]:
    start = functools.reduce(bounds.maximum, filter(None, [*starts, index.start]))
    return start, functools.reduce(bounds.minimum, filter(None, [*stops, index.stop]))


def _first_inside(index: Index, subscript: Expr, length: Expr) -> Expr:
    """The least value of the index at which a subscript that is linear in it is in range."""
    step = linear(subscript).coefficient(index)
    rest = linear(subscript).without(ir.variable(index)).expression()
    room = rest if step > 0 else minus(plus(length, -1), rest)
    return minus(ir.ZERO, bounds.floor_divide(room, ir.integer(abs(step))))


def _sure_reads(roots: Sequence[Expr], index: Index) -> Iterator[Expr]:
    """The reads without a `pad` that happen at every value of the index."""
    is_end = Where(lambda node: node.op == "where" or index not in node.indices)
    for node in ir.walk(roots, stop_at=is_end):
        if node.op == READ and node.value.fill is NAN:
            yield node
        elif node.op == "where" and index in node.indices:
            is_fixed = index not in node.operands[0].indices
            yield from _sure_reads(node.operands if is_fixed else node.operands[:1], index)


def _axes(read: Expr) -> Iterator[tuple[Expr, Expr]]:
    return zip(read.operands, read.value.array.shape, strict=True)
