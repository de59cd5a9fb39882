"""Ops whose body is hand-written C: checks the `layout`, allocates, and starts the loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .native import Array, DType, Kernel, Shape, empty
from .shapes import broadcast_shapes

_MOST_REMEMBERED = 256


@dataclass(frozen=True)
class Slice:
    """One tensor in a layout. A core dimension is a letter or a fixed length."""

    name: str
    core: tuple[str | int, ...]
    dtype: DType | None = None  # None for T


class BodyKernel:
    def __init__(
        self,
        op: str,
        kernel: Kernel,
        inputs: Sequence[Slice],
        outputs: Sequence[Slice],
        letters: Sequence[str],
        given: Sequence[str] = (),
        updates: Sequence[int] = (),
        split: str | None = None,
    ) -> None:
        """`letters` are in the order the C expects; those in `given` are set by attributes.

        `updates` is empty, or gives for each output the input that it starts as a copy of.
        """
        self._op, self.kernel, self.inputs, self.outputs = op, kernel, inputs, outputs
        self._letters, self._given, self.updates = letters, given, updates
        self.split = -1 if split is None else letters.index(split)
        self._ranks = tuple(len(part.core) for part in (*inputs, *outputs))
        self._solved: dict[Any, tuple[Shape, list[Shape]]] = {}

    def __call__(
        self,
        dtype: DType,
        arrays: Sequence[Array | None],
        attributes: tuple[Any, ...] = (),
        given: tuple[int, ...] = (),
    ) -> list[Array]:
        sizes, output_shapes = self._shapes(arrays, given)
        outputs = [
            empty(shape, dtype if part.dtype is None else part.dtype)
            for part, shape in zip(self.outputs, output_shapes, strict=True)
        ]
        for position, source in enumerate(self.updates):
            outputs[position][...] = arrays[source]
        self._run(dtype, arrays, outputs, sizes, attributes, in_place=False)
        return outputs

    def into(
        self,
        targets: Sequence[Array],
        dtype: DType,
        arrays: Sequence[Array | None],
        attributes: tuple[Any, ...] = (),
        given: tuple[int, ...] = (),
    ) -> Sequence[Array] | None:
        """Updates the inputs themselves; returns None, having done nothing, if it cannot."""
        sizes, output_shapes = self._shapes(arrays, given)
        for target, source, shape in zip(targets, self.updates, output_shapes, strict=True):
            others = [
                x for position, x in enumerate(arrays) if position != source and x is not None
            ]
            fits = target is arrays[source] and target.shape == shape and target.flags.carray
            if not fits or any(np.may_share_memory(target, other) for other in others):
                return None
        self._run(dtype, arrays, targets, sizes, attributes, in_place=True)
        return targets

    def _run(
        self,
        dtype: DType,
        arrays: Sequence[Array | None],
        outputs: Sequence[Array],
        sizes: Shape,
        attributes: tuple[Any, ...],
        in_place: bool,
    ) -> None:
        if self.updates:
            arrays = [None if k in self.updates else array for k, array in enumerate(arrays)]
        operands = (*map(_with_contiguous_slices, arrays, self._ranks), *outputs)
        first_zeroed = len(operands) if self.updates else len(arrays)
        self.kernel.slices(
            dtype, operands, self._ranks, first_zeroed, sizes, attributes, self.split, in_place
        )

    def _shapes(
        self, arrays: Sequence[Array | None], given: tuple[int, ...]
    ) -> tuple[Shape, list[Shape]]:
        shapes = tuple([None if array is None else array.shape for array in arrays])
        solved = self._solved.get((shapes, given))
        if solved is None:
            if len(self._solved) >= _MOST_REMEMBERED:
                self._solved.clear()
            solved = self._solved[shapes, given] = self.solve(shapes, given)
        return solved

    def solve(
        self, shapes: Sequence[Shape | None], given: Sequence[int]
    ) -> tuple[Shape, list[Shape]]:
        """The lengths of the layout's letters, and the shapes of the outputs."""
        sizes: dict[str | int, int] = dict(zip(self._given, given, strict=True))
        for letter, size in sizes.items():
            if size < 0:
                raise ValueError(f"{self._op}: {letter} is a length and cannot be {size}")
        outers = []
        for part, shape in zip(self.inputs, shapes, strict=True):
            if shape is None:
                continue
            split = len(shape) - len(part.core)
            if split < 0:
                raise self._refusal(f"{part.name} needs at least {len(part.core)} axes", shapes)
            outers.append(shape[:split])
            for letter, size in zip(part.core, shape[split:], strict=True):
                expected = letter if isinstance(letter, int) else sizes.setdefault(letter, size)
                if size != expected:
                    what = expected if isinstance(letter, int) else f"{letter} = {expected}"
                    raise self._refusal(
                        f"{part.name} has length {size} where {what} is due", shapes
                    )
        outer = broadcast_shapes(outers)
        if outer is None:
            raise self._refusal("the outer axes could not be broadcast together", shapes)
        # A letter that only an absent optional tensor has is 0.
        return tuple(sizes.get(letter, 0) for letter in self._letters), [
            (*outer, *(n if isinstance(n, int) else sizes.get(n, 0) for n in part.core))
            for part in self.outputs
        ]

    def _refusal(self, problem: str, shapes: Sequence[Shape | None]) -> ValueError:
        operands = ", ".join(
            f"{part.name} {shape} as ({', '.join(map(str, part.core))})"
            for part, shape in zip(self.inputs, shapes, strict=True)
        )
        return ValueError(f"{self._op}: {problem}; got {operands}")


def _with_contiguous_slices(array: Array | None, rank: int) -> Array | None:
    if array is None:
        return None
    flags = array.flags
    if flags.aligned and (flags.c_contiguous or rank == 0):
        return array
    if flags.aligned and array.size and array[(0,) * (array.ndim - rank)].flags.c_contiguous:
        return array
    copy = empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def c_list(values: Sequence[float] | None, dtype: DType) -> tuple[bytes, int]:
    """A list attribute as C sees it: the items and their number."""
    return np.array(values or (), dtype).tobytes(), len(values or ())
