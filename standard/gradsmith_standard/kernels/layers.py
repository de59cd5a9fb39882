"""Kernels of dense layers, look-ups and dropout."""

from __future__ import annotations

import numpy as np

from gradsmith_runtime.launch.native import Array, Shape, empty
from gradsmith_runtime.tensors.standard import ops

from ..randomness import generator
from .matmul import matmul


def linear(x: Array, weight: Array, bias: Array | None) -> Array:
    if weight.ndim != 2:
        raise ValueError("weight must have shape (out_features, in_features)")
    height, width = weight.shape
    if x.shape[-1:] != (width,):
        raise ValueError(f"the last axis of x must have length {width}, as that of weight does")
    if bias is not None and bias.shape != (height,):
        raise ValueError(f"bias must have shape ({height},)")
    result = matmul(x, weight.T)
    if bias is not None and not ops.add_into(result, bias):
        result += bias
    return result


def _first_outside(ids: Array, count: int) -> int | None:
    """The first of the int64 ids that is not in range(count)."""
    # Read as unsigned, a negative id is a huge one.
    unsigned = ids.view(np.uint64)
    if not ids.size or unsigned.max() < count:
        return None
    return int(ids[unsigned >= count][0])


def embedding(ids: Array, weight: Array, padding_idx: int | None) -> Array:
    if weight.ndim != 2:
        raise ValueError("weight must have shape (height, width)")
    height, width = weight.shape
    if padding_idx is not None and not -height <= padding_idx < height:
        raise IndexError(f"padding_idx {padding_idx} is out of range for height {height}")
    if (wrong := _first_outside(ids, height)) is not None:
        raise IndexError(f"id {wrong} is out of range for height {height}")
    if not weight.flags.c_contiguous:
        rows: Array = weight[ids.reshape(-1)]  # `take` would copy the whole table
        return rows.reshape(*ids.shape, width)
    # In its default mode, `take` writes to a temporary first.
    return weight.take(ids, 0, empty((*ids.shape, width), weight.dtype), "clip")


def survivors(shape: Shape, p: float) -> Array:
    draws = empty(shape, np.dtype(np.float32))
    generator().random(dtype=np.float32, out=draws)
    kept: Array = np.greater_equal(draws, p, out=empty(shape, np.dtype(np.bool_)))
    return kept
