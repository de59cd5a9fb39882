"""The primitives whose values differ from ours in both PyTorch and JAX, mended with `where`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def shared_spellings(
    xp: Any, is_float: Callable[[Any], bool], copysign: Callable[[Any, Any], Any]
) -> dict[str, Callable[..., Any]]:
    """`xp` is `torch` or `jax.numpy`."""

    def is_special(divisor: Any) -> Any:
        """Dividing integers by 0 traps, and so does dividing the lowest by -1."""
        return (divisor == 0) | (divisor == -1)

    def floor_divide(a: Any, b: Any) -> Any:
        if is_float(a):
            return xp.where(b == 0, a / b, copysign(xp.floor_divide(a, b), a / b))
        return xp.where(is_special(b), a * b, xp.floor_divide(a, xp.where(is_special(b), 1, b)))

    def remainder(a: Any, b: Any) -> Any:
        if is_float(a):
            return copysign(xp.remainder(a, b), b)
        return xp.remainder(a, xp.where(is_special(b), 1, b))

    return {
        "copysign": copysign,
        "floor_divide": floor_divide,
        "remainder": remainder,
        "relu": lambda x: xp.where(x <= 0, 0, x),
        "sign": lambda x: xp.where(x != x, x, xp.where(x == 0, 0, xp.sign(x))),
    }
