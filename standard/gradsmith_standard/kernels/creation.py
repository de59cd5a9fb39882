"""Kernels that make new arrays, random ones included."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gradsmith_runtime.launch.native import Array, DType, Shape
from gradsmith_runtime.tensors.operands import require_real

from ..randomness import generator
from .shapes import summed


def arange(start: float, stop: float | None, step: float, dtype: DType | None) -> Array:
    if step == 0:
        raise ValueError("step cannot be 0")
    if stop is None:
        start, stop = 0, start
    return np.arange(start, stop, step, dtype=dtype)


def linspace(start: float, stop: float, num: int, dtype: DType, endpoint: bool) -> Array:
    return np.linspace(start, stop, num, endpoint, dtype=dtype)


def asarray(x: Array, dtype: DType | None, copy: bool | None) -> Array:
    require_real(x, x.dtype if dtype is None else dtype)
    return np.asarray(x, dtype, copy=copy)


def meshgrid(arrays: Sequence[Array], indexing: str) -> Sequence[Array]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f'indexing must be "xy" or "ij", not {indexing!r}')
    return np.meshgrid(*arrays, indexing="xy" if indexing == "xy" else "ij")


def sum_grids(grids: Sequence[Array], models: Sequence[Array], indexing: str) -> list[Array]:
    """The adjoint of `meshgrid(models)`."""
    axes = list(range(len(grids)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    return [
        summed(grid, tuple(axis for axis in axes if axis != kept)).reshape(model.shape)
        for grid, model, kept in zip(grids, models, axes, strict=True)
    ]


def rand(shape: Shape, dtype: DType) -> Array:
    return generator().random(shape, dtype)


def randn(shape: Shape, dtype: DType) -> Array:
    return generator().standard_normal(shape, dtype)


def randint(low: int, high: int, shape: Shape, dtype: DType) -> Array:
    if dtype.kind == "f":
        return generator().integers(low, high, shape).astype(dtype)
    return generator().integers(low, high, shape, dtype)


def randperm(n: int, dtype: DType) -> Array:
    if n < 0:
        raise ValueError(f"n cannot be {n}")
    return generator().permutation(n).astype(dtype, copy=False)
