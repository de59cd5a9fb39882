"""The special functions in mpmath, with sample points and the unit that errors are counted in."""

import functools
import math

import numpy as np

from support.ulp import Cases, Draw, mp, spacing

BOUND = 8.0
ORDERS = (1, 2, 3, 6, 25, 60)  # of polygamma


def _log_ndtr(x):
    if abs(x) > 1e9:  # mpmath overflows far out
        return -x * x / 2 - mp.log(-x * mp.sqrt(2 * mp.pi)) if x < 0 else -(mp.mpf(2) ** -5000)
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def _polygamma(n, x):
    # mpmath's own error is absolute, so a small result needs more bits.
    with mp.extraprec(int(n * max(mp.mag(x), 0))):
        return mp.psi(int(n), x)


EXACT = {
    "lgamma": lambda x: mp.re(mp.loggamma(x)),
    "digamma": mp.digamma,
    "polygamma": _polygamma,
    "erfinv": mp.erfinv,
    "log_ndtr": _log_ndtr,
    "i0e": lambda x: mp.besseli(0, x) * mp.exp(-abs(x)),
    "i1e": lambda x: mp.besseli(1, x) * mp.exp(-abs(x)),
    "xlogy": lambda x, y: x * mp.log(y),
    "sinc": mp.sincpi,
}

# For negative x these have zeros between their poles. There the unit is one ULP of what cancels.
_CANCELLED = {
    "lgamma": lambda x: max(1, mp.loggamma(1 - x)),
    "digamma": lambda x: max(1, mp.digamma(1 - x), abs(mp.pi * mp.cospi(x) / mp.sinpi(x))),
    "polygamma": lambda n, x: 0 if n % 2 else abs(_polygamma(n, mp.mpf(0.5))),
}


def _points(name, draw):
    wide = draw.signs() * np.exp2(draw.between(0, draw.info.nmant + 3))
    near_poles = np.rint(draw.between(-20, 0)) + draw.around(0)
    gamma = [draw.between(-12, 0), draw.between(0, 5), draw.between(0, 14), near_poles]
    match name:
        case "lgamma" | "digamma":
            zeros = [1, 2] if name == "lgamma" else [1.4616321449683623]
            return [*gamma, draw.positive(), -draw.positive(), wide, *map(draw.around, zeros)]
        case "polygamma":
            return [*gamma, np.exp2(draw.between(-12, 12))]
        case "erfinv":
            ends = draw.signs() * (1 - np.abs(draw.around(0)))
            return [draw.between(-1, 1), ends, draw.anywhere()]
        case "xlogy":
            return [draw.positive(), draw.between(0, 3)]
    return [
        draw.anywhere(),
        wide,
        draw.between(-2, 2),
        draw.between(-10, 10),
        draw.between(-40, 40),
    ]


@functools.cache
def cases(name, dtype, count=20):
    """Finite points of the domain, other than poles."""
    draw = Draw(name, dtype, count if name != "polygamma" else count // 4)
    with np.errstate(over="ignore"):
        x = np.concatenate(_points(name, draw)).astype(dtype)
    x = x[np.isfinite(x) & (x != 0)]
    if "gamma" in name:
        x = x[(x > 0) | (x != np.rint(x))]
    inputs = (x[np.abs(x) < 1] if name == "erfinv" else x,)
    if name == "polygamma":
        # Each order fills whole vectors.
        x = np.resize(x, math.ceil(len(x) / 8) * 8)
        inputs = (np.repeat(ORDERS, len(x)).astype(dtype), np.tile(x, len(ORDERS)))
    elif name == "xlogy":
        inputs = (draw.random.uniform(-9, 9, len(x)).astype(dtype), x)
    points = [[mp.mpf(float(value)) for value in point] for point in zip(*inputs, strict=True)]
    exact = [EXACT[name](*point) for point in points]
    cancelled = [_CANCELLED[name](*p) if name in _CANCELLED and p[-1] < 0 else 0 for p in points]
    with np.errstate(over="ignore"):
        nearest = np.array(exact, float).astype(dtype)
    unit = spacing(np.maximum(np.abs(nearest), np.array(cancelled, float)), dtype)
    excess = [
        (y - float(near)) / u for y, near, u in zip(exact, nearest, unit.tolist(), strict=True)
    ]
    return Cases(name, inputs, nearest, np.array(excess, float), unit)
