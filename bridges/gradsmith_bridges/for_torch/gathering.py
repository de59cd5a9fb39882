"""Indices as PyTorch wants them, and reads whose gradient keeps its digits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .devices import widest_float

_RUN = 128  # as many terms as `sum` adds in float32


def as_places(op: str, name: str, indices: Any, like: Tensor | None = None) -> Tensor:
    """In int64. PyTorch reads uint8 as a mask, and refuses other narrow dtypes."""
    places = torch.as_tensor(indices.copy() if isinstance(indices, np.ndarray) else indices)
    if (places.is_floating_point() or places.is_complex()) and places.numel():
        raise TypeError(f"{op}: {name} must hold integers, not {places.dtype}")
    wide = places.to(places.device if like is None else like.device, torch.int64)
    if places.dtype is torch.uint64:  # a huge one must not pass for a negative one
        return torch.where(wide < 0, torch.iinfo(torch.int64).max, wide)
    return wide


def with_wide_indices(key: Sequence[Any]) -> list[Any]:
    return [
        as_places("index", "an index", part)
        if isinstance(part, Tensor | np.ndarray) and part.dtype not in (torch.bool, np.bool_)
        else part
        for part in key
    ]


def gathered(x: Tensor, read: Callable[[Tensor], Tensor]) -> Tensor:
    """`read(x)`. Where elements may be read many times, their gradient is summed in float64.

    PyTorch adds one term at a time. A table that is much larger than what is read from it is left
    as it is, since widening it would cost more than all else.
    """
    result = read(x)
    if not result.requires_grad or not x.is_floating_point() or x.dtype is widest_float(x):
        return result
    count, size = result.numel(), x.numel()
    # Comparing a symbolic size would pin it.
    if isinstance(count, int) and isinstance(size, int) and (count <= _RUN or 4 * count < size):
        return result
    return read(x.to(widest_float(x))).to(x.dtype)
