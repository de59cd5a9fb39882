"""The random numbers of formulas, on any kind of tensor. gs_random.h has and explains the same.

A word is an int32 tensor, since JAX may have no wider integer and PyTorch no unsigned one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .operands import FLOAT32, INT32

if TYPE_CHECKING:
    from .domain import Domain

_Pair = tuple[Any, Any]  # the low word and the high one
_TURNS = ((17, 29, 16, 24), (13, 15, 26, 6))


def uniform(xp: Domain, seed: Any, call: int, *counters: Any) -> Any:
    """The counters are the position and then the indices. Each is an int or an integer tensor."""
    low, high = _bits(xp, seed, call, counters)
    fine = (xp.number(_top(high, 23)) + 0.5) * 2.0**-23
    fraction = (xp.number(_top(low, 24)) + fine) * 2.0**-24
    is_single = xp.backend.meta_of(fraction)[1] == FLOAT32
    return xp.minimum(fraction, 1 - 2.0**-24) if is_single else fraction


def normal(xp: Domain, seed: Any, call: int, *counters: Any) -> Any:
    low, high = _bits(xp, seed, call, counters)
    coarse = xp.number(_top(low, 24))
    fine = (xp.number((low & 255) << 8 | (high & 255)) + 0.5) * 2.0**-16
    # A compiler must not regroup these sums, so their whole parts are taken as integers.
    rest, turn = xp.number(2**24 - _top(low, 24)), xp.number(_top(high, 24) - 2**23) + 0.5
    radius = xp.sqrt(2 * xp.log1p(xp.divide(rest - fine, coarse + fine)))
    return radius * xp.sin(turn * (math.pi * 2.0**-24))


def _bits(xp: Domain, seed: Any, call: int, counters: Sequence[Any]) -> _Pair:
    low, high = _words(xp, seed)
    bits = low + _wrapped(call * 0x6A09E667), high + _wrapped(call * 0xBB67AE85)
    for counter in counters:
        low, high = _threefry(bits, _words(xp, counter))
        bits = xp.materialize(low), xp.materialize(high)  # or each reader would hash again
    return bits


def _wrapped(number: int) -> int:
    return (number + 2**31) % 2**32 - 2**31


def _words(xp: Domain, value: Any) -> _Pair:
    """An absent value reads as 0."""
    if not hasattr(value, "shape"):
        number = 0 if value is None else value
        if not -(2**63) <= number < 2**63:
            raise OverflowError(f"{number} does not fit int64")
        low, high = _wrapped(number), number // 2**32
    elif xp.backend.meta_of(value)[1] == INT32:
        return value, value >> 31
    else:
        low, high = value << 32 >> 32, value >> 32
    return xp.backend.converted(low, INT32, xp.like), xp.backend.converted(high, INT32, xp.like)


def _top(word: Any, count: int) -> Any:
    return (word >> (32 - count)) & (2**count - 1)


def _threefry(key: _Pair, counter: _Pair) -> _Pair:
    keys = (*key, key[0] ^ key[1] ^ 0x1BD11BDA)
    low, high = counter[0] + key[0], counter[1] + key[1]
    for group in range(1, 6):
        for turn in _TURNS[group % 2]:
            low = low + high
            high = low ^ (high << turn | _top(high, turn))
        low, high = low + keys[group % 3], high + (keys[(group + 1) % 3] + group)
    return low, high
