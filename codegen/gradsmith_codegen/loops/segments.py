"""A scatter as a reduction over one segment of its terms, once those are sorted by where they land.

    sum(v[j] for j in range(E) if dst[j] == n)

becomes

    sum(v[order[p] % E] for p in range(starts[n], starts[n + 1]))

No two threads then write one place, and the terms come in their own order.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..formulas import ir
from ..formulas.ir import Expr, Index, Role, Type
from ..indexed import bounds, terms
from ..indexed.linear import difference, minus, plus, times
from ..indexed.model import REDUCE, Array, Definition
from ..indexed.sizes import is_bounded
from ..indexed.solving import scatter_key, scatter_keys
from ..indexed.terms import all_of, choose, conjuncts
from ..naming import Namer
from .statements import Segment


class Segmented(NamedTuple):
    value: Expr
    keys: Definition | None = None
    sorting: Segment | None = None


def _extents(indices: Sequence[Index]) -> list[Expr]:
    return [bounds.maximum(bounds.extent(index) or ir.ZERO, ir.ZERO) for index in indices]


def _flattened(indices: Sequence[Index], values: Sequence[Expr]) -> Expr:
    number = ir.ZERO
    for index, value, extent in zip(indices, values, _extents(indices), strict=True):
        number = plus(times(number, extent), minus(value, index.start or ir.ZERO))
    return number


def _unflattened(indices: Sequence[Index], number: Expr) -> dict[Index, Expr]:
    values = {}
    for index, extent in reversed(list(zip(indices, _extents(indices), strict=True))):
        own = number if index == indices[0] else ir.call("remainder", number, extent)
        values[index], number = (
            plus(own, index.start or ir.ZERO),
            bounds.floor_divide(number, extent),
        )
    return values


def _over(node: Expr, loops: Sequence[Index], term: Expr, conditions: Sequence[Expr]) -> Expr:
    operator = replace(node.value, loops=tuple(loops))
    condition = all_of(conditions)
    if not loops:
        return choose(condition, term, terms.over_nothing(operator.kind, term))
    return ir.apply(REDUCE, operator, (term, condition))


def _without_ragged_key(node: Expr) -> Expr:
    """A loop that data bounds cannot be counted beforehand. Its key is solved for it instead."""
    for target, key in scatter_keys(node).items():
        form = difference(key, ir.variable(target))
        for loop in node.value.loops:
            if not is_bounded([loop]) and abs(sign := form.coefficient(loop)) == 1:
                value = (form.without(ir.variable(loop)) * -sign).expression()
                term, condition = terms.substitute(node.operands, {loop: value})
                inside = terms.within(value, loop.start, loop.stop)
                rest = [index for index in node.value.loops if index != loop]
                return _without_ragged_key(_over(node, rest, term, [condition, *inside]))
    return node


def segmented(node: Expr, namer: Namer) -> Segmented | None:
    """None if its terms cannot be counted."""
    node = _without_ragged_key(node)
    if not (keys := scatter_keys(node)):
        return Segmented(node)
    used = frozenset[Index]().union(*(key.indices for key in keys.values()))
    loops = [index for index in node.value.loops if index in used]
    others = terms.in_order(used.difference(loops))
    if not is_bounded(used):
        return None
    counted, places = [*others, *loops], [*others, *keys]
    count, place_count = (bounds.product(_extents(x)) for x in (counted, places))

    def array(stem: str, length: Expr) -> Array:
        return Array(namer.claim(stem), Role.STORED, Type.of("int64"), (length,))

    unsorted, order = array("keys", count), array("sorted_keys", count)
    starts = array("starts", plus(place_count, 1))
    term = terms.fresh(Index("term", start=ir.ZERO, stop=count), used)
    lands = [x for n, key in keys.items() for x in terms.within(key, n.start, n.stop)]
    place = _flattened(places, [*terms.variables(others), *keys.values()])
    (place,) = terms.substitute(
        [choose(all_of(lands), place, place_count)], _unflattened(counted, ir.variable(term))
    )
    definition = Definition(unsorted, (term,), plus(times(place, count), ir.variable(term)))

    taken = frozenset(x.value for x in ir.walk([node]) if x.op == ir.VARIABLE)
    rank, own = terms.fresh(Index("rank"), taken), _flattened(places, terms.variables(places))
    number = ir.call("remainder", terms.read(order, [ir.variable(rank)], None), count)
    found = _unflattened(counted, number)
    settled = [
        condition
        for condition in conjuncts(node.operands[1])
        if (pair := scatter_key(condition, node.value.loops)) and keys.get(pair[0]) is pair[1]
    ]
    rest = [x for x in conjuncts(node.operands[1]) if x not in settled]
    value, *rest = terms.substitute([node.operands[0], *rest], {i: found[i] for i in loops})
    ends = (terms.read(starts, [x], None) for x in (own, plus(own, 1)))
    inner = [rank, *(index for index in node.value.loops if index not in loops)]
    value = _over(node, inner, value, [*terms.within(ir.variable(rank), *ends), *rest])
    return Segmented(value, definition, Segment(unsorted, order, starts))
