"""A gradient of some rows as a sparse tensor, like that of `Embedding(sparse=True)`."""

from __future__ import annotations

import torch
from torch import Tensor

from gradsmith_runtime.launch.native import Shape

from .gpus import are_plain
from .internals import assert_later, has_tangent, may_have_tangents


def may_be_sparse(rows: Tensor, value: Tensor) -> bool:
    """Tracers, transforms and higher derivatives know only dense tensors."""
    if torch.is_grad_enabled() or not are_plain([rows, value]):
        return False
    return not (may_have_tangents() and has_tangent(value))


def sparse_gradient(entry: str, rows: Tensor, value: Tensor, shape: Shape) -> Tensor:
    """It is not coalesced, since that would make the host wait for a count."""
    rows, height = rows.reshape(1, -1).to(value.device, torch.int64), shape[0]
    are_inside = ((rows >= -height) & (rows < height)).all()
    message = f"{entry}: a row is out of range for height {height}"
    if not rows.is_cpu:
        assert_later(are_inside, message)
    elif not are_inside:
        raise IndexError(message)
    rows, value = (
        torch.where(rows < 0, rows + height, rows),
        value.reshape(rows.numel(), *shape[1:]),
    )
    # An optimizer may edit the gradient, and the values may be another op's too.
    return torch.sparse_coo_tensor(rows, value.clone(), shape, check_invariants=False)
