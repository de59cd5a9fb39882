"""The calculus of everything that formulas are made of. It knows no target."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass

from .ir import ATTRIBUTE, CONSTANT, COUNT, INTEGER, ONE, ZERO, Expr, call, reduce, where

# rule(g, y, *operands): what the adjoint g of the result y adds to an operand's adjoint, or None.
Rule = Callable[..., Expr | None]


class Growth(enum.Enum):
    """What a function does as its operand overflows. It decides which slopes need a mask."""

    LEVELS_OFF = enum.auto()  # it stays finite, or is NaN, and its slope tends to 0
    BOUNDED = enum.auto()  # it stays finite, or is NaN
    LOGARITHMIC = enum.auto()  # it overflows too, though its slope tends to 0
    ORDINARY = enum.auto()  # it overflows too
    EXPONENTIAL = enum.auto()  # it overflows long before


@dataclass(frozen=True)
class Primitive:
    rules: tuple[Rule | None, ...]  # one for each operand
    symbol: str = ""  # its operator in a formula
    float_only: bool = False
    in_formulas: bool = True  # whether authors may call it by name
    growth: Growth = Growth.ORDINARY
    levels_off_below: bool = False  # towards -inf, whatever its growth
    is_piecewise_linear: bool = False
    takes_order: bool = False  # its first operand is a whole number that is fixed for the call
    # For a clamp: from its result and operands, where each operand is beyond the bound. Ties and
    # NaN are not.
    beyond: Callable[..., tuple[Expr, ...]] | None = None

    @property
    def arity(self) -> int:
        return len(self.rules)


def _real(
    *rules: Rule | None, growth: Growth = Growth.ORDINARY, levels_off_below: bool = False
) -> Primitive:
    return Primitive(rules, float_only=True, growth=growth, levels_off_below=levels_off_below)


def _operator(symbol: str, *rules: Rule | None, is_linear: bool = False) -> Primitive:
    return Primitive(rules, symbol, in_formulas=False, is_piecewise_linear=is_linear)


def _piecewise_linear(
    *rules: Rule | None,
    beyond: Callable[..., tuple[Expr, ...]] | None = None,
    growth: Growth = Growth.ORDINARY,
) -> Primitive:
    return Primitive(rules, growth=growth, is_piecewise_linear=True, beyond=beyond)


def _of_order(rule: Rule, growth: Growth = Growth.LEVELS_OFF) -> Primitive:
    return Primitive((None, rule), float_only=True, growth=growth, takes_order=True)


def _derivatives(name: str, growth: Growth = Growth.LEVELS_OFF) -> dict[str, Primitive]:
    """The row of a primitive that is some function's n-th derivative."""
    return {name: _of_order(lambda g, y, n, x: g * call(name, n + 1, x), growth)}


ORDERS = "one of 0, 1, 2, ... or an int attribute"


def is_order(n: Expr) -> bool:
    """Whether an author may pass it as the first operand of a primitive that `takes_order`."""
    return n.type == INTEGER and (n.op == ATTRIBUTE or (n.op == CONSTANT and n.value >= 0))


def _exp(x: Expr) -> Expr:
    return call("exp", x)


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


def _sigmoid_slope(x: Expr) -> Expr:
    # Not y * (1 - y), which has no correct digit once y rounds to 1.
    return call("sigmoid", x) * call("sigmoid", -x)


def _erf_slope(x: Expr) -> Expr:
    return 2 / math.sqrt(math.pi) * _exp(-(x * x))


def is_infinite(x: Expr) -> Expr:
    return call("abs", x).equals(math.inf)


def _logaddexp_rule(g: Expr, x: Expr, other: Expr) -> Expr:
    return g * call("sigmoid", where(x.equals(other) & is_infinite(x), 0, x - other))


def _extreme_rule(g: Expr, loses: Expr, ties: Expr) -> Expr:
    return where(loses, 0, where(ties, 0.5 * g, g))


def _reduced_extreme_rule(g: Expr, y: Expr, x: Expr) -> Expr:
    chosen = x.equals(y) | call("not_equal", x, x)
    return where(chosen, g / reduce("sum", where(chosen, 1, 0), y.value), 0)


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


def as_products(base: Expr, power: Expr) -> Expr | None:
    if not is_small_whole(power):
        return None
    square = base * base
    powers = {-2: 1 / base / base, -1: 1 / base, 0: ONE, 1: base, 2: square, 3: square * base}
    return powers.get(power.value, square * square)


def expand_power(node: Expr) -> Expr:
    """A small power as the products by which a kernel takes it, so that it rounds alike."""
    return (as_products(*node.operands) if node.op == "pow" else None) or node


def _inverse_sine_slope(x: Expr) -> Expr:
    return call("rsqrt", (1 - x) * (1 + x))


def _mills_fraction_slope(n: Expr, x: Expr) -> Expr:
    fraction = call("_mills_fraction", n, x)
    return fraction * (call("_mills_fraction", n + 1, x) - fraction)


def _inverse_mills_rule(g: Expr, y: Expr, x: Expr) -> Expr:
    # To the left x + y cancels, more so at each order. There y is the fraction minus x.
    plain = where(y.equals(0), 0, -(y * (x + y)))
    return g * where(x < -2, _mills_fraction_slope(ONE, x) - 1, plain)


PRIMITIVES: dict[str, Primitive] = {
    "add": _operator("+", lambda g, y, a, b: g, lambda g, y, a, b: g, is_linear=True),
    "subtract": _operator("-", lambda g, y, a, b: g, lambda g, y, a, b: -g, is_linear=True),
    "multiply": _operator("*", lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    "divide": Primitive(
        (lambda g, y, a, b: g / b, lambda g, y, a, b: -(g / b * y)),
        symbol="/",
        float_only=True,
        in_formulas=False,
    ),
    "negative": _operator("-", lambda g, y, x: -g, is_linear=True),
    "floor_divide": _piecewise_linear(None, None),
    "remainder": Primitive(
        (lambda g, y, a, b: g, lambda g, y, a, b: -(g * call("floor_divide", a, b)))
    ),
    "pow": Primitive((_by_base, _by_power)),
    "less": _operator("<", None, None),
    "less_equal": _operator("<=", None, None),
    "equal": _operator("==", None, None),
    "not_equal": _operator("!=", None, None),
    "logical_and": _operator("", None, None),
    "logical_or": _operator("", None, None),
    "logical_not": _operator("", None),
    "where": _piecewise_linear(
        None, lambda g, y, c, a, b: where(c, g, 0), lambda g, y, c, a, b: where(c, 0, g)
    ),
    "detach": Primitive((None,)),
    "mask_gradient": Primitive(
        (lambda g, y, x, condition: where(condition, g, 0), None), in_formulas=False
    ),
    "abs": _piecewise_linear(lambda g, y, x: where(x.equals(0), 0, g * call("sign", x))),
    "sign": _piecewise_linear(None, growth=Growth.BOUNDED),
    "floor": _piecewise_linear(None),
    "ceil": _piecewise_linear(None),
    "round": _piecewise_linear(None),
    "trunc": _piecewise_linear(None),
    "relu": _piecewise_linear(lambda g, y, x: where(y <= 0, 0, g), beyond=lambda y, x: (x < 0,)),
    "minimum": _piecewise_linear(
        lambda g, y, a, b: _extreme_rule(g, b < a, a.equals(b)),
        lambda g, y, a, b: _extreme_rule(g, a < b, a.equals(b)),
        beyond=lambda y, a, b: (b < a, a < b),
    ),
    "maximum": _piecewise_linear(
        lambda g, y, a, b: _extreme_rule(g, a < b, a.equals(b)),
        lambda g, y, a, b: _extreme_rule(g, b < a, a.equals(b)),
        beyond=lambda y, a, b: (a < b, b < a),
    ),
    "clip": _piecewise_linear(
        lambda g, y, x, low, high: where((low <= x) & (x <= high), g, 0),
        lambda g, y, x, low, high: where((x < low) & (low <= high), g, 0),
        lambda g, y, x, low, high: where((high < x) | (high < low), g, 0),
        beyond=lambda y, x, low, high: (
            (x < low) | (high < x),
            (low < x) | (high < low),
            (x < high) & (low < high),
        ),
        growth=Growth.BOUNDED,
    ),
    "copysign": _real(lambda g, y, a, b: g * (call("sign", a) * call("copysign", 1, b)), None),
    "hypot": _real(
        lambda g, y, a, b: where(y.equals(0), 0, g * (a / y)),
        lambda g, y, a, b: where(y.equals(0), 0, g * (b / y)),
    ),
    "sqrt": _real(lambda g, y, x: 0.5 * g / y),
    "rsqrt": _real(lambda g, y, x: -0.5 * g * y * y * y, growth=Growth.LEVELS_OFF),
    "exp": _real(lambda g, y, x: g * y, growth=Growth.EXPONENTIAL, levels_off_below=True),
    "expm1": _real(lambda g, y, x: g * _exp(x), growth=Growth.EXPONENTIAL, levels_off_below=True),
    "log": _real(lambda g, y, x: g / x, growth=Growth.LOGARITHMIC),
    "log1p": _real(lambda g, y, x: g / (1 + x), growth=Growth.LOGARITHMIC),
    "log2": _real(lambda g, y, x: g * math.log2(math.e) / x, growth=Growth.LOGARITHMIC),
    "log10": _real(lambda g, y, x: g * math.log10(math.e) / x, growth=Growth.LOGARITHMIC),
    "sin": _real(lambda g, y, x: g * call("cos", x), growth=Growth.BOUNDED),
    "cos": _real(lambda g, y, x: -(g * call("sin", x)), growth=Growth.BOUNDED),
    "tan": _real(lambda g, y, x: g * (1 + y * y), growth=Growth.BOUNDED),
    "asin": _real(lambda g, y, x: g * _inverse_sine_slope(x), growth=Growth.BOUNDED),
    "acos": _real(lambda g, y, x: -(g * _inverse_sine_slope(x)), growth=Growth.BOUNDED),
    "atan": _real(lambda g, y, x: g / (1 + x * x), growth=Growth.LEVELS_OFF),
    "atan2": _real(
        lambda g, y, a, b: _over_squared_radius(g, b, a, b),
        lambda g, y, a, b: _over_squared_radius(g, -a, a, b),
        growth=Growth.BOUNDED,
    ),
    "sinh": _real(lambda g, y, x: g * call("cosh", x), growth=Growth.EXPONENTIAL),
    "cosh": _real(lambda g, y, x: g * call("sinh", x), growth=Growth.EXPONENTIAL),
    "tanh": _real(lambda g, y, x: g * (4 * _sigmoid_slope(2 * x)), growth=Growth.LEVELS_OFF),
    "asinh": _real(lambda g, y, x: g / call("hypot", x, 1), growth=Growth.LOGARITHMIC),
    "acosh": _real(
        lambda g, y, x: g * call("rsqrt", x - 1) * call("rsqrt", x + 1), growth=Growth.LOGARITHMIC
    ),
    "atanh": _real(lambda g, y, x: g / ((1 - x) * (1 + x)), growth=Growth.BOUNDED),
    "erf": _real(lambda g, y, x: g * _erf_slope(x), growth=Growth.LEVELS_OFF),
    "erfc": _real(lambda g, y, x: -(g * _erf_slope(x)), growth=Growth.LEVELS_OFF),
    "sigmoid": _real(lambda g, y, x: g * _sigmoid_slope(x), growth=Growth.LEVELS_OFF),
    "softplus": _real(lambda g, y, x: g * call("sigmoid", x), levels_off_below=True),
    "logaddexp": _real(
        lambda g, y, a, b: _logaddexp_rule(g, a, b),
        lambda g, y, a, b: _logaddexp_rule(g, b, a),
    ),
    "lgamma": _real(lambda g, y, x: g * call("digamma", x)),
    "digamma": _real(lambda g, y, x: g * call("polygamma", 1, x), growth=Growth.LOGARITHMIC),
    **_derivatives("polygamma"),
    "erfinv": _real(
        lambda g, y, x: g * (math.sqrt(math.pi) / 2 * _exp(y * y)), growth=Growth.BOUNDED
    ),
    "log_ndtr": _real(lambda g, y, x: g * call("_inverse_mills", x)),
    "i0e": _real(lambda g, y, x: g * call("_i0e_derivative", 1, x), growth=Growth.LEVELS_OFF),
    "i1e": _real(lambda g, y, x: g * call("_i1e_derivative", 1, x), growth=Growth.LEVELS_OFF),
    "sinc": _real(lambda g, y, x: g * call("_sinc_derivative", 1, x), growth=Growth.BOUNDED),
    # Guarded only where they are singular, or the mixed derivative at x = 0 would be lost.
    "xlogy": _real(
        lambda g, _, x, y: where(x.equals(0) & (y <= 0), 0, g * call("log", y)),
        lambda g, _, x, y: where(x.equals(0) & y.equals(0), 0, g * (x / y)),
    ),
    # Private, for derivatives. Written with the public functions, they would cancel or be 0 / 0.
    "_inverse_mills": _real(_inverse_mills_rule),
    "_mills_fraction": _of_order(lambda g, y, n, x: g * _mills_fraction_slope(n, x)),
    **_derivatives("_i0e_derivative"),
    **_derivatives("_i1e_derivative"),
    **_derivatives("_sinc_derivative", Growth.BOUNDED),
    # Only indexed formulas have these. `real` keeps an integer from being taken for one.
    "int": Primitive((None,), in_formulas=False, is_piecewise_linear=True),
    "real": Primitive((None,), in_formulas=False),
    "bitwise_and": _operator("&", None, None),
    "bitwise_or": _operator("|", None, None),
    "bitwise_xor": _operator("^", None, None),
    "shift_left": _operator("<<", None, None),
    "shift_right": _operator(">>", None, None),
    "sum": _piecewise_linear(lambda g, y, x: g),
    "max": _piecewise_linear(_reduced_extreme_rule, beyond=lambda y, x: (x < y,)),
    "min": _piecewise_linear(_reduced_extreme_rule, beyond=lambda y, x: (y < x,)),
}


def primitive_of(node: Expr) -> Primitive:
    """The calculus of an operation. An Operator brings its own."""
    row: Primitive = PRIMITIVES.get(node.op) or node.value.primitive(node)
    return row


_NOUNS = {"add": "total", "subtract": "difference", "multiply": "product", "divide": "ratio"}
_NOUNS |= {"where": "choice", "mask_gradient": "gated"}


def noun_for(node: Expr) -> str:
    """What to call a value that its author did not name."""
    if node.op == "divide" and node.operands[1].op == COUNT:
        return "mean"
    return "test" if node.is_condition else _NOUNS.get(node.op, node.op.lstrip("_"))
