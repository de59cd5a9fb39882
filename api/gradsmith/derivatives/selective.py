"""`grad`: a backward pass that runs only the nodes between given outputs and inputs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gradsmith_runtime.engine.backward import SYMBOLIC_ZERO, Policy, seed_for, zeros_like
from gradsmith_runtime.errors import GradError
from gradsmith_runtime.launch.native import next_order
from gradsmith_runtime.tensors.node import Edges, Gradients, GradNode
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike

_Goal = tuple[GradNode, int]


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: TensorLike | Sequence[TensorLike | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs` by each of `inputs`. No tensor's `grad` changes.

    An input that the outputs do not depend on is an error, or None with `allow_unused`.
    """
    policy = SelectivePolicy(create_graph, retain_graph)
    return collect_gradients(policy, outputs, inputs, grad_outputs, allow_unused)


def collect_gradients(
    policy: SelectivePolicy, outputs: Any, inputs: Any, grad_outputs: Any, allow_unused: bool
) -> tuple[Any, ...]:
    single = isinstance(outputs, Tensor)
    outputs, inputs = _tensors("outputs", outputs), _tensors("inputs", inputs)
    given = _one_for_each(grad_outputs, len(outputs), single)
    edges = tuple([output._recorded_edge("grad") for output in outputs])
    seeds = [seed_for("grad", output, seed) for output, seed in zip(outputs, given, strict=True)]
    targets = [x._recorded_edge(f"grad, input {index}") for index, x in enumerate(inputs)]
    found = policy.collect(edges, seeds, targets)
    for index, target in enumerate(targets):
        if found[target] is None and not allow_unused:
            raise GradError(
                f"grad: the outputs do not depend on input {index}. "
                "Pass allow_unused=True to get None for it."
            )
    pairs = zip(inputs, map(found.get, targets), strict=True)
    return tuple(zeros_like(x) if result is SYMBOLIC_ZERO else result for x, result in pairs)


def _tensors(role: str, given: Tensor | Iterable[Tensor]) -> list[Tensor]:
    tensors = [given] if isinstance(given, Tensor) else list(given)
    for item in tensors:
        if not isinstance(item, Tensor):
            raise TypeError(f"grad: {role} must be tensors, not {type(item).__name__}")
    return tensors


def _one_for_each(given: Any, count: int, single: bool) -> Sequence[TensorLike | None]:
    if given is None:
        return [None] * count
    if not isinstance(given, list | tuple):
        given = [given]
    elif single and not (len(given) == 1 and isinstance(given[0], Tensor | np.ndarray | None)):
        given = [given]  # a list of numbers for the one output
    if len(given) != count:
        raise ValueError(f"grad: got {len(given)} grad_outputs for {count} outputs")
    seeds: Sequence[TensorLike | None] = given
    return seeds


class SelectivePolicy(Policy):
    __slots__ = ("_paths",)

    goals: dict[_Goal, Any]  # the gradient of each, once it is found

    def collect(self, edges: Edges, seeds: Gradients, goals: Sequence[_Goal]) -> dict[_Goal, Any]:
        self.goals = dict.fromkeys(goals)
        self._paths: dict[GradNode, Edges] = {}
        if goals:
            self._add_paths(edges, max(node.order for node, _ in goals))
        self.run(edges, seeds)
        return self.goals

    def _add_paths(self, roots: Edges, oldest: int) -> None:
        """For each node newer than `oldest` from which a goal can be reached, the edges to take."""
        stack = [roots]
        seen: dict[GradNode, Edges] = {}
        while stack:
            for edge in stack.pop():
                if edge and (node := edge[0]) not in seen and node.order < oldest:
                    seen[node] = node.routes() if node.has_steps else node.edges
                    stack.append(seen[node])
        for node in sorted(seen, key=lambda node: node.order, reverse=True):
            if any(edges := self.prune(seen[node])):
                self._paths[node] = edges

    def prune(self, edges: Edges) -> Edges:
        paths, goals = self._paths, self.goals
        return tuple([e if e and (e[0] in paths or e in goals) else None for e in edges])

    def visit(self, node: GradNode, grads: list[Any], are_fresh: bool) -> Edges | None:
        wanted = self._paths.pop(node, None)
        for output, result in enumerate(grads):
            if result is not None and (node, output) in self.goals:
                needs_no_copy = self.creates_graph or (are_fresh and not wanted)
                self.goals[node, output] = result if needs_no_copy else result.copy()
        return wanted

    def note_zero(self, node: GradNode, output: int) -> None:
        if (node, output) in self.goals:
            self.goals[node, output] = SYMBOLIC_ZERO

    def open(self, node: GradNode, grads: list[Any]) -> tuple[Edges, Gradients]:
        before = next_order()
        edges, results = super().open(node, grads)
        self._add_paths(edges, before)  # for the time steps that were recomputed just now
        return self.prune(edges), results
