"""The layers that normalise."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from gradsmith_ops import ops
from gradsmith_runtime.tensors.attributes import as_ints
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike

from .module import Module, Parameter, float_dtype
from .weights import input_of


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
        given = input_of(self, x, self.weight)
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


class _ChannelNorm(Module):
    def __init__(self, channels: int, eps: float, affine: bool, dtype: DTypeLike | None) -> None:
        self._channels, self.eps, self.affine = channels, eps, affine
        ones = np.ones(channels, float_dtype(type(self).__name__, dtype))
        self.weight = Parameter(ones) if affine else None
        self.bias = Parameter(np.zeros_like(ones)) if affine else None

    def extra_repr(self) -> str:
        return f"{self._channels}, eps={self.eps}, affine={self.affine}"


class GroupNorm(_ChannelNorm):
    """`group_norm`, with a weight and a bias for each channel."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: {num_channels} channels cannot be split into {num_groups} groups"
            )
        super().__init__(num_channels, eps, affine, dtype)
        self.num_groups, self.num_channels = num_groups, num_channels

    def forward(self, x: TensorLike) -> Tensor:
        given = input_of(self, x, self.weight)
        return ops.group_norm(given, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {super().extra_repr()}"


class _BatchNorm(_ChannelNorm):
    _ranks: tuple[int, ...]
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(num_features, eps, affine, dtype)
        self.num_features, self.momentum = num_features, momentum
        self.track_running_stats = track_running_stats
        dtype = float_dtype(type(self).__name__, dtype)
        buffers = {
            "running_mean": ops.zeros(num_features, dtype),
            "running_var": ops.ones(num_features, dtype),
            "num_batches_tracked": ops.zeros((), np.int64),
        }
        for name, start in buffers.items():
            self.register_buffer(name, start if track_running_stats else None)

    def forward(self, x: TensorLike) -> Tensor:
        given = input_of(self, x, self.running_mean if self.weight is None else self.weight)
        if given.ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ValueError(f"{type(self).__name__} takes {ranks} axes, not shape {given.shape}")
        is_frozen = self.training and not self.track_running_stats
        running = (None, None) if is_frozen else (self.running_mean, self.running_var)
        count = self.num_batches_tracked if self.training and not is_frozen else None
        momentum = self.momentum
        if momentum is None:
            momentum = 0 if count is None else 1 / (int(count) + 1)
        uses_batch = self.training or self.running_mean is None
        out = ops.batch_norm(
            given, *running, self.weight, self.bias, uses_batch, momentum, self.eps
        )
        if count is not None:
            count += 1
        return out


class BatchNorm1d(_BatchNorm):
    """`batch_norm` of (batch, channels) or (batch, channels, length).

    With `momentum=None` the running statistics are the plain mean over all batches.
    """

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """The same for (batch, channels, height, width)."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """The same for (batch, channels, depth, height, width)."""

    _ranks = (5,)
