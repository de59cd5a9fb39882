"""The node of a loop, and the node of a run of its steps that will be recomputed.

The scope of a step is the nodes that it recorded. Only the next step's nodes refer to them, so
once the loop's node lets go of the last scope, each is freed as backward passes it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..errors import GradError
from ..grad_mode import enable_grad
from ..node import Edge, Edges, Gradients, GradNode, GradNodeAccumulation, next_order
from ..randomness import generator
from ..standard import ops
from ..tensor import Tensor
from ..wrappers import zero_gradient
from .structure import copied, mapped, tensors_in


def _edges_leaving(exits: Sequence[Edge], start: int) -> list[tuple[GradNode, int]]:
    """Where the nodes recorded since the order `start` hand gradients to leaves or older nodes."""
    leaving: dict[tuple[GradNode, int], None] = {}
    seen: set[GradNode] = set()
    stack = [exits]
    while stack:
        for edge in stack.pop():
            if edge is None or (node := edge[0]) in seen:
                continue
            if node.order > start or type(node) is GradNodeAccumulation:
                leaving[edge] = None
            else:
                seen.add(node)
                stack.append(node.edges)
    return list(leaving)


def _already_freed() -> GradError:
    return GradError(
        "GradNodeWhileMid has already cleared its steps: backward frees what it used. "
        "Pass retain_graph=True to the earlier call to go through the graph again."
    )


def _as_outputs(node: GradNode, state: Any, is_output: Callable[[Tensor], bool]) -> Any:
    """`state` in memory of its own, with `node` as the history of the chosen tensors."""
    count = 0

    def slot(tensor: Tensor) -> Tensor:
        return attached(tensor.detach()) if is_output(tensor) else tensor

    def variable(tensor: Tensor) -> Tensor:
        return attached(ops.copy(tensor.detach())) if is_output(tensor) else ops.copy(tensor)

    def attached(output: Tensor) -> Tensor:
        nonlocal count
        output._edge = (node, count)
        count += 1
        return output

    return mapped(state, variable, slot)


def _is_float(tensor: Tensor) -> bool:
    return tensor._data.dtype.kind == "f"


class GradNodeWhileMid(GradNode):
    """One call of `while_loop`. Its edges are the starting variables, then what it captured."""

    __slots__ = ("_exits", "_starts", "output_count", "trips")

    has_steps = True

    def __init__(self, starts: list[Tensor], exits: Edges, start: int, trips: int) -> None:
        carried = tuple([tensor._edge for tensor in starts])
        known = set(carried)
        self.connect((*carried, *(e for e in _edges_leaving(exits, start) if e not in known)))
        self._starts = [(x._edge, x.shape, x.dtype) for x in starts if x._edge]
        self._exits = exits
        self.output_count = len(exits)
        self.trips = trips

    def routes(self) -> Edges:
        if self.is_tensor_wrappers_cleared:
            return self.edges
        return (*self._exits, *(edge for edge, _, _ in self._starts))

    def open(self, grads: Sequence[Any]) -> tuple[Edges, Gradients]:
        if self.is_tensor_wrappers_cleared:
            raise _already_freed()
        # The zeros go straight to the start: through the steps they would turn an infinity to NaN.
        zeros = [zero_gradient(shape, dtype) for _, shape, dtype in self._starts]
        return self.routes(), [*grads, *zeros]

    def clear_tensor_wrappers(self) -> None:
        self._exits = ()
        self.is_tensor_wrappers_cleared = True


def close_loop(starts: list[Tensor], state: Any, start: int, trips: int) -> Any:
    """The final variables of a loop that began at the order `start`, under its node."""
    exits = tuple([tensor._edge for tensor in tensors_in(state) if _is_float(tensor)])
    if not (any(exits) or any(tensor._edge for tensor in starts)):
        return copied(state)
    return _as_outputs(GradNodeWhileMid(starts, exits, start, trips), state, _is_float)


@contextmanager
def _random_numbers_from(state: Any) -> Iterator[None]:
    source = generator().bit_generator
    present, source.state = source.state, state
    try:
        yield
    finally:
        source.state = present


def _is_made_since(start: int) -> Callable[[Tensor], bool]:
    def is_made(tensor: Tensor) -> bool:
        node = tensor.grad_fn
        return node is not None and node.order < start

    return is_made


class Checkpoint(GradNode):
    """Stands for some steps of a loop, of which it keeps only the state before and after."""

    __slots__ = ("_after", "_before", "_random", "_steps", "_trips", "output_count")

    has_steps = True

    def __init__(self, steps: Callable[[Any, int], tuple[Any, int]], before: Any) -> None:
        """`steps(state, most)` gives a later state and its trips. Nothing may edit `before`."""
        self._steps: Callable[[Any, int], tuple[Any, int]] | None = steps
        self._before = before
        self._random = generator().bit_generator.state

    def run(self, most: int) -> tuple[Any, int]:
        """Takes the steps for the first time. They are recorded only to see what they capture."""
        assert self._steps is not None
        start = next_order()
        state, self._trips = self._steps(copied(self._before), most)
        if not self._trips:
            return self._before, 0
        state, is_made = copied(state), _is_made_since(start)
        exits = [tensor._edge for tensor in tensors_in(state) if is_made(tensor)]
        self.connect(tuple(_edges_leaving(exits, start)))
        self.output_count = len(exits)
        state = _as_outputs(self, state, is_made)
        self._after = [x._data for x in tensors_in(state) if x.grad_fn is self]
        return state, self._trips

    def open(self, grads: Sequence[Any]) -> tuple[Edges, Gradients]:
        if self._steps is None:
            raise _already_freed()
        start = next_order()
        with enable_grad(), _random_numbers_from(self._random):
            state, trips = self._steps(copied(self._before), self._trips)
            made = list(filter(_is_made_since(start), tensors_in(copied(state))))
        exits = tuple([tensor._edge for tensor in made])
        if trips != self._trips or not self._is_repeated_by(made, _edges_leaving(exits, start), start):
            raise GradError(
                "while_loop: the steps that checkpoint_every recomputed differ from the first "
                "run. What cond and body use must stay as it was until backward, and their random "
                "numbers must come from gradsmith."
            )
        return exits, grads

    def _is_repeated_by(
        self, made: list[Tensor], leaving: list[tuple[GradNode, int]], start: int
    ) -> bool:
        return (
            len(made) == len(self._after)
            and all(
                np.array_equal(tensor._data, first, equal_nan=True)
                for tensor, first in zip(made, self._after, strict=True)
            )
            and {edge for edge in leaving if edge[0].order > start} <= set(self.edges)
        )

    def clear_tensor_wrappers(self) -> None:
        self._steps, self._before, self._after = None, None, []
        self.is_tensor_wrappers_cleared = True
