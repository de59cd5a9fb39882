"""The shapes and strides of kernels' operands and results, for calls that are only traced."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor

from gradsmith_runtime.launch.native import DType, Shape
from gradsmith_runtime.launch.shapes import with_rank

from ..differentiation import Values
from ..rules import Shapes
from .dtypes import TORCH_DTYPES


def memory_order(tensors: Values, full: Shape) -> list[int]:
    """The axes from the slowest to the fastest, as `choose_order` in csrc/launch.c finds them."""
    order = list(range(len(full)))
    long = [axis for axis in order if full[axis] != 1]
    for tensor in reversed(tensors):
        if tensor is None:
            continue
        shape, strides = with_rank(tensor.shape, len(full)), with_rank(tensor.stride(), len(full))
        if all(shape[axis] != 1 and strides[axis] != 0 for axis in long):
            by_stride = sorted(long, key=lambda axis: -strides[axis])
            for place, axis in zip(long, by_stride, strict=True):
                order[place] = axis
            break
    return order


def empty(
    shape: Shape, dtype: DType, order: Sequence[int] | None = None, dropped: Collection[int] = ()
) -> Tensor:
    """A result that follows `order`, which also counts the `dropped` axes that it lacks."""
    order = range(len(shape)) if order is None else order
    own = [axis for axis in range(len(order)) if axis not in dropped]
    layout = [own.index(axis) for axis in order if axis in own]
    return torch.empty_permuted(shape, layout, dtype=TORCH_DTYPES[dtype], device="cpu")


def example_shapes(tensors: Values, in_dims: Sequence[Any]) -> Shapes:
    """The shapes as the function under vmap sees them."""
    return [
        None if x is None else tuple(n for axis, n in enumerate(x.shape) if axis != dim)
        for x, dim in zip(tensors, in_dims, strict=False)
    ]


def batch_first(
    tensors: Values, in_dims: Sequence[Any], core_ranks: Sequence[int], least_rank: int = 0
) -> list[Any]:
    """Views that broadcast as the examples do, behind one more axis for the batch."""
    shapes = example_shapes(tensors, in_dims)
    outer = [len(s) - core for s, core in zip(shapes, core_ranks, strict=True) if s is not None]
    rank = max(least_rank, *outer)
    aligned = []
    for tensor, dim, core in zip(tensors, in_dims, core_ranks, strict=False):
        if tensor is not None:
            tensor = tensor.unsqueeze(0) if dim is None else tensor.movedim(dim, 0)
            while tensor.ndim <= rank + core:
                tensor = tensor.unsqueeze(1)
        aligned.append(tensor)
    return aligned
