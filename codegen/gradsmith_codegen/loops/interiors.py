"""Gives a window a second form for vectors that lie away from every edge, which tests nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..formulas import ir
from ..formulas.ir import Expr, Index
from ..indexed import bounds, terms
from ..indexed.bounds import Interval
from ..indexed.linear import linear, minus, plus
from ..indexed.model import READ
from ..indexed.solving import inequality
from ..indexed.terms import TRUE, all_of, conjuncts
from .statements import LANES, RUN, Add, Interior, Loop, Statement


def with_interior(nest: Statement, vector: Index, windows: Sequence[Index]) -> Statement:
    """`nest` has the loops of a reduction, which are short, inside the loop over `vector`."""
    loops, add = list[Loop](), nest
    while isinstance(add, Loop) and len(add.body) == 1 and add.selection is TRUE and not add.rows:
        loops.append(add)
        add = add.body[0]
    ends = [end for loop in loops for end in loop.span]
    if not isinstance(add, Add) or not all(end.indices.isdisjoint(windows) for end in ends):
        return nest
    ranges = {loop.index: Interval(loop.span.start, plus(loop.span.stop, -1)) for loop in loops}
    ranges[vector] = Interval(ir.variable(vector), plus(plus(ir.variable(vector), LANES), -1))
    count = bounds.product(minus(loop.span.stop, loop.span.start) for loop in loops)
    tests = [terms.compare("less_equal", count, ir.integer(RUN))]

    def untested(node: Expr) -> Expr:
        # A read that stays in the loops cannot be hoisted out of the test.
        if node.op != READ or node.value.fill is None or node.indices.isdisjoint(windows):
            return node
        pairs = zip(node.operands, node.value.array.shape, strict=True)
        unsure = [
            (_ends(x, ranges), length) for x, length in pairs if not bounds.is_within(x, length)
        ]
        if not unsure or not all(found for found, _ in unsure):
            return node
        # Both ends are tested on both sides, since either may have wrapped around.
        tests.extend(
            x for found, n in unsure for end in found for x in terms.within(end, ir.ZERO, n)
        )
        return terms.read(node.value.array, node.operands, None)

    term, masks = terms.rewrite([add.term], untested)[add.term], []
    for condition in conjuncts(add.condition):
        gap = inequality(condition)
        found = _ends(gap.expression(), ranges) if gap else []
        tests += [terms.compare("less_equal", ir.ZERO, end) for end in found]
        masks += [] if found else [condition]
    inner: Statement = Add(add.to, term, all_of(masks))
    for loop in reversed(loops):
        inner = replace(loop, body=[inner])
    return Interior(all_of(tests), [inner], [nest])


def _ends(value: Expr, ranges: Mapping[Index, Interval]) -> list[Expr]:
    """Its least and greatest value, if it moves in small even steps."""
    form = linear(value)
    moving = [term for term in form.terms if not term.indices.isdisjoint(ranges)]
    if not form.is_small or any(term.op != ir.VARIABLE for term in moving):
        return []
    return [end for end in bounds.hull_over(value, ranges) if end]
