"""The node of a loop.

The scope of a step is the nodes that it recorded. Only the next step's nodes refer to them, so
once the loop's node lets go of the last scope, each is freed as backward passes it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from gradsmith_runtime.engine.backward import SYMBOLIC_ZERO
from gradsmith_runtime.errors import GradError
from gradsmith_runtime.tensors.node import Edges, Gradients, GradNode, GradNodeAccumulation
from gradsmith_runtime.tensors.tensor import Tensor

from .steps import edges_leaving
from .structure import copied, mapped, tensors_in


class StepsNode(GradNode):
    """Stands for recorded steps."""

    __slots__ = ("output_count",)

    has_steps = True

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

    __slots__ = ("_carried", "_exits", "trips")

    def __init__(self, starts: list[Tensor], exits: Edges, start: int, trips: int) -> None:
        carried = tuple([tensor._edge for tensor in starts])
        captured = edges_leaving(exits, start)
        for edge in filter(None, carried):
            captured.pop(edge, None)
        self.connect((*carried, *captured))
        self._carried, self._exits, self.trips = len(carried), exits, trips

    def routes(self) -> Edges:
        return (*self._exits, *self.edges)

    def open(self, grads: Sequence[Any]) -> tuple[Edges, Gradients]:
        self._require_steps()
        unused = self.edges[: self._carried]
        if any(grad is None for grad in grads):  # a captured leaf may feed only such outputs
            captured = self.edges[self._carried :]
            unused += tuple([e for e in captured if e and type(e[0]) is GradNodeAccumulation])
        return (*self._exits, *unused), [*grads, *[SYMBOLIC_ZERO] * len(unused)]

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
