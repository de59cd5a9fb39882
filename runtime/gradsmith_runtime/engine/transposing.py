"""Watches the backward pass that forward mode records in order to transpose it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import MissingDerivativeError
from ..launch.native import Array
from ..tensors.grad_mode import no_grad
from ..tensors.node import Edges, Gradient, GradNode
from ..tensors.operands import as_tensor
from ..tensors.selected_rows import SelectedRows, as_dense
from ..tensors.tensor import Tensor, adopt
from .linearity import is_nonlinear, no_forward_mode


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


def check_node(node: GradNode, grads: Sequence[Any], wanted: Edges) -> None:
    if node.has_authored_gradient:
        _require_linear(node.name(), lambda tried: node.backward(tried, wanted), grads)


def checked_hook(hook: Callable[[Any], Any], grad: Gradient) -> Any:
    """`hook(grad)`, if it can be transposed."""

    def rule(tried: list[Any]) -> list[Any]:
        changed = hook(tried[0])
        return tried if changed is None else [changed]

    _require_linear("a hook", rule, [grad])
    changed = hook(grad)
    is_cut_off = changed is not None and _has_history(grad) and not _has_history(changed)
    if is_cut_off and as_tensor("hook", "the gradient", as_dense(changed))._data.any():
        raise MissingDerivativeError(
            "there is no forward mode through a hook whose result has no history. Compute it with "
            "gradsmith's ops, or use reverse mode."
        )
    return changed


def _has_history(grad: Any) -> bool:
    values = grad.value if isinstance(grad, SelectedRows) else grad
    return isinstance(values, Tensor) and values.requires_grad
