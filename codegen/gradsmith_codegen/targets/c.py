"""The primitives in C, on a CPU's vectors.

A primitive is its operator, or else the function `gs_<name>` of the runtime's headers. The tables
here hold only what departs from that.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ..formulas.ir import Expr, call, where
from ..formulas.primitives import PRIMITIVES, as_products, known_sign
from ..formulas.target import Target

OPERATORS = {name: row.symbol for name, row in PRIMITIVES.items() if row.symbol}
MASK_OPERATORS = {"logical_and": "({} & {})", "logical_or": "({} | {})", "logical_not": "~{}"}


def function_name(node: Expr) -> str:
    return f"gs_{node.op}"


def _unsigned(x: Expr) -> Expr:
    while x.op in ("abs", "negative"):
        x = x.operands[0]
    return x


def _decay(x: Expr) -> Expr:
    """exp(-|x|)"""
    return call("decay", _unsigned(x))


def _as_sigmoid_slope(a: Expr, b: Expr) -> Expr | None:
    if a.op == b.op == "sigmoid" and b.operands[0] is -a.operands[0]:
        return call("sigmoid_slope", a.operands[1])
    return None


# What kernels compute instead, so that shared work shows as a common subexpression.
_LOWERINGS: dict[str, Callable[..., Expr | None]] = {
    "multiply": _as_sigmoid_slope,
    "pow": as_products,
    "detach": lambda x: x,
    "authored": lambda value, *arguments: value,
    "mask_gradient": lambda x, condition: x,
    "relu": lambda x: where(x <= 0, 0, x),
    "clip": lambda x, low, high: call("minimum", call("maximum", x, low), high),
    "exp": lambda x: _decay(x) if known_sign(x) < 0 else None,
    # In C these take the exponential that they need as a second operand.
    "tanh": lambda x: call("tanh", x, call("drop", _unsigned(2 * x))),
    "erf": lambda x: call("erf", x, _decay(x * x)),
    "sigmoid": lambda x: call("sigmoid", x, _decay(x)),
    "softplus": lambda x: call("softplus", x, _decay(x)),
}


def lower(node: Expr) -> Expr:
    lowering = _LOWERINGS.get(node.op)
    return (lowering(*node.operands) if lowering else None) or node


# About how many cycles a vector takes.
_USUAL_COST = 20
_COSTS = {
    name: cost
    for cost, names in {
        0: "authored detach mask_gradient",
        1: "add subtract multiply negative less less_equal equal not_equal where abs copysign relu "
        "logical_and logical_or logical_not floor ceil round trunc",
        2: "int real sign minimum maximum sum max min",
        4: "divide clip",
        5: "sqrt sigmoid_slope",
        7: "decay drop",
        9: "rsqrt exp",
        11: "expm1",
        13: "sin cos",
        14: "hypot log log2 log10 cosh xlogy",
        15: "log1p sigmoid",
        16: "asin acos atan",
        18: "tan sinh",
        22: "atan2 softplus",
        26: "logaddexp",
        80: "normal",
        28: "asinh acosh",
        40: "uniform lgamma digamma erfinv i0e i1e _inverse_mills",
        60: "log_ndtr",
        90: "pow polygamma _sinc_derivative",
        200: "floor_divide remainder _mills_fraction _i0e_derivative _i1e_derivative",
    }.items()
    for name in names.split()
}
_COSTS_GIVEN_DECAY = {"tanh": 6, "erf": 11, "sigmoid": 6, "softplus": 13}


def cost(node: Expr) -> int:
    if len(node.operands) == 2 and node.op in _COSTS_GIVEN_DECAY:
        return _COSTS_GIVEN_DECAY[node.op]
    return _COSTS.get(node.op, _USUAL_COST) if node.operands else 0


def cost_of(nodes: Iterable[Expr]) -> int:
    return sum(map(cost, nodes))


TARGET = Target(lower, cost_of)
