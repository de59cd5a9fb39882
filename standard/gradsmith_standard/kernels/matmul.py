"""Matrix products and their two partial derivatives, on NumPy's BLAS."""

from __future__ import annotations

import math

import numpy as np

from gradsmith_runtime.launch.native import Array, Shape

from .blas import threaded_matmul
from .shapes import copy, summed


def _product(a: Array, b: Array) -> Array:
    """Of two stacks of matrices."""
    if 0 in a.strides or 0 in b.strides:
        # BLAS cannot read a broadcast matrix, and NumPy's own loop is many times slower.
        a, b = (copy(x) if 0 in x.strides[-2:] else x for x in (a, b))
    if b.ndim == 2 and a.ndim > 2:  # one large product beats many small ones
        return threaded_matmul(_rows(a), b).reshape(*a.shape[:-1], b.shape[1])
    return threaded_matmul(a, b)


def _rows(x: Array) -> Array:
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _summed_to(x: Array, shape: Shape) -> Array:
    if x.shape == shape:
        return x
    if x.size != math.prod(shape) or not x.size:
        padded = (1,) * (x.ndim - len(shape)) + shape
        x = summed(x, tuple(axis for axis, length in enumerate(padded) if length == 1))
    return x.reshape(shape)


def _as_matrices(grad: Array, x_rank: int, y_rank: int) -> Array:
    """Gives back the axes that a product with a vector drops."""
    grad = grad[..., None] if y_rank == 1 else grad
    return grad[..., None, :] if x_rank == 1 else grad


def matmul(x: Array, y: Array) -> Array:
    if x.ndim < 2 or y.ndim < 2 or x.shape[-1] != y.shape[-2]:
        product: Array = np.matmul(x, y)
        return product
    return _product(x, y)


def gradient_by_left(grad: Array, y: Array, shape: Shape) -> Array:
    grad = _as_matrices(grad, len(shape), y.ndim)
    return _summed_to(_product(grad, y[None, :] if y.ndim == 1 else y.mT), shape)


def gradient_by_right(x: Array, grad: Array, shape: Shape) -> Array:
    grad = _as_matrices(grad, x.ndim, len(shape))
    x = x[None, :] if x.ndim == 1 else x
    if len(shape) <= 2:
        return _summed_to(_product(_rows(x).T, _rows(grad)), shape)
    return _summed_to(_product(x.mT, grad), shape)
