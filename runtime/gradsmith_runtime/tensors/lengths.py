"""Measures the lengths that the layout of an indexed formula names.

It serves PyTorch and JAX too, so a length may be a symbol. Two are compared only if the layout says
that they are equal, since a tracer records each comparison.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from ..launch.native import Shape
from ..launch.shapes import Shapes, broadcast_shapes
from .backend import TENSORS, Backend
from .operands import FLOAT64, INT64

# Each tensor argument's name, and the lengths of its last axes: numbers, names or expressions.
Layout = Sequence[tuple[str, Sequence[int | str]]]

_EXACT: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "maximum": max,
    "minimum": min,
    "int": lambda x: math.trunc(min(max(x, -(2**53)), 2**53)),
}


def measure(op: str, layout: Layout, *tensors: Any) -> list[Any]:
    """The length for each text of the layout, in order. One that only absent tensors have is 0."""
    lengths: dict[str, Any] = {}
    for (name, axes), tensor in zip(layout, tensors, strict=True):
        if tensor is None:
            lengths |= {axis: lengths.get(axis) for axis in axes if isinstance(axis, str)}
            continue
        shape = tensor.shape
        if len(shape) < len(axes):
            needed = "an axis" if len(axes) == 1 else f"at least {len(axes)} axes"
            raise misfit(op, layout, f"{name} needs {needed}", *tensors)
        for place, axis in enumerate(axes, -len(axes)):
            found = shape[place]
            if isinstance(axis, int):
                if found != axis:
                    problem = f"{name} has length {found} where {axis} is due"
                    raise misfit(op, layout, problem, *tensors)
            elif (due := lengths.get(axis)) is None:
                lengths[axis] = found
            elif found != due:
                problem = f"{name} has length {found} where {axis} = {due} is due"
                raise misfit(op, layout, problem, *tensors)
    return [0 if length is None else length for length in lengths.values()]


def misfit(op: str, layout: Layout, problem: str, *tensors: Any) -> ValueError:
    operands = ", ".join(
        f"{name} {tuple(tensor.shape)} as ({', '.join(map(str, axes))})"
        for (name, axes), tensor in zip(layout, tensors, strict=True)
        if tensor is not None
    )
    return ValueError(f"{op}: {problem}; got {operands}" if operands else f"{op}: {problem}")


def divisor(op: str, text: str, value: Any) -> Any:
    if value == 0:
        raise ValueError(f"{op}: {text} is a divisor and cannot be 0")
    return value


def evaluate(primitive: str, *numbers: Any) -> Any:
    """A function of the formula language, for lengths and attributes."""
    if primitive in _EXACT:
        return _EXACT[primitive](*numbers)
    operands = [TENSORS.converted(float(number), FLOAT64) for number in numbers]
    return TENSORS.primitive(primitive)(*operands).item()


def outer_shapes(shapes: Shapes, axis_counts: Sequence[int]) -> list[Shape | None]:
    """The shapes without the last axes, which a layout names."""
    return [
        None if shape is None else tuple(shape[: len(shape) - count])
        for shape, count in zip(shapes, axis_counts, strict=True)
    ]


def positions(shape: Shape, backend: Backend = TENSORS, like: Any = None) -> Any:
    """The number of each slice, on which its random numbers depend."""
    return backend.converted(backend.arange(math.prod(shape), like).reshape(shape), INT64)


def positions_of(op: str, layout: Layout, *tensors: Any, backend: Backend = TENSORS) -> Any:
    shapes = [None if tensor is None else tensor.shape for tensor in tensors]
    outer = broadcast_shapes(outer_shapes(shapes, [len(axes) for _, axes in layout]))
    if outer is None:
        raise misfit(op, layout, "the outer axes could not be broadcast together", *tensors)
    return positions(outer, backend, next((x for x in tensors if x is not None), None))
