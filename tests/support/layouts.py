"""Random shapes, and tensors with the same values behind different strides."""

from __future__ import annotations

import numpy as np

import gradsmith as gs

LAYOUTS = ("contiguous", "transposed", "reversed", "sliced", "padded", "repeated")


def grid_values(rng: np.random.Generator, shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """Values in [-2, 2] that both float dtypes hold exactly; coarse ones give ties and zeros."""
    steps = rng.choice([4, 4096, 4096])
    return np.asarray(rng.integers(-2 * steps, 2 * steps, shape, endpoint=True) / steps, dtype)


def laid_out(rng: np.random.Generator, array: np.ndarray, layout: str) -> np.ndarray:
    """An array like `array` in other strides. Only "repeated", with stride 0, changes values."""
    if layout == "contiguous" or array.ndim == 0 or array.size == 0:
        return array
    axes = rng.random(array.ndim) < 0.5
    axes[rng.integers(array.ndim)] = True
    if layout == "transposed":
        order = rng.permutation(array.ndim)
        return array.transpose(order).copy().transpose(np.argsort(order))
    if layout == "reversed":
        key = tuple(slice(None, None, -1 if chosen else 1) for chosen in axes)
        return array[key].copy()[key]
    if layout == "repeated":
        key = tuple(slice(1 if chosen else None) for chosen in axes)
        return np.broadcast_to(array[key], array.shape)
    steps = 1 + axes * (layout == "sliced")
    # A read outside the view meets NaN.
    filler = np.nan if array.dtype.kind == "f" else 99
    whole = np.full(array.shape * steps + axes, filler, array.dtype)
    view = whole[tuple(slice(int(a), None, s) for a, s in zip(axes, steps, strict=True))]
    view[...] = array
    return view


def strided_tensor(array: np.ndarray, requires_grad: bool = False) -> gs.Tensor:
    """A leaf with the strides of `array`, which `gs.tensor` and wrappers of borrowed data lose."""
    tensor = gs.tensor(np.zeros((), array.dtype))
    tensor._data = array
    return tensor.requires_grad_(requires_grad)


def broadcastable(rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[int, ...]:
    """`shape` itself, or it with some axes of length 1 and some leading ones missing."""
    if rng.random() < 0.4:
        return shape
    kept = shape[rng.integers(len(shape) + 1) :] if rng.random() < 0.4 else shape
    return tuple(length if rng.random() < 0.6 else 1 for length in kept)
