"""The node of a loop, and the node of a run of its steps that will be recomputed.

The scope of a step is the nodes that it recorded. Only the next step's nodes refer to them, so
once the loop's node lets go of the last scope, each is freed as backward passes it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..errors import GradError
from ..grad_mode import enable_grad
from ..native import Storage, next_order
from ..node import Edge, Edges, Gradients, GradNode, GradNodeAccumulation
from ..randomness import get_rng_state, replaying
from ..routing import flatten, meta_of
from ..tensor import Tensor
from ..wrappers import zero_gradient
from .structure import copied, mapped, tensors_in


def _is_outside(node: GradNode, start: int) -> bool:
    """Whether `node` is a leaf's, or older than the order `start`."""
    return node.order > start or type(node) is GradNodeAccumulation


def _edges_leaving(exits: Sequence[Edge], start: int) -> dict[tuple[GradNode, int], Any]:
    """Where the nodes behind `exits` hand gradients outside, each with a node that does so."""
    leaving: dict[tuple[GradNode, int], Any] = {}
    seen: set[GradNode] = set()
    stack: list[GradNode] = []
    giver, edges = None, exits
    while True:
        for edge in edges:
            if edge is None or (node := edge[0]) in seen:
                continue
            if _is_outside(node, start):
                leaving[edge] = giver
            else:
                seen.add(node)
                stack.append(node)
        if not stack:
            return leaving
        giver = stack.pop()
        edges = giver.edges


def _meta_at(edge: Edge, giver: Any) -> Any:
    """The shape and dtype of a leaf that `giver` read. None for any other tensor."""
    if edge is None or type(edge[0]) is not GradNodeAccumulation:
        return None
    if hasattr(giver, "inputs"):
        return flatten(*giver.inputs)[giver.edges.index(edge)]
    if hasattr(giver, "shapes"):
        return giver.shapes[giver.edges.index(edge)], giver.dtype
    return None  # a missing derivative


class _Steps(GradNode):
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
        reached = _edges_leaving(live, start)
        pairs = zip(self.edges, self.inputs, strict=True)
        return {e: zero_gradient(*meta) for e, meta in pairs if e and meta and e not in reached}

    def _as_outputs(self, state: Any, is_output: Callable[[Tensor], bool]) -> Any:
        """`state`, with this node as the history of the chosen tensors."""
        self.output_count = 0

        def attached(tensor: Tensor) -> Tensor:
            if not is_output(tensor):
                return tensor
            output = tensor.detach()
            output._edge = (self, self.output_count)
            self.output_count += 1
            return output

        return mapped(state, attached, attached)

    def _require_steps(self) -> None:
        if self.is_tensor_wrappers_cleared:
            raise GradError(
                "GradNodeWhileMid has already cleared its steps: backward frees what it used. "
                "Pass retain_graph=True to the earlier call to go through the graph again."
            )


def _is_float(tensor: Tensor) -> bool:
    return tensor._data.dtype.kind == "f"


class GradNodeWhileMid(_Steps):
    """One call of `while_loop`. Its edges are the starting variables, then what it captured."""

    __slots__ = ("_carried", "_exits", "_start", "trips")

    def __init__(self, starts: list[Tensor], exits: Edges, start: int, trips: int) -> None:
        carried = tuple([tensor._edge for tensor in starts])
        captured = _edges_leaving(exits, start)
        for edge in filter(None, carried):
            captured.pop(edge, None)
        self.connect((*carried, *captured))
        self.inputs = [*map(meta_of, starts), *map(_meta_at, captured, captured.values())]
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


def close_loop(starts: list[Tensor], state: Any, start: int, trips: int) -> Any:
    """The final variables of a loop that began at the order `start`, under its node."""
    state = copied(state)
    exits = tuple([tensor._edge for tensor in tensors_in(state) if _is_float(tensor)])
    if not (any(exits) or any(tensor._edge for tensor in starts)):
        return state
    return GradNodeWhileMid(starts, exits, start, trips)._as_outputs(state, _is_float)


def _is_made_since(start: int) -> Callable[[Tensor], bool]:
    return lambda tensor: tensor._edge is not None and not _is_outside(tensor._edge[0], start)


def _leaf_versions(edges: Iterable[tuple[GradNode, int]]) -> list[tuple[Storage, int]]:
    """An edit can change the gradients and not the states, as when these are all zero."""
    leaves = [node.variable for node, _ in edges if isinstance(node, GradNodeAccumulation)]
    return [(leaf._storage, leaf._storage.version) for leaf in leaves if leaf is not None]


class Checkpoint(_Steps):
    """Stands for some steps of a loop, of which it keeps only the state before and after."""

    __slots__ = ("_after", "_before", "_random", "_steps", "_trips", "_versions")

    def __init__(self, steps: Callable[[Any, int], tuple[Any, int]], before: Any) -> None:
        """`steps(state, most)` gives a later state and its trips. Nothing may edit `before`."""
        self._steps: Any = steps
        self._before = before
        self._random = get_rng_state()

    def run(self, most: int) -> tuple[Any, int]:
        """Takes the steps for the first time. They are recorded only to see what they capture."""
        start = next_order()
        state, self._trips = self._steps(copied(self._before), most)
        if not self._trips:
            return self._before, 0
        state, is_made = copied(state), _is_made_since(start)
        made = list(filter(is_made, tensors_in(state)))
        leaving = _edges_leaving([tensor._edge for tensor in made], start)
        self.connect(tuple(leaving))
        self.inputs = list(map(_meta_at, leaving, leaving.values()))
        self._after = [tensor._data for tensor in made]
        self._versions = _leaf_versions(leaving)
        return self._as_outputs(state, is_made), self._trips

    def open(self, grads: Sequence[Any]) -> tuple[Edges, Gradients]:
        self._require_steps()
        start = next_order()
        with replaying(self._random), enable_grad():
            state, trips = self._steps(copied(self._before), self._trips)
            made = list(filter(_is_made_since(start), tensors_in(copied(state))))
        if trips != self._trips or not self._is_repeated_by(made, start):
            raise GradError(
                "while_loop: the steps that checkpoint_every recomputed differ from the first "
                "run. What cond and body use must stay as it was until backward, and their random "
                "numbers must come from gradsmith."
            )
        exits = tuple([tensor._edge for tensor in made])
        zeros = self._unreached(exits, grads, start)
        return (*exits, *zeros), [*grads, *zeros.values()]

    def _is_repeated_by(self, made: list[Tensor], start: int) -> bool:
        leaving = _edges_leaving([tensor._edge for tensor in made], start)
        return (
            len(made) == len(self._after)
            and all(storage.version == version for storage, version in self._versions)
            and all(
                np.array_equal(tensor._data, first, equal_nan=True)
                for tensor, first in zip(made, self._after, strict=True)
            )
            and {edge for edge in leaving if edge[0].order > start} <= set(self.edges)
        )

    def clear_tensor_wrappers(self) -> None:
        self._steps, self._before, self._after = None, None, []
        self.is_tensor_wrappers_cleared = True
