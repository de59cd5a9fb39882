"""Limits gradients in place, between `backward` and `step`."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from gradsmith_ops import ops
from gradsmith_runtime.errors import GradError
from gradsmith_runtime.tensors.grad_mode import no_grad
from gradsmith_runtime.tensors.operands import FLOAT64
from gradsmith_runtime.tensors.selected_rows import SelectedRows
from gradsmith_runtime.tensors.tensor import Tensor

from ..constructors import tensor


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    params = [parameters] if isinstance(parameters, Tensor) else parameters
    grads = []
    for param in params:
        if isinstance(param.grad, SelectedRows):
            # Repeats must add up before they are measured or limited.
            param.grad = merged = param.grad.merge()
            grads.append((param, merged.value))
        elif param.grad is not None:
            grads.append((param.grad, param.grad))
    return list(dict(grads).values())


def _norm(grad: Tensor, order: float) -> float:
    if order == 2 and 1e-20 < (squares := ops._sum_of_squares(grad).item()) < math.inf:
        return math.sqrt(squares)
    # The powers of an exploding or a vanishing gradient leave the range; so scale it first.
    sizes = ops.abs(grad)
    largest = float(ops.max(sizes))
    if order == math.inf or not 0 < largest < math.inf:
        return largest
    return largest * math.pow(ops.sum((sizes / largest) ** order).item(), 1 / order)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scales all gradients alike, to a joint norm of at most `max_norm`. Returns the old norm."""
    order = float(norm_type)
    if not max_norm >= 0:
        raise ValueError(f"clip_grad_norm_: max_norm must be at least 0, not {max_norm}")
    if not order > 0:
        raise ValueError(f"clip_grad_norm_: norm_type must be above 0, not {norm_type}")
    grads = [grad for grad in _gradients(parameters) if grad.size]
    if not grads:
        return tensor(0.0)
    with no_grad():
        total = _norm(tensor([_norm(grad, order) for grad in grads], FLOAT64), order)
        if error_if_nonfinite and not math.isfinite(total):
            raise GradError(f"clip_grad_norm_: the norm of the gradients is {total}")
        factor = max_norm / (total + 1e-6)
        if max_norm < math.inf and not factor >= 1:
            for grad in grads:
                ops.multiply_(grad, factor)
    return tensor(total, np.result_type(*{grad.dtype for grad in grads}))


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limits each element of each gradient to the range from -clip_value to clip_value."""
    limit = float(clip_value)
    if not limit >= 0:
        raise ValueError(f"clip_grad_value_: clip_value must be at least 0, not {clip_value}")
    with no_grad():
        for grad in _gradients(parameters):
            grad.copy_(ops.clip(grad, -limit, limit))
