"""Kernels that read and write by index. NumPy checks every index against its bounds."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..indexing import Index, join
from ..native import Array, Shape, empty
from .shapes import copy


def slice_of(x: Array, key: Index) -> Array:
    return x[join(key, ())]


def index(x: Array, indices: Sequence[Array], key: Index) -> Array:
    return x[join(key, indices)]


def add_into_zeros(values: Array, indices: Sequence[Array], key: Index, shape: Shape) -> Array:
    total = empty(shape, values.dtype)
    total.fill(0)
    if any(array.dtype != np.bool_ for array in indices):  # a position may repeat
        np.add.at(total, join(key, indices), values)
    else:
        total[join(key, indices)] = values
    return total


def index_put(x: Array, value: Array, indices: Sequence[Array], key: Index) -> Array:
    result = copy(x)
    result[join(key, indices)] = value
    return result


def last_writes(indices: Sequence[Array], key: Index, shape: Shape) -> Array:
    """For each value that `index_put` writes, whether no later one overwrites it."""
    if all(array.dtype == np.bool_ for array in indices):
        return np.ones((), np.bool_)
    where = join(key, indices)
    writer = np.empty(shape, np.intp)
    written = writer[where]
    turns = np.arange(written.size).reshape(written.shape)
    writer[where] = turns
    survives: Array = writer[where] == turns
    return survives
