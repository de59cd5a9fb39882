"""The layers that have parameters."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from gradsmith_ops import ops
from gradsmith_runtime.launch.native import Array, Shape
from gradsmith_runtime.tensors.attributes import as_ints
from gradsmith_runtime.tensors.operands import as_tensor
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike
from gradsmith_standard.randomness import generator

from .module import Module, Parameter, float_dtype


def _uniform(layer: str, shape: Shape, fan_in: int, dtype: DTypeLike | None) -> Parameter:
    bound = 1 / math.sqrt(fan_in) if fan_in > 0 else 0
    return Parameter(generator().uniform(-bound, bound, shape).astype(float_dtype(layer, dtype)))


def _input_of(layer: Module, x: TensorLike, weight: Tensor | None) -> Tensor:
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


def _pair(name: str, value: int | Sequence[int]) -> tuple[int, int]:
    values = as_ints("Conv2d", name, value)
    if len(values) not in (1, 2):
        raise ValueError(f"Conv2d: {name} must be one or two integers, not {value}")
    return values[0], values[-1]


class Linear(Module):
    """`x @ weight.T + bias`, with a weight of shape (out_features, in_features)."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = _uniform("Linear", (out_features, in_features), in_features, dtype)
        self.bias = _uniform("Linear", (out_features,), in_features, dtype) if bias else None

    def forward(self, x: TensorLike) -> Tensor:
        return ops.linear(_input_of(self, x, self.weight), self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, bias={self.bias is not None}"


class Embedding(Module):
    """A table of rows, looked up by id. The row `padding_idx` starts at zero and is not trained."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        sparse: bool = False,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        rows: Array = np.empty((num_embeddings, embedding_dim), float_dtype("Embedding", dtype))
        generator().standard_normal(dtype=rows.dtype, out=rows)
        if padding_idx is not None:
            if not -num_embeddings <= padding_idx < num_embeddings:
                raise IndexError(
                    f"Embedding: padding_idx {padding_idx} is out of range for height "
                    f"{num_embeddings}"
                )
            padding_idx %= num_embeddings
            rows[padding_idx] = 0
        self.padding_idx, self.sparse = padding_idx, sparse
        self.weight = Parameter(rows)

    def forward(self, ids: TensorLike) -> Tensor:
        return ops.embedding(ids, self.weight, self.padding_idx, self.sparse)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        sparse = ", sparse=True" if self.sparse else ""
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}{sparse}"


class _Norm(Module):
    def __init__(
        self, normalized_shape: int | Sequence[int], affine: bool, dtype: DTypeLike | None
    ) -> None:
        name = type(self).__name__
        self.normalized_shape = shape = as_ints(name, "normalized_shape", normalized_shape)
        if not shape:
            raise ValueError(f"{name}: normalized_shape needs at least one length")
        self._axes = tuple(range(-len(shape), 0))
        self.weight = Parameter(np.ones(shape, float_dtype(name, dtype))) if affine else None

    def _checked(self, x: TensorLike) -> Tensor:
        given = _input_of(self, x, self.weight)
        if given.shape[-len(self._axes) :] != self.normalized_shape:
            raise ValueError(
                f"{type(self).__name__}: the input's shape {given.shape} does not end in "
                f"{self.normalized_shape}"
            )
        return given

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, elementwise_affine={self.weight is not None}"


class LayerNorm(_Norm):
    """`layer_norm` over the last axes, which must have `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(normalized_shape, elementwise_affine, dtype)
        self.eps = eps
        zeros = np.zeros(self.normalized_shape, float_dtype("LayerNorm", dtype))
        self.bias = Parameter(zeros) if elementwise_affine and bias else None

    def forward(self, x: TensorLike) -> Tensor:
        return ops.layer_norm(self._checked(x), self.weight, self.bias, self.eps, self._axes)


class RMSNorm(_Norm):
    """`rms_norm` over the last axes. By default `eps` is the machine epsilon of the input."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(normalized_shape, elementwise_affine, dtype)
        self.eps = eps

    def forward(self, x: TensorLike) -> Tensor:
        given = self._checked(x)
        eps = self.eps
        if eps is None:
            eps = float(np.finfo(np.result_type(given.dtype, 1.0)).eps)
        return ops.rms_norm(given, self.weight, eps, self._axes)


class Conv2d(Module):
    """`conv2d`, with a weight of shape (out_channels, in_channels / groups, height, width).

    `padding` may also be "valid", for none, or "same", to keep the size of the image.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] = 1,
        padding: int | Sequence[int] | str = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"Conv2d: {in_channels} and {out_channels} channels cannot both be split into "
                f"{groups} groups"
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = _pair("kernel_size", kernel_size)
        self.stride, self.dilation = _pair("stride", stride), _pair("dilation", dilation)
        self.padding = (
            self._named_padding(padding)
            if isinstance(padding, str)
            else as_ints("Conv2d", "padding", padding)
        )
        one_filter = (in_channels // groups, *self.kernel_size)
        fan_in = math.prod(one_filter)
        self.weight = _uniform("Conv2d", (out_channels, *one_filter), fan_in, dtype)
        self.bias = _uniform("Conv2d", (out_channels,), fan_in, dtype) if bias else None

    def _named_padding(self, name: str) -> Shape:
        if name == "valid":
            return (0, 0)
        if name != "same":
            raise ValueError(f'Conv2d: padding must be integers, "valid" or "same", not {name!r}')
        if self.stride != (1, 1):
            raise ValueError(f'Conv2d: padding="same" needs a stride of 1, not {self.stride}')
        tall, wide = (self.dilation[axis] * (self.kernel_size[axis] - 1) for axis in (0, 1))
        return (tall // 2, tall - tall // 2, wide // 2, wide - wide // 2)

    def forward(self, x: TensorLike) -> Tensor:
        x = _input_of(self, x, self.weight)
        return ops.conv2d(
            x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, {self.kernel_size}, stride={self.stride}, "
            f"padding={self.padding}, dilation={self.dilation}, groups={self.groups}, "
            f"bias={self.bias is not None}"
        )
