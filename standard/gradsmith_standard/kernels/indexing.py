"""Kernels that read and write by index. NumPy checks every index against its bounds."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gradsmith_runtime.launch.native import Array, Shape
from gradsmith_runtime.tensors import regions
from gradsmith_runtime.tensors.operands import require_real
from gradsmith_runtime.tensors.regions import Index, join

from .shapes import copy


def slice_of(x: Array, key: Index) -> Array:
    return x[join(key, ())]


def index(x: Array, indices: Sequence[Array], key: Index) -> Array:
    return x[join(key, indices)]


def index_put(x: Array, value: Array, indices: Sequence[Array], key: Index) -> Array:
    require_real(value, x.dtype)
    result = copy(x)
    result[join(key, indices)] = value
    return result


def last_writes(indices: Sequence[Array], key: Index, shape: Shape) -> Array:
    """For each value that `index_put` writes, whether no later one overwrites it."""
    if all(array.dtype == np.bool_ for array in indices):
        return np.ones((), np.bool_)
    return regions.last_writes(join(key, indices), shape)
