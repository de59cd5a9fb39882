"""Without jax_enable_x64, JAX's own functions compute in 32 bits what should take 64."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from .checks import checked
from .xla import overflow_message

# The standard ops whose integer results can be larger than their operands.
GROWING = (
    *("bitwise_left_shift", "cumulative_prod", "cumulative_sum"),
    *("matmul", "prod", "scatter_add"),
)


def without_overflow(op: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Checks an integer result against an estimate in floats. A wrap moves it by 2**32."""
    result = function(*arguments)
    if result.dtype != jnp.int32 or jax.enable_x64.value:
        return result
    if op == "bitwise_left_shift":
        function = _scaled
    floats = [
        x.astype(jnp.float32) if isinstance(x, jax.Array) and (op, k) != ("scatter_add", 1) else x
        for k, x in enumerate(arguments)
    ]
    has_wrapped = jnp.abs(function(*floats) - result.astype(jnp.float32)) >= 2.0**31
    return checked(result, has_wrapped, OverflowError(overflow_message(op)))


def _scaled(x: Any, shift: Any) -> Any:
    return x * jnp.exp2(shift)
