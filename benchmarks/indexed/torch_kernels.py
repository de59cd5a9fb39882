"""The same ops on the kernels that PyTorch's authors wrote by hand, where there are any."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .torch_formulas import moments, similarity


def chamfer(x: Tensor, y: Tensor) -> Tensor:
    distances = torch.cdist(x, y)
    there: Tensor = distances.amin(-1).square().mean(-1)
    back: Tensor = distances.amin(-2).square().mean(-1)
    return there + back


def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def linear_gelu(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    return functional.gelu(torch.addmm(bias, x, w))


def linear_cross_entropy(h: Tensor, w: Tensor, label: Tensor) -> Tensor:
    return functional.cross_entropy(functional.linear(h, w), label, reduction="none")


def label_loss(x: Tensor, label: Tensor) -> Tensor:
    return functional.cross_entropy(x, label, reduction="none")


def causal_conv(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    channels, taps = w.shape
    mixed = functional.conv1d(x, w[:, None], bias, padding=taps - 1, groups=channels)
    return functional.silu(mixed[..., : x.shape[-1]])


def conv(x: Tensor, w: Tensor) -> Tensor:
    return functional.conv2d(x, w, padding=1)


def ssim(x: Tensor, y: Tensor, g: Tensor) -> Tensor:
    blurred = torch.cat(moments(x, y), 1)
    channels = blurred.shape[1]
    for window in (g[None, :], g[:, None]):
        weight = window.expand(channels, 1, -1, -1)
        blurred = functional.conv2d(blurred, weight, padding="same", groups=channels)
    return similarity(*blurred.chunk(4, 1))


def bilinear(image: Tensor, at: Tensor) -> Tensor:
    grid = ((2 * at + 1) / torch.tensor(image.shape[-2:]) - 1).flip(-1)
    return functional.grid_sample(image, grid[:, None], align_corners=False)[:, :, 0]


class _Matrix(torch.autograd.Function):
    """A CSR matrix of its values. The gradient of PyTorch's constructor makes the matrix dense."""

    @staticmethod
    def forward(context: Any, starts: Tensor, columns: Tensor, values: Tensor) -> Tensor:
        shape = (len(starts) - 1,) * 2
        return torch.sparse_csr_tensor(starts, columns, values, shape, check_invariants=False)

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> tuple[None, None, Tensor]:
        return None, None, grads[0].values()


@cache
def _by_rows(src: Tensor, dst: Tensor, nodes: int) -> tuple[Tensor, Tensor, Tensor]:
    """Sorts the edges once, as one would for a graph that does not change."""
    order = (dst * nodes + src).argsort()
    return torch.searchsorted(dst[order], torch.arange(nodes + 1)), src[order], order


def propagate(x: Tensor, weight: Tensor, src: Tensor, dst: Tensor) -> Tensor:
    starts, columns, order = _by_rows(src, dst, len(x))
    matrix = _Matrix.apply(starts, columns, weight.index_select(0, order))  # type: ignore[no-untyped-call]
    product: Tensor = torch.sparse.mm(matrix, x, "sum")
    return product


def sequence_max(x: Tensor, offsets: Tensor) -> Tensor:
    return torch.segment_reduce(x, "max", offsets=offsets, unsafe=True)
