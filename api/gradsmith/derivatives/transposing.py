"""Watches the backward pass that forward mode records in order to transpose it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradsmith_bridges.linearity import is_nonlinear, no_forward_mode
from gradsmith_runtime.errors import MissingDerivativeError
from gradsmith_runtime.launch.native import Array
from gradsmith_runtime.tensors.grad_mode import no_grad
from gradsmith_runtime.tensors.node import Edges, Gradient, GradNode, Hook
from gradsmith_runtime.tensors.operands import as_tensor
from gradsmith_runtime.tensors.selected_rows import SelectedRows, as_dense
from gradsmith_runtime.tensors.tensor import Tensor, adopt

from .selective import SelectivePolicy, collect_gradients


def places_in(model: Gradient) -> Array:
    """Numbers the stored elements, in their own dtype."""
    values = model.value if isinstance(model, SelectedRows) else model
    return (np.arange(values.size) % 1001).astype(values.dtype).reshape(values.shape)


def _require_linear(
    culprit: str, rule: Callable[[list[Any]], Sequence[Any]], grads: Sequence[Any]
) -> None:
    given = [k for k, grad in enumerate(grads) if grad is not None]

    def on_arrays(arrays: Sequence[Array]) -> list[Array]:
        tried = list(grads)
        for k, array in zip(given, arrays, strict=True):
            value = adopt(np.array(array))
            tried[k] = grads[k].with_value(value) if isinstance(grads[k], SelectedRows) else value
        found = (as_dense(grad) for grad in rule(tried) if grad is not None)
        return [as_tensor(culprit, "the gradient", grad)._data for grad in found]

    with no_grad(), np.errstate(all="ignore"):
        if is_nonlinear(on_arrays, [places_in(grads[k]) for k in given], np.where):
            raise no_forward_mode(culprit)


class _LinearPolicy(SelectivePolicy):
    """Its seeds are stand-ins, so each rule and hook on the way must be linear."""

    __slots__ = ()

    shows_gradients = False

    def visit(self, node: GradNode, grads: list[Any], are_fresh: bool) -> Edges | None:
        wanted = super().visit(node, grads, are_fresh)
        if wanted and node.has_authored_gradient:
            _require_linear(node.name(), lambda tried: node.backward(tried, wanted), grads)
        return wanted

    def call_hook(self, hook: Hook, grad: Gradient) -> Gradient | None:
        def rule(tried: list[Any]) -> list[Any]:
            changed = hook(tried[0])
            return tried if changed is None else [changed]

        _require_linear("a hook", rule, [grad])
        changed = hook(grad)
        is_cut_off = changed is not None and _has_history(grad) and not _has_history(changed)
        if is_cut_off and as_tensor("hook", "the gradient", as_dense(changed))._data.any():
            raise MissingDerivativeError(
                "there is no forward mode through a hook whose result has no history. Compute it "
                "with gradsmith's ops, or use reverse mode."
            )
        return changed


def gradients(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    seeds: Sequence[Any],
    retain_graph: bool,
    create_graph: bool,
    allow_unused: bool,
    to_transpose: bool,
) -> tuple[Any, ...]:
    """`grad`, which with `to_transpose` refuses a pass that has no transpose."""
    policy = (_LinearPolicy if to_transpose else SelectivePolicy)(create_graph, retain_graph)
    return collect_gradients(policy, outputs, inputs, seeds, allow_unused)


def _has_history(grad: Any) -> bool:
    values = grad.value if isinstance(grad, SelectedRows) else grad
    return isinstance(values, Tensor) and values.requires_grad
