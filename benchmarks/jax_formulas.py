"""The formulas of ops.yaml and more_ops.yaml in JAX."""

import math

import jax.numpy as jnp
from jax import Array, lax, nn


def snake(x: Array, alpha: Array) -> Array:
    return x + jnp.sin(alpha * x) ** 2 / alpha


def swiglu(x: Array, gate: Array) -> Array:
    return x * nn.sigmoid(x) * gate


def bias_gelu(x: Array, bias: Array) -> Array:
    z = x + bias
    return 0.5 * z * (1 + lax.erf(z / math.sqrt(2)))


def mish(x: Array) -> Array:
    return x * jnp.tanh(nn.softplus(x))


def rms_norm(x: Array, weight: Array, eps: float = 1e-6) -> Array:
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + eps) * weight


def layer_norm(x: Array, weight: Array, bias: Array, eps: float = 1e-5) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt((centred * centred).mean(-1, keepdims=True) + eps) * weight + bias


def softmax(x: Array) -> Array:
    weights = jnp.exp(x - lax.stop_gradient(x).max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def cosine_similarity(x: Array, y: Array, eps: float = 1e-8) -> Array:
    return (x * y).sum(-1) * lax.rsqrt((x * x).sum(-1) * (y * y).sum(-1) + eps)


def gated_gelu(x: Array, y: Array) -> Array:
    return 0.5 * x * (1 + jnp.tanh(0.79788456 * (x + 0.044715 * x**3))) * y


def hardswish(x: Array) -> Array:
    return x * jnp.clip(x + 3, 0, 6) / 6


def celu(x: Array, alpha: Array) -> Array:
    return jnp.where(x > 0, x, alpha * jnp.expm1(x / alpha))


def squared_relu(x: Array, bias: Array) -> Array:
    return nn.relu(x + bias) ** 2


def dynamic_tanh(x: Array, alpha: Array, weight: Array, bias: Array) -> Array:
    return weight * jnp.tanh(alpha * x) + bias


def logistic_loss(x: Array, y: Array) -> Array:
    return nn.softplus(x) - x * nn.sigmoid(y)


def gaussian_nll(x: Array, y: Array, alpha: Array) -> Array:
    return 0.5 * ((x - y) / alpha) ** 2 + jnp.log(alpha)


def huber_loss(x: Array, y: Array) -> Array:
    gap = jnp.abs(x - y)
    return jnp.where(gap < 1, 0.5 * gap * gap, gap - 0.5).mean(-1)


def unit_norm(x: Array, eps: float = 1e-12) -> Array:
    return x / jnp.sqrt((x * x).sum(-1, keepdims=True) + eps)


def residual_rms_norm(x: Array, y: Array, weight: Array, eps: float = 1e-6) -> Array:
    return rms_norm(x + y, weight, eps)


def log_softmax(x: Array) -> Array:
    shifted = x - lax.stop_gradient(x).max(-1, keepdims=True)
    return shifted - jnp.log(jnp.exp(shifted).sum(-1, keepdims=True))


def soft_cross_entropy(x: Array, y: Array) -> Array:
    shifted = x - lax.stop_gradient(x).max(-1, keepdims=True)
    weights = jnp.exp(y - lax.stop_gradient(y).max(-1, keepdims=True))
    return jnp.log(jnp.exp(shifted).sum(-1)) - (weights * shifted).sum(-1) / weights.sum(-1)
