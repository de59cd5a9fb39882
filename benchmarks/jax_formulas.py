"""The formulas of ops.yaml in JAX."""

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
