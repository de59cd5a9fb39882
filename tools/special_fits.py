"""The constants and polynomials of gs_gamma.h and gs_special.h."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from minimax import Format, Problem, Real, array, define, mp, pieces

BESSEL_SPLIT = 8
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.5) - 1


def preamble(form: Format) -> Iterator[str]:
    root = pieces(DIGAMMA_ROOT, [form.precision] * 2)
    yield from define(
        form,
        "A LOW constant is what its namesake misses.",
        HALF_LOG_TWO_PI=mp.log(2 * mp.pi) / 2,
        NORMAL_PEAK=1 / mp.sqrt(2 * mp.pi),
        DIGAMMA_ROOT=root[0],
        DIGAMMA_ROOT_LOW=root[1],
        BESSEL_SPLIT=BESSEL_SPLIT,
    )
    # With these, Euler and Maclaurin's formula is exact to the last bit for any power.
    direct, corrections = (5, 4) if form.precision == 24 else (10, 8)
    yield "/* The terms that polygamma adds one by one, and B(2k) / (2k)! for the rest. */"
    yield f"#define GS_DIRECT_TERMS {direct}"
    evens = range(2, 2 * corrections + 1, 2)
    yield from array("bernoulli_terms", [mp.bernoulli(k) / mp.factorial(k) for k in evens], form)


def relative(
    name: str, formula: str, interval: tuple[Real, Real], target: Callable[[Real], Real]
) -> Problem:
    """For a polynomial that is a factor of the result. Rounding its first term may cost 1."""
    known = functools.cache(target)
    return Problem(name, formula, interval, known, lambda x: 1 / abs(known(x)), 1.25)


def gamma_problems() -> Iterator[Problem]:
    def stirling(x: Real) -> Real:
        return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)

    def digamma_tail(t: Real) -> Real:
        return (mp.digamma(1 / t) + mp.log(t) + t / 2) / t**2

    yield relative(
        "lgamma",
        "lgamma(2 + r) = r P(r + 1/4)",
        (-0.5, 0.5),
        lambda q: mp.loggamma(q + 1.75) / (q - 0.25),
    )
    yield Problem(
        "stirling",
        "lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x",
        (0, 1 / mp.mpf(4.25) ** 2),
        lambda z: stirling(1 / mp.sqrt(z)),
        mp.sqrt,
        0.25,
    )
    yield relative(
        "digamma",
        "digamma(1 + r) = (r - GS_DIGAMMA_ROOT) P(r - 1/2)",
        (-0.5, 0.5),
        lambda q: mp.digamma(q + 1.5) / (q + 0.5 - DIGAMMA_ROOT),
    )
    yield Problem(
        "digamma_tail",
        "digamma(1 / t) = -log(t) - t / 2 + t^2 P(t - 1/4)",
        (-0.25, 0.25),
        lambda q: digamma_tail(q + 0.25),
        lambda q: (q + 0.25) ** 2 / mp.digamma(1 / (q + 0.25)),
        0.25,
    )


def normal_problems() -> Iterator[Problem]:
    def erfinv_ratio(w: Real) -> Real:
        """In the variable of Giles (2011), "Approximating the erfinv function"."""
        x = mp.sqrt(-mp.expm1(-w))
        return mp.erfinv(x) / x

    def scaled_tail(x: Real) -> Real:
        return (1 + x) * mp.ncdf(-x) * mp.exp(x**2 / 2)

    yield relative(
        "erfinv",
        "erfinv(x) = x P(w - 3.125), w = -log(1 - x^2)",
        (-3.125, 3.125),
        lambda q: erfinv_ratio(q + 3.125),
    )
    yield relative(
        "erfinv_tail",
        "erfinv(x) = x P(sqrt(w) - 3.25)",
        (-0.75, 0.75),
        lambda q: erfinv_ratio((q + 3.25) ** 2),
    )
    yield relative(
        "erfinv_end",
        "erfinv(x) = x P(sqrt(w) - 5)",
        (-1, 1.01),
        lambda q: erfinv_ratio((q + 5) ** 2),
    )
    yield relative(
        "normal_tail",
        "(1 + x) ndtr(-x) exp(x^2 / 2) = P(1/2 - 4 / (x + 4))",
        (-0.5, 0.5),
        lambda q: scaled_tail(4 / (0.5 - q) - 4),
    )


def bessel_problems(order: int) -> Iterator[Problem]:
    def reduced(z: Real) -> Real:
        return mp.besseli(order, mp.sqrt(z)) / mp.sqrt(z) ** order

    def tail(x: Real) -> Real:
        return mp.besseli(order, x) * mp.exp(-x) * mp.sqrt(x)

    yield Problem(
        f"i{order}",
        "i1(x) = x / 2 + x^3 P(x^2)" if order else "i0(x) = 1 + x^2 P(x^2)",
        (0, mp.mpf(BESSEL_SPLIT) ** 2),
        lambda z: (reduced(z) - 0.5**order) / z,
        lambda z: z / reduced(z),
        0.75,
    )
    yield relative(
        f"i{order}e_tail",
        f"sqrt(x) i{order}e(x) = P(GS_BESSEL_SPLIT / x - 1/2)",
        (-0.5, 0.5),
        lambda q: tail(BESSEL_SPLIT / (q + 0.5)),
    )


@functools.cache
def _problems() -> list[Problem]:
    return [*gamma_problems(), *normal_problems(), *bessel_problems(0), *bessel_problems(1)]


def problems(form: Format) -> Iterator[Problem]:
    return iter(_problems())
