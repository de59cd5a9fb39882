"""Sample points for the elementary functions, and errors in ULP against mpmath.

cases = ulp.cases("exp", "float32")
cases.check(my_exp(*cases.inputs))
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import mpmath  # type: ignore[import-untyped, unused-ignore]
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

BOUND = 4.0
DTYPES = ("float32", "float64")

mp = mpmath.mp.clone()
mp.prec = 128


class Draw:
    """Seeded float64 points, `count` at a time, spread over the range of a dtype."""

    def __init__(self, name: str, dtype: str, count: int) -> None:
        self.random = np.random.default_rng(zlib.crc32(name.encode()))
        self.info = np.finfo(dtype)
        self.count = count
        self.log_min = math.log(self.info.smallest_subnormal)
        self.log_max = math.log(self.info.max)

    def between(self, low: float, high: float) -> Array:
        return self.random.uniform(low, high, self.count)

    def signs(self) -> Array:
        return self.random.choice([-1.0, 1.0], self.count)

    def positive(self) -> Array:
        """Every binade equally often, subnormals included."""
        return np.exp2(self.between(self.info.minexp - self.info.nmant, self.info.maxexp))

    def anywhere(self) -> Array:
        return self.signs() * self.positive()

    def around(self, centre: float) -> Array:
        """At every distance from the centre, from one ULP of 1 up to 1."""
        return np.asarray(centre + self.signs() * np.exp2(self.between(-self.info.nmant - 1, 0)))


def _exponents(draw: Draw) -> list[Array]:
    lowest, highest = draw.log_min, draw.log_max
    return [
        draw.between(-20, 20),
        draw.between(lowest - 2, highest + 2),
        draw.between(lowest - 2, lowest + 40),
        draw.signs() * draw.between(highest - 1, highest + 1),
    ]


def _logarithms(draw: Draw) -> list[Array]:
    return [draw.positive(), draw.around(1), draw.between(0.5, 3)]


def _angles(draw: Draw) -> list[Array]:
    # Multiples of pi/2 lose the most bits in the reduction.
    multiples = np.rint(np.exp2(draw.between(0, 32))) * (np.pi / 2)
    return [draw.between(-10, 10), draw.signs() * np.exp2(draw.between(0, 34)), multiples]


def _unit_interval(draw: Draw) -> list[Array]:
    return [draw.between(-1, 1), draw.around(1), draw.around(-1)]


def _moderate(draw: Draw) -> list[Array]:
    return [draw.between(-7, 7), draw.signs() * np.exp2(draw.between(0, 70))]


def _gaussian_tail(draw: Draw) -> list[Array]:
    last = math.sqrt(-draw.log_min)  # about where exp(-x * x) leaves the subnormals
    return [draw.between(-7, 7), draw.between(0, last), draw.between(last - 1.5, last + 0.5)]


def _plane(draw: Draw) -> list[tuple[Array, Array]]:
    x = draw.anywhere()
    return [
        (draw.anywhere(), draw.anywhere()),
        (x, x * draw.between(-2, 2)),
        (draw.between(-4, 4), draw.between(-4, 4)),
    ]


def _powers(draw: Draw) -> list[tuple[Array, Array]]:
    # Large results magnify the error of the logarithm the most.
    bases = [draw.positive(), draw.between(0.5, 2), draw.around(1)]
    return [
        *((x, draw.between(draw.log_min, draw.log_max) / np.log(x)) for x in bases),
        (draw.between(-10, 10), np.rint(draw.between(-40, 40))),
        (draw.between(0, 10), draw.between(-4, 4)),
        (draw.anywhere(), draw.anywhere()),
    ]


def _log_pairs(draw: Draw) -> list[tuple[Array, Array]]:
    return [*_plane(draw), (draw.around(0), draw.between(draw.log_min, 0))]


def _line(
    hard: Callable[[Draw], list[Array]],
) -> Callable[[Draw], list[tuple[Array, ...]]]:
    return lambda draw: [
        (x,) for x in (draw.anywhere(), draw.around(0), draw.between(-2, 2), *hard(draw))
    ]


@dataclass(frozen=True)
class Function:
    """`exact` takes mpmath numbers. `rough` takes float64 arrays and decides the special cases."""

    exact: Callable[..., Any]
    rough: Callable[..., Array]
    points: Callable[[Draw], list[Any]]


def _exact_logaddexp(x: Any, y: Any) -> Any:
    return max(x, y) + mp.log1p(mp.exp(-min(abs(x - y), 2000)))


def _exact_erfc(x: Any) -> Any:
    return mp.erfc(max(x, -100))  # mpmath overflows far out


FUNCTIONS = {
    "exp": Function(mp.exp, np.exp, _line(_exponents)),
    "expm1": Function(mp.expm1, np.expm1, _line(_exponents)),
    "log": Function(mp.log, np.log, _line(_logarithms)),
    "log1p": Function(mp.log1p, np.log1p, _line(lambda draw: [draw.positive(), draw.around(-1)])),
    "log2": Function(lambda x: mp.log(x) / mp.ln2, np.log2, _line(_logarithms)),
    "log10": Function(mp.log10, np.log10, _line(_logarithms)),
    "sqrt": Function(mp.sqrt, np.sqrt, _line(_logarithms)),
    "rsqrt": Function(lambda x: 1 / mp.sqrt(x), lambda x: 1 / np.sqrt(x), _line(_logarithms)),
    "sin": Function(mp.sin, np.sin, _line(_angles)),
    "cos": Function(mp.cos, np.cos, _line(_angles)),
    "tan": Function(mp.tan, np.tan, _line(_angles)),
    "asin": Function(mp.asin, np.arcsin, _line(_unit_interval)),
    "acos": Function(mp.acos, np.arccos, _line(_unit_interval)),
    "atan": Function(mp.atan, np.arctan, _line(_moderate)),
    "sinh": Function(mp.sinh, np.sinh, _line(_exponents)),
    "cosh": Function(mp.cosh, np.cosh, _line(_exponents)),
    "tanh": Function(mp.tanh, np.tanh, _line(_exponents)),
    "asinh": Function(mp.asinh, np.arcsinh, _line(_moderate)),
    "acosh": Function(mp.acosh, np.arccosh, _line(lambda d: _logarithms(d) + _moderate(d))),
    "atanh": Function(mp.atanh, np.arctanh, _line(_unit_interval)),
    "erf": Function(mp.erf, np.vectorize(math.erf), _line(_moderate)),
    "erfc": Function(_exact_erfc, np.vectorize(math.erfc), _line(_gaussian_tail)),
    "sigmoid": Function(
        lambda x: 1 / (1 + mp.exp(-x)), lambda x: np.exp(-np.logaddexp(0, -x)), _line(_exponents)
    ),
    "softplus": Function(
        lambda x: _exact_logaddexp(x, 0), lambda x: np.logaddexp(x, 0), _line(_exponents)
    ),
    "atan2": Function(mp.atan2, np.arctan2, _plane),
    "hypot": Function(mp.hypot, np.hypot, _plane),
    "pow": Function(mp.power, np.power, _powers),
    "logaddexp": Function(_exact_logaddexp, np.logaddexp, _log_pairs),
}


def special_values(dtype: str) -> Array:
    """NaN, and both signs of zero, infinity, the ends of the range and a few plain numbers."""
    info = np.finfo(dtype)
    ends = [info.smallest_subnormal, info.smallest_normal, info.max, np.inf]
    near_one = [1 - info.epsneg, 1, 1 + info.eps]
    last_fractions = [1 / info.eps - 0.5, 1 / info.eps + 1, 2 / info.eps]
    sizes = np.array([0, 0.5, 1.5, 2, 2.5, 3, *ends, *near_one, *last_fractions], dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


def combinations(values: Array, arity: int) -> tuple[Array, ...]:
    return tuple(axis.ravel() for axis in np.meshgrid(*[values] * arity))


def sample_points(name: str, dtype: str, count: int) -> tuple[Array, ...]:
    """One array per argument: the special values, then `count` points from each region."""
    with np.errstate(all="ignore"):
        regions = FUNCTIONS[name].points(Draw(name, dtype, count))
        regions.insert(0, combinations(special_values(dtype), len(regions[0])))
        return tuple(np.concatenate(column).astype(dtype) for column in zip(*regions, strict=True))


def spacing(values: Array, dtype: str) -> Array:
    """The size of one ULP of the dtype at each value, as float64."""
    info = np.finfo(dtype)
    _, exponents = np.frexp(np.clip(np.abs(values), info.smallest_normal, info.max))
    return np.asarray(np.ldexp(1.0, exponents - 1 - info.nmant))


@dataclass(frozen=True)
class Cases:
    """Inputs and their true results, which are `nearest + excess * unit`."""

    name: str
    inputs: tuple[Array, ...]
    nearest: Array
    excess: Array
    unit: Array

    def errors(self, results: Array) -> Array:
        """Errors in ULP. A wrong NaN, infinity or sign of zero counts as infinite."""
        with np.errstate(all="ignore"):
            errors = np.abs((results.astype(np.float64) - self.nearest) / self.unit - self.excess)
        same = (results == self.nearest) | (np.isnan(results) & np.isnan(self.nearest))
        errors = np.where(np.isfinite(errors), errors, np.where(same, 0, np.inf))
        wrong_zero = (self.nearest == 0) & (np.signbit(results) != np.signbit(self.nearest))
        return np.where(wrong_zero, np.inf, errors)

    def check(self, results: Array, bound: float = BOUND) -> None:
        assert (results.dtype, results.shape) == (self.nearest.dtype, self.nearest.shape)
        errors = self.errors(results)
        worst = int(np.argmax(errors))
        arguments = ", ".join(repr(float(column[worst])) for column in self.inputs)
        assert errors[worst] <= bound, (
            f"{self.name}({arguments}) gave {results[worst]!r}, not {self.nearest[worst]!r}: "
            f"{errors[worst]:.2f} ULP"
        )


def _unit(name: str, inputs: tuple[Array, ...], rough: Array) -> Array:
    """One ULP of the result, or for logaddexp of the term that a negative maximum cancels."""
    size = np.abs(rough)
    if name == "logaddexp":
        size = np.fmax(size, np.minimum(rough - np.maximum(*inputs), math.log(2)))
    return spacing(size, inputs[0].dtype.name)


@cache
def cases(name: str, dtype: str, count: int = 200) -> Cases:
    function = FUNCTIONS[name]
    inputs = sample_points(name, dtype, count)
    with np.errstate(all="ignore"):
        rough = function.rough(*(column.astype(np.float64) for column in inputs))
        nearest = rough.astype(dtype)
        unit = _unit(name, inputs, rough)
    # mpmath has no signed zero, and goes complex outside a function's domain.
    ordinary = np.all([np.isfinite(column) & (column != 0) for column in (*inputs, nearest)], 0)
    excess = np.zeros(len(nearest))
    for index in np.flatnonzero(ordinary):
        exact = function.exact(*(mp.mpf(float(column[index])) for column in inputs))
        nearest[index] = float(exact)
        excess[index] = float((exact - float(nearest[index])) / float(unit[index]))
    return Cases(name, inputs, nearest, excess, unit)
