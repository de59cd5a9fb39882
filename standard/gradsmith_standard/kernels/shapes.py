"""Kernels that move data, or only describe it anew."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gradsmith_runtime.launch.native import Array, DType, Shape, empty
from gradsmith_runtime.tensors.operands import require_real
from gradsmith_runtime.tensors.standard import ops

_WORTH_THREADS = 1 << 16


def copy(x: Array) -> Array:
    return astype(x, x.dtype)


def astype(x: Array, dtype: DType) -> Array:
    require_real(x, dtype)
    if not x.flags.c_contiguous and 0 not in x.strides:
        return x.astype(dtype)  # keeps the order of a transposed array
    result = empty(x.shape, dtype)
    ops.copy_into(result, x)
    return result


def reshape(x: Array, shape: Shape) -> Array:
    if x.flags.c_contiguous:
        return x.reshape(shape)
    try:
        return x.reshape(shape, copy=False)
    except ValueError:
        packed = empty(x.shape, x.dtype)
        ops.copy_into(packed, x)
        return packed.reshape(shape)


def broadcast_to(x: Array, shape: Shape) -> Array:
    if x.size != 1 or x.ndim > len(shape):
        return np.broadcast_to(x, shape)
    # The gradient of every full sum comes this way, and NumPy's takes several microseconds.
    view: Array = np.ndarray(shape, x.dtype, x, 0, (0,) * len(shape))
    view.flags.writeable = False
    return view


def permute_dims(x: Array, axes: Shape | None) -> Array:
    return x.transpose(axes)


def unpermute_dims(x: Array, axes: Shape | None) -> Array:
    if axes is None:
        return x.transpose()
    order = normalize_axis_tuple(axes, x.ndim)
    return x.transpose(sorted(range(x.ndim), key=order.__getitem__))


def stack(arrays: Sequence[Array], axis: int) -> Array:
    if len({(array.shape, array.dtype) for array in arrays}) != 1:
        return np.stack(arrays, axis)  # which promotes, or says what is wrong
    shape, axis = arrays[0].shape, normalize_axis_index(axis, arrays[0].ndim + 1)
    result = empty((*shape[:axis], len(arrays), *shape[axis:]), arrays[0].dtype)
    if axis == 0 and shape and arrays[0].size < _WORTH_THREADS:
        np.concatenate(arrays, out=result.reshape(len(arrays) * shape[0], *shape[1:]))
        return result
    for part, array in zip(unstack(result, axis), arrays, strict=True):
        ops.copy_into(part, array)
    return result


def unstack(x: Array, axis: int) -> list[Array]:
    moved = np.moveaxis(x, axis, 0)
    return [moved[index, ...] for index in range(len(moved))]


def broadcast_arrays(arrays: Sequence[Array]) -> list[Array]:
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return [copy(np.broadcast_to(array, shape)) for array in arrays]


def summed(x: Array, axes: Shape) -> Array:
    """Sums in float64, since NumPy adds one by one along any axis but the last."""
    return np.asarray(x.sum(axes, np.float64), x.dtype)
