"""Reads and adds by index arrays, so that float32 terms on one place keep their digits.

XLA adds them one by one, and may have no float64. So the terms are divided among several copies
of the array, which are then summed as a tree.
"""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gradsmith_runtime.tensors.indexing import Index

_RUN = 128  # as many terms as `sum` adds in float32


def _over_copies(x: jax.Array, key: Index) -> tuple[int, int, Index] | None:
    """The axis and the number of the copies, and the key into them. None if one is enough."""
    arrays = {k: part for k, part in enumerate(key) if isinstance(part, jax.Array | np.ndarray)}
    is_narrow = jnp.issubdtype(x.dtype, jnp.floating) and x.dtype.itemsize < 8
    if not (is_narrow and arrays) or any(part.dtype == bool for part in arrays.values()):
        return None
    shape = jnp.broadcast_shapes(*(part.shape for part in arrays.values()))
    if not all(isinstance(length, int) and length for length in (*shape, *x.shape)):
        return None
    widths = [int(part is not None and not isinstance(part, bool)) for part in key]
    widths = [x.ndim - sum(widths) + 1 if p is ... else n for p, n in zip(key, widths, strict=True)]
    count, places = math.prod(shape), math.prod(x.shape[sum(widths[:k])] for k in arrays)
    copies = min(count // _RUN, 4 * count // places)  # their size follows that of the terms
    if copies < 2:
        return None
    copy_of_term = jnp.arange(count).reshape(shape) // math.ceil(count / copies)
    first = min(arrays)
    return sum(widths[:first]), copies, (*key[:first], copy_of_term, *key[first:])


def gather(x: jax.Array, key: Index) -> jax.Array:
    """`x[key]`, which reads NaN out of range. Only a traced x can get a gradient."""
    if isinstance(x, jax.core.Tracer) and (plan := _over_copies(x, key)):
        axis, copies, key = plan
        x = jnp.broadcast_to(jnp.expand_dims(x, axis), (*x.shape[:axis], copies, *x.shape[axis:]))
    return x.at[key].get(mode="fill")


def add_at(x: jax.Array, key: Index, terms: Any) -> jax.Array:
    if (plan := _over_copies(x, key)) is None:
        return x.at[key].add(terms)
    axis, copies, key = plan
    zeros = jnp.zeros_like(x, shape=(*x.shape[:axis], copies, *x.shape[axis:]))
    return x + zeros.at[key].add(terms).sum(axis)
