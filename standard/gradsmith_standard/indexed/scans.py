"""The loop of a recurrence, one row at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gradsmith_runtime.launch.native import DType, Shape
from gradsmith_runtime.tensors.backend import Backend


class State(NamedTuple):
    shape: Shape
    depth: int  # how many steps back it is read
    dtype: DType


def scan(
    backend: Backend,
    like: Any,
    outer: Shape,
    step: Callable[..., Any],
    axis: int,
    is_reversed: bool,
    states: Sequence[State],
) -> list[Any]:
    """A tensor for each state. The axes of `outer` come first in all that it takes and gives."""
    ops, lead = backend.ops, (slice(None),) * len(outer)
    count = functools.reduce(backend.longer, (state.shape[axis] for state in states))
    if count == 0:
        return [backend.zeros((*outer, *x.shape), x.dtype, like) for x in states]

    def advance(recent: Sequence[Any], number: Any) -> tuple[list[Any], Any]:
        rows = step(number, *recent)
        return [*map(shifted, states, recent, rows)], rows

    def shifted(state: State, recent: Any, row: Any) -> Any:
        if state.depth == 0:
            return recent
        row = row.reshape((*outer, 1, *row.shape[len(outer) :]))
        if state.depth == 1:
            return row
        kept = recent[(*lead, slice(None, -1) if is_reversed else slice(1, None))]
        return ops.concat([row, kept] if is_reversed else [kept, row], len(outer))

    starts = [
        backend.zeros((*outer, x.depth, *x.shape[:axis], *x.shape[axis + 1 :]), x.dtype, like)
        for x in states
    ]
    stacks = backend.loop(advance, starts, count, is_reversed, like)
    return [
        ops.moveaxis(rows[: state.shape[axis]], (0,), (len(outer) + axis,))
        for rows, state in zip(stacks, states, strict=True)
    ]
