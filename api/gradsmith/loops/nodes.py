"""The node of a loop.

The scope of a step is the nodes that it recorded. Only the next step's nodes refer to them, so
once the loop's node lets go of the last scope, each is freed as backward passes it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from gradsmith_runtime.errors import GradError
from gradsmith_runtime.tensors.node import Edge, Edges, Gradients, GradNode, GradNodeAccumulation
from gradsmith_runtime.tensors.routing import flatten, meta_of
from gradsmith_runtime.tensors.tensor import Tensor
from gradsmith_runtime.tensors.wrappers import zero_gradient

from .steps import edges_leaving
from .structure import copied, mapped, tensors_in


def meta_at(edge: Edge, giver: Any) -> Any:
    """The shape and dtype of a leaf that `giver` read. None for any other tensor."""
    if edge is None or type(edge[0]) is not GradNodeAccumulation:
        return None
    if hasattr(giver, "inputs"):
        return flatten(*giver.inputs)[giver.edges.index(edge)]
    if hasattr(giver, "shapes"):
        return giver.shapes[giver.edges.index(edge)], giver.dtype
    return None  # a missing derivative


class StepsNode(GradNode):
    """Stands for recorded steps, and gives a gradient to every leaf that they captured."""

    __slots__ = ("inputs", "output_count")

    has_steps = True

    inputs: list[Any]  # for each edge that may need zeros, their shape and dtype

    def _unreached(self, exits: Edges, grads: Sequence[Any], start: int) -> dict[Edge, Any]:
        """Zeros for the inputs that feed only outputs with no gradient.

        Zeros go straight to their tensor: through the steps they would turn an infinity to NaN.
        """
        live = [edge for edge, grad in zip(exits, grads, strict=True) if grad is not None]
        if len(live) == len(exits):
            return {}
        reached = edges_leaving(live, start)
        pairs = zip(self.edges, self.inputs, strict=True)
        return {e: zero_gradient(*meta) for e, meta in pairs if e and meta and e not in reached}

    def _as_outputs(self, state: Any, is_output: Callable[[Tensor], bool], since: int) -> Any:
        """`state`, with this node as the history of the chosen ones of `tensors_in`."""
        self.output_count = 0

        def attached(tensor: Tensor) -> Tensor:
            if not is_output(tensor):
                return tensor
            output = tensor.detach()
            output._edge = (self, self.output_count)
            self.output_count += 1
            return output

        return mapped(state, attached, attached, since)

    def _require_steps(self) -> None:
        if self.is_tensor_wrappers_cleared:
            raise GradError(
                "GradNodeWhileMid has already cleared its steps: backward frees what it used. "
                "Pass retain_graph=True to the earlier call to go through the graph again."
            )


def _is_float(tensor: Tensor) -> bool:
    return tensor._data.dtype.kind == "f"


class GradNodeWhileMid(StepsNode):
    """One call of `while_loop`. Its edges are the starting variables, then what it captured."""

    __slots__ = ("_carried", "_exits", "_start", "trips")

    def __init__(self, starts: list[Tensor], exits: Edges, start: int, trips: int) -> None:
        carried = tuple([tensor._edge for tensor in starts])
        captured = edges_leaving(exits, start)
        for edge in filter(None, carried):
            captured.pop(edge, None)
        self.connect((*carried, *captured))
        self.inputs = [*map(meta_of, starts), *map(meta_at, captured, captured.values())]
        self._carried, self._exits, self._start = len(carried), exits, start
        self.trips = trips

    def routes(self) -> Edges:
        return (*self._exits, *self.edges)

    def open(self, grads: Sequence[Any]) -> tuple[Edges, Gradients]:
        self._require_steps()
        zeros = self._unreached(self._exits, grads, self._start)
        for edge, meta in zip(self.edges[: self._carried], self.inputs, strict=False):
            if edge:
                zeros[edge] = zero_gradient(*meta)
        return (*self._exits, *zeros), [*grads, *zeros.values()]

    def clear_tensor_wrappers(self) -> None:
        self._exits = ()
        self.is_tensor_wrappers_cleared = True


def close_loop(starts: list[Tensor], state: Any, start: int, trips: int, since: int) -> Any:
    """The final variables of a loop that began at the order `start`, under its node.

    Slots that were written before the order `since` may keep the history that they have.
    """
    state = copied(state)
    exits = tuple([tensor._edge for tensor in tensors_in(state, since) if _is_float(tensor)])
    if not (any(exits) or any(tensor._edge for tensor in starts)):
        return state
    return GradNodeWhileMid(starts, exits, start, trips)._as_outputs(state, _is_float, since)
