"""Kernels that cut, repeat and pad, and their adjoints."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gradsmith_runtime.launch.native import Array, Shape

from .gathering import add_taken
from .shapes import summed

_PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def _between(x: Array, bounds: Sequence[int], axis: int) -> list[Array]:
    before = (slice(None),) * axis
    return [x[(*before, slice(*ends))] for ends in itertools.pairwise(bounds)]


def split(x: Array, indices_or_sections: Array, axis: int) -> list[Array]:
    axis = normalize_axis_index(axis, x.ndim)
    length = x.shape[axis]
    if indices_or_sections.ndim > 1:
        raise ValueError("indices_or_sections must be a number or a flat list")
    if indices_or_sections.ndim == 0:
        count = int(indices_or_sections)
        if count < 1 or length % count:
            raise ValueError(f"an axis of length {length} does not split into {count} equal parts")
        return _between(x, [part * (length // count) for part in range(count + 1)], axis)
    indices = indices_or_sections.tolist()
    cuts = [slice(index).indices(length)[1] for index in indices]
    if cuts != sorted(cuts):  # the parts would overlap, and joining them would not give x
        raise ValueError(f"the indices must ascend, but they are {indices}")
    return _between(x, [0, *cuts, length], axis)


def split_like(x: Array, models: Sequence[Array], axis: int | None) -> list[Array]:
    """The adjoint of `concat(models, axis)`."""
    lengths = (model.size if axis is None else model.shape[axis] for model in models)
    parts = _between(x, [0, *itertools.accumulate(lengths)], (axis or 0) % x.ndim)
    return [part.reshape(model.shape) for part, model in zip(parts, models, strict=True)]


def flip(x: Array, axis: Shape | None) -> Array:
    flipped = np.flip(x, axis)
    return flipped if x.ndim else x  # NumPy gives a scalar, which is no view


def sum_tiles(x: Array, repetitions: Shape, shape: Shape) -> Array:
    """The adjoint of tiling an array of `shape`."""
    counts, lengths = ((1,) * (x.ndim - len(given)) + given for given in (repetitions, shape))
    tiles = x.reshape([n for pair in zip(counts, lengths, strict=True) for n in pair])
    return summed(tiles, tuple(range(0, tiles.ndim, 2))).reshape(shape)


def _borders(pad_width: Array, rank: int) -> list[list[int]]:
    """The widths before and after, for each axis."""
    if pad_width.ndim > 2 or (pad_width < 0).any():
        raise ValueError(f"pad_width must hold widths of 0 or more, not {pad_width.tolist()}")
    try:
        borders: list[list[int]] = np.broadcast_to(pad_width, (rank, 2)).tolist()
    except ValueError:
        raise ValueError("pad_width must be one width, one pair, or a pair for each axis") from None
    return borders


def _inside(shape: Shape, borders: Sequence[Sequence[int]]) -> tuple[Any, ...]:
    ends = zip(shape, borders, strict=True)
    return (*(slice(before, length - after) for length, (before, after) in ends), ...)


def _sources(length: int, border: Sequence[int], mode: Any) -> Array:
    """For each place along a padded axis, the place that it copies."""
    sources: Array = np.pad(np.arange(length), border, mode)
    return sources


def pad(x: Array, pad_width: Array, mode: str, constant_values: float) -> Array:
    if mode not in _PAD_MODES:
        raise ValueError(f"mode must be one of {', '.join(_PAD_MODES)}, not {mode!r}")
    borders = _borders(pad_width, x.ndim)
    if mode == "constant":
        shape = [length + sum(border) for length, border in zip(x.shape, borders, strict=True)]
        padded = np.full(shape, constant_values, x.dtype)
        padded[_inside(padded.shape, borders)] = x
        return padded
    for axis, border in enumerate(borders):
        if any(border):
            x = x.take(_sources(x.shape[axis], border, mode), axis)
    return x


def fold_border(x: Array, pad_width: Array, mode: str) -> Array:
    """The adjoint of `pad`: adds each element of the border to the one that it copies."""
    borders = _borders(pad_width, x.ndim)
    if mode == "constant":
        inside: Array = x[_inside(x.shape, borders)]
        return inside
    for axis, border in enumerate(borders):
        if any(border):
            length = x.shape[axis] - sum(border)
            shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
            x = add_taken(x, _sources(length, border, mode), shape, axis)
    return x
