"""Fills an array that is defined by cases, as in `a if d < H else b`, with a loop for each case."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from ..formulas import ir
from ..formulas.ir import Expr, Index, Role
from ..indexed import bounds, terms
from ..indexed.linear import plus
from ..indexed.ranges import Range
from ..indexed.solving import inequality
from ..indexed.traits import is_static, traits
from .statements import Store

Box = Mapping[Index, Range]


def required_lengths(requirements: Iterable[Expr]) -> dict[Expr, Expr]:
    """What a `require` such as `D == 2 * H` says that a length is."""
    found: dict[Expr, Expr] = {}
    for test in (x for requirement in requirements for x in terms.conjuncts(requirement)):
        if terms.is_integer_test(test, "equal"):
            length, value = sorted(test.operands, key=lambda side: side.role is not Role.LENGTH)
            if length.role is Role.LENGTH and is_static(value):
                found.setdefault(length, value)
    return found


def pieces(
    stores: Sequence[Store], box: Box, lengths: Mapping[Expr, Expr]
) -> list[tuple[Box, Sequence[Store]]]:
    """Parts of the box, each with stores that test less."""
    values = [store.value for store in stores]
    if any(traits(value).has_reduction for value in values):
        return [(box, stores)]

    def required(node: Expr) -> Expr:
        return terms.rewrite([node], replacing=lengths)[node]

    decided, limits = dict[Expr, Expr](), dict[Expr, tuple[Index, Expr, bool]]()
    # A kernel is given only what its formula names, so the loops end at a limit as it is written.
    written: dict[Expr, Expr] = {}
    for test in ir.walk(values):
        if found := _limit(test):
            index, limit, holds_below = found[0], required(found[1]), found[2]
            written.setdefault(limit, found[1])
            if index.stop and bounds.is_at_most(required(index.stop), limit):
                decided[test] = ir.constant(holds_below)
            elif bounds.is_at_most(limit, ir.ZERO):
                decided[test] = ir.constant(not holds_below)
            else:
                limits[test] = index, limit, holds_below

    def stores_with(more: Mapping[Expr, Expr]) -> list[Store]:
        new = terms.rewrite(values, replacing={**decided, **more})
        return [store._replace(value=new[store.value]) for store in stores]

    if len({found[:2] for found in limits.values()}) != 1:
        return [(box, stores_with({}))]
    index, limit, _ = next(iter(limits.values()))
    start, stop = box[index]
    spans = (
        Range(start, ir.call("minimum", stop, written[limit])),
        Range(ir.call("maximum", start, written[limit]), stop),
    )
    return [
        ({**box, index: span}, stores_with({x: ir.constant(limits[x][2] == below) for x in limits}))
        for span, below in zip(spans, (True, False), strict=True)
    ]


def _limit(test: Expr) -> tuple[Index, Expr, bool] | None:
    """For a test of one index against lengths: where it turns, and whether it holds below."""
    gap = inequality(test) if len(test.indices) == 1 else None
    if gap is None or abs(factor := gap.coefficient(index := next(iter(test.indices)))) != 1:
        return None
    rest = gap.without(ir.variable(index))
    # An attribute may lie near the end of int64, where moving it to the other side would wrap.
    if not gap.is_small or any(term.role is not Role.LENGTH for term in rest.terms):
        return None
    limit = plus(rest.expression(), 1) if factor < 0 else (rest * -1).expression()
    return index, limit, factor < 0
