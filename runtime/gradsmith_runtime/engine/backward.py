"""The backward pass.

Nodes run newest first. A node is always newer than the nodes that it feeds gradients to, so by
the time it runs, every gradient for it has arrived, and no dependency needs counting.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from contextvars import copy_context
from typing import Any

import numpy as np

from ..errors import GradError
from ..launch.native import next_order, run_graph
from ..launch.settings import Setting
from ..tensors.grad_mode import is_grad_enabled, recording, replay_journal
from ..tensors.node import Edges, Gradient, Gradients, GradNode, GradNodeAccumulation, Hook
from ..tensors.operands import as_tensor
from ..tensors.region_nodes import add_gradients, as_tensor_gradient
from ..tensors.regions import RegionGradient, Total
from ..tensors.selected_rows import SelectedRows, as_dense
from ..tensors.shortcuts import skip_node
from ..tensors.standard import ops
from ..tensors.tensor import Tensor, TensorLike, adopt
from ..tensors.watching import observer, watchers

_Target = tuple[GradNode, int]

# A gradient of zeros that skips each node, where an infinite slope would turn it to NaN.
SYMBOLIC_ZERO: Any = object()

# True while backward runs a loop's time steps for the second time.
is_recomputing: Setting[bool] = Setting("gradsmith_recomputing", False)


def backward(
    output: Tensor, gradient: TensorLike | None, retain_graph: bool | None, create_graph: bool
) -> None:
    edge = output._recorded_edge("backward")
    if (journal := replay_journal.get()) is not None:
        journal.before_backward(edge)
    Policy(create_graph, retain_graph).run((edge,), (_seed("backward", output, gradient),))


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
    policy = Policy(create_graph, retain_graph)
    return collect_gradients(policy, outputs, inputs, grad_outputs, allow_unused)


def collect_gradients(
    policy: Policy, outputs: Any, inputs: Any, grad_outputs: Any, allow_unused: bool
) -> tuple[Any, ...]:
    single = isinstance(outputs, Tensor)
    outputs, inputs = _tensors("outputs", outputs), _tensors("inputs", inputs)
    given = _one_for_each(grad_outputs, len(outputs), single)
    edges = tuple([output._recorded_edge("grad") for output in outputs])
    seeds = [_seed("grad", output, seed) for output, seed in zip(outputs, given, strict=True)]
    targets = [x._recorded_edge(f"grad, input {index}") for index, x in enumerate(inputs)]
    found = policy.found = dict.fromkeys(targets)
    policy.run(edges, seeds)
    for index, target in enumerate(targets):
        if found[target] is None and not allow_unused:
            raise GradError(
                f"grad: the outputs do not depend on input {index}. "
                "Pass allow_unused=True to get None for it."
            )
    pairs = zip(inputs, map(found.get, targets), strict=True)
    return tuple(_zeros_like(x) if result is SYMBOLIC_ZERO else result for x, result in pairs)


def _zeros_like(tensor: Tensor) -> Tensor:
    return adopt(np.zeros(tensor.shape, tensor.dtype))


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


def _seed(caller: str, output: Tensor, gradient: TensorLike | None) -> Tensor:
    if type(gradient) is Tensor:
        given, model = gradient._data, output._data
        if given.dtype is model.dtype and given.shape == model.shape:
            return gradient
    if gradient is not None:
        seed: Tensor = as_dense(_like(caller, gradient, output))
        return seed
    if output._data.size != 1:
        raise GradError(
            f"{caller}: the output has shape {output.shape}, so it needs a gradient of that shape; "
            "pass one, or reduce the output to one number"
        )
    ones = np.empty(output._data.shape, output._data.dtype)
    ones.fill(1)
    return adopt(ones)


def _like(caller: str, gradient: Any, model: Gradient) -> Any:
    if not isinstance(gradient, SelectedRows):
        gradient = as_tensor(caller, "the gradient", gradient)
    if gradient.shape != model.shape:
        raise ValueError(
            f"{caller}: expected a gradient of shape {model.shape}, got {gradient.shape}"
        )
    return gradient if gradient.dtype == model.dtype else gradient.astype(model.dtype)


def _add_paths(
    paths: dict[GradNode, Edges], goals: Container[_Target], roots: Edges, oldest: int
) -> None:
    """For each node newer than `oldest` from which a goal can be reached, the edges to take."""
    stack = [roots]
    seen: dict[GradNode, Edges] = {}
    while stack:
        for edge in stack.pop():
            if edge and (node := edge[0]) not in seen and node.order < oldest:
                seen[node] = node.routes() if node.has_steps else node.edges
                stack.append(seen[node])
    for node in sorted(seen, key=lambda node: node.order, reverse=True):
        if any(edges := _leading_on(seen[node], paths, goals)):
            paths[node] = edges


def _leading_on(edges: Edges, paths: dict[GradNode, Edges], goals: Container[_Target]) -> Edges:
    return tuple([e if e and (e[0] in paths or e in goals) else None for e in edges])


def _on_behalf_of(node: GradNode, work: Callable[..., Any], *arguments: Any) -> Any:
    return observer.on_behalf_of(node, work, *arguments) if watchers else work(*arguments)


class Policy:
    """One backward pass: its settings, and what the loop in csrc/graph.c leaves to Python."""

    __slots__ = ("creates_graph", "found", "keeps_graph", "paths")

    dense_type = Tensor
    shows_gradients = True  # to the viewers among the hooks

    def __init__(self, create_graph: bool, retain_graph: bool | None) -> None:
        self.creates_graph = bool(create_graph)
        self.keeps_graph = self.creates_graph if retain_graph is None else bool(retain_graph)
        self.found: dict[_Target, Any] | None = None  # the gradients that `grad` asks for
        self.paths: dict[GradNode, Edges] = {}

    def run(self, edges: Edges, seeds: Gradients) -> None:
        """Runs the graph, into the leaves' `grad`, or else into `found` and no further."""
        if found := self.found:
            _add_paths(self.paths, found, edges, max(node.order for node, _ in found))
        runner = observer.node_runner() if watchers else None
        span = observer.begin_backward() if runner else None
        # In a context of its own, no interrupt can leave the caller's grad mode changed.
        context = copy_context()
        context.run(recording.set, self.creates_graph)
        modes = self.creates_graph, self.keeps_graph, found is not None
        try:
            context.run(run_graph, edges, seeds, self, runner, GradNodeAccumulation, *modes)
        finally:
            if span:
                span.end()

    def before_node(self, node: GradNode, grads: Sequence[Any], wanted: Edges) -> None:
        """Lets forward mode check each node that `grad` is about to run."""

    def call_hook(self, hook: Hook, grad: Gradient) -> Gradient | None:
        return hook(grad)

    def add_up(
        self, node: GradNode, total: Any, owns_total: bool, term: Any, owns_term: bool
    ) -> Any:
        """The sum of two gradients for one output. One that nothing else refers to may hold it."""
        if self.creates_graph or type(total) is not Tensor or type(term) is not Tensor:
            if total is SYMBOLIC_ZERO or term is SYMBOLIC_ZERO:
                other, is_owned = (
                    (total, owns_total) if term is SYMBOLIC_ZERO else (term, owns_term)
                )
                is_shared = isinstance(other, Tensor | SelectedRows) and not is_owned
                return other.copy() if is_shared else other
            return _on_behalf_of(node, add_gradients, total, term)
        if owns_total and ops.add_into(total._data, term._data):
            return total
        return term if owns_term and ops.add_into(term._data, total._data) else total + term

    def prepare(self, node: GradNode, grads: list[Any], owns_grads: bool) -> Any:
        """Makes gradients dense, runs hooks, and notes what `grad` asked for.

        Gives the edges to follow; or None; or a list of edges and gradients that skip the node.
        """
        found = self.found
        for output, grad in enumerate(grads):
            if grad is SYMBOLIC_ZERO:
                grads[output] = self._note_zero(node, output)
                if all(other is None for other in grads):
                    edges = node.edges
                    if found is not None:
                        edges = _leading_on(edges, self.paths, found)
                    return [edges, [SYMBOLIC_ZERO] * len(edges)]
            elif type(grad) is RegionGradient or type(grad) is Total:
                if not (node.hooks or (found and (node, output) in found)):
                    if node.takes_totals:
                        continue
                    if not watchers and (skipped := skip_node(node, grad, found)) is not None:
                        return skipped
                grads[output] = _on_behalf_of(node, as_tensor_gradient, grad)
                owns_grads = len(grads) == 1 and not node.hooks
        if node.hooks:
            self._run_hooks(node, grads)
        if found is None:
            return node.edges
        wanted = self.paths.pop(node, None)
        if wanted:
            self.before_node(node, grads, wanted)
        for output, result in enumerate(grads):
            if result is not None and (node, output) in found:
                needs_no_copy = self.creates_graph or (owns_grads and not wanted)
                found[node, output] = result if needs_no_copy else result.copy()
        return wanted

    def _run_hooks(self, node: GradNode, grads: list[Any]) -> None:
        for output, entry in list((node.hooks or {}).items()):  # a hook may add another
            if (grad := grads[output]) is None:
                continue
            if entry.functions and not is_grad_enabled():
                grad = grad.copy()  # a hook may edit it, and other edges may hold it too
            for hook in list(entry.functions.values()):
                if (changed := self.call_hook(hook, grad)) is not None:
                    grad = _like("hook", changed, grad)
            if entry.viewer and self.shows_gradients:
                entry.viewer(grad)
            grads[output] = grad if node.takes_sparse_gradients else as_dense(grad)
            if entry.keeper and self.found is None:
                entry.keeper.accumulate(grad.copy())

    def _note_zero(self, node: GradNode, output: int) -> Tensor | None:
        """Gives zeros to whoever asked for this gradient. Returns them if the node is a leaf's."""
        if type(node) is GradNodeAccumulation:
            return None if (leaf := node.variable) is None else _zeros_like(leaf)
        if self.found is None:
            hooks = (node.hooks or {}).get(output)
            if hooks and hooks.keeper and (tensor := hooks.keeper.variable) is not None:
                hooks.keeper.accumulate(_zeros_like(tensor))
        elif (node, output) in self.found:
            self.found[node, output] = SYMBOLIC_ZERO
        return None

    def open(self, node: GradNode, grads: list[Any]) -> tuple[Edges, Gradients]:
        """Lets the time steps of a loop join this pass.

        A separate pass would run one twice if a gradient also came to it from outside the loop, as
        in a second derivative.
        """
        before = next_order()
        token = is_recomputing.set(True)
        try:
            edges, results = observer.open_node(node, grads) if watchers else node.open(grads)
        finally:
            is_recomputing.reset(token)
        if self.found is not None:
            _add_paths(self.paths, self.found, edges, before)  # for steps recomputed just now
            edges = _leading_on(edges, self.paths, self.found)
        return edges, results


Tensor._run_backward = backward
