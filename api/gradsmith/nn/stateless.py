"""Ops as modules, for use in `Sequential`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeVar

from numpy.lib.array_utils import normalize_axis_index

from gradsmith_ops import ops
from gradsmith_runtime.tensors.operands import as_tensor
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike

from .module import Module

_Value = TypeVar("_Value")


class _Stateless(Module):
    def extra_repr(self) -> str:
        options = (item for item in vars(self).items() if item[0] != "training")
        return ", ".join(f"{name}={value!r}" for name, value in options)


class Identity(_Stateless):
    """Returns its input."""

    def forward(self, x: _Value) -> _Value:
        return x


class ReLU(_Stateless):
    """Applies `relu`."""

    def forward(self, x: TensorLike) -> Tensor:
        return ops.relu(x)


class SiLU(_Stateless):
    """Applies `silu`."""

    def forward(self, x: TensorLike) -> Tensor:
        return ops.silu(x)


class Sigmoid(_Stateless):
    """Applies `sigmoid`."""

    def forward(self, x: TensorLike) -> Tensor:
        return ops.sigmoid(x)


class Tanh(_Stateless):
    """Applies `tanh`."""

    def forward(self, x: TensorLike) -> Tensor:
        return ops.tanh(x)


class LeakyReLU(_Stateless):
    """Applies `leaky_relu`."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = negative_slope

    def forward(self, x: TensorLike) -> Tensor:
        return ops.leaky_relu(x, self.negative_slope)


class GELU(_Stateless):
    """Applies `gelu`."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, x: TensorLike) -> Tensor:
        return ops.gelu(x, self.approximate)


class Dropout(_Stateless):
    """Applies `dropout` while training, and nothing after `eval()`."""

    def __init__(self, p: float = 0.5) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"Dropout: p must be between 0 and 1, not {p}")
        self.p = p

    def forward(self, x: TensorLike) -> Tensor:
        return ops.dropout(x, self.p, self.training)


class MaxPool2d(_Stateless):
    """Applies `max_pool2d`."""

    def __init__(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.dilation, self.ceil_mode = dilation, ceil_mode

    def forward(self, x: TensorLike) -> Tensor:
        return ops.max_pool2d(
            x, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        )


class AvgPool2d(_Stateless):
    """Applies `avg_pool2d`."""

    def __init__(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad
        self.divisor_override = divisor_override

    def forward(self, x: TensorLike) -> Tensor:
        windows = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return ops.avg_pool2d(x, *windows, self.count_include_pad, self.divisor_override)


class CTCLoss(_Stateless):
    """Applies `ctc_loss`."""

    def __init__(
        self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False
    ) -> None:
        self.blank, self.reduction, self.zero_infinity = blank, reduction, zero_infinity

    def forward(
        self,
        log_probs: TensorLike,
        targets: TensorLike,
        input_lengths: TensorLike,
        target_lengths: TensorLike,
    ) -> Tensor:
        given = log_probs, targets, input_lengths, target_lengths
        return ops.ctc_loss(*given, self.blank, self.reduction, self.zero_infinity)


class Flatten(_Stateless):
    """Merges the axes from `start_axis` to `end_axis`; by default all but the batch."""

    def __init__(self, start_axis: int = 1, end_axis: int = -1) -> None:
        self.start_axis, self.end_axis = start_axis, end_axis

    def forward(self, x: TensorLike) -> Tensor:
        given = as_tensor("Flatten", "x", x)
        shape = given.shape
        start = normalize_axis_index(self.start_axis, len(shape), "Flatten")
        stop = normalize_axis_index(self.end_axis, len(shape), "Flatten") + 1
        if stop <= start:
            raise ValueError(f"Flatten: start_axis comes after end_axis for the shape {shape}")
        return ops.reshape(given, (*shape[:start], math.prod(shape[start:stop]), *shape[stop:]))
