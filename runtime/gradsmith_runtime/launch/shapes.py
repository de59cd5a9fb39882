"""Arithmetic on shapes that also takes the symbolic lengths of a tracing compiler."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from numpy.exceptions import AxisError

from .native import Shape

Shapes = Sequence[Shape | None]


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


def broadcast(op: str, names: Sequence[str], shapes: Shapes) -> Shape:
    full = broadcast_shapes(shapes)
    if full is None:
        named = zip(names, shapes, strict=False)
        listed = ", ".join(f"{name} {tuple(shape)}" for name, shape in named if shape is not None)
        raise ValueError(f"{op}: operands could not be broadcast together: {listed}")
    return full


def reduced_axes(op: str, axis: Any, rank: int) -> Shape:
    """`axis` is one axis, a tuple of them, or None for all. A scalar accepts 0 and -1."""
    if axis is None:
        return tuple(range(rank))
    given = axis if isinstance(axis, tuple) else (axis,)
    for k in given:
        if not -max(rank, 1) <= k < max(rank, 1):
            raise AxisError(k, rank, op)
    axes = tuple(int(k) % rank for k in given if rank)
    if len(set(axes)) < len(axes):
        raise ValueError(f"{op}: axis {axis!r} repeats an axis")
    return axes


def with_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + tuple(shape)
