"""Formulas at points where a careless derivative is NaN or zero, with what each is nearby.

The expected derivatives are mpmath's, of a function written by hand for the neighbourhood.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath
import numpy as np


@dataclass(frozen=True)
class Case:
    formula: str
    point: tuple[float, float]  # x and y
    nearby: Callable[[Any, Any], Any]
    dtype: str = "float64"

    @property
    def name(self) -> str:
        return f"hard_{CASES.index(self)}"

    def __str__(self) -> str:
        return self.formula

    def expected(self) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the Hessian."""
        orders = [(1, 0), (0, 1), (2, 0), (1, 1), (1, 1), (0, 2)]
        with mpmath.workdps(60):
            found = np.array([float(mpmath.diff(self.nearby, self.point, n)) for n in orders])
        return found[:2], found[2:].reshape(2, 2)


def flat(x, y):
    return mpmath.mpf(0)


FLAT = [
    Case(f"x * x * {function}", (-1, 3), lambda x, y, scale=scale: scale * x * x)
    for function, scale in {
        "floor(sqrt(x) if x > 0 else 1)": 1,
        "ceil(log(x) if x > 0 else 1.5)": 2,
        "round(sqrt(x) * y if x > 0 else y)": 3,
        "sign(sqrt(x) if x > 0 else -y)": -1,
        "((sqrt(x) if x > 0 else 7) // y)": 2,
        "copysign(2, sqrt(x) if x > 0 else -1)": -2,
        "trunc(floor(sqrt(x + 1)) + 1)": 1,
    }.items()
] + [
    Case("abs(sqrt(x) if x > 0 else x * y) * x", (-1, 3), lambda x, y: -x * x * y),
    Case("x * ((sqrt(x) if x > 0 else 7) % y)", (-1, 3), lambda x, y: x * (7 - 2 * y)),
]
CLAMPS = [
    Case("maximum(sqrt(x*x + y*y), 1e-6)", (0, 0), flat),
    Case("relu(sqrt(x*x + y*y) - 1e-6)", (0, 0), flat),
    Case("minimum(-1e-6, -sqrt(x*x + y*y))", (0, 0), flat),
    Case("clip(log(x), -100, 100) * y * y", (0, 2), lambda x, y: -100 * y * y),
    Case("clip(y * y, log(x), 1 / x)", (0, 2), lambda x, y: y * y),
    Case("clip(sqrt(x), 3 + sqrt(x), y * y)", (0, 1), lambda x, y: y * y),
    Case("x / maximum(sqrt(sum(x*x + y*y)), 0.5)", (0, 0), lambda x, y: 2 * x),
    Case("minimum(y / x, 5) * y", (0, 2), lambda x, y: 5 * y),
]
OVERFLOWS = [
    Case("1 / (1 + exp(-25 * x))", (-5, 1), flat, "float32"),
    Case("x * tanh(log(1 + exp(x)))", (100, 1), lambda x, y: x, "float32"),
    Case("x / (1 + y * exp(-x))", (-800, 2), flat),
    Case("y / cosh(x) ** 2 + y * y", (800, 2), lambda x, y: y * y),
    Case("x * y / expm1(x)", (800, 2), flat),
    Case("y * tanh(sinh(x) / y)", (-800, 2), lambda x, y: -y),
    Case("x / (1 + y ** x)", (2000, 2), flat),
    Case("y / (1 + x ** 50)", (100, 2), flat, "float32"),
    Case("x * exp(-y * exp(x))", (800, 2), flat),
    Case("x / hypot(y, exp(x))", (800, 2), flat),
    Case("y / sum(exp(x))", (800, 2), flat),
]
CASES = [*FLAT, *CLAMPS, *OVERFLOWS]

# Here 0 times infinity is not 0, so the slope by x must not be a number.
POLES = {
    "cos(sqrt(x))": 0,
    "1 / (1 + x ** -1.5 * sqrt(x))": 0,
    "cos(x ** (y / 2))": 0,
    "1 / (1 + exp(-log(x)))": 0,
    "1 / (1 + exp(y) / x)": 0,
    "clip(sqrt(x), 0, 1)": 0,
    "maximum(sqrt(x), 0)": 0,
    "log(1 + exp(x))": 800,
    "sqrt(1 + y * cosh(x))": 800,
    "log(sum(exp(x)))": 800,
    "exp(x)": 800,
}

_ENTRY = "- op: {}\n  args: (Tensor x, Tensor y{})\n  dtypes: [{}]\n  formula: {}\n"
DEFINITIONS = "".join(
    [
        *(_ENTRY.format(case.name, "", case.dtype, case.formula) for case in CASES),
        *(_ENTRY.format(f"pole_{k}", "", "float64", text) for k, text in enumerate(POLES)),
        _ENTRY.format("top", ", int[] axis = None", "float64", "max(x - mean(x * y))"),
        _ENTRY.format("authored_top", ", int[] axis = None", "float64", "max(x - mean(x * y))"),
        "  grad:\n    x: out_grad * ((x - mean(x * y) == out) - y / sum(1))\n",
        _ENTRY.format("top_root", "", "float64", "max(sqrt(x) * y)"),
        _ENTRY.format("least_root", "", "float64", "min(-sqrt(x) * y)"),
        _ENTRY.format("nested", "", "float64", "where(x > 0, x + where(y > 0, y, 2 * y), 0)"),
        _ENTRY.format("shares", ", int dim = -1", "float64", "x / sum(x * y)"),
        _ENTRY.format("total", ", int[] dim = None, bool keepdim = false", "float64", "sum(x * y)"),
        _ENTRY.format("running", ", int dim = -1", "float64", "|\n    h = h * y + x\n    out = h"),
        "  carry: {h: 0}\n",
        _ENTRY.format("stepped", "", "float64", "|\n    h = h + maximum(sqrt(x), 1)"),
        "    out = where(x > 0, h + where(y > 0, y, 2 * y), 0)\n  carry: {h: 0}\n",
    ]
)

# A point at which the kernel and the standard ops round the mean differently.
TOP_POINT = np.array([[0.7, 0.3, 0.3], [0.9, 0.2, 0.3]]), np.array([0.6, 0.8, 0.6])
TOP_SLOPE = np.array([[0, 0, 0], [1, 0, 0]]) - TOP_POINT[1] / 6
