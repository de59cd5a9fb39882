"""Kernels that scatter along an axis, and those that sort."""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gradsmith_runtime.launch.native import Array, Shape
from gradsmith_runtime.tensors.scattering import add_at


def _from_start(indices: Array, length: int, axis: int) -> Array:
    """The indices, checked, with the negative ones counted from the start."""
    if not indices.size:
        return indices
    lowest, highest = indices.min(), indices.max()
    if lowest < -length or highest >= length:
        outside = highest if highest >= length else lowest
        raise IndexError(f"index {outside} is out of bounds for axis {axis} with size {length}")
    return np.where(indices < 0, indices + length, indices) if lowest < 0 else indices


def scatter_add(x: Array, indices: Array, values: Array, axis: int) -> Array:
    axis = normalize_axis_index(axis, x.ndim)
    if indices.ndim != x.ndim:
        raise ValueError("indices must have as many axes as x")
    total = np.array(x, order="C")
    # Flat positions, because np.add.at has a fast loop only for one axis.
    positions = _from_start(indices, x.shape[axis], axis) * math.prod(x.shape[axis + 1 :])
    for other, length in enumerate(x.shape):
        if other != axis and length != 1:
            later = x.shape[other + 1 :]
            starts = np.arange(length) * math.prod(later)
            positions = positions + starts.reshape(length, *(1,) * len(later))
    values = np.broadcast_to(values, positions.shape)
    add_at(total.reshape(-1), positions.ravel(), values.ravel())
    return total


def add_taken(values: Array, indices: Array, shape: Shape, axis: int | None) -> Array:
    """The adjoint of taking from an array of `shape`."""
    if not values.size:
        return np.zeros(shape, values.dtype)
    if axis is None or not shape:
        before, length, after = 1, math.prod(shape), 1
    else:
        axis %= len(shape)
        before, length, after = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    zeros = np.broadcast_to(np.zeros((), values.dtype), (before, length, after))
    lines = values.reshape(before, -1, after)
    return scatter_add(zeros, indices.reshape(1, -1, 1), lines, 1).reshape(shape)


def sort(x: Array, axis: int, descending: bool) -> Array:
    if not descending:
        return np.sort(x, axis)
    return np.flip(np.sort(x, axis), axis).copy()


def argsort(x: Array, axis: int, descending: bool, stable: bool) -> Array:
    axis = normalize_axis_index(axis, x.ndim)
    if not descending:
        return np.argsort(x, axis, stable=stable)
    # Reversed before and after, so that ties stay in order. Negating fails for NaN and integers.
    from_end = np.flip(np.argsort(np.flip(x, axis), axis, stable=stable), axis)
    order: Array = x.shape[axis] - 1 - from_end
    return order


def _chosen(lines: Array, k: int, largest: bool) -> Array:
    """The indices of each line's k extreme elements, ascending, found without a full sort."""
    rank = lines.shape[-1] - k if largest else k - 1
    limit = np.partition(lines, rank)[..., rank, None]
    is_nan, limit_is_nan = lines != lines, limit != limit
    tied = (lines == limit) | (is_nan & limit_is_nan)
    chosen = ((lines > limit) | is_nan if largest else (lines < limit) | limit_is_nan) & ~tied
    places_left = k - chosen.sum(-1, keepdims=True)
    if tied.sum() > places_left.sum():
        tied &= tied.cumsum(-1) <= places_left
    indices: Array = np.flatnonzero(chosen | tied) % lines.shape[-1]
    return indices.reshape(*lines.shape[:-1], k)


def topk(x: Array, k: int, axis: int, largest: bool) -> tuple[Array, Array]:
    lines = x.swapaxes(normalize_axis_index(axis, x.ndim), -1)
    if not 0 <= k <= lines.shape[-1]:
        raise ValueError(f"k must be from 0 to {lines.shape[-1]}, the axis's length, not {k}")
    chosen = _chosen(lines, k, largest) if k else np.empty((*lines.shape[:-1], 0), np.int64)
    order = argsort(np.take_along_axis(lines, chosen, -1), -1, largest, stable=True)
    indices = np.take_along_axis(chosen, order, -1).swapaxes(axis, -1)
    return np.take_along_axis(x, indices, axis), indices
