"""The formulas of ops.yaml in plain PyTorch ops."""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus


def snake(x: Tensor, alpha: Tensor) -> Tensor:
    return x + torch.sin(alpha * x).square() / alpha


def swiglu(x: Tensor, gate: Tensor) -> Tensor:
    return x * torch.sigmoid(x) * gate


def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    z = x + bias
    return 0.5 * z * (1 + torch.erf(z / math.sqrt(2)))


def mish(x: Tensor) -> Tensor:
    return x * torch.tanh(softplus(x))


def rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-6, axis: int = -1) -> Tensor:
    return x * torch.rsqrt((x * x).mean(axis, keepdim=True) + eps) * weight


def layer_norm(
    x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5, axis: int = -1
) -> Tensor:
    centred = x - x.mean(axis, keepdim=True)
    return centred * torch.rsqrt((centred * centred).mean(axis, keepdim=True) + eps) * weight + bias


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    weights = torch.exp(x - x.detach().amax(axis, keepdim=True))
    return weights / weights.sum(axis, keepdim=True)


def cosine_similarity(x: Tensor, y: Tensor, eps: float = 1e-8, axis: int = -1) -> Tensor:
    return (x * y).sum(axis) * torch.rsqrt((x * x).sum(axis) * (y * y).sum(axis) + eps)
