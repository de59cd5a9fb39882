"""Which axes of a call may stay split among devices: those that its tensors broadcast along.

Each device then makes the call on its own part. Every other axis is gathered first.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from gradsmith_runtime.launch.native import Shape
from gradsmith_runtime.launch.shapes import Shapes

from .layouts import layout_of
from .rules import Compiled

# For each axis of a tensor that is split, the axes of the mesh that split it.
Splits: TypeAlias = Mapping[int, Sequence[Hashable]]


class Plan(NamedTuple):
    tensors: list[Splits]
    outputs: list[Splits]
    output_shapes: list[Shape]


def plan_call(rule: Compiled, tensors: Sequence[Any], attributes: Any, given: list[Splits]) -> Plan:
    """How to split the tensors, which are now split as `given`, and how the outputs come out."""
    shapes: Shapes = [None if x is None else tuple(x.shape) for x in tensors]
    scalars, settings = rule.launch_arguments(tensors, attributes, False)
    layout = layout_of(rule.kernel)
    solution = layout.solve(rule.dtypes[0], shapes, scalars, **settings)
    free = [axis for axis, length in enumerate(solution.shape) if length != 1]
    free = [axis for axis in free if axis not in solution.whole_axes]

    def places(shape: Shape | None, core: int) -> dict[int, int]:
        """The axis of the tensor that lies along each free axis of the launch."""
        lacks = len(solution.shape) + core - len(shape or ())
        return {k: k - lacks for k in free if shape and k >= lacks and shape[k - lacks] != 1}

    inputs = [places(*pair) for pair in zip(shapes, rule.core_ranks, strict=True)]
    chosen = choose_splits(inputs, given)
    results = [x for x in solution.results[: len(rule.outputs)] if x]
    return Plan(
        [{own[k]: chosen[k] for k in own if k in chosen} for own in inputs],
        [{x.axes.index(k): chosen[k] for k in chosen} for x in results],
        [x.shape for x in results],
    )


def choose_splits(places: Sequence[Mapping[int, int]], given: Sequence[Splits]) -> Splits:
    """Those of the launch. It follows the tensor with the most free axes, so a weight gives way."""
    chosen: dict[int, Sequence[Hashable]] = {}
    for own, splits in sorted(zip(places, given, strict=True), key=lambda pair: -len(pair[0])):
        for axis, place in own.items():
            used = {name for names in chosen.values() for name in names}
            if splits.get(place) and axis not in chosen and used.isdisjoint(splits[place]):
                chosen[axis] = splits[place]
    return chosen
