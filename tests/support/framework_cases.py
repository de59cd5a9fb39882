"""Calls of the ops in framework_ops.yaml, each with its meaning in a framework's plain ops."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gradsmith as gs

COUNT = np.array([1, -2, 3])
KEEP = np.array([[True], [False]])
IDS = np.array([2, 0, 2])


@functools.cache
def package():
    return gs.load_ops(Path(__file__).with_name("framework_ops.yaml"))


class Case(NamedTuple):
    shapes: list
    ours: Any  # takes the package's module for the framework, and the tensors
    plain: Any  # takes `torch` or `jax.numpy`, and the tensors

    def arrays(self, seed=0, batch=()):
        random = np.random.default_rng(seed)
        return [random.uniform(0.3, 1.4, (*batch, *shape)) for shape in self.shapes]


def _snake(xp, x, alpha):
    return x + xp.sin(alpha * x) ** 2 / alpha


def _normed(xp, x, weight, eps, axis):
    out = x / xp.sqrt((x * x).mean(axis, keepdims=True) + eps) * weight
    return out, xp.exp(x).sum(axis)


def _ema(xp, x, decay, h):
    rows = []
    for step in reversed(range(x.shape[1])):
        h = decay * h + (1 - decay) * xp.sin(x[:, step])
        rows.append(h * h)
    return xp.stack(rows[::-1], 1)


def _picked(xp, x, unused):
    scaled = x * (x * xp.asarray(COUNT)).mean(-1, keepdims=True)
    return xp.where(xp.asarray(KEEP), scaled, xp.floor(unused))


def _joined(parts):
    out, total = parts
    return out * total.sum()


CASES = {
    "broadcast": Case([(2, 3), (3,)], lambda m, x, a: m.snake(x, a), _snake),
    "number": Case([(3,)], lambda m, x: m.snake(x, 0.7), lambda xp, x: _snake(xp, x, 0.7)),
    "two outputs": Case(
        [(2, 3, 2), (3, 1)],
        lambda m, x, w: _joined(m.normed(x, w, 0.1, (0, 2))),
        lambda xp, x, w: _joined(_normed(xp, x, w, 0.1, (0, 2))),
    ),
    "one output of two": Case(
        [(2, 3)],
        lambda m, x: m.normed(x, axis=None)[1],
        lambda xp, x: xp.exp(x).sum(),
    ),
    "authored grad": Case(
        [(3, 2)],
        lambda m, x: m.soft_max(x, 0),
        lambda xp, x: xp.exp(x) / xp.exp(x).sum(0),
    ),
    "fixed dtypes": Case([(2, 3), (3,)], lambda m, x, u: m.picked(x, COUNT, KEEP, u)[0], _picked),
    "no backward kernel": Case(
        [(2, 3), (3,)], lambda m, x, y: m.shifted(x, y) ** 2, lambda xp, x, y: (x + y) ** 2
    ),
    "recurrence": Case([(2, 3), (), (2,)], lambda m, x, d, h: m.ema(x, d, h, 1, True), _ema),
    "c body": Case(
        [(3,), (2,)],
        lambda m, x, w: m.weighted_total(x, w, (2, 0.25), "negated"),
        lambda xp, x, w: -0.5 * w[:, None] * xp.cumsum(x, 0),
    ),
    "composition": Case(
        [(2, 3), (2, 3)],
        lambda m, x, w: m.layer(x, w),
        lambda xp, x, w: _snake(xp, xp.tanh(x @ w.T), 0.5).reshape(-1),
    ),
    "composition with backward": Case(
        [(2,), (2,)], lambda m, x, y: m.cubes([x, y]), lambda xp, x, y: xp.stack([x, y]) ** 3
    ),
    "sparse gradient": Case(
        [(3, 2)],
        lambda m, t: m.looked_up(t, IDS) * m.doubled_rows(t, IDS),
        lambda xp, t: 2 * t[xp.asarray(IDS)] ** 2,
    ),
}
