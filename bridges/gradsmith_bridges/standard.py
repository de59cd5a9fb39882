"""The parts of standard ops that look only at shapes, whichever framework moves the data."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradsmith_runtime.launch.native import Shape
from gradsmith_runtime.launch.shapes import reduced_axes
from gradsmith_runtime.tensors.indexing import Index, Placeholder


def reduction(function: Any, permute_dims: Callable[..., Any]) -> Callable[..., Any]:
    """A reduction over any axes, from a framework's function that reduces one."""

    def reduce(x: Any, axis: Shape | None, keepdims: bool) -> Any:
        axes = sorted(reduced_axes(function.__name__, axis, x.ndim))
        kept = [each for each in range(x.ndim) if each not in axes]
        shape = [*(x.shape[each] for each in kept), math.prod(x.shape[each] for each in axes)]
        found = function(permute_dims(x, (*kept, *axes)).reshape(shape), -1)
        with_axes = [1 if each in axes else length for each, length in enumerate(x.shape)]
        return found.reshape(with_axes) if keepdims else found

    return reduce


def cuts(length: int, indices_or_sections: Any) -> list[int]:
    given = np.asarray(indices_or_sections)
    if given.ndim:
        return [int(index) for index in given]
    count = int(given)
    if count < 1 or length % count:
        raise ValueError(f"split: an axis of length {length} has no {count} equal parts")
    return [part * (length // count) for part in range(1, count)]


def borders(pad_width: Any, rank: int) -> list[list[int]]:
    widths = np.broadcast_to(np.asarray(pad_width), (rank, 2))
    if (widths < 0).any():
        raise ValueError(f"pad: pad_width must hold widths of 0 or more, not {pad_width}")
    pairs: list[list[int]] = widths.tolist()
    return pairs


def padded_places(length: int, border: Sequence[int], mode: Any) -> list[int]:
    """For each place along a padded axis, the place that it copies."""
    if mode not in ("edge", "reflect", "symmetric", "wrap"):
        raise ValueError(f"pad: there is no mode {mode!r}")
    places: list[int] = np.pad(np.arange(length), border, mode).tolist()
    return places


def fill_key(key: Index, indices: Sequence[Any]) -> Index:
    remaining = iter(indices)
    return tuple(next(remaining) if part is Placeholder.ARRAY else part for part in key)
