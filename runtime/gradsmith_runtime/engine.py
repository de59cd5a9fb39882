"""The backward pass.

Nodes run newest first. A node is always newer than the nodes that it feeds gradients to, so by
the time it runs, every gradient for it has arrived, and no dependency needs counting.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from contextvars import ContextVar
from heapq import heappop, heappush
from operator import add
from typing import Any

import numpy as np

from . import anomaly, observing
from .errors import GradError
from .grad_mode import is_grad_enabled, recording
from .node import Edges, Gradient, Gradients, GradNode, GradNodeAccumulation, next_order
from .operands import as_tensor
from .profiler.recorder import BACKWARD, Range
from .selected_rows import SelectedRows, as_dense
from .standard import ops
from .tensor import Tensor, TensorLike, adopt
from .watching import watchers

_Target = tuple[GradNode, int]

# True while backward runs a loop's steps for the second time.
is_recomputing: ContextVar[bool] = ContextVar("gradsmith_recomputing", default=False)


def backward(
    output: Tensor, gradient: TensorLike | None, retain_graph: bool | None, create_graph: bool
) -> None:
    _run([_root("backward", output, gradient)], retain_graph, create_graph, None)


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
    single = isinstance(outputs, Tensor)
    outputs, inputs = _tensors("outputs", outputs), _tensors("inputs", inputs)
    seeds = _seeds(grad_outputs, len(outputs), single)
    roots = [_root("grad", output, seed) for output, seed in zip(outputs, seeds, strict=True)]
    targets = [x._recorded_edge(f"grad, input {index}") for index, x in enumerate(inputs)]
    found: dict[_Target, Gradient | None] = dict.fromkeys(targets)
    _run(roots, retain_graph, create_graph, found)
    for index, target in enumerate(targets):
        if found[target] is None and not allow_unused:
            raise GradError(
                f"grad: the outputs do not depend on input {index}. "
                "Pass allow_unused=True to get None for it."
            )
    return tuple(found[target] for target in targets)


def _tensors(role: str, given: Tensor | Iterable[Tensor]) -> list[Tensor]:
    tensors = [given] if isinstance(given, Tensor) else list(given)
    for item in tensors:
        if not isinstance(item, Tensor):
            raise TypeError(f"grad: {role} must be tensors, not {type(item).__name__}")
    return tensors


def _seeds(given: Any, count: int, single: bool) -> Sequence[TensorLike | None]:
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


def _root(caller: str, output: Tensor, gradient: TensorLike | None) -> tuple[_Target, Tensor]:
    edge = output._recorded_edge(caller)
    if gradient is not None:
        return edge, as_dense(_like(caller, gradient, output))
    if output._data.size != 1:
        raise GradError(
            f"{caller}: the output has shape {output.shape}, so it needs a gradient of that shape; "
            "pass one, or reduce the output to one number"
        )
    ones = np.empty(output._data.shape, output._data.dtype)
    ones.fill(1)
    return edge, adopt(ones)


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


def _open(
    node: GradNode,
    grads: list[Any],
    paths: dict[GradNode, Edges],
    goals: Container[_Target] | None,
) -> tuple[Edges, Gradients]:
    """Lets the steps of a loop join this pass.

    A pass of their own would run a step twice if a gradient also came to it from outside the
    loop, as in a second derivative.
    """
    before = next_order()
    token = is_recomputing.set(True)
    try:
        edges, results = observing.open_node(node, grads) if watchers else node.open(grads)
    finally:
        is_recomputing.reset(token)
    if goals is not None:
        _add_paths(paths, goals, edges, before)  # for steps that were recomputed just now
        edges = _leading_on(edges, paths, goals)
    return edges, results


def _run_hooks(node: GradNode, grads: list[Any], keep: bool) -> None:
    for output, entry in (node.hooks or {}).items():
        if (grad := grads[output]) is None:
            continue
        if entry.functions and not is_grad_enabled():
            grad = grad.copy()  # a hook may edit it, and other edges may share it
        for hook in list(entry.functions.values()):
            if (changed := hook(grad)) is not None:
                grad = _like("hook", changed, grad)
        if entry.viewer:
            entry.viewer(grad)
        grads[output] = grad if node.takes_sparse_gradients else as_dense(grad)
        if keep and entry.keeper:
            entry.keeper.accumulate(grad.copy())


def _run(
    roots: Sequence[tuple[_Target, Tensor]],
    retain_graph: bool | None,
    create_graph: bool,
    found: dict[_Target, Gradient | None] | None,
) -> None:
    """Runs the graph, into the leaves' `grad`, or else into `found` and no further."""
    keeps_wrappers = create_graph if retain_graph is None else retain_graph
    checked = anomaly.is_detecting()
    run_watched = observing.node_runner() if watchers else None
    # By order: the node, its gradients so far, and whether nothing else refers to those.
    pending: dict[int, list[Any]] = {}
    heap: list[int] = []
    wanted: Edges | None = tuple([edge for edge, _ in roots])
    results: Gradients = [seed for _, seed in roots]
    paths: dict[GradNode, Edges] = {}
    if found:
        _add_paths(paths, found, wanted or (), max(node.order for node, _ in found))
    fresh = False
    token = recording.set(create_graph)
    span = Range(BACKWARD, "backward").begin() if run_watched else None
    try:
        while True:
            position = -1  # zip and enumerate would each add a tenth to a small node's time
            for edge in wanted or ():
                position += 1
                if edge is None or (result := results[position]) is None:
                    continue
                node, output = edge
                entry = pending.get(node.order)
                if entry is None:
                    grads: list[Any] = [None] * node.output_count
                    grads[output] = result
                    pending[node.order] = [node, grads, fresh]
                    heappush(heap, node.order)
                elif entry[1][output] is None:
                    entry[1][output] = result
                    entry[2] = False
                else:
                    total = entry[1][output]
                    if create_graph or type(total) is not Tensor or type(result) is not Tensor:
                        total = (
                            anomaly.on_behalf_of(node, add, total, result)
                            if checked
                            else total + result
                        )
                    elif not (entry[2] and ops.add_into(total._data, result._data)):
                        total = (
                            result
                            if fresh and ops.add_into(result._data, total._data)
                            else total + result
                        )
                    entry[1][output], entry[2] = total, len(entry[1]) == 1
            if not heap:
                return
            node, grads, fresh = pending.pop(heappop(heap))
            if node.hooks:
                _run_hooks(node, grads, found is None)
                fresh = False
            if found is None:
                wanted = node.edges
                if not fresh and type(node) is GradNodeAccumulation:
                    grads[0] = grads[0].copy()
            else:
                wanted = paths.pop(node, None)
                for output, result in enumerate(grads):
                    if result is not None and (node, output) in found:
                        needs_no_copy = create_graph or (fresh and not wanted)
                        found[node, output] = result if needs_no_copy else result.copy()
                if wanted is None:
                    continue
            if node.has_steps:
                wanted, results = _open(node, grads, paths, found)
            else:
                step = node.backward_with_graph if create_graph else node.backward
                if run_watched is None:
                    results = step(grads, wanted)
                else:
                    results = run_watched(node, step, grads, wanted)
            fresh = node.makes_fresh_gradients and not create_graph
            if not keeps_wrappers:
                node.clear_tensor_wrappers()
    finally:
        recording.reset(token)
        if span:
            span.end()
