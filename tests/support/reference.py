"""Values and gradients of random formulas in plain NumPy, each with a bound on rounding.

Beside every value goes a `scale`: a correct kernel is within a few `eps * scale` of it. The scale
is 0 for exact values, and infinite where rounding could put an operand on either side of a kink.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from support.random_formulas import REDUCTIONS, Formula, Term, in_order

ROUNDINGS = 16  # allowed for each unit of scale
_NUDGE = 1e-9

# A function, and what gives its slope by each operand.
_SMOOTH = {
    "+": (np.add, lambda a, b: (1, 1)),
    "-": (np.subtract, lambda a, b: (1, -1)),
    "*": (np.multiply, lambda a, b: (b, a)),
    "/": (np.divide, lambda a, b: (1 / b, -a / b**2)),
    "**": (np.power, lambda a, b: (b * a ** (b - 1), a**b * np.log(np.where(a > 0, a, 1)))),
    "negative": (np.negative, lambda x: (-1,)),
    "exp": (np.exp, lambda x: (np.exp(x),)),
    "expm1": (np.expm1, lambda x: (np.exp(x),)),
    "log": (np.log, lambda x: (1 / x,)),
    "log1p": (np.log1p, lambda x: (1 / (1 + x),)),
    "log2": (np.log2, lambda x: (1 / (x * np.log(2)),)),
    "sqrt": (np.sqrt, lambda x: (x**-0.5 / 2,)),
    "rsqrt": (lambda x: x**-0.5, lambda x: (-(x**-1.5) / 2,)),
    "sin": (np.sin, lambda x: (np.cos(x),)),
    "cos": (np.cos, lambda x: (-np.sin(x),)),
    "tan": (np.tan, lambda x: (np.cos(x) ** -2,)),
    "asin": (np.arcsin, lambda x: ((1 - x**2) ** -0.5,)),
    "acos": (np.arccos, lambda x: (-((1 - x**2) ** -0.5),)),
    "atan": (np.arctan, lambda x: (1 / (1 + x**2),)),
    "atan2": (np.arctan2, lambda a, b: (b / (a**2 + b**2), -a / (a**2 + b**2))),
    "sinh": (np.sinh, lambda x: (np.cosh(x),)),
    "cosh": (np.cosh, lambda x: (np.sinh(x),)),
    "tanh": (np.tanh, lambda x: (np.cosh(x) ** -2,)),
    "erf": (special.erf, lambda x: (2 * np.exp(-(x**2)) / np.sqrt(np.pi),)),
    "sigmoid": (special.expit, lambda x: (np.cosh(x / 2) ** -2 / 4,)),
    "softplus": (lambda x: np.logaddexp(x, 0), lambda x: (special.expit(x),)),
    "logaddexp": (np.logaddexp, lambda a, b: (special.expit(a - b), special.expit(b - a))),
}


def _clip_slopes(x, low, high):
    capped = np.maximum(x, low) > high
    return ~capped & (x >= low), ~capped & (x < low), capped


def _to_whole(x):
    return x - np.rint(x)


# A function, its slopes, and how far the operands are from where either changes.
_KINKS = {
    "abs": (np.abs, lambda x: (np.sign(x),), lambda x: x),
    "relu": (lambda x: np.maximum(x, 0), lambda x: (x > 0,), lambda x: x),
    "minimum": (np.minimum, lambda a, b: np.heaviside([b - a, a - b], 0.5), np.subtract),
    "maximum": (np.maximum, lambda a, b: np.heaviside([a - b, b - a], 0.5), np.subtract),
    "clip": (np.clip, _clip_slopes, lambda x, a, b: np.abs([x - a, x - b, a - b]).min(0)),
}
_STEPS = {
    "sign": (np.sign, lambda x: x),
    "floor": (np.floor, _to_whole),
    "ceil": (np.ceil, _to_whole),
    "round": (np.rint, lambda x: _to_whole(x + 0.5)),
    "<": (np.less, np.subtract),
    "<=": (np.less_equal, np.subtract),
    ">": (np.greater, np.subtract),
    ">=": (np.greater_equal, np.subtract),
    "==": (np.equal, np.subtract),
    "!=": (np.not_equal, np.subtract),
    "and": (np.logical_and, lambda a, b: 1),
    "or": (np.logical_or, lambda a, b: 1),
    "not": (np.logical_not, lambda x: 1),
}
_CONSTANTS = {"pi": np.pi, "e": np.e}


@dataclass(frozen=True)
class Bounded:
    value: Any
    scale: Any = 0.0

    def __add__(self, other: Bounded) -> Bounded:
        value = self.value + other.value
        return Bounded(value, self.scale + other.scale + abs(self.value) + abs(other.value))

    def __mul__(self, other: Bounded) -> Bounded:
        value = self.value * other.value
        scale = self.scale * abs(other.value) + other.scale * abs(self.value)
        return Bounded(value, scale + abs(value))

    def broadcast_to(self, shape: tuple[int, ...]) -> Bounded:
        return Bounded(np.broadcast_to(self.value, shape), np.broadcast_to(self.scale, shape))

    def reshape(self, shape: tuple[int, ...]) -> Bounded:
        full = self.broadcast_to(np.shape(self.value))
        return Bounded(full.value.reshape(shape), full.scale.reshape(shape))

    def sum(self, axes: tuple[int, ...]) -> Bounded:
        value = np.sum(self.value, axes, np.longdouble, keepdims=True).astype(float)
        return Bounded(value, np.sum(self.scale + abs(self.value), axes, keepdims=True))

    def sum_to(self, shape: tuple[int, ...]) -> Bounded:
        ndim = np.ndim(self.value)
        padded = (1,) * (ndim - len(shape)) + shape
        return self.sum(tuple(axis for axis in range(ndim) if padded[axis] == 1)).reshape(shape)

    def check(self, found: np.ndarray, what: str) -> None:
        assert found.shape == np.shape(self.value), what
        info = np.finfo(found.dtype)
        with np.errstate(invalid="ignore"):
            allowed = ROUNDINGS * info.eps * (self.scale + abs(self.value)) + info.tiny**0.5
            wrong = (abs(found - self.value) > allowed) | (
                np.isfinite(self.value) & np.isfinite(allowed) & ~np.isfinite(found)
            )
        if wrong.any():
            at = tuple(map(int, np.argwhere(wrong)[0]))
            raise AssertionError(
                f"{what}{list(at)} is {found[at]}, not {self.value[at]} ± {allowed[at]:.1e}; "
                f"{wrong.sum()} of {wrong.size} are wrong"
            )


class Reference:
    """One call of a formula. The attributes are those passed to the op, defaults included."""

    def __init__(
        self, formula: Formula, arrays: Sequence[np.ndarray], attributes: Mapping[str, Any]
    ) -> None:
        self._formula, self._attributes = formula, attributes
        self._arrays = dict(zip(formula.tensors, arrays, strict=True))
        self._eps = np.finfo(arrays[0].dtype).eps
        self._full = full = np.broadcast_shapes(*(array.shape for array in arrays))
        axis = attributes.get("axis", -1) if formula.reduces else ()
        every = range(len(full))
        self._axes = tuple(every if axis is None else (every[a] for a in np.ravel(axis)))
        self._values: dict[Term, Bounded] = {}
        self._slopes: dict[Term, Sequence[Bounded | None]] = {}
        with np.errstate(all="ignore"):
            for term in in_order(formula.outputs):
                operands = [self._values[operand] for operand in term.operands]
                self._values[term], self._slopes[term] = self._evaluate(term, operands)
        self.outputs = [
            self._values[term].broadcast_to(self._shape(term)).reshape(self._output_shape(term))
            for term in formula.outputs
        ]

    def gradients(self, cotangents: Sequence[np.ndarray | None]) -> list[Bounded]:
        """For each tensor argument. A cotangent of None leaves its output out."""
        shares: dict[Term, list[Bounded]] = {term: [] for term in self._values}
        for term, cotangent in zip(self._formula.outputs, cotangents, strict=True):
            if cotangent is not None:
                shares[term].append(Bounded(cotangent.astype(float).reshape(self._shape(term))))
        found = {name: Bounded(np.zeros(array.shape)) for name, array in self._arrays.items()}
        with np.errstate(all="ignore"):
            for term in reversed(self._values):
                if not shares[term]:
                    continue
                gradient = reduce(Bounded.__add__, shares[term])
                if term.op == "tensor":
                    found[term.text] += gradient.sum_to(self._arrays[term.text].shape)
                for operand, slope in zip(term.operands, self._slopes[term], strict=True):
                    if slope is not None:
                        shares[operand].append((gradient * slope).sum_to(self._shape(operand)))
        return list(found.values())

    def _shape(self, term: Term) -> tuple[int, ...]:
        if term.per_element:
            return self._full
        return tuple(1 if axis in self._axes else n for axis, n in enumerate(self._full))

    def _output_shape(self, term: Term) -> tuple[int, ...]:
        if term.per_element or self._attributes.get("keepdims"):
            return self._shape(term)
        return tuple(n for axis, n in enumerate(self._full) if axis not in self._axes)

    def _doubt(self, distance: Any, scale: Any) -> Any:
        """Infinite where rounding could cover the distance, else 0."""
        is_clear = (scale == 0) | (abs(distance) > ROUNDINGS * self._eps * scale)
        return np.where(is_clear, 0, np.inf)

    def _leaf(self, term: Term) -> Bounded:
        if term.op == "tensor":
            return Bounded(np.broadcast_to(self._arrays[term.text].astype(float), self._full))
        value = np.float64({**_CONSTANTS, **self._attributes}.get(term.text, term.text))
        return Bounded(value, 0.0 if np.float32(value) == value else abs(value))

    def _evaluate(
        self, term: Term, operands: list[Bounded]
    ) -> tuple[Bounded, Sequence[Bounded | None]]:
        op = term.op
        if not operands:
            return self._leaf(term), ()
        if op in REDUCTIONS:
            return self._reduce(op, operands[0].broadcast_to(self._full))
        values = np.broadcast_arrays(*(operand.value for operand in operands))
        scales = [operand.scale for operand in operands]
        if op == "detach":
            return operands[0], (None,)
        if op in ("where", "if"):
            taken, doubt = values[0], scales[0]
            chosen = Bounded(np.where(taken, *values[1:]), np.where(taken, *scales[1:]) + doubt)
            return chosen, (None, Bounded(taken, doubt), Bounded(1 - taken, doubt))
        if op in _STEPS:
            function, distance = _STEPS[op]
            doubt = self._doubt(distance(*values), sum(scales))
            return Bounded(function(*values).astype(float), doubt), [None] * len(operands)
        if op in _KINKS:
            function, slopes, distance = _KINKS[op]
            doubt = self._doubt(distance(*values), sum(scales))
            result = Bounded(function(*values), sum(scales))
            return result, [Bounded(1.0 * slope, doubt) for slope in slopes(*values)]
        return _smooth(op, values, scales)

    def _reduce(self, op: str, x: Bounded) -> tuple[Bounded, Sequence[Bounded]]:
        axes, ones = self._axes, np.ones(self._full)
        if op == "sum":
            return x.sum(axes), (Bounded(ones),)
        if op == "mean":
            share = 1 / ones.sum(axes, keepdims=True)
            return x.sum(axes) * Bounded(share), (Bounded(ones * share),)
        extreme = getattr(np, op)(x.value, axes, keepdims=True)
        scale = np.max(x.scale, axes, keepdims=True)
        rivals = np.isinf(self._doubt(x.value - extreme, scale))
        doubt = np.where(rivals & (rivals.sum(axes, keepdims=True) > 1), np.inf, 0)
        ties = x.value == extreme
        return Bounded(extreme, scale), (Bounded(ties / ties.sum(axes, keepdims=True), doubt),)


def _smooth(op: str, values: Sequence[Any], scales: list[Any]) -> tuple[Bounded, list[Bounded]]:
    function, slopes_at = _SMOOTH[op]
    result, slopes = function(*values), slopes_at(*values)
    scale = abs(result) + sum(abs(slope) * s for slope, s in zip(slopes, scales, strict=True))
    if op == "logaddexp":
        scale = scale + np.log(2)  # a result near 0 comes from terms that cancel
    slope_scales = [abs(slope) for slope in slopes]
    for index, operand_scale in enumerate(scales):
        if op == "**" and index == 1 and not np.any(operand_scale):
            continue  # a negative base has whole powers only
        # A slope may round its operand once more, as exp(-x * x) does.
        nudged = list(values)
        nudged[index] = values[index] + _NUDGE * (operand_scale + abs(values[index]))
        for which, moved in enumerate(slopes_at(*nudged)):
            slope_scales[which] = slope_scales[which] + abs(moved - slopes[which]) / _NUDGE
    return Bounded(result, scale), list(map(Bounded, slopes, slope_scales))
