"""The one table of what formulas are made of."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from .ir import CONSTANT, ONE, SLICE_SIZE, ZERO, Expr, call, where

# rule(g, y, *operands): an operand's share of the gradient g of the result y. None is no share.
Rule = Callable[..., Expr | None]


@dataclass(frozen=True)
class Primitive:
    rules: tuple[Rule | None, ...]  # one for each operand
    cost: int  # about how many cycles a vector takes
    c: str = ""  # by default gs_<name>(operands)
    symbol: str = ""  # the operator that Python and C share
    float_only: bool = False
    in_formulas: bool = True  # whether authors may call it by name
    # What kernels compute instead, so that shared work shows as a common subexpression.
    lowered: Callable[..., Expr | None] | None = None

    @property
    def arity(self) -> int:
        return len(self.rules)


def _real(
    cost: int, *rules: Rule | None, lowered: Callable[..., Expr | None] | None = None
) -> Primitive:
    return Primitive(rules, cost, float_only=True, lowered=lowered)


def _operator(
    symbol: str, *rules: Rule | None, c: str = "", lowered: Callable[..., Expr | None] | None = None
) -> Primitive:
    return Primitive(rules, 1, c=c, symbol=symbol, in_formulas=False, lowered=lowered)


def _kernel_only(function: str, cost: int, arity: int = 2) -> Primitive:
    spelling = f"{function}({', '.join(['{}'] * arity)})"
    return Primitive((None,) * arity, cost, c=spelling, in_formulas=False)


def _exp(x: Expr) -> Expr:
    return call("exp", x)


def _decay(x: Expr) -> Expr:
    """exp(-|x|)"""
    while x.op in ("abs", "negative"):
        x = x.operands[0]
    return call("decay", x)


def known_sign(x: Expr) -> int:
    """1 if x is never negative, -1 if it is never positive, else 0."""
    sign = 1
    while x.operands:
        first, last = x.operands[0], x.operands[-1]
        if x.op == "abs" or (x.op == "multiply" and first is last):
            return sign
        if x.op == "pow" and last.op == CONSTANT and last.value % 2 == 0:
            return sign
        if x.op == "multiply" and first is -last:
            return -sign
        top = last.operands[0] if last.op == "detach" else last
        if x.op == "subtract" and top.op == "max" and top.operands[0] is first:
            return -sign
        if x.op == "negative":
            sign, x = -sign, first
        elif x.op in ("multiply", "divide") and CONSTANT in (first.op, last.op):
            factor, x = (first, last) if first.op == CONSTANT else (last, first)
            sign *= (factor.value > 0) - (factor.value < 0)
        else:
            break
    return 0


def _as_decay(x: Expr) -> Expr | None:
    return _decay(x) if known_sign(x) < 0 else None


def _as_sigmoid_slope(a: Expr, b: Expr) -> Expr | None:
    if a.op == b.op == "sigmoid_given" and b.operands[0] is -a.operands[0]:
        return call("sigmoid_slope", a.operands[1])
    return None


def _sigmoid_slope(x: Expr) -> Expr:
    # Not y * (1 - y), which has no correct digit once y rounds to 1.
    return call("sigmoid", x) * call("sigmoid", -x)


def is_infinite(x: Expr) -> Expr:
    return call("abs", x).equals(math.inf)


def _share_of_logaddexp(g: Expr, own: Expr, other: Expr) -> Expr:
    return g * call("sigmoid", where(own.equals(other) & is_infinite(own), 0, own - other))


def _share_of_extreme(g: Expr, loses: Expr, ties: Expr) -> Expr:
    return where(loses, 0, where(ties, 0.5 * g, g))


def _share_of_reduced_extreme(g: Expr, y: Expr, x: Expr) -> Expr:
    chosen = x.equals(y) | call("not_equal", x, x)
    return where(chosen, g / call("sum", where(chosen, 1, 0)), 0)


def _over_squared_radius(g: Expr, top: Expr, a: Expr, b: Expr) -> Expr:
    radius = call("hypot", a, b)
    return where(radius.equals(0), 0, g * (top / radius / radius))


def _by_base(g: Expr, y: Expr, base: Expr, power: Expr) -> Expr | None:
    if power is ZERO:
        return None
    lower = call("pow", base, power - 1)
    if power.op == CONSTANT:
        return g * (power * lower)
    # Guarded only where it is singular, or the mixed derivative at a power of 0 would be lost.
    return where(power.equals(0) & is_infinite(lower), 0, g * (power * lower))


def _by_power(g: Expr, y: Expr, base: Expr, power: Expr) -> Expr:
    return where(base.equals(0) & (power >= 0), 0, g * (y * call("log", base)))


def is_small_whole(power: Expr) -> bool:
    """Whether a power is taken by products. Beyond these, the roundings would pass 4 ULP."""
    return power.op == CONSTANT and isinstance(power.value, int) and -2 <= power.value <= 4


def _as_products(base: Expr, power: Expr) -> Expr | None:
    if not is_small_whole(power):
        return None
    square = base * base
    powers = {-2: 1 / base / base, -1: 1 / base, 0: ONE, 1: base, 2: square, 3: square * base}
    return powers.get(power.value, square * square)


def _inverse_sine_slope(x: Expr) -> Expr:
    return call("rsqrt", (1 - x) * (1 + x))


PRIMITIVES: dict[str, Primitive] = {
    "add": _operator("+", lambda g, y, a, b: g, lambda g, y, a, b: g),
    "subtract": _operator("-", lambda g, y, a, b: g, lambda g, y, a, b: -g),
    "multiply": _operator(
        "*", lambda g, y, a, b: g * b, lambda g, y, a, b: g * a, lowered=_as_sigmoid_slope
    ),
    "divide": Primitive(
        (lambda g, y, a, b: g / b, lambda g, y, a, b: -(g / b * y)),
        cost=4,
        symbol="/",
        float_only=True,
        in_formulas=False,
    ),
    "negative": _operator("-", lambda g, y, x: -g),
    "floor_divide": Primitive((None, None), 200),
    "remainder": Primitive(
        (lambda g, y, a, b: g, lambda g, y, a, b: -(g * call("floor_divide", a, b))), 200
    ),
    "pow": Primitive((_by_base, _by_power), 90, lowered=_as_products),
    "less": _operator("<", None, None),
    "less_equal": _operator("<=", None, None),
    "equal": _operator("==", None, None),
    "not_equal": _operator("!=", None, None),
    "logical_and": _operator("", None, None, c="({} & {})"),
    "logical_or": _operator("", None, None, c="({} | {})"),
    "logical_not": _operator("", None, c="~{}"),
    "where": Primitive(
        (None, lambda g, y, c, a, b: where(c, g, 0), lambda g, y, c, a, b: where(c, 0, g)), 1
    ),
    "detach": Primitive((None,), 0, lowered=lambda x: x),
    "mask_gradient": Primitive(
        (lambda g, y, x, condition: where(condition, g, 0), None),
        cost=0,
        in_formulas=False,
        lowered=lambda x, condition: x,
    ),
    "abs": Primitive((lambda g, y, x: where(x.equals(0), 0, g * call("sign", x)),), 1),
    "sign": Primitive((None,), 2),
    "floor": Primitive((None,), 1),
    "ceil": Primitive((None,), 1),
    "round": Primitive((None,), 1),
    "trunc": Primitive((None,), 1),
    "relu": Primitive(
        (lambda g, y, x: where(y <= 0, 0, g),), 1, lowered=lambda x: where(x <= 0, 0, x)
    ),
    "minimum": Primitive(
        (
            lambda g, y, a, b: _share_of_extreme(g, b < a, a.equals(b)),
            lambda g, y, a, b: _share_of_extreme(g, a < b, a.equals(b)),
        ),
        2,
    ),
    "maximum": Primitive(
        (
            lambda g, y, a, b: _share_of_extreme(g, a < b, a.equals(b)),
            lambda g, y, a, b: _share_of_extreme(g, b < a, a.equals(b)),
        ),
        2,
    ),
    "clip": Primitive(
        (
            lambda g, y, x, low, high: where((low <= x) & (x <= high), g, 0),
            lambda g, y, x, low, high: where((x < low) & (low <= high), g, 0),
            lambda g, y, x, low, high: where((high < x) | (high < low), g, 0),
        ),
        cost=4,
        lowered=lambda x, low, high: call("minimum", call("maximum", x, low), high),
    ),
    "copysign": _real(1, lambda g, y, a, b: g * (call("sign", a) * call("copysign", 1, b)), None),
    "hypot": _real(
        14,
        lambda g, y, a, b: where(y.equals(0), 0, g * (a / y)),
        lambda g, y, a, b: where(y.equals(0), 0, g * (b / y)),
    ),
    "sqrt": _real(5, lambda g, y, x: 0.5 * g / y),
    "rsqrt": _real(9, lambda g, y, x: -0.5 * g * y * y * y),
    "exp": _real(9, lambda g, y, x: g * y, lowered=_as_decay),
    "expm1": _real(11, lambda g, y, x: g * _exp(x)),
    "log": _real(14, lambda g, y, x: g / x),
    "log1p": _real(15, lambda g, y, x: g / (1 + x)),
    "log2": _real(14, lambda g, y, x: g * math.log2(math.e) / x),
    "log10": _real(14, lambda g, y, x: g * math.log10(math.e) / x),
    "sin": _real(13, lambda g, y, x: g * call("cos", x)),
    "cos": _real(13, lambda g, y, x: -(g * call("sin", x))),
    "tan": _real(18, lambda g, y, x: g * (1 + y * y)),
    "asin": _real(16, lambda g, y, x: g * _inverse_sine_slope(x)),
    "acos": _real(16, lambda g, y, x: -(g * _inverse_sine_slope(x))),
    "atan": _real(16, lambda g, y, x: g / (1 + x * x)),
    "atan2": _real(
        22,
        lambda g, y, a, b: _over_squared_radius(g, b, a, b),
        lambda g, y, a, b: _over_squared_radius(g, -a, a, b),
    ),
    "sinh": _real(18, lambda g, y, x: g * call("cosh", x)),
    "cosh": _real(14, lambda g, y, x: g * call("sinh", x)),
    "tanh": _real(
        20,
        lambda g, y, x: g * (4 * _sigmoid_slope(2 * x)),
        lowered=lambda x: call("tanh_given", x, _decay(2 * x)),
    ),
    "asinh": _real(28, lambda g, y, x: g / call("hypot", x, 1)),
    "acosh": _real(28, lambda g, y, x: g * call("rsqrt", x - 1) * call("rsqrt", x + 1)),
    "atanh": _real(20, lambda g, y, x: g / ((1 - x) * (1 + x))),
    "erf": _real(
        20,
        lambda g, y, x: g * (2 / math.sqrt(math.pi) * _exp(-(x * x))),
        lowered=lambda x: call("erf_given", x, _decay(x * x)),
    ),
    "sigmoid": _real(
        15,
        lambda g, y, x: g * _sigmoid_slope(x),
        lowered=lambda x: call("sigmoid_given", x, _decay(x)),
    ),
    "softplus": _real(
        22,
        lambda g, y, x: g * call("sigmoid", x),
        lowered=lambda x: call("softplus_given", x, _decay(x)),
    ),
    "logaddexp": _real(
        26,
        lambda g, y, a, b: _share_of_logaddexp(g, a, b),
        lambda g, y, a, b: _share_of_logaddexp(g, b, a),
    ),
    "decay": _kernel_only("gs_decay", 7, arity=1),
    "sigmoid_slope": _kernel_only("gs_sigmoid_slope", 5, arity=1),
    "tanh_given": _kernel_only("gs_tanh", 11),
    "erf_given": _kernel_only("gs_erf", 11),
    "sigmoid_given": _kernel_only("gs_sigmoid", 6),
    "softplus_given": _kernel_only("gs_softplus", 13),
    "sum": Primitive((lambda g, y, x: g,), 2),
    "max": Primitive((_share_of_reduced_extreme,), 2),
    "min": Primitive((_share_of_reduced_extreme,), 2),
}


def cost_of(nodes: list[Expr]) -> int:
    return sum(PRIMITIVES[node.op].cost for node in nodes if node.operands)


def lower(node: Expr) -> Expr:
    lowered = PRIMITIVES[node.op].lowered if node.operands else None
    replacement = lowered(*node.operands) if lowered else None
    return node if replacement is None else replacement


_NOUNS = {"add": "total", "subtract": "difference", "multiply": "product", "divide": "ratio"}
_NOUNS |= {"where": "choice", "mask_gradient": "gated"}


def noun_for(node: Expr) -> str:
    """What to call a value that its author did not name."""
    if node.op == "divide" and node.operands[1] is SLICE_SIZE:
        return "mean"
    return "test" if node.is_condition else _NOUNS.get(node.op, node.op.removesuffix("_given"))
