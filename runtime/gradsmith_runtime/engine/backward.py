"""The backward pass.

Nodes run newest first. A node is always newer than the nodes that it feeds gradients to, so by
the time it runs, every gradient for it has arrived, and no dependency needs counting.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any

import numpy as np

from ..errors import GradError
from ..launch.native import run_graph
from ..launch.settings import Scope, Setting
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

# A gradient of zeros that skips each node, where an infinite slope would turn it to NaN.
SYMBOLIC_ZERO: Any = object()

# True while backward runs a loop's time steps for the second time.
is_recomputing: Setting[bool] = Setting("gradsmith_recomputing", False)


def backward(
    output: Tensor, gradient: TensorLike | None, retain_graph: bool | None, create_graph: bool
) -> None:
    edge = output._edge or output._recorded_edge("backward")
    if (journal := replay_journal.get()) is not None:
        journal.before_backward(edge)
    policy = Policy(create_graph, retain_graph) if create_graph or retain_graph else _PLAIN
    policy.run((edge,), (seed_for("backward", output, gradient),))


def zeros_like(tensor: Tensor) -> Tensor:
    return adopt(np.zeros(tensor.shape, tensor.dtype))


def seed_for(caller: str, output: Tensor, gradient: TensorLike | None) -> Tensor:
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


def _on_behalf_of(node: GradNode, work: Callable[..., Any], *arguments: Any) -> Any:
    return observer.on_behalf_of(node, work, *arguments) if watchers else work(*arguments)


class Policy:
    """One backward pass: its settings, and what the loop in csrc/graph.c leaves to Python.

    It runs into the leaves' `grad`. The API's `grad` has a subclass, which stops at its `goals`.
    """

    __slots__ = ("creates_graph", "goals", "keeps_graph")

    dense_type = Tensor
    shows_gradients = True  # to the viewers among the hooks

    def __init__(self, create_graph: bool, retain_graph: bool | None) -> None:
        self.creates_graph = bool(create_graph)
        self.keeps_graph = self.creates_graph if retain_graph is None else bool(retain_graph)
        self.goals: Container[tuple[GradNode, int]] | None = None

    def run(self, edges: Edges, seeds: Gradients) -> None:
        runner = observer.node_runner() if watchers else None
        span = observer.begin_backward() if runner else None
        creates, keeps, selects = self.creates_graph, self.keeps_graph, self.goals is not None
        try:
            run_graph(
                edges, seeds, self, runner, GradNodeAccumulation, recording, creates, keeps, selects
            )
        finally:
            if span:
                span.end()

    def add_up(
        self, node: GradNode, total: Any, is_fresh: bool, term: Any, term_is_fresh: bool
    ) -> Any:
        """The sum of two gradients for one output. Nothing else refers to a fresh one."""
        if self.creates_graph or type(total) is not Tensor or type(term) is not Tensor:
            if total is SYMBOLIC_ZERO:
                total, is_fresh, term = term, term_is_fresh, total
            if term is not SYMBOLIC_ZERO:
                return _on_behalf_of(node, add_gradients, total, term)
            return (
                total.copy() if isinstance(total, Tensor | SelectedRows) and not is_fresh else total
            )
        if is_fresh and ops.add_into(total._data, term._data):
            return total
        return term if term_is_fresh and ops.add_into(term._data, total._data) else total + term

    def prepare(self, node: GradNode, grads: list[Any], are_fresh: bool) -> Any:
        """Makes gradients dense, and runs hooks.

        Gives the edges to follow; or None; or a list of edges and gradients that skip the node.
        """
        goals = self.goals
        for output, grad in enumerate(grads):
            if grad is SYMBOLIC_ZERO:
                if type(node) is not GradNodeAccumulation:
                    grads[output] = None
                    self.note_zero(node, output)
                else:
                    grads[output] = None if (leaf := node.variable) is None else zeros_like(leaf)
                if all(other is None for other in grads):
                    return [self.prune(node.edges), [SYMBOLIC_ZERO] * len(node.edges)]
            elif type(grad) is RegionGradient or type(grad) is Total:
                if not (node.hooks or (goals and (node, output) in goals)):
                    if node.takes_totals:
                        continue
                    if not watchers and (skipped := skip_node(node, grad, goals)) is not None:
                        return skipped
                grads[output] = _on_behalf_of(node, as_tensor_gradient, grad)
                are_fresh = len(grads) == 1 and not node.hooks
        if node.hooks:
            self._run_hooks(node, grads)
        return self.visit(node, grads, are_fresh)

    def visit(self, node: GradNode, grads: list[Any], are_fresh: bool) -> Edges | None:
        """Sees a node's final gradients. Gives the edges to follow, or None to leave it unrun."""
        return node.edges

    def prune(self, edges: Edges) -> Edges:
        """With None for each edge that this pass has no use for."""
        return edges

    def call_hook(self, hook: Hook, grad: Gradient) -> Gradient | None:
        return hook(grad)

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
            if entry.keeper and self.goals is None:
                entry.keeper.accumulate(grad.copy())

    def note_zero(self, node: GradNode, output: int) -> None:
        """Gives zeros to whoever asked for this gradient."""
        hooks = (node.hooks or {}).get(output)
        if hooks and hooks.keeper and (tensor := hooks.keeper.variable) is not None:
            hooks.keeper.accumulate(zeros_like(tensor))

    def open(self, node: GradNode, grads: list[Any]) -> tuple[Edges, Gradients]:
        """Lets the time steps of a loop join this pass.

        A separate pass would run one twice if a gradient also came to it from outside the loop, as
        in a second derivative.
        """
        with Scope(is_recomputing, True):
            return observer.open_node(node, grads) if watchers else node.open(grads)


# Most passes share this one, since making it costs as much as a small kernel.
_PLAIN = Policy(create_graph=False, retain_graph=False)

Tensor._run_backward = backward
