"""Builds the loops over tiles, and in them the matrix products and the scatters."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext

from ..formulas import ir
from ..formulas.ir import Expr, Index, Role, Type
from ..indexed import bounds, terms
from ..indexed.bounds import Interval
from ..indexed.contractions import Contraction, Side, contraction
from ..indexed.linear import minus, plus, slope, times
from ..indexed.model import COUNTER, READ, REDUCE, Array
from ..indexed.ranges import Range, narrowed
from ..indexed.solving import inequality, scatter_keys
from ..indexed.storage import needed_where
from ..indexed.terms import all_of, any_of, choose, compare, conjuncts, disjuncts
from ..indexed.traits import is_static, outside_binders, traits
from ..naming import Namer
from .nests import Nests, of_kind
from .parts import Limit, Parts
from .statements import Allocate, Branch, Contract, Loop, Matrix, Multiply, Store, tile_length

_WIDE = Type("real", "float64")
_ROWS_UNDER_ONE_BOUND = 128


def scatters_in(values: Sequence[Expr], indices: Sequence[Index]) -> list[Expr]:
    nodes = outside_binders(values)
    return [x for x in nodes if scatter_keys(x) and x.indices == set(indices)]


def _is_regular(scatter: Expr) -> bool:
    """Whether its keys need no data, as those of a strided window."""
    return not any(traits(key).reads_arrays for key in scatter_keys(scatter).values())


def outer_indices(scatter: Expr, indices: Sequence[Index]) -> list[Index]:
    """Those before its first key along which lanes would gain nothing. Their loops go outside."""
    keys = scatter_keys(scatter)
    leading = itertools.takewhile(lambda index: index not in keys, indices)
    return [
        i for i in leading if _is_regular(scatter) or any(i in x.indices for x in keys.values())
    ]


def offset_of(read: Expr) -> Expr:
    """In elements, from the start of its array."""
    offset = ir.ZERO
    if strides := read.value.array.strides:
        return functools.reduce(plus, map(times, read.operands, strides))
    for subscript, length in zip(read.operands, read.value.array.shape, strict=True):
        offset = plus(times(offset, length), subscript)
    return offset


class Tiles:
    def __init__(self, nests: Nests, parts: Parts, namer: Namer) -> None:
        self._nests, self._parts, self._namer = nests, parts, namer
        self._ready: dict[Expr, Expr] = {}  # for each part that is computed, the read of its tile
        self._lengths: dict[Index, Expr] = {}  # of the tiles, along each index that has them
        self.labels: dict[Expr, str] = {}
        self.repeats_products = False  # whether a scatter's terms come from tiles

    def stage_where(
        self, stores: Sequence[Store], indices: Sequence[Index], row: Index, needed: Sequence[Expr]
    ) -> None:
        """Fills the box, but for most of what fails the conditions."""
        others = [index for index in indices if index != row]
        with (
            self._tile_loops([row], (), (), [(frozenset({row}), _ROWS_UNDER_ONE_BOUND)]),
            self._tile_loops(others, needed, ()),
        ):
            self.stage(stores, indices)

    def stage(self, stores: Sequence[Store], indices: Sequence[Index]) -> None:
        """Fills the box of the nests."""
        values = [store.value for store in stores]
        self._ready |= {node: self._scatter(node) for node in scatters_in(values, indices)}
        values = self._with_ready(values)
        with self._tile_loops(indices, (), self._parts.of(values, indices)):
            self._write([x._replace(value=v) for x, v in zip(stores, values, strict=True)], indices)

    def _write(self, stores: Sequence[Store], indices: Sequence[Index]) -> None:
        values = self._with_parts([store.value for store in stores])
        self._nests.write(
            [x._replace(value=v) for x, v in zip(stores, values, strict=True)], indices
        )

    def _with_ready(self, roots: Sequence[Expr]) -> list[Expr]:
        new = terms.rewrite(roots, replacing=self._ready)
        return [new[root] for root in roots]

    def _with_parts(self, roots: Sequence[Expr], inside: Expr | None = None) -> list[Expr]:
        """Computes their parts on the present tile, and reads those instead."""
        order, needed = list(self._nests.box), needed_where(roots)
        for part in self._parts.of(roots, order, inside):
            if part in self._ready:
                continue
            if not self._parts.is_tiled(part, order):
                tile = self._allocate("tile", self._boxed(part), ir.REAL)
                self._write([Store(tile, terms.only_if(needed[part], part))], self._boxed(part))
                if not needed[part]:
                    self._ready[part] = tile
                new = terms.rewrite(roots, replacing={part: tile})
                roots = [new[root] for root in roots]
            elif found := contraction(part, order):
                self._ready[part] = self._contracted(part, found)
            else:
                self._ready |= self._reduced(part)
        return self._with_ready(roots)

    def _boxed(self, node: Expr) -> list[Index]:
        return [index for index in self._nests.box if index in node.indices]

    def _span(self, indices: Sequence[Index]) -> list[Expr]:
        return [minus(*self._nests.box[index][::-1]) for index in indices]

    def _allocate(self, stem: str, indices: Sequence[Index], type: Type) -> Expr:
        """A read of a new tile, at these indices."""
        array = Array(self._namer.numbered(stem), Role.STORED, type, tuple(self._span(indices)))
        self._nests.add(Allocate(array))
        at = [minus(ir.variable(index), self._nests.box[index].start) for index in indices]
        return terms.read(array, at, None)

    @contextmanager
    def _tile_loops(
        self,
        indices: Sequence[Index],
        conditions: Sequence[Expr],
        parts: Sequence[Expr],
        limits: Sequence[Limit] = (),
    ) -> Iterator[list[Expr]]:
        """Adds the indices to the box, a tile at a time. Gives the conditions that are left."""
        nests, outer = self._nests, (self._nests.box, self._ready, self._lengths)
        box, lengths = {**nests.box}, {**self._lengths}
        nests.box, self._ready, self._lengths = box, {**self._ready}, lengths
        order = list(dict.fromkeys([*box, *indices]))
        limits = [*limits, *self._parts.limits(parts, order)]
        pending = list(conditions)
        whole = {}
        for index in indices:
            varying = {
                i: Interval(x.start, plus(x.stop, -1)) for i, x in outer[0].items() if i != index
            }
            plain = [condition for condition in pending if not traits(condition).has_reduction]
            span, settled = narrowed(index, plain, frozenset(), varying, box.get(index))
            assert span
            whole[index], pending = span, [x for x in pending if x not in settled]
            lengths.pop(index, None)
        for index in reversed(indices):
            room = [_room(limit, lengths) for limit in limits if index in limit[0]]
            if room:
                most = functools.reduce(bounds.minimum, room)
                lengths[index] = tile_length(minus(*whole[index][::-1]), most)
        with ExitStack() as stack:
            for index, span in whole.items():
                box[index] = span
                if index in lengths:
                    stem = index.name.rstrip("_")
                    tile = Index(self._namer.claim(f"{stem}_tile"))
                    stack.enter_context(nests.inside(Loop(tile, span, lengths[index])))
                    start = ir.variable(tile)
                    size = ir.call("minimum", lengths[index], minus(span.stop, start))
                    box[index] = Range(start, plus(start, size))
                    self.labels |= {size: f"{stem}_size", lengths[index]: f"{stem}_step"}
            yield pending
        nests.box, self._ready, self._lengths = outer

    def _reduced(self, node: Expr) -> dict[Expr, Expr]:
        """Merges the result of each tile of its terms into a total."""
        indices, loops, kinds = self._boxed(node), node.value.loops, self._nests.kinds(node)
        members = [of_kind(node, kind) for kind in kinds]
        types = [ir.REAL, *[Type.of("int64")] * 2] if len(kinds) > 1 else [_WIDE]
        totals = [self._allocate(*pair) for pair in zip(kinds, [indices] * 3, types, strict=False)]
        starts = [terms.over_nothing(kind, node.operands[0]) for kind in kinds]
        self._nests.write(list(map(Store, totals, starts)), indices)
        parts = self._parts.of(node.operands, [*self._nests.box, *loops], node)
        with self._tile_loops(loops, conjuncts(node.operands[1]), parts):
            operands = self._with_parts(node.operands, node)
            found = [terms.rebuilt(member, operands) for member in members]
            if len(kinds) > 1:
                stores = list(map(Store, totals, _merged_extremes(kinds[0], totals, found)))
            else:
                stores = [Store(totals[0], found[0], kinds[0])]
            self._nests.write(stores, indices)
        return dict(zip(members, totals, strict=True))

    def _contracted(self, node: Expr, found: Contraction) -> Expr:
        nests, (left, right, batch), loops = self._nests, found, node.value.loops
        result = self._allocate("product", [*batch, *left.own, *right.own], ir.REAL)
        roots = [x for side in (left, right) for x in (side.value, *side.conditions)]
        with self._tile_loops(batch, (), (), [(frozenset({index}), 1) for index in batch]):
            rows, columns = (bounds.product(self._span(side.own)) for side in (left, right))
            statement = Contract(self._first(result), rows, columns)
            conditions = [*left.conditions, *right.conditions]
            order = [*nests.box, *loops]
            limits = list(self._parts.limits([node], list(nests.box)))
            parts = self._parts.of(roots, order)
            with (
                nests.collecting(statement.body),
                self._tile_loops(loops, conditions, parts, limits) as pending,
            ):
                right = right._replace(value=nests.packed_for_steps(right.value, right.own[-1]))
                a, b = (self._matrix(side, pending, loops, batch) for side in (left, right))
                b = b._replace(row_stride=b.column_stride, column_stride=b.row_stride)
                nests.add(Multiply(statement, a, b, bounds.product(self._span(loops))))
            nests.add(statement)
        return result

    def _first(self, read: Expr) -> Expr:
        """The same at the start of the box."""
        starts = {index: span.start for index, span in self._nests.box.items()}
        return terms.substitute([read], starts)[0]

    def _matrix(
        self, side: Side, pending: Sequence[Expr], loops: Sequence[Index], batch: Sequence[Index]
    ) -> Matrix:
        """With the side's own indices as its rows. An array serves as it is, if it can."""
        mask = all_of(condition for condition in side.conditions if condition in pending)
        value, is_masked = side.value, mask is not terms.TRUE
        if is_masked:  # adding 0 turns a -0.0 of the term itself into 0.0
            value = choose(mask, value + ir.ZERO, ir.constant(-0.0))
        (value,) = self._with_parts([value])
        takes_all = all_of(map(self._holds_throughout, conjuncts(mask)))
        direct = self._as_it_is(side.value if is_masked else value, takes_all, side.own, loops)
        if direct and direct[0] is terms.TRUE:
            return direct[1]
        ranking = self._nests.vectors.ranking([value], [*side.own, *loops], ())
        best = next((index for _, index in ranking if index in (side.own[-1], loops[-1])), None)
        groups = [loops, side.own] if best == side.own[-1] else [side.own, loops]
        indices = [*batch, *groups[0], *groups[1]]
        tile = self._allocate("operand", indices, ir.REAL)
        strides = [bounds.product(self._span(groups[1])), ir.ONE]
        own, deep = strides if groups[1] is loops else strides[::-1]
        copied = Matrix(self._first(tile), own, deep, ir.constant(is_masked))
        with self._nests.inside(Branch(~direct[0])) if direct else nullcontext():
            self._nests.write([Store(tile, value)], indices, is_rare=bool(direct))
        if not direct:
            return copied
        first, own, deep = (ir.where(direct[0], direct[1][k], copied[k]) for k in range(3))
        return Matrix(first, own, deep, all_of([copied.is_masked, ~direct[0]]))

    def _holds_throughout(self, condition: Expr) -> Expr:
        """A test without indices, which shows that the condition holds on all of the tile."""
        box = {i: Interval(x.start, plus(x.stop, -1)) for i, x in self._nests.box.items()}
        gap = None if traits(condition).reads_arrays else inequality(condition)
        if gap and (least := bounds.hull_over(gap.expression(), box).low):
            return compare("less_equal", ir.ZERO, least)
        return any_of(filter(is_static, disjuncts(condition)))

    def _as_it_is(
        self, read: Expr, condition: Expr, *groups: Sequence[Index]
    ) -> tuple[Expr, Matrix] | None:
        """The matrix in an array. It serves under the condition, if each group has one stride."""
        if read.op == "where" and is_static(test := read.operands[0]):
            # Such as a state, which has its start only at the first step.
            is_first = any(x.op == COUNTER for x in ir.walk(read.operands[1:2]))
            chosen = all_of([condition, test if is_first else terms.negated(test)])
            return self._as_it_is(read.operands[1 if is_first else 2], chosen, *groups)
        if (condition := all_of([condition, _is_plain_read(read)])) is terms.FALSE:
            return None
        if not all(slope(offset_of(read), index) for index in read.indices):
            return None
        strides, tests = [], [condition]
        for group in groups:
            steps = [slope(offset_of(read), index) or ir.ZERO for index in group]
            spans = self._span(group)
            for k in range(len(group) - 1):
                is_next = compare("equal", steps[k], bounds.product([steps[-1], *spans[k + 1 :]]))
                tests.append(any_of([compare("equal", spans[k], ir.ONE), is_next]))
            strides.append(steps[-1])
        return all_of(tests), Matrix(self._first(read), strides[0], strides[1], terms.FALSE)

    def _scatter(self, node: Expr) -> Expr:
        """Each term is merged into the total at its keys, if that lies in the box."""
        nests, keys, kind = self._nests, scatter_keys(node), node.value.kind
        term, condition = terms.substitute(node.operands, keys)
        landing = [x for index, key in keys.items() for x in terms.within(key, *nests.box[index])]
        others = [index for index in nests.box if index not in keys]
        loops = [*others, *sorted(node.value.loops, key=nests.vectors.trips)]
        is_dense = all(index.start and index.stop for index in loops)
        parts = self._parts.of([term], loops) if is_dense else []
        self.repeats_products |= bool(parts)
        # Lanes along an index that is no key land side by side.
        slow = outer_indices(node, list(nests.box))
        fast = [index for index in others if index not in slow]
        axes = list(nests.box) if parts else [*slow, *(i for i in nests.box if i in keys), *fast]
        is_real = node.type.kind == "real"
        total = self._allocate(kind, axes, _WIDE if is_real else Type.of("int64"))
        start = ir.ZERO if node.is_condition else terms.over_nothing(kind, term)
        nests.write([Store(total, start)], axes)
        (place,) = terms.substitute([total], keys)
        outer = nests.box
        nests.box = {index: outer[index] for index in others}
        with self._tile_loops(loops if parts else (), (), parts):
            (term,) = self._with_parts([term]) if parts else [term]
            store = Store(place, ir.as_number(term), "max" if node.is_condition else kind)
            own = loops[len(others) :] if _is_regular(node) else node.value.loops
            order = loops if parts else [*slow, *own, *fast]
            nests.write([store], order, conjuncts(condition), landing)
        nests.box = outer
        return compare("not_equal", total, ir.ZERO) if node.is_condition else total


def _room(limit: Limit, lengths: dict[Index, Expr]) -> Expr:
    taken = bounds.product(lengths[index] for index in terms.in_order(limit[0]) if index in lengths)
    return bounds.floor_divide(ir.integer(limit[1]), taken)


def _is_plain_read(node: Expr) -> Expr:
    """The condition, without indices, that it is a read which stays in range."""
    if node.op != READ or node.value.array.type != ir.REAL or traits(node).has_reduction:
        return terms.FALSE
    pairs = zip(node.operands, node.value.array.shape, strict=True) if node.value.fill else ()
    tests = [test for x, length in pairs for test in terms.within(x, ir.ZERO, length)]
    return all_of(tests) if all(map(is_static, tests)) else terms.FALSE


def _merged_extremes(kind: str, old: Sequence[Expr], new: Sequence[Expr]) -> list[Expr]:
    """Each has an extreme, its first place and its last. NaN is beyond every number."""
    if new[1].op != REDUCE:
        return list(old)
    a, b = (old[0], new[0]) if kind == "max" else (new[0], old[0])
    is_old_nan, is_new_nan = terms.is_nan(old[0]), terms.is_nan(new[0])
    nothing = terms.over_nothing(kind, old[0])
    had_terms, has_terms = (~(x[0].equals(nothing) & x[1].equals(-1)) for x in (old, new))
    wins = has_terms & any_of([a < b, is_new_nan & ~is_old_nan, ~had_terms])
    ties = has_terms & any_of([a.equals(b), is_new_nan & is_old_nan])
    first = choose(wins, new[1], choose(ties, bounds.minimum(old[1], new[1]), old[1]))
    last = choose(wins, new[2], choose(ties, bounds.maximum(old[2], new[2]), old[2]))
    return [choose(wins, new[0], old[0]), first, last]
