"""A norm, an attention and a recurrence, and the same in the plain ops of PyTorch or jax.numpy."""

import functools
from pathlib import Path

import numpy as np

import gradsmith as gs

from .unoptimised import unoptimised


@functools.cache
def package(cuda=False):
    with unoptimised():
        return gs.load_ops(Path(__file__).with_name("model_ops.yaml"), cuda=cuda)


def scaled_norm(xp, x, weight, eps=1e-5):
    return x / xp.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight


def attend(xp, x, weight, eps=1e-5):
    scores = xp.exp((x * weight) @ x.mT / (x.shape[-1] + eps) ** 0.5)
    scores = xp.tril(scores)
    return scores / scores.sum(-1, keepdims=True) @ x


def smooth(xp, x, weight, eps=1e-5):
    steps = [x[..., 0, :] + eps]
    for t in range(1, x.shape[-2]):
        steps.append(0.5 * weight * steps[-1] + x[..., t, :] + eps)
    return xp.stack(steps, -2)


PLAIN = {function.__name__: function for function in (scaled_norm, attend, smooth)}


def operands(shape=(4, 6, 10), dtype=np.float32):
    random = np.random.default_rng(0)
    return random.uniform(-1, 1, shape).astype(dtype), random.uniform(0.5, 1, shape[-1]).astype(
        dtype
    )
