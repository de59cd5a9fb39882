"""Fit the polynomials and split the constants of the runtime's math headers.

Each polynomial is a weighted minimax fit of the lowest degree that meets its bound once its
coefficients are rounded. All arithmetic is mpmath's, so a header is the same on every machine.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import special_fits
from minimax import FORMATS, Format, Problem, Real, array, define, fit, mp, pieces

INCLUDE = Path(__file__).resolve().parents[1] / "runtime/gradsmith_runtime/toolchain/include"

# Where gs_sinh and gs_erf change from a series to a formula in the exponential.
SINH_SPLIT = 1.0
ERF_SPLIT = 0.875
# The tail of erf is a polynomial in 1 / (x + ERF_POLE), which needs no clamp at infinity.
ERF_POLE = 2.0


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


def constants(form: Format) -> Iterator[str]:
    short = (form.precision - form.exponent_bits, form.precision)
    full = (form.precision, form.precision)
    ln2, log10_2 = pieces(mp.ln2, short), pieces(mp.log10(2), short)
    half_pi, two_thirds = pieces(mp.pi / 2, full), pieces(mp.mpf(2) / 3, full)
    yield from define(
        form,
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
        form,
        "HIGH is short enough that its product with any exponent is exact.",
        LN2_HIGH=ln2[0],
        LN2_LOW=ln2[1],
        LOG10_2_HIGH=log10_2[0],
        LOG10_2_LOW=log10_2[1],
    )
    yield from define(
        form,
        "exp is 0 or infinite at the first, and has just overflowed at the second.",
        EXP_LIMIT=mp.ceil((form.max_exponent + form.precision) * mp.ln2),
        EXPM1_LIMIT=mp.ceil(form.max_exponent * mp.ln2),
    )
    yield from define(
        form,
        "What the fits below assume.",
        SINH_SPLIT=SINH_SPLIT,
        ERF_SPLIT=ERF_SPLIT,
        ERF_POLE=ERF_POLE,
        ERFC_LIMIT=erfc_limit(form),
    )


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


def preamble(form: Format) -> Iterator[str]:
    yield from constants(form)
    yield from angle_reduction(form)


def header_lines(
    name: str,
    preamble: Callable[[Format], Iterator[str]],
    problems: Callable[[Format], Iterator[Problem]],
) -> Iterator[str]:
    yield "/* Written by tools/fit_coefficients.py; do not edit. Coefficients go from x^0 up. */"
    yield f"#ifndef {name.upper()}_H"
    yield f"#define {name.upper()}_H"
    for form in FORMATS:
        yield from ("", f"#if defined({form.macro})", "")
        yield from preamble(form)
        for problem in problems(form):
            coefficients, error = fit(problem, form)
            yield ""
            yield f"/* {problem.formula}, relative error {error:.2g} * 2^-{form.precision} */"
            yield from array(f"{problem.name}_terms", coefficients, form)
        yield from ("", "#endif")
    yield from ("", "#endif")


HEADERS = {
    "gs_coefficients": (preamble, problems),
    "gs_special_coefficients": (special_fits.preamble, special_fits.problems),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="exit 1 if a header is stale")
    arguments = parser.parse_args()
    for name, parts in HEADERS.items():
        header, text = INCLUDE / f"{name}.h", "\n".join(header_lines(name, *parts)) + "\n"
        if header.exists() and header.read_text(encoding="ascii") == text:
            continue
        if arguments.check:
            print(f"{header} is stale: run tools/fit_coefficients.py", file=sys.stderr)
            return 1
        header.write_text(text, encoding="ascii", newline="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
