"""What values an integer can take, from the bounds of its indices."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from ..formulas import ir
from ..formulas.ir import Expr, Index, Role
from .linear import Linear, difference, linear, minus, plus, times
from .model import COUNTER
from .traits import is_static

_MOST_CASES = 4  # how many `minimum` and `maximum` one proof looks into


class Interval(NamedTuple):
    """Both ends are in it. None is no bound."""

    low: Expr | None = None
    high: Expr | None = None


def extent(index: Index) -> Expr | None:
    """How many values it has, unless that is below zero."""
    return index.start and index.stop and minus(index.stop, index.start)


@functools.lru_cache(maxsize=4096)
def hull(node: Expr) -> Interval:
    """Bounds in lengths and attributes, which hold for all indices and all data."""
    if node.op == ir.VARIABLE:
        return Interval(node.value.start, node.value.stop and plus(node.value.stop, -1))
    if node.op == COUNTER:
        return Interval(ir.ZERO, plus(node.value.stop, -1))
    return Interval(node, node) if is_static(node) else _from_operands(node, hull)


def hull_over(node: Expr, ranges: Mapping[Index, Interval]) -> Interval:
    """Bounds that hold while some indices stay in `ranges` and all else is fixed."""
    if node.indices.isdisjoint(ranges):
        return Interval(node, node)
    if node.op == ir.VARIABLE:
        return ranges[node.value]
    return _from_operands(node, lambda operand: hull_over(operand, ranges))


def _from_operands(node: Expr, of: Callable[[Expr], Interval]) -> Interval:
    form = linear(node)
    if node not in form.terms:
        return _of_sum(form, of)
    if node.op == "where":
        a, b = map(of, node.operands[1:])
        return Interval(_both(minimum, a.low, b.low), _both(maximum, a.high, b.high))
    if node.op == "minimum":
        a, b = map(of, node.operands)
        return Interval(_both(minimum, a.low, b.low), _either(minimum, a.high, b.high))
    if node.op == "maximum":
        a, b = map(of, node.operands)
        return Interval(_either(maximum, a.low, b.low), _both(maximum, a.high, b.high))
    if node.op not in ("multiply", "floor_divide", "remainder"):
        return Interval()
    a, b = map(of, node.operands)
    if node.op == "multiply" and a.low is a.high:
        a, b = b, a
    factor = b.low
    if factor is None or factor is not b.high:
        return Interval()
    if node.op == "remainder":
        return Interval(minimum(plus(factor, 1), ir.ZERO), maximum(plus(factor, -1), ir.ZERO))
    # A constant factor that is no coefficient is large, and the product may wrap.
    if not (a.low and a.high) or (node.op == "multiply" and factor.op == ir.CONSTANT):
        return Interval()
    scaled = times if node.op == "multiply" else floor_divide
    first, last = scaled(a.low, factor), scaled(a.high, factor)
    if is_at_most(ir.ZERO, factor):
        return Interval(first, last)
    return Interval(minimum(first, last), maximum(first, last))


def _of_sum(form: Linear, of: Callable[[Expr], Interval]) -> Interval:
    def end(side: int) -> Expr | None:
        total = Linear({}, form.constant)
        for term, coefficient in form.terms.items():
            if (bound := of(term)[side if coefficient > 0 else 1 - side]) is None:
                return None
            total += linear(bound) * coefficient
        return total.expression()

    return Interval(end(0), end(1))


def _both(pick: Callable[[Expr, Expr], Expr], a: Expr | None, b: Expr | None) -> Expr | None:
    return a and b and pick(a, b)


def _either(pick: Callable[[Expr, Expr], Expr], a: Expr | None, b: Expr | None) -> Expr | None:
    return _both(pick, a, b) or a or b


@functools.lru_cache(maxsize=4096)
def is_at_most(a: Expr, b: Expr, margin: int = 0) -> bool:
    """Whether `a + margin <= b` can be shown."""
    gap = difference(b, a) - Linear({}, margin)
    if not gap.terms:
        return gap.constant >= 0
    if not gap.is_small:
        return False
    low = _of_sum(gap, hull).low
    return low is not None and _is_natural(linear(low), _MOST_CASES)


def _is_natural(form: Linear, cases: int) -> bool:
    for term, coefficient in form.terms.items():
        if term.op in ("minimum", "maximum") and cases:
            rest = form.without(term)
            found = (_is_natural(rest + linear(x) * coefficient, cases - 1) for x in term.operands)
            return all(found) if (term.op == "minimum") == (coefficient > 0) else any(found)
    return form.constant >= 0 and all(n > 0 and _is_length(x) for x, n in form.terms.items())


def _is_length(term: Expr) -> bool:
    if term.op in ("multiply", "floor_divide"):
        return all(_is_natural(linear(operand), 0) for operand in term.operands)
    return term.role is Role.LENGTH


def minimum(a: Expr, b: Expr) -> Expr:
    return a if is_at_most(a, b) else b if is_at_most(b, a) else ir.call("minimum", a, b)


def maximum(a: Expr, b: Expr) -> Expr:
    return a if is_at_most(b, a) else b if is_at_most(a, b) else ir.call("maximum", a, b)


def floor_divide(a: Expr, b: Expr) -> Expr:
    if b.op == ir.CONSTANT and a.op == ir.CONSTANT:
        return ir.integer(a.value // b.value if b.value else 0)
    return a if b is ir.ONE or a is ir.ZERO else ir.call("floor_divide", a, b)


def ceil_divide(a: Expr, b: Expr) -> Expr:
    """For a positive divisor."""
    return floor_divide(plus(plus(a, b), -1), b)


def is_within(subscript: Expr, length: Expr) -> bool:
    return is_at_most(ir.ZERO, subscript) and is_at_most(subscript, length, margin=1)


def product(factors: Iterable[Expr]) -> Expr:
    return functools.reduce(times, factors, ir.ONE)
