"""Minimax polynomials with rounded coefficients, and their spelling in C."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeAlias

import mpmath  # type: ignore[import-untyped, unused-ignore]

Real: TypeAlias = Any  # mpmath has no type hints

GRID_POINTS = 300
MAX_TERMS = 30
MAX_EXCHANGES = 30

mp = mpmath.mp.clone()
mp.prec = 256


@dataclass(frozen=True)
class Format:
    """A floating-point format, and the largest angles that it reduces without libm."""

    macro: str
    suffix: str
    precision: int
    exponent_bits: int
    fused_angle_bits: int
    unfused_angle_bits: int

    @property
    def max_exponent(self) -> int:
        return 1 << (self.exponent_bits - 1)

    def literal(self, value: Real) -> str:
        """Spell the nearest value in hexadecimal, which no compiler rounds again."""
        digits, exponent = float(rounded(value, self.precision)).hex().split("p")
        return f"{digits.rstrip('0').rstrip('.')}p{exponent}{self.suffix}"


FORMATS = (
    Format("GS_FLOAT32", "f", 24, 8, fused_angle_bits=17, unfused_angle_bits=12),
    Format("GS_FLOAT64", "", 53, 11, fused_angle_bits=30, unfused_angle_bits=20),
)


@dataclass(frozen=True)
class Problem:
    """Find P on an interval so that `weight * |P - target|` stays under `bound`.

    The weight turns an error in P into a relative error in the function's result. The bound is in
    units of 2^-precision, each of which is between half an ULP and one ULP.
    """

    name: str
    formula: str
    interval: tuple[Real, Real]
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    bound: float


@dataclass(frozen=True)
class Sample:
    x: Real
    target: Real
    weight: Real

    def error(self, coefficients: Sequence[Real]) -> Real:
        return self.weight * (mp.polyval(coefficients[::-1], self.x) - self.target)


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +mp.mpf(value)


def pieces(value: Real, widths: Sequence[int]) -> list[Real]:
    """Split a value into terms with that many significant bits each."""
    terms: list[Real] = []
    for width in widths:
        terms.append(rounded(value - mp.fsum(terms), width))
    return terms


def sample(problem: Problem) -> list[Sample]:
    """Sample at Chebyshev nodes, which miss the zeros at the ends and middle of an interval."""
    low, high = problem.interval
    angles = (mp.pi * (index + 0.5) / GRID_POINTS for index in range(GRID_POINTS))
    points = (low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles)
    return [Sample(x, problem.target(x), problem.weight(x)) for x in points]


def level(reference: Sequence[Sample]) -> list[Real]:
    """Find the polynomial whose errors at these points are equal in size and alternate in sign."""
    count = len(reference) - 1
    rows = [
        [point.x**power for power in range(count)] + [(-1) ** index / point.weight]
        for index, point in enumerate(reference)
    ]
    solution = mp.lu_solve(rows, [point.target for point in reference])
    return [solution[power] for power in range(count)]


def alternating_peaks(errors: Sequence[Real], count: int) -> list[int]:
    runs = groupby(range(len(errors)), key=lambda index: errors[index] > 0)
    peaks = [max(run, key=lambda index: abs(errors[index])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def minimax(grid: Sequence[Sample], count: int) -> list[Real]:
    """Run the Remez exchange on a grid."""
    reference = [index * (len(grid) - 1) // count for index in range(count + 1)]
    for _ in range(MAX_EXCHANGES):
        coefficients = level([grid[index] for index in reference])
        peaks = alternating_peaks([point.error(coefficients) for point in grid], count + 1)
        if peaks == reference:
            return coefficients
        reference = peaks
    raise ArithmeticError(f"the exchange for {count} terms did not settle")


def fit(problem: Problem, form: Format) -> tuple[list[Real], float]:
    """Return the fewest rounded coefficients that meet the bound, and their error."""
    grid = sample(problem)
    for count in range(2, MAX_TERMS + 1):
        coefficients = [rounded(value, form.precision) for value in minimax(grid, count)]
        error = max(abs(point.error(coefficients)) for point in grid) * 2**form.precision
        if error <= problem.bound:
            return coefficients, float(error)
    raise ArithmeticError(f"no polynomial for {problem.name} meets its bound in {form.macro}")


def define(form: Format, comment: str, **values: Real) -> Iterator[str]:
    yield f"/* {comment} */"
    for name, value in values.items():
        yield f"#define GS_{name} ({form.literal(value)})"
    yield ""


def array(name: str, values: Sequence[Real], form: Format) -> Iterator[str]:
    yield f"static const T gs_{name}[] = {{"
    for start in range(0, len(values), 3):
        yield "    " + " ".join(f"{form.literal(value)}," for value in values[start : start + 3])
    yield "};"
