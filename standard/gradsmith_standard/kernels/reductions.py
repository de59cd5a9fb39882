"""The reductions and running totals that formulas cannot express."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gradsmith_runtime.launch.native import Array, Shape


def _axes(rank: int, axis: Shape | None) -> Shape:
    # As in `sum` and in NumPy, a single number may be reduced along its first or last axis.
    if axis is None or (rank == 0 and axis in ((0,), (-1,))):
        return tuple(range(rank))
    return normalize_axis_tuple(axis, rank)


def _position(find: Callable[..., Any], x: Array, axis: Shape | None, keepdims: bool) -> Array:
    if axis is None or len(axis) == 1:
        return np.asarray(find(x, axis[0] if axis else None, keepdims=keepdims))
    axes = sorted(normalize_axis_tuple(axis, x.ndim))
    kept = x.ndim - len(axes)
    moved = np.moveaxis(x, axes, range(kept, x.ndim))
    found = np.asarray(find(moved.reshape(*moved.shape[:kept], math.prod(moved.shape[kept:])), -1))
    return np.expand_dims(found, axes) if keepdims else found


def argmax(x: Array, axis: Shape | None, keepdims: bool) -> Array:
    return _position(np.argmax, x, axis, keepdims)


def argmin(x: Array, axis: Shape | None, keepdims: bool) -> Array:
    return _position(np.argmin, x, axis, keepdims)


def any_of(x: Array, axis: Shape | None, keepdims: bool) -> Array:
    return np.asarray(np.any(x, _axes(x.ndim, axis), keepdims=keepdims))


def all_of(x: Array, axis: Shape | None, keepdims: bool) -> Array:
    return np.asarray(np.all(x, _axes(x.ndim, axis), keepdims=keepdims))


def prod(x: Array, axis: Shape | None, keepdims: bool) -> Array:
    with np.errstate(all="ignore"):  # like the generated kernels, which give inf in silence
        return np.asarray(np.prod(x, _axes(x.ndim, axis), keepdims=keepdims))


def cumulative_sum(x: Array, axis: int | None, include_initial: bool) -> Array:
    # A float32 total would stop growing at 2**24 times the size of a term.
    wide = np.float64 if x.dtype.kind == "f" else None
    with np.errstate(all="ignore"):
        totals = np.cumulative_sum(x, axis=axis, dtype=wide, include_initial=include_initial)
        return totals.astype(x.dtype, copy=False)


def cumulative_prod(x: Array, axis: int | None, include_initial: bool) -> Array:
    with np.errstate(all="ignore"):
        return np.cumulative_prod(x, axis=axis, include_initial=include_initial)


def _kept_and_reduced(rank: int, axis: Shape | None) -> tuple[Shape, Shape]:
    reduced = _axes(rank, axis)
    return tuple(other for other in range(rank) if other not in reduced), reduced


def as_rows(x: Array, axis: Shape | None) -> Array:
    kept, reduced = _kept_and_reduced(x.ndim, axis)
    lengths = [math.prod(x.shape[each] for each in axes) for axes in (kept, reduced)]
    return x.transpose(kept + reduced).reshape(lengths)


def from_rows(rows: Array, shape: Shape, axis: Shape | None) -> Array:
    kept, reduced = _kept_and_reduced(len(shape), axis)
    order = kept + reduced
    moved = rows.reshape([shape[each] for each in order])
    return moved.transpose([order.index(each) for each in range(len(shape))])
