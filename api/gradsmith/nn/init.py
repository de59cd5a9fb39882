"""Fills a tensor in place, leaving no history. Each function returns the tensor."""

from __future__ import annotations

from gradsmith_runtime.tensors.grad_mode import no_grad
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike
from gradsmith_standard.randomness import generator


def _fill(tensor: Tensor, values: TensorLike) -> Tensor:
    with no_grad():
        return tensor.copy_(values)


def constant_(tensor: Tensor, val: float) -> Tensor:
    return _fill(tensor, val)


def zeros_(tensor: Tensor) -> Tensor:
    return _fill(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return _fill(tensor, 1)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    return _fill(tensor, generator().uniform(a, b, tensor.shape))


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    return _fill(tensor, generator().normal(mean, std, tensor.shape))
