"""The parts of standard ops that look only at shapes, whichever framework moves the data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gradsmith_runtime.launch.native import Shape
from gradsmith_runtime.tensors.indexing import Index, Placeholder


def reduced_axes(rank: int, axis: Shape | None) -> Shape:
    """In ascending order. A single number may be reduced along its first or last axis."""
    if axis is None or (rank == 0 and axis in ((0,), (-1,))):
        return tuple(range(rank))
    return tuple(sorted(normalize_axis_tuple(axis, rank)))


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
