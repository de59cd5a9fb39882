"""The values of each primitive in JAX: by default those of its function of the same name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy import special

from ..primitives import shared_spellings
from ..special import special_spellings

materialize: Callable[..., Any] = lax.optimization_barrier


def is_float(x: Array) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.floating))


def _divide(a: Array, b: Array) -> Array:
    # XLA would turn a / b / c into a / (b * c), and multiply by 1 / b. Both can overflow.
    return jnp.divide(*materialize(jnp.broadcast_arrays(a, b)))


def _pow(base: Array, power: Array) -> Array:
    if is_float(base):
        return jnp.pow(base, power)
    # JAX reads only six bits of an integer power. Only 1 and -1 survive a negative one.
    result = jnp.where((power < 0) & (base != 1) & (base != -1), 0, jnp.ones_like(base))
    power = jnp.where(power < 0, power & 1, power)
    for _ in range(0, 8 * power.itemsize, 5):
        result, base, power = result * jnp.pow(base, power & 31), base**32, power >> 5
    return result


_SPELLINGS: dict[str, Callable[..., Any]] = shared_spellings(jnp, is_float, jnp.copysign) | {
    "divide": _divide,
    "pow": _pow,
    "sigmoid": lax.logistic,
    "softplus": lambda x: jnp.logaddexp(x, jnp.zeros_like(x)),
    "max": lambda x, axes, keepdims: jnp.max(x, axes, keepdims=keepdims),
    "min": lambda x, axes, keepdims: jnp.min(x, axes, keepdims=keepdims),
}
_SPELLINGS |= special_spellings(jnp, special)


def spelling(primitive: str) -> Callable[..., Any]:
    return _SPELLINGS.get(primitive) or getattr(jnp, primitive, None) or getattr(lax, primitive)
