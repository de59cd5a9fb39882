"""Reads by subscripts, and writes by them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .arithmetic import Arithmetic
from .fields import REAL, Axis, Field, Value, Variable, axes_of, is_empty, lengths, without


def is_inside(xp: Arithmetic, axis: Axis, subscript: Value) -> Value:
    return xp.logical_and(subscript >= 0, subscript < axis.length)


def _rows(
    xp: Arithmetic, shared: Sequence[Axis], axes: Sequence[Axis], subscripts: Sequence[Value]
) -> Field:
    """Where the subscripts point once `shared` and then their own axes are flattened.

    One that is out of range counts as 0.
    """
    places: list[Value] = [Variable(xp, axis) for axis in shared]
    places += [
        xp.where(is_inside(xp, *pair), pair[1], 0) for pair in zip(axes, subscripts, strict=True)
    ]
    rows = xp.integers(places[0])
    for length, place in zip(lengths([*shared, *axes])[1:], places[1:], strict=True):
        rows = xp.apply(lambda a, b, n=length: a * n + b, rows, xp.integers(place))
    return rows


def read(
    xp: Arithmetic, tensor: Any, leading: Sequence[Axis], subscripts: Sequence[Value], fill: Value
) -> Value:
    """The subscripts are for the axes of the tensor that follow those of `leading`."""
    axes, gathered = list(leading), {}
    key: list[Any] = [slice(None)] * len(leading)
    is_whole = True
    for length, subscript in zip(tensor.shape[len(leading) :], subscripts, strict=True):
        is_new = isinstance(subscript, Variable) and subscript.axis not in axes
        if is_new and 0 <= subscript.start <= length - subscript.axis.length:
            axes.append(subscript.axis)
            key.append(slice(subscript.start, subscript.start + subscript.axis.length))
            is_whole = is_whole and subscript.axis.length == length
        elif type(subscript) is int and 0 <= subscript < length:
            key.append(subscript)
            is_whole = False
        else:
            axes.append(Axis(length))
            key.append(slice(None))
            gathered[axes[-1]] = subscript
    source = xp.field(Field(xp, tensor if is_whole else tensor[tuple(key)], axes))
    if xp.kind(source) == REAL:
        fill = xp.real(fill)
    elif isinstance(fill, float):
        fill = 0
    return _gather(xp, source, gathered, fill) if gathered else source


def _gather(xp: Arithmetic, source: Field, subscripts: dict[Axis, Value], fill: Value) -> Value:
    varying = axes_of(*subscripts.values())
    if is_empty([*source.axes, *varying]):
        return fill
    shared = [axis for axis in source.axes if axis in varying]
    rest = without(source.axes, [*shared, *subscripts])
    rows = _rows(xp, shared, list(subscripts), list(subscripts.values()))
    table = source.grouped([*shared, *subscripts], *[[axis] for axis in rest])
    taken = Field(xp, xp.backend.take_rows(table, rows.tensor), [*rows.axes, *rest])
    inside = xp.logical_and(*[is_inside(xp, *pair) for pair in subscripts.items()])
    return xp.where(inside, taken, fill)


def scatter(
    xp: Arithmetic, terms: Field, loops: Sequence[Axis], places: dict[Axis, Value], start: Value
) -> Field:
    """Adds the terms to a `start` of 0, or else takes their maximum with it.

    A term whose place is out of range must equal the start.
    """
    varying = axes_of(*places.values())
    shared, rest = without(varying, loops), without(terms.axes, varying)
    rows = _rows(xp, shared, list(places), list(places.values())).grouped(varying)
    count = math.prod(lengths([*shared, *places]))
    lines = terms.grouped(varying, rest)
    first = xp.reals(start) if xp.kind(terms) == REAL else xp.integers(start)
    table = xp.backend.ops.broadcast_to(first.tensor, (count, lines.shape[1]))
    if start == 0:
        table = xp.backend.add_rows(table, rows, lines)
    else:
        table = xp.backend.max_rows(table, rows, lines)
    axes = [*shared, *places, *rest]
    return Field(xp, table.reshape(lengths(axes)), axes)
