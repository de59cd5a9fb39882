"""The special functions that PyTorch and JAX lack, or get wrong in a tail or for negative x.

They use the methods of gs_gamma.h and gs_special.h, with a fixed number of terms. `xp` is `torch`
or `jax.numpy`, and `special` is its module of special functions.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_DIRECT_TERMS = 10
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_LEFT_TAIL = -4


def _half_turns(xp: Any, x: Any) -> list[Any]:
    """The sine of pi x, and its first three derivatives by that angle."""
    within = xp.abs(x - 2 * xp.round(0.5 * x))
    sign = xp.sign(x - 2 * xp.round(0.5 * x))
    sine = sign * xp.sin(math.pi * xp.minimum(within, 1 - within))
    cosine = xp.sin(math.pi * (0.5 - within))
    return [sine, cosine, -sine, -cosine]


def _digamma(xp: Any, special: Any, x: Any) -> Any:
    sine, cosine, *_ = _half_turns(xp, x)
    y = special.digamma(xp.where(x < 0, 1 - x, x))
    mirrored = xp.where(sine == 0, math.nan, y - math.pi * cosine / sine)
    return xp.where(x == 0, -1 / x, xp.where(x < 0, mirrored, y))


def _inverse_powers(xp: Any, n: int, x: Any) -> Any:
    """The sum of n! / (x + k)^(n + 1) over k from 0 up."""

    def over(base: Any, power: int) -> Any:
        return (math.exp(math.lgamma(n + 1) / power) / base) ** power

    t, series = 1 / (x + _DIRECT_TERMS), 0.0
    for k, number in reversed(list(enumerate(_BERNOULLI, 1))):
        series = series * ((n + 2 * k) * t) * ((n + 2 * k + 1) * t) + number / math.factorial(2 * k)
    total = xp.clip(1 / n + t * (0.5 + series * (n + 1) * t), 0.5 / n, 2) * over(
        x + _DIRECT_TERMS, n
    )
    for k in reversed(range(_DIRECT_TERMS)):
        total = total + over(x + k, n + 1)
    return total


def _polygamma(xp: Any, special: Any, n: int, x: Any) -> Any:
    if n <= 0:
        return _digamma(xp, special, x) if n == 0 else x * math.nan
    sign, offset = 1 if n % 2 else -1, xp.where(x < 0, x - xp.round(x), x)
    gap = xp.abs(offset)
    total, opposite, lacking = _inverse_powers(xp, n, xp.stack([gap, 1 - gap, 1 + xp.abs(x)]))
    both = xp.where(total == math.inf, total, total + sign * opposite)
    if sign < 0:
        both = xp.where(gap == 0.5, 0, xp.where(offset < 0, -both, both))
    mirrored = xp.where(xp.isinf(both), both, both - sign * lacking)
    return sign * xp.where(x < 0, mirrored, total)


def _mills_fraction(xp: Any, special: Any, n: int, x: Any, highest: float = -2) -> Any:
    fraction = 0.0
    for k in range(math.ceil((math.sqrt(n) - 18 / highest) ** 2) + 8, n - 1, -1):
        fraction = k / (fraction - x)
    return xp.where(x <= highest, fraction, math.nan)


def _ndtr(special: Any, x: Any) -> Any:
    return 0.5 * special.erfc(-math.sqrt(0.5) * x)


def _inverse_mills(xp: Any, special: Any, x: Any) -> Any:
    plain = xp.exp(-0.5 * x * x) / (_ROOT_TWO_PI * _ndtr(special, x))
    return xp.where(x < _LEFT_TAIL, _mills_fraction(xp, special, 1, x, _LEFT_TAIL) - x, plain)


def _log_ndtr(xp: Any, special: Any, x: Any) -> Any:
    far = -0.5 * x * x - xp.log(_ROOT_TWO_PI * _inverse_mills(xp, special, x))
    tail = _ndtr(special, -xp.abs(x))
    return xp.where(x < _LEFT_TAIL, far, xp.where(x < 0, xp.log(tail), xp.log1p(-tail)))


def _bessel_derivative(xp: Any, special: Any, n: int, x: Any, is_i1e: bool = False) -> Any:
    size, limit = xp.abs(x), 20 + 1.5 * n
    decay, t, near, far = xp.exp(-size), 1 / size, 0.0, 0.0
    for k in reversed(range(int(2 * limit + 12 * math.sqrt(limit)))):
        weight = (k - n) / (n + k + 1) if is_i1e else 1
        near = weight * decay + (2 * k + 1) / (k + 1) / (n + k + 1) * size * near
    for k in reversed(range(30 + n)):
        rise = (n + k + 0.5) * t
        far = (1 - rise if is_i1e else 1) + (k + 0.5) / (2 * k + 2) * rise * far
    for k in range(1, n + 1):
        near, far = near * (2 - 1 / k), far * ((k - 0.5) * t)
    total = (-1) ** n * xp.where(size > limit, far / (_ROOT_TWO_PI * xp.sqrt(size)), near * decay)
    return total * xp.sign(x) if (n + is_i1e) % 2 else total


def _sinc(xp: Any, special: Any, x: Any) -> Any:
    return xp.where(xp.abs(x) < 1e-16, 1, _half_turns(xp, x)[0] / (math.pi * x))


def _sinc_derivative(xp: Any, special: Any, n: int, x: Any) -> Any:
    sines, z = _half_turns(xp, x), math.pi * x
    up, down = sines[0] / z, 0.0
    for k in range(1, n + 1):
        up = (sines[k % 4] - k * up) / z
    for k in range(n + 14 + int(9 * math.sqrt(n + 1)), n, -1):
        down = (sines[k % 4] - z * down) / k
    return math.pi**n * xp.where(xp.abs(z) < n + 1, down, up)


def _xlogy(xp: Any, special: Any, x: Any, y: Any) -> Any:
    return xp.where((x == 0) & (y == y), 0, x * xp.log(y))


def special_spellings(xp: Any, special: Any) -> dict[str, Callable[..., Any]]:
    functions: dict[str, Callable[..., Any]] = {
        "digamma": _digamma,
        "polygamma": _polygamma,
        "log_ndtr": _log_ndtr,
        "sinc": _sinc,
        "xlogy": _xlogy,
        "_inverse_mills": _inverse_mills,
        "_mills_fraction": _mills_fraction,
        "_i0e_derivative": _bessel_derivative,
        "_i1e_derivative": functools.partial(_bessel_derivative, is_i1e=True),
        "_sinc_derivative": _sinc_derivative,
    }
    bound = {name: functools.partial(function, xp, special) for name, function in functions.items()}
    return {name: getattr(special, name) for name in ("erfinv", "i0e", "i1e")} | bound
