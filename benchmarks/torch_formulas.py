"""The formulas of ops.yaml and more_ops.yaml in plain PyTorch ops."""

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


def gated_gelu(x: Tensor, y: Tensor) -> Tensor:
    return 0.5 * x * (1 + torch.tanh(0.79788456 * (x + 0.044715 * x**3))) * y


def hardswish(x: Tensor) -> Tensor:
    return x * torch.clamp(x + 3, 0, 6) / 6


def celu(x: Tensor, alpha: Tensor) -> Tensor:
    return torch.where(x > 0, x, alpha * torch.expm1(x / alpha))


def squared_relu(x: Tensor, bias: Tensor) -> Tensor:
    return torch.relu(x + bias).square()


def dynamic_tanh(x: Tensor, alpha: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return weight * torch.tanh(alpha * x) + bias


def logistic_loss(x: Tensor, y: Tensor) -> Tensor:
    return softplus(x) - x * torch.sigmoid(y)


def gaussian_nll(x: Tensor, y: Tensor, alpha: Tensor) -> Tensor:
    return 0.5 * ((x - y) / alpha).square() + torch.log(alpha)


def huber_loss(x: Tensor, y: Tensor) -> Tensor:
    gap = (x - y).abs()
    return torch.where(gap < 1, 0.5 * gap * gap, gap - 0.5).mean(-1)


def unit_norm(x: Tensor, eps: float = 1e-12) -> Tensor:
    return x / torch.sqrt((x * x).sum(-1, keepdim=True) + eps)


def residual_rms_norm(x: Tensor, y: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    return rms_norm(x + y, weight, eps)


def log_softmax(x: Tensor) -> Tensor:
    shifted = x - x.detach().amax(-1, keepdim=True)
    return shifted - torch.exp(shifted).sum(-1, keepdim=True).log()


def soft_cross_entropy(x: Tensor, y: Tensor) -> Tensor:
    shifted = x - x.detach().amax(-1, keepdim=True)
    weights = torch.exp(y - y.detach().amax(-1, keepdim=True))
    return torch.exp(shifted).sum(-1).log() - (weights * shifted).sum(-1) / weights.sum(-1)
