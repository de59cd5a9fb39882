"""What the layers that have parameters share."""

from __future__ import annotations

import math

from numpy.typing import DTypeLike

from gradsmith_runtime.launch.native import Shape
from gradsmith_runtime.tensors.operands import as_tensor
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike
from gradsmith_standard.randomness import generator

from .module import Module, Parameter, float_dtype


def uniform_parameter(layer: str, shape: Shape, fan_in: int, dtype: DTypeLike | None) -> Parameter:
    bound = 1 / math.sqrt(fan_in) if fan_in > 0 else 0
    return Parameter(generator().uniform(-bound, bound, shape).astype(float_dtype(layer, dtype)))


def input_of(layer: Module, x: TensorLike, weight: Tensor | None) -> Tensor:
    """`x` as a tensor of the layer's dtype. Promotion would silently double a model's cost."""
    if isinstance(x, Tensor) and (weight is None or x._data.dtype == weight._data.dtype):
        return x
    name = type(layer).__name__
    given = as_tensor(name, "x", x)
    if weight is None or given.dtype == weight.dtype:
        return given
    if isinstance(x, list | tuple):  # Python numbers have no dtype
        return given.astype(weight.dtype)
    other_way = f", or make the layer with dtype={given.dtype}" if given.dtype.char in "fd" else ""
    raise TypeError(
        f"{name} has {weight.dtype} parameters, but its input is {given.dtype}; "
        f"convert the input with astype({weight.dtype}){other_way}"
    )
