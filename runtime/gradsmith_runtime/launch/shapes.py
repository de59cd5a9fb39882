"""Arithmetic on shapes that also takes the symbolic lengths of a tracing compiler."""

from __future__ import annotations

from collections.abc import Iterable

from .native import Shape


def broadcast_shapes(shapes: Iterable[Shape | None]) -> Shape | None:
    """None if they do not broadcast. NumPy's function would pin each symbol to its value."""
    full: list[int] = []
    for shape in filter(None, shapes):
        full[:0] = [1] * (len(shape) - len(full))
        for axis, length in enumerate(shape, len(full) - len(shape)):
            if full[axis] == 1:
                full[axis] = length
            elif length != 1 and length != full[axis]:
                return None
    return tuple(full)


def with_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + tuple(shape)
