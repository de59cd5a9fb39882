"""Fit the polynomials and split the constants in the runtime's gs_coefficients.h.

Each polynomial is a weighted minimax fit of the lowest degree that meets its bound once its
coefficients are rounded. All arithmetic is mpmath's, so the header is the same on every machine.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, TypeAlias

import mpmath  # type: ignore[import-untyped, unused-ignore]

Real: TypeAlias = Any  # mpmath has no type hints

RUNTIME = Path(__file__).resolve().parents[1] / "runtime/gradsmith_runtime"
HEADER = RUNTIME / "toolchain/include/gs_coefficients.h"
GRID_POINTS = 300
MAX_TERMS = 30
MAX_EXCHANGES = 30

mp = mpmath.mp.clone()
mp.prec = 256

# Where gs_tanh, gs_sinh and gs_erf change from a series to a formula in the exponential.
TANH_SPLIT = 0.5625
SINH_SPLIT = 1.0
ERF_SPLIT = 0.875
# The tail of erf is a polynomial in 1 / (x + ERF_POLE), which needs no clamp at infinity.
ERF_POLE = 2.0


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


def odd_series(name: str, function: Callable[[Real], Real], limit: Real, bound: float) -> Problem:
    return Problem(
        name,
        f"{name}(x) = x + x^3 P(x^2)",
        (0, mp.mpf(limit) ** 2),
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        bound,
    )


def log_series(name: str, limit: Real, bound: float) -> Problem:
    return Problem(
        name,
        "2 atanh(s) = 2s + s^3 P(s^2)",
        (0, limit**2),
        lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z / 2,
        bound,
    )


def erf_tail(form: Format) -> Problem:
    def argument(t: Real) -> Real:
        return 1 / t - ERF_POLE

    saturation = mp.sqrt((form.precision + 1) * mp.ln2)
    return Problem(
        "erf_tail",
        "erf(x) = 1 + exp(-x^2) P(1 / (x + GS_ERF_POLE))",
        (1 / (saturation + ERF_POLE), 1 / mp.mpf(ERF_SPLIT + ERF_POLE)),
        lambda t: -mp.erfc(argument(t)) * mp.exp(argument(t) ** 2),
        lambda t: mp.exp(-(argument(t) ** 2)),
        0.75,
    )


def erfc_limit(form: Format) -> Real:
    return mp.ceil(mp.sqrt((form.max_exponent + form.precision) * mp.ln2))


def scaled_erfc(form: Format) -> Problem:
    """After Shepherd and Laframboise (1981): so scaled, erfc stays between 1 and 1.3."""

    def scaled(t: Real) -> Real:
        x = ERF_POLE * t / (1 - t)
        return (1 + 2 * x) * mp.exp(x**2) * mp.erfc(x)

    return Problem(
        "erfc",
        "(1 + 2x) exp(x^2) erfc(x) = 1 + t P(t - 1/2), t = x / (x + GS_ERF_POLE)",
        (-0.5, erfc_limit(form) / (erfc_limit(form) + ERF_POLE) - 0.5),
        lambda q: (scaled(q + 0.5) - 1) / (q + 0.5),
        lambda q: (q + 0.5) / scaled(q + 0.5),
        0.4,
    )


def problems(form: Format) -> Iterator[Problem]:
    # Reductions choose n from a rounded product, so their remainders overshoot a little.
    exp_limit = mp.ln2 / 2 * 1.001
    angle_limit = mp.pi / 4 * 1.01
    log_limit = (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)
    yield Problem(
        "exp",
        "expm1(r) = r + r^2 P(r)",
        (-exp_limit, exp_limit),
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / abs(mp.expm1(r)),
        0.4,
    )
    yield Problem(
        "pow_exp",
        "exp(r) = 1 + r + r^2 / 2 + r^3 P(r)",
        (-exp_limit, exp_limit),
        lambda r: (mp.expm1(r) - r - r**2 / 2) / r**3,
        lambda r: abs(r) ** 3 / mp.exp(r),
        0.05,
    )
    yield log_series("log", log_limit, 0.25)
    yield log_series("unit_log", mp.mpf(1) / 3, 0.25)
    # pow multiplies this relative error by the logarithm of its result.
    yield Problem(
        "pow_log",
        "2 atanh(s) = 2s + 2/3 s^3 + s^5 P(s^2)",
        (0, log_limit**2),
        lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2 / 2,
        0.25 / form.max_exponent,
    )
    yield odd_series("tanh", mp.tanh, TANH_SPLIT, 1)
    yield odd_series("sinh", mp.sinh, SINH_SPLIT, 0.5)
    yield Problem(
        "erf",
        "erf(x) = x + x P(x^2)",
        (0, mp.mpf(ERF_SPLIT) ** 2),
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        0.75,
    )
    yield erf_tail(form)
    yield scaled_erfc(form)
    yield odd_series("sin", mp.sin, angle_limit, 0.25)
    yield Problem(
        "cos",
        "cos(x) = 1 + x^2 P(x^2)",
        (0, angle_limit**2),
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        0.25,
    )
    yield odd_series("asin", mp.asin, 0.5, 0.25)
    yield odd_series("atan", mp.atan, 1, 0.75)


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


def constants(form: Format) -> Iterator[str]:
    def define(comment: str, **values: Real) -> Iterator[str]:
        yield f"/* {comment} */"
        for name, value in values.items():
            yield f"#define GS_{name} ({form.literal(value)})"
        yield ""

    short = (form.precision - form.exponent_bits, form.precision)
    full = (form.precision, form.precision)
    ln2, log10_2 = pieces(mp.ln2, short), pieces(mp.log10(2), short)
    half_pi, two_thirds = pieces(mp.pi / 2, full), pieces(mp.mpf(2) / 3, full)
    yield from define(
        "Nearest values. A LOW constant is what its namesake misses.",
        LN2=mp.ln2,
        LOG2_E=1 / mp.ln2,
        LOG10_E=1 / mp.ln10,
        SQRT_HALF=mp.sqrt(0.5),
        TWO_OVER_PI=2 / mp.pi,
        HALF_PI=half_pi[0],
        HALF_PI_LOW=half_pi[1],
        TWO_THIRDS=two_thirds[0],
        TWO_THIRDS_LOW=two_thirds[1],
    )
    yield from define(
        "HIGH is short enough that its product with any exponent is exact.",
        LN2_HIGH=ln2[0],
        LN2_LOW=ln2[1],
        LOG10_2_HIGH=log10_2[0],
        LOG10_2_LOW=log10_2[1],
    )
    yield from define(
        "exp is 0 or infinite at the first, and has just overflowed at the second.",
        EXP_LIMIT=mp.ceil((form.max_exponent + form.precision) * mp.ln2),
        EXPM1_LIMIT=mp.ceil(form.max_exponent * mp.ln2),
    )
    yield from define(
        "What the fits below assume.",
        TANH_SPLIT=TANH_SPLIT,
        SINH_SPLIT=SINH_SPLIT,
        ERF_SPLIT=ERF_SPLIT,
        ERF_POLE=ERF_POLE,
        ERFC_LIMIT=erfc_limit(form),
    )


def array(name: str, values: Sequence[Real], form: Format) -> Iterator[str]:
    yield f"static const T gs_{name}[] = {{"
    for start in range(0, len(values), 3):
        yield "    " + " ".join(f"{form.literal(value)}," for value in values[start : start + 3])
    yield "};"


def angle_reduction(form: Format) -> Iterator[str]:
    short = form.precision - form.unfused_angle_bits
    yield "/* pi/2 in pieces. Without FMA they are short, so that their multiples are exact. */"
    for directive, bits, widths in (
        ("#if GS_HAS_FMA", form.fused_angle_bits, [form.precision] * 3),
        ("#else", form.unfused_angle_bits, [short] * 3 + [form.precision]),
    ):
        yield directive
        yield f"#define GS_ANGLE_LIMIT ({form.literal(2**bits)})"
        yield from array("half_pi_pieces", pieces(mp.pi / 2, widths), form)
    yield "#endif"


def header_lines() -> Iterator[str]:
    yield "/* Written by tools/fit_coefficients.py; do not edit. Coefficients go from x^0 up. */"
    yield "#ifndef GS_COEFFICIENTS_H"
    yield "#define GS_COEFFICIENTS_H"
    for form in FORMATS:
        yield from ("", f"#if defined({form.macro})", "")
        yield from constants(form)
        yield from angle_reduction(form)
        for problem in problems(form):
            coefficients, error = fit(problem, form)
            yield ""
            yield f"/* {problem.formula}, relative error {error:.2g} * 2^-{form.precision} */"
            yield from array(f"{problem.name}_terms", coefficients, form)
        yield from ("", "#endif")
    yield from ("", "#endif")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="exit 1 if the header is stale")
    arguments = parser.parse_args()
    text = "\n".join(header_lines()) + "\n"
    if HEADER.exists() and HEADER.read_text(encoding="ascii") == text:
        return 0
    if arguments.check:
        print(f"{HEADER} is stale: run tools/fit_coefficients.py", file=sys.stderr)
        return 1
    HEADER.write_text(text, encoding="ascii", newline="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
