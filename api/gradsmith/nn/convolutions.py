"""The convolutional layers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from numpy.typing import DTypeLike

from gradsmith_ops import ops
from gradsmith_runtime.launch.native import Shape
from gradsmith_runtime.tensors.attributes import as_ints
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike

from .module import Module
from .weights import input_of, uniform_parameter

Lengths = int | Sequence[int]


class _Convolution(Module):
    _rank = 2
    _is_transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Lengths,
        stride: Lengths = 1,
        padding: Lengths | str = 0,
        dilation: Lengths = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        name = type(self).__name__
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{name}: {in_channels} and {out_channels} channels cannot both be split into "
                f"{groups} groups"
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = self._for_each_axis("kernel_size", kernel_size)
        self.stride = self._for_each_axis("stride", stride)
        self.dilation = self._for_each_axis("dilation", dilation)
        is_named = isinstance(padding, str) and not self._is_transposed
        self.padding = self._named(str(padding)) if is_named else as_ints(name, "padding", padding)
        whole, grouped = (out_channels, in_channels)[:: -1 if self._is_transposed else 1]
        one_filter = (grouped // groups, *self.kernel_size)
        fan_in = math.prod(one_filter)
        self.weight = uniform_parameter(name, (whole, *one_filter), fan_in, dtype)
        self.bias = uniform_parameter(name, (out_channels,), fan_in, dtype) if bias else None

    def _for_each_axis(self, name: str, value: Lengths) -> Shape:
        layer = type(self).__name__
        values = as_ints(layer, name, value)
        if len(values) not in (1, self._rank):
            count = "one integer" if self._rank == 1 else "one or two integers"
            raise ValueError(f"{layer}: {name} must be {count}, not {value}")
        return values * (self._rank // len(values))

    def _named(self, padding: str) -> Shape:
        layer = type(self).__name__
        if padding == "valid":
            return (0,) * self._rank
        if padding != "same":
            raise ValueError(
                f'{layer}: padding must be integers, "valid" or "same", not {padding!r}'
            )
        if set(self.stride) != {1}:
            raise ValueError(f'{layer}: padding="same" needs a stride of 1, not {self.stride}')
        reaches = (gap * (n - 1) for gap, n in zip(self.dilation, self.kernel_size, strict=True))
        return tuple(side for total in reaches for side in (total // 2, total - total // 2))

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, {self.kernel_size}, stride={self.stride}, "
            f"padding={self.padding}, dilation={self.dilation}, groups={self.groups}, "
            f"bias={self.bias is not None}"
        )


class Conv1d(_Convolution):
    """`conv1d`, with a weight of shape (out_channels, in_channels / groups, length).

    `padding` may also be "valid", for none, or "same", to keep the length.
    """

    _rank = 1

    def forward(self, x: TensorLike) -> Tensor:
        x = input_of(self, x, self.weight)
        return ops.conv1d(
            x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class Conv2d(_Convolution):
    """`conv2d`, with a weight of shape (out_channels, in_channels / groups, height, width).

    `padding` may also be "valid", for none, or "same", to keep the size of the image.
    """

    def forward(self, x: TensorLike) -> Tensor:
        x = input_of(self, x, self.weight)
        return ops.conv2d(
            x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class ConvTranspose2d(_Convolution):
    """`conv_transpose2d`, with a weight of shape (in_channels, out_channels / groups, ...)."""

    _is_transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Lengths,
        stride: Lengths = 1,
        padding: Lengths = 0,
        output_padding: Lengths = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Lengths = 1,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        sizes = in_channels, out_channels, kernel_size
        super().__init__(*sizes, stride, padding, dilation, groups, bias, dtype=dtype)
        self.output_padding = self._for_each_axis("output_padding", output_padding)

    def forward(self, x: TensorLike) -> Tensor:
        x, edges = input_of(self, x, self.weight), (self.padding, self.output_padding)
        return ops.conv_transpose2d(
            x, self.weight, self.bias, self.stride, *edges, self.groups, self.dilation
        )

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, output_padding={self.output_padding}"
