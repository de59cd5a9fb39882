"""Checks of indices, which JAX would let pass. A traced index is checked when it runs."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gradsmith_runtime.launch.native import Array, Shape
from gradsmith_runtime.tensors.indexing import Index

from . import checks


def concrete(value: Any) -> Array | None:
    """An array, a number or a list of them in NumPy; None if any of it is traced."""
    is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))
    return None if is_traced else np.asarray(value)


def widened(op: str, name: str, indices: Any) -> Any:
    """In the widest signed dtype, in which adding a length or comparing with one cannot wrap.

    Known values stay in NumPy, where they can be checked.
    """
    values = concrete(indices)
    xp, places = (jnp, jnp.asarray(indices)) if values is None else (np, values)
    if places.size and places.dtype.kind not in "biu":
        raise TypeError(f"{op}: {name} must hold integers, not {places.dtype}")
    dtype = jax.dtypes.canonicalize_dtype(np.int64) if values is None else np.dtype(np.int64)
    if places.dtype.kind == "u" and places.dtype.itemsize == dtype.itemsize:
        places = xp.minimum(places, places.dtype.type(np.iinfo(dtype).max))
    return xp.asarray(places, dtype)


def comparable(x: Any, y: Any) -> tuple[Any, Any]:
    """Operands that are ordered as x and y are, even if no signed dtype holds them."""
    signed = jax.dtypes.canonicalize_dtype(np.int64)
    unsigned, count = np.dtype(f"u{signed.itemsize}"), 256**signed.itemsize
    dtypes = [np.dtype(getattr(value, "dtype", type(value))) for value in (x, y)]
    if unsigned not in dtypes or any(dtype.kind not in "biu" for dtype in dtypes):
        return x, y

    def wrapped(value: Any) -> tuple[Any, Any]:
        if isinstance(value, int):
            return (value - count, True) if 2 * value >= count else (value, False)
        return value.astype(signed), (value.astype(signed) < 0) & (value.dtype == unsigned)

    (x, x_wraps), (y, y_wraps) = wrapped(x), wrapped(y)
    return jnp.where(x_wraps == y_wraps, x, x_wraps), jnp.where(x_wraps == y_wraps, y, y_wraps)


def checked_key(op: str, shape: Shape, key: Any) -> Index:
    """The key as a tuple, with arrays for its lists."""
    parts, known = [], []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, list | tuple | jax.Array | np.ndarray):
            values = concrete(part)
            part = jnp.asarray(part) if values is None else values
            if part.dtype.kind in "iu" or (part.dtype != bool and not part.size):
                part = widened(op, "an index", part)
        elif isinstance(part, np.integer):
            part = int(part)
        parts.append(part)
        is_traced = isinstance(part, jax.core.Tracer)
        known.append(np.zeros(part.shape, part.dtype) if is_traced else part)
    try:
        np.broadcast_to(False, shape)[tuple(known)]
    except IndexError as error:
        raise IndexError(f"{op}: {error}") from None
    return tuple(parts)


def checked_indices(op: str, indices: Any, shape: Shape, axis: int) -> Any:
    """Places along one axis, of which the negative ones count from its end."""
    places = widened(op, "indices", indices)
    length = shape[normalize_axis_index(axis, len(shape), op)]
    if (
        isinstance(places, np.ndarray)
        and (wrong := places[(places < -length) | (places >= length)]).size
    ):
        raise IndexError(
            f"{op}: index {wrong[0]} is out of bounds for axis {axis} with size {length}"
        )
    return places


def checked_ids(op: str, name: str, ids: Any, count: int) -> Any:
    """Members of range(count). A traced one that is negative moves past the end."""
    places = widened(op, name, ids)
    if not isinstance(places, np.ndarray):
        return jnp.where(places < 0, count, places)
    if (wrong := places[(places < 0) | (places >= count)]).size:
        raise IndexError(f"{op}: {name} {wrong[0]} is out of range for a length of {count}")
    return places


def guarded(op: str, result: jax.Array, shape: Shape, key: Index, writes: bool) -> jax.Array:
    """The result of indexing, made loud if a traced part of the key is out of range.

    A float that is read there is NaN already. A lost write makes all floats and their gradients
    NaN. Integers and bools have no NaN, so they raise when the program runs.
    """
    is_float = jnp.issubdtype(result.dtype, jnp.inexact)
    if (is_float and not writes) or not any(isinstance(part, jax.core.Tracer) for part in key):
        return result
    is_inside = jnp.ones(shape, bool).at[key].get(mode="fill", fill_value=False).all()
    if is_float:
        return result * jnp.where(is_inside, 1, math.nan).astype(result.dtype)
    error = IndexError(f"{op}: an index is out of bounds for the shape {shape}")
    checked: jax.Array = checks.checked(result, ~is_inside, error)
    return checked
