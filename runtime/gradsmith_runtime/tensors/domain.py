"""The broadcast shape of one call of a formula op, for derivatives written as standard ops."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..launch.native import DType, Shape
from .operands import constant
from .routing import sum_to_shape
from .standard import ops
from .tensor import Tensor


@functools.lru_cache(maxsize=256)
def _broadcast(shapes: tuple[Shape | None, ...]) -> Shape:
    return np.broadcast_shapes(*(shape for shape in shapes if shape is not None))


class Domain:
    __slots__ = ("axes", "dtype", "shape", "shapes")

    def __init__(
        self, dtype: DType, shapes: tuple[Any, ...], axis: int | Sequence[int] | None = ()
    ) -> None:
        self.dtype, self.shapes = dtype, shapes
        self.shape: Shape = shapes[0] if len(shapes) == 1 else _broadcast(shapes)
        ndim = len(self.shape)
        axes = range(ndim) if axis is None else (axis,) if isinstance(axis, int) else axis
        self.axes = tuple([axis % ndim for axis in axes]) if ndim else ()

    @property
    def count(self) -> float:
        """Elements in one slice."""
        return float(math.prod(self.shape[axis] for axis in self.axes))

    def number(self, value: Any) -> Any:
        """An input, or a Python number, in the op's dtype. An absent input reads as 0."""
        if not isinstance(value, Tensor):
            return constant(value or 0, self.dtype)
        return value if value._data.dtype == self.dtype else ops.astype(value, self.dtype)

    def per_slice(self, value: Tensor | None) -> Any:
        """Gives a value that lacks the reduced axes those axes back, with length 1."""
        if value is None or value._data.ndim in (0, len(self.shape)):
            return value
        shape = tuple([1 if axis in self.axes else n for axis, n in enumerate(self.shape)])
        return ops.reshape(value, shape)

    def spread(self, value: Tensor) -> Tensor:
        return value if value._data.shape == self.shape else ops.broadcast_to(value, self.shape)

    def sum(self, value: Any) -> Tensor:
        return ops.sum(self.spread(self.number(value)), self.axes, True)

    def max(self, value: Any) -> Tensor:
        return (
            ops.max(self.spread(self.number(value)), self.axes, True)
            if self.count
            else self.sum(value)
        )

    def min(self, value: Any) -> Tensor:
        return (
            ops.min(self.spread(self.number(value)), self.axes, True)
            if self.count
            else self.sum(value)
        )

    def gradient(self, argument: int, value: Any, dtype: DType | None = None) -> Tensor:
        """The gradient of a tensor argument, given its share at each element."""
        grad = sum_to_shape(self.spread(self.number(value)), self.shapes[argument])
        return grad if dtype is None or dtype == self.dtype else ops.astype(grad, dtype)
