"""The reductions of an unindexed formula that are written with `sum` and `max`."""

from __future__ import annotations

import math
from collections.abc import Callable

from . import ir
from .ir import REDUCED, Expr, call, where


def _sum(x: Expr) -> Expr:
    return ir.reduce("sum", x, REDUCED)


def _logsumexp(x: Expr) -> Expr:
    top = call("detach", ir.reduce("max", x, REDUCED))
    shift = where(call("abs", top) < math.inf, top, 0)
    is_top = ir.as_number(x.equals(top))
    # The sum without the 1 of the largest term, which would round the small ones away.
    rest = _sum(call("exp", x - shift) - is_top) + (_sum(is_top) - 1)
    return where(call("not_equal", top, -math.inf), call("log1p", rest) + shift, -math.inf)


def _norm(x: Expr) -> Expr:
    size = call("detach", _sum(call("abs", x)))
    largest_exponent = where(call("abs", 2.0**128) < math.inf, 1024, 128)  # of the dtype
    exponent = call("minimum", call("log2", size), largest_exponent)
    # A power of two changes no digit. This one keeps both the squares and their adjoint in range.
    unit = where(size > 0, call("pow", 2, call("round", -0.625 * exponent)), 1)
    squares = _sum(call("pow", x * unit, 2))
    return where(squares.equals(0), 0, call("sqrt", squares) / unit)


COMPOUND_REDUCTIONS: dict[str, Callable[[Expr], Expr]] = {
    "mean": lambda x: _sum(x) / ir.SLICE_SIZE,
    "logsumexp": _logsumexp,
    "norm": _norm,
}
