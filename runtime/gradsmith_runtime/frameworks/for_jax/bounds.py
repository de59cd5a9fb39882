"""Checks of indices, which JAX would let pass. A traced index has no value to check."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...indexing import Index
from ...native import Array, Shape


def concrete(value: Any) -> Array | None:
    """An array, a number or a list of them in NumPy; None if any of it is traced."""
    is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))
    return None if is_traced else np.asarray(value)


def checked_key(op: str, shape: Shape, key: Any) -> Index:
    """The key as a tuple, with arrays for its lists."""
    parts, known = [], []
    for part in key if isinstance(key, tuple) else (key,):
        values = part
        if isinstance(part, list | tuple | jax.Array):
            if (values := concrete(part)) is None:
                part = jnp.asarray(part)
                values = np.zeros(part.shape, part.dtype)
            else:
                part = values = np.zeros(0, int) if isinstance(part, list) and not part else values
        parts.append(part)
        known.append(values)
    try:
        np.broadcast_to(False, shape)[tuple(known)]
    except IndexError as error:
        raise IndexError(f"{op}: {error}") from None
    return tuple(parts)


def checked_indices(op: str, indices: Any, shape: Shape, axis: int) -> jax.Array:
    """Places along one axis, of which the negative ones count from its end."""
    if (values := concrete(indices)) is not None:
        length = shape[normalize_axis_index(axis, len(shape), op)]
        if (wrong := values[(values < -length) | (values >= length)]).size:
            raise IndexError(
                f"{op}: index {wrong[0]} is out of bounds for axis {axis} with size {length}"
            )
    return jnp.asarray(indices)


def checked_ids(op: str, name: str, ids: Any, count: int, ignored: int | None = None) -> jax.Array:
    """Members of range(count). A traced one that is negative moves past the end."""
    if (values := concrete(ids)) is not None:
        wrong = values[((values < 0) | (values >= count)) & (values != ignored)]
        if wrong.size:
            raise IndexError(f"{op}: {name} {wrong[0]} is out of range for a length of {count}")
    places = jnp.asarray(ids)
    return jnp.where(places < 0, np.int32(count), places)
