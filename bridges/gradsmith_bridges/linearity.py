"""Forward mode is the transpose of reverse mode, so it exists only where backward is linear.

A derived gradient always is. An authored one, or a hook, is tried on a few gradients.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from gradsmith_runtime.errors import NonlinearBackwardError

# Powers of two, so that a linear rule gives the same digits at both scales.
_LARGE, _SMALL = -(2.0**70), 2.0**-30
# Below this, a float32 result of the smaller scale may have underflowed.
_UNDERFLOW = 1e-25

Rule = Callable[[Sequence[Any]], Sequence[Any]]


def patterned(places: Any, period: int) -> Any:
    """For each of the floats `places`, a number of either sign that is near 1 in size."""
    return (places * 7 % period - period / 2) / 4


def is_nonlinear(rule: Rule, places: Sequence[Any], where: Callable[..., Any]) -> Any:
    """Whether `rule` fails to scale or to add. It works on the arrays of any framework.

    `places` numbers the elements of each gradient that `rule` takes.
    """
    one, other = [patterned(x, 11) for x in places], [patterned(x + 12, 13) for x in places]
    both = [a + b for a, b in zip(one, other, strict=True)]
    large, small = (rule([x * factor for x in both]) for factor in (_LARGE, _SMALL))
    fails: Any = False
    for up, down, a, b in zip(large, small, rule(one), rule(other), strict=True):
        if math.prod(up.shape):
            scaled = down / _SMALL
            judged = abs(scaled) + abs(a) + abs(b) < math.inf
            size = where(judged, abs(scaled) + abs(a) + abs(b), 0).max()
            # An overflow at the larger scale says nothing.
            gap = where(abs(up) < math.inf, abs(up / _LARGE - scaled), 0)
            scales_badly = gap > 1e-5 * size + _UNDERFLOW
            # Where terms cancel, the results are all rounding, so this allows more.
            adds_badly = abs(a + b - scaled) > 1e-3 * (size + 1)
            fails = fails | (judged & (scales_badly | adds_badly)).any()
    return fails


def no_forward_mode(culprit: str) -> NonlinearBackwardError:
    return NonlinearBackwardError(
        f"there is no forward mode through {culprit}, which is not linear in the gradient that it "
        "is given, as when it clips that. Use reverse mode."
    )
