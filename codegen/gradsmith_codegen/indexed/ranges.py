"""The range of a loop, from the bounds of its index and the conditions on it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..formulas import ir
from ..formulas.ir import Expr, Index, Indices, Role
from . import bounds
from .bounds import Interval
from .linear import Linear, linear, plus
from .model import COUNTER
from .solving import inequality, ragged_indices


class Range(NamedTuple):
    start: Expr
    stop: Expr


def narrowed(
    index: Index,
    conditions: Sequence[Expr],
    fixed: Indices,
    varying: Mapping[Index, Interval],
    within: Range | None = None,
) -> tuple[Range | None, list[Expr]]:
    """A range that has every value at which the conditions can hold, and those it makes true.

    The indices outside the loop are `fixed`, except for some that are `varying` over an interval.
    None if a side has no bound.
    """
    start, stop = within or (index.start, index.stop)
    settled = []
    for condition in conditions:
        gap = inequality(condition)
        factor = gap.coefficient(index) if gap else 0
        if not (gap and factor):
            continue
        rest = gap.without(ir.variable(index)).expression()
        if not rest.indices <= fixed.union(varying):
            continue
        if (slack := bounds.hull_over(rest, varying).high) is None:
            continue
        steps = linear(bounds.floor_divide(slack, ir.integer(abs(factor))))
        limit = steps * -1 if factor > 0 else steps + Linear({}, 1)
        may_wrap = limit.constant and not all(map(_is_moderate, limit.terms))
        if factor > 0:
            start = bounds.maximum(start, limit.expression()) if start else limit.expression()
        elif stop and may_wrap and limit.constant > 0:
            stop = plus(bounds.minimum(plus(stop, -1), steps.expression()), 1)
        else:
            stop = bounds.minimum(stop, limit.expression()) if stop else limit.expression()
        if rest.indices.isdisjoint(varying) and not may_wrap:
            settled.append(condition)
    return (Range(start, stop) if start and stop else None), settled


def _is_moderate(term: Expr) -> bool:
    """Whether it stays far from the ends of int64."""
    return term.op in (ir.VARIABLE, COUNTER) or term.role is Role.LENGTH


def nesting(loops: Sequence[Index], conditions: Sequence[Expr]) -> list[Index]:
    """The loops in the order given, but each inside those on which its ragged bounds depend."""
    order: list[Index] = []
    waiting = list(loops)

    def is_ready(index: Index) -> bool:
        for condition in conditions:
            ragged = ragged_indices(condition)
            others = condition.indices.intersection(waiting) - {index}
            if index in ragged and not others <= set(ragged):
                return False
        fixed = frozenset[Index]().union(*(x.indices for x in conditions)).difference(waiting)
        return narrowed(index, conditions, fixed, {})[0] is not None

    while waiting:
        order.append(next(filter(is_ready, waiting), waiting[0]))
        waiting.remove(order[-1])
    return order
