"""The interpreter's real numbers, which know their own first and second derivatives.

Each is a dual number that also remembers its slope in each operand, itself as a dual number. One
sweep back over those slopes gives a gradient and a Hessian-vector product. What is never computed,
or is not picked, has no slope: that is the rule for untaken branches.
"""

import itertools
import math

import numpy as np

NAN, INF = math.nan, math.inf
_serials = itertools.count()


class UndecidedError(Exception):
    """Rounding in float32 could turn a comparison, so there is no one right answer."""


class Real:
    """`error` bounds the rounding so far, in epsilons. `slopes` has (operand, slope, tangent)."""

    __slots__ = ("error", "serial", "slopes", "tangent", "value")

    def __init__(self, value, slopes=(), tangent=0.0, is_exact=True):
        error = 0.0
        for operand, slope, _ in slopes:
            tangent += slope * operand.tangent
            error += abs(slope) * operand.error
        # Sums and products of short binary fractions are exact in any order and either dtype.
        if slopes and (error or not is_exact or abs(value) >= 1024 or value * 1024 % 1):
            error += abs(value)
        self.value, self.tangent, self.error, self.slopes = value, tangent, error, slopes
        self.serial = next(_serials)


def constant(number):
    result = Real(float(number))
    if abs(number) >= 2**24 or number * 1024 % 1:
        result.error = abs(result.value)
    return result


def order(a, b):
    """Below, at or above 0 as `a` is to `b`, and NaN if they have no order."""
    if a.value == b.value and (a.error == b.error or math.isinf(a.value)):
        return 0
    gap = a.value - b.value
    if abs(gap) < 3e-7 * (a.error + b.error) < INF:
        raise UndecidedError
    return gap


def add(a, b):
    return Real(a.value + b.value, ((a, 1.0, 0.0), (b, 1.0, 0.0)))


def subtract(a, b):
    return Real(a.value - b.value, ((a, 1.0, 0.0), (b, -1.0, 0.0)))


def multiply(a, b):
    return Real(a.value * b.value, ((a, b.value, b.tangent), (b, a.value, a.tangent)))


def scale(x, factor):
    return Real(x.value * factor, ((x, factor, 0.0),))


def smooth(derivatives):
    """A function, given its value and two derivatives as a function of a NumPy number."""

    def function(x):
        value, slope, curvature = map(float, derivatives(np.float64(x.value)))
        return Real(value, ((x, slope, curvature * x.tangent),), is_exact=False)

    return function


def power(x, exponent):
    assert not exponent.slopes, "only constant exponents are interpreted"
    p = exponent.value
    if p == 2:
        return multiply(x, x)
    return smooth(lambda v: (v**p, p * v ** (p - 1), p * (p - 1) * v ** (p - 2)))(x)


exp = smooth(lambda v: [np.exp(v)] * 3)
log = smooth(lambda v: (np.log(v), 1 / v, -1 / v**2))
sqrt = smooth(lambda v: (np.sqrt(v), 0.5 / np.sqrt(v), -0.25 / v**1.5))
reciprocal = smooth(lambda v: (1 / v, -1 / v**2, 2 / v**3))
tanh = smooth(lambda v: (t := np.tanh(v), 1 - t * t, -2 * t * (1 - t * t)))
sigmoid = smooth(lambda v: (s := 1 / (1 + np.exp(-v)), s * (1 - s), s * (1 - s) * (1 - 2 * s)))
ZERO, ONE = constant(0), constant(1)


def divide(a, b):
    return multiply(a, reciprocal(b))


def stepped(rounding):
    def function(x):
        if math.isfinite(x.value):
            order(x, Real(float(round(x.value))))
        return Real(float(rounding(x.value)))

    return function


def total(terms):
    return Real(sum((x.value for x in terms), 0.0), [(x, 1.0, 0.0) for x in terms])


def product(terms):
    result = ONE
    for term in terms:
        result = multiply(result, term)
    return result


def extreme(terms, sign):
    """The largest of sign * term. NaN is passed on, and ties share the slope."""
    if not terms or any(math.isnan(x.value) for x in terms):
        return Real(NAN if terms else -sign * INF)
    best = max(terms, key=lambda x: sign * x.value)
    tied = [x for x in terms if order(x, best) == 0]
    result = Real(best.value, [(x, 1 / len(tied), 0.0) for x in tied])
    result.error = best.error
    return result


def logsumexp(terms):
    top = Real(float(np.max([x.value for x in terms], initial=-INF)))
    if not math.isfinite(top.value):
        return top
    return add(top, log(total([exp(subtract(x, top)) for x in terms])))


def norm(terms):
    squares = total([multiply(x, x) for x in terms])
    return ZERO if all(order(x, ZERO) == 0 for x in terms) else sqrt(squares)


def clip(x, low, high):
    return low if order(x, low) < 0 else high if order(x, high) > 0 else x


FUNCTIONS = {
    "exp": exp,
    "log": log,
    "sqrt": sqrt,
    "tanh": tanh,
    "sigmoid": sigmoid,
    "sin": smooth(lambda v: (np.sin(v), np.cos(v), -np.sin(v))),
    "cos": smooth(lambda v: (np.cos(v), -np.sin(v), -np.cos(v))),
    "rsqrt": lambda x: reciprocal(sqrt(x)),
    "square": lambda x: multiply(x, x),
    "silu": lambda x: multiply(x, sigmoid(x)),
    "softplus": lambda x: logsumexp([ZERO, x]),
    "logaddexp": lambda a, b: logsumexp([a, b]),
    "floor": stepped(np.floor),
    "ceil": stepped(np.ceil),
    "trunc": stepped(np.trunc),
    "abs": lambda x: scale(x, float(np.sign(order(x, ZERO)))),
    "relu": lambda x: ZERO if order(x, ZERO) <= 0 else x,
    "maximum": lambda a, b: extreme([a, b], 1),
    "minimum": lambda a, b: extreme([a, b], -1),
    "clip": clip,
}
REDUCTIONS = {
    "sum": total,
    "mean": lambda terms: divide(total(terms), constant(len(terms))) if terms else Real(NAN),
    "prod": product,
    "max": lambda terms: extreme(terms, 1),
    "min": lambda terms: extreme(terms, -1),
    "logsumexp": logsumexp,
    "norm": norm,
}


def adjoints(result):
    """For each number that `result` depends on, four floats.

    They are the slope of `result` in it, that slope's tangent, and for each of the two the summed
    sizes of its terms.
    """
    found, waiting = {result: [1.0, 0.0, 1.0, 0.0]}, [result]
    while waiting:
        for operand, _, _ in waiting.pop().slopes:
            if operand not in found:
                found[operand] = [0.0] * 4
                waiting.append(operand)
    for number in sorted(found, key=lambda x: -x.serial):
        first, second, first_size, second_size = found[number]
        for operand, slope, tangent in number.slopes:
            sums = found[operand]
            sums[0] += first * slope
            sums[1] += second * slope + first * tangent
            sums[2] += first_size * abs(slope)
            sums[3] += second_size * abs(slope) + first_size * abs(tangent)
    return found
