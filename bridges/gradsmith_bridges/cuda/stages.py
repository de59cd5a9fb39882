"""Launches an indexed kernel's stages, as gs_loops.h describes. Generated code calls `Plan`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gradsmith_runtime.launch.native import DType, Shape

from .program import (
    ABSENT,
    THREADS,
    Address,
    Program,
    View,
    ceil_divide,
    dense_strides,
    merged_axes,
    padded,
)

# These follow gs_tiles.h and gs_sort.h.
_TILE, _PANELS, _SORTED_RUN = 2048, 96 * 33, 1024
_WARP = 32
MOST_SHARED_BYTES = 99 << 10  # what every GPU since sm_80 gives a block
_ENOUGH_THREADS = 1 << 15

Tiles = Sequence[tuple[int, int]]  # at some moments: how many of T are in use, and of 8-byte items


def _shared_bytes(tiles: Tiles, dtype: DType) -> int:
    sizes = (
        (_PANELS + reals * _TILE) * dtype.itemsize + wides * _TILE * 8 for reals, wides in tiles
    )
    return max(sizes, default=0)


def tiles_fit(tiles: Tiles, dtype: DType) -> bool:
    return _shared_bytes(tiles, dtype) <= MOST_SHARED_BYTES


def add_conversion(program: Program, function: str, to: View, source: View | None) -> None:
    """Both have the same strides. Without a source, it writes zeros."""
    argument = [
        *(to.address, source.address if source else 0, to.code, source.code if source else ABSENT),
        *(to.dtype.itemsize, source.dtype.itemsize if source else 0, to.span),
    ]
    program.add(function, ceil_divide(to.span, THREADS), 0, argument)


class Plan:
    def __init__(
        self,
        program: Program,
        source: str,
        dtype: DType,
        shape: Shape,
        time: tuple[int, bool] | None,
        views: Sequence[View | None],
        attributes: Sequence[int],
        wanted: int,
    ) -> None:
        """`time` is the axis of a recurrence without a layout, and whether it is reversed."""
        self._program, self._source, self._dtype = program, source, dtype
        self._attributes, self._wanted = attributes, wanted
        outer = [axis for axis in range(len(shape)) if not time or axis != time[0]]
        runs = merged_axes(shape, outer, [x.strides for x in views if x])
        self._extents = tuple(length for length, _ in runs)
        self._slices = math.prod(self._extents)
        self._arrays: list[list[int | Address]] = []
        self._sizes: list[int] = []
        for view in views:
            if view is None:
                self._add_array(0, 0, [], 0)
                continue
            address, step = view.address, view.strides[time[0]] if time else 0
            if time and time[1]:
                last = max(shape[time[0]] - 1, 0) * step * view.dtype.itemsize
                address, step = address._replace(offset=address.offset + last), -step
            self._add_array(
                address, step, [view.strides[k] * view.dtype.itemsize for _, k in runs], 0
            )

    def _add_array(
        self, address: Address | int, step: int, strides: Sequence[int], size: int
    ) -> None:
        self._arrays.append([address, step, *padded(strides)])
        self._sizes.append(size)

    def _is_needed(self, serves: int) -> bool:
        return bool(self._slices and (not serves or serves & self._wanted))

    def store(self, serves: int, dtype: str | None, lengths: Sequence[int]) -> None:
        """Adds an array that only the stages see. All come before the first stage."""
        if not self._is_needed(serves):
            self._add_array(0, 0, [], 0)
            return
        size, item = _volume(lengths), (np.dtype(dtype) if dtype else self._dtype).itemsize
        strides = [stride * size * item for stride in dense_strides(self._extents)]
        # It has an address even if it is empty, or it would pass for one that is not needed.
        self._add_array(self._program.reserve(max(self._slices * size, 1) * item), 0, strides, size)

    def _launch(self, serves: int, function: str, parts: int, crew: int, shared: int) -> None:
        if self._is_needed(serves):
            slices = [len(self._extents), *padded(self._extents), self._slices, parts, crew]
            argument = [
                *slices,
                *(x for array in self._arrays for x in array),
                *self._attributes,
                0,
            ]
            blocks = ceil_divide(self._slices * parts * crew, THREADS)
            self._program.add(function, blocks, shared, argument)

    def spread(
        self, serves: int, function: str, lengths: Sequence[int], terms: int, are_along: bool
    ) -> None:
        """A team for each element. gs_spread finds the same size, or a smaller one."""
        count, team = _volume(lengths), 1
        while team < _WARP and 4 * team <= terms:
            if not are_along and self._slices * count * team >= _ENOUGH_THREADS:
                break
            team *= 2
        # A team must not straddle two crews or two warps.
        crew = count * team
        crew = (
            ceil_divide(crew, _WARP) * _WARP if crew > _WARP else 1 << max(crew - 1, 0).bit_length()
        )
        self._launch(serves, function, min(count, 1), crew, 0)

    def in_threads(self, serves: int, function: str) -> None:
        self._launch(serves, function, 1, 1, 0)

    def in_blocks(
        self, serves: int, function: str, cuts: Sequence[tuple[int, int]], tiles: Tiles
    ) -> None:
        parts = _volume([ceil_divide(length, granule) for length, granule in cuts])
        self._launch(serves, function, parts, THREADS, _shared_bytes(tiles, self._dtype))

    def sort(self, serves: int, keys: int, sorted_keys: int, starts: int) -> None:
        """Takes the numbers of three arrays. The first two take turns to hold the longer runs."""
        if not self._is_needed(serves):
            return
        slices, count, places = self._slices, self._sizes[keys], self._sizes[starts] - 1
        given, last, ends = (self._arrays[k][0] for k in (keys, sorted_keys, starts))
        runs = ceil_divide(count, _SORTED_RUN)
        merges = max(runs - 1, 0).bit_length()
        here, other = (given, last) if merges % 2 else (last, given)
        add, name = self._program.add, self._source
        add(f"{name}_sort", slices * runs, 8 * _SORTED_RUN, [here, given, slices, count, 0])
        for size in (_SORTED_RUN << k for k in range(merges)):
            add(
                f"{name}_merge",
                ceil_divide(slices * count, THREADS),
                0,
                [other, here, slices, count, size],
            )
            here, other = other, here
        blocks = ceil_divide(slices * (places + 1), THREADS)
        add(f"{name}_segments", blocks, 0, [ends, last, slices, count, places])


def _volume(lengths: Sequence[int]) -> int:
    return math.prod(max(int(length), 0) for length in lengths)
