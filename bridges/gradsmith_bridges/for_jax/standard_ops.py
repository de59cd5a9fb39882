"""JAX's versions of the standard ops whose kernels are NumPy, with the ops' parameters.

The random ones are refused, because JAX would need a key.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.lib.array_utils import normalize_axis_index

from gradsmith_runtime.launch.native import DType
from gradsmith_runtime.tensors.indexing import Index

from ..standard import borders, cuts, fill_key, reduction
from .bounds import checked_ids, checked_indices, checked_key, guarded, widened
from .gathering import add_at, gather

bitwise_and, bitwise_or, bitwise_xor = jnp.bitwise_and, jnp.bitwise_or, jnp.bitwise_xor
bitwise_invert, bitwise_left_shift = jnp.bitwise_invert, jnp.bitwise_left_shift
bitwise_right_shift, matrix_transpose = jnp.bitwise_right_shift, jnp.matrix_transpose
broadcast_to, copy, expand_dims, flip = jnp.broadcast_to, jnp.copy, jnp.expand_dims, jnp.flip
matmul, moveaxis, permute_dims = jnp.matmul, jnp.moveaxis, jnp.transpose
concat, reshape, roll, solve = jnp.concatenate, jnp.reshape, jnp.roll, jnp.linalg.solve
squeeze, stack, swapaxes, tile = jnp.squeeze, jnp.stack, jnp.swapaxes, jnp.tile
tril, triu = jnp.tril, jnp.triu


def _dtype(dtype: DType | None) -> Any:
    return None if dtype is None else jax.dtypes.canonicalize_dtype(dtype)


def _maker(function: Any) -> Callable[..., Array]:
    return lambda *given: function(*given[:-1], dtype=_dtype(given[-1]))


arange, astype, empty, eye = map(_maker, (jnp.arange, jnp.array, jnp.empty, jnp.eye))
full, ones, zeros = map(_maker, (jnp.full, jnp.ones, jnp.zeros))


def linspace(start: float, stop: float, num: int, dtype: DType, endpoint: bool) -> Array:
    return jnp.linspace(start, stop, num, endpoint=endpoint, dtype=_dtype(dtype))


@jax.custom_jvp
def nextafter(x: Array, y: Array) -> Array:
    return jnp.nextafter(x, y)


nextafter.defjvps(lambda tangent, out, x, y: jnp.broadcast_to(tangent, out.shape), None)


def asarray(x: Array, dtype: DType | None, copy: bool | None) -> Array:
    return jnp.asarray(x, _dtype(dtype))


def meshgrid(arrays: Sequence[Array], indexing: str) -> list[Array]:
    return list(jnp.meshgrid(*(x.ravel() for x in arrays), indexing=indexing))


def broadcast_arrays(arrays: Sequence[Array]) -> list[Array]:
    return list(jnp.broadcast_arrays(*arrays))


def unstack(x: Array, axis: int) -> list[Array]:
    return list(jnp.unstack(x, axis=axis))


def split(x: Array, indices_or_sections: Any, axis: int) -> list[Array]:
    length = x.shape[axis]
    ends = [builtins.slice(cut).indices(length)[1] for cut in cuts(length, indices_or_sections)]
    return list(jnp.split(x, ends, axis))


def repeat(x: Array, repeats: Any, axis: int | None) -> Array:
    counts = np.asarray(widened("repeat", "repeats", repeats))
    if counts.size == 1:
        return jnp.repeat(x, counts.item(), axis)
    return take(x, np.repeat(np.arange(x.size if axis is None else x.shape[axis]), counts), axis)


def pad(x: Array, pad_width: Any, mode: str, constant_values: float) -> Array:
    options = {"constant_values": constant_values} if mode == "constant" else {}
    return jnp.pad(x, borders(pad_width, x.ndim), mode, **options)


all, any, prod = (reduction(f, permute_dims) for f in (jnp.all, jnp.any, jnp.prod))
argmax, argmin = (reduction(f, permute_dims) for f in (jnp.argmax, jnp.argmin))


def cumulative_sum(x: Array, axis: int | None, include_initial: bool) -> Array:
    return jnp.cumulative_sum(jnp.atleast_1d(x), axis=axis, include_initial=include_initial)


def cumulative_prod(x: Array, axis: int | None, include_initial: bool) -> Array:
    return jnp.cumulative_prod(jnp.atleast_1d(x), axis=axis, include_initial=include_initial)


def _read(op: str, x: Array, key: Index) -> Array:
    return guarded(op, gather(x, key), x.shape, key, writes=False)


def take(x: Array, indices: Any, axis: int | None) -> Array:
    x = x.ravel() if axis is None or not x.ndim else x
    places = checked_indices("take", indices, x.shape, axis or 0)
    return _read("take", x, (*(builtins.slice(None),) * ((axis or 0) % x.ndim), places))


def _along(op: str, x: Array, indices: Any, axis: int) -> Index:
    """The key that picks from each line of x along the axis."""
    places = checked_indices(op, indices, x.shape, axis)
    if places.ndim != x.ndim:
        raise ValueError(f"{op}: indices must have as many axes as x")
    key = list(jnp.ix_(*map(jnp.arange, x.shape)))
    key[normalize_axis_index(axis, x.ndim, op)] = places
    return tuple(key)


def take_along_axis(x: Array, indices: Any, axis: int) -> Array:
    return _read("take_along_axis", x, _along("take_along_axis", x, indices, axis))


def scatter_add(x: Array, indices: Any, values: Array, axis: int) -> Array:
    key = _along("scatter_add", x, indices, axis)
    return guarded("scatter_add", add_at(x, key, values), x.shape, key, writes=True)


def argsort(x: Array, axis: int, descending: bool, stable: bool) -> Array:
    return jnp.argsort(x, axis, descending=descending, stable=stable)


def sort(x: Array, axis: int, descending: bool, stable: bool) -> Array:
    return jnp.take_along_axis(x, argsort(x, axis, descending, stable), axis)


def topk(x: Array, k: int, axis: int, largest: bool) -> tuple[Array, Array]:
    indices = jax.lax.slice_in_dim(argsort(x, axis, largest, True), 0, k, axis=axis)
    return jnp.take_along_axis(x, indices, axis), indices


def slice(x: Array, key: Any) -> Array:
    parts = checked_key("index", x.shape, key)
    if builtins.any(isinstance(part, Array | np.ndarray) for part in parts):
        return _read("index", x, parts)
    return x[parts]


def index(x: Array, indices: Sequence[Array], key: Index) -> Array:
    return slice(x, fill_key(key, indices))


def index_put(x: Array, value: Array, indices: Sequence[Array], key: Index) -> Array:
    parts = checked_key("index_put", x.shape, fill_key(key, indices))
    return guarded("index_put", x.at[parts].set(value.astype(x.dtype)), x.shape, parts, writes=True)


def cholesky(x: Array, upper: bool) -> Array:
    factor: Array = jnp.linalg.cholesky(x, upper=upper)
    return factor


def linear(x: Array, weight: Array, bias: Array | None) -> Array:
    return x @ weight.T if bias is None else x @ weight.T + bias


def embedding(ids: Any, weight: Array, padding_idx: int | None, sparse: bool) -> Array:
    ids = checked_ids("embedding", "id", ids, len(weight))
    rows = _read("embedding", weight, (ids,))
    if padding_idx is None:
        return rows
    if not -len(weight) <= padding_idx < len(weight):
        raise IndexError(
            f"embedding: padding_idx {padding_idx} is out of range for height {len(weight)}"
        )
    is_padding = ids[..., None] == padding_idx % len(weight)
    return jnp.where(is_padding, jax.lax.stop_gradient(rows), rows)


def dropout(x: Array, p: float, training: bool) -> Array:
    if p and training:
        raise NotImplementedError("dropout cannot run in JAX while training: it would need a key.")
    return x


def randint(*_: Any) -> Array:
    raise NotImplementedError(
        "randint cannot run in JAX, and so neither can attention with dropout: it would need a key."
    )
