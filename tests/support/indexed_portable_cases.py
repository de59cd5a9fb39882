"""Calls of the ops in indexed_portable_ops.yaml, each with a reference for one slice in NumPy."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from support.indexed_portable import portable_op

_random = np.random.default_rng(5)


def normal(*shape):
    return _random.normal(size=shape)


def logsumexp(x):
    return np.logaddexp.reduce(x, initial=-np.inf)


def distances(x, y):
    return ((x[:, None] - y) ** 2).sum(-1)


def attention(q, k, v):
    scores = [k[: i + 1] @ q[i] / np.sqrt(q.shape[1]) for i in range(len(q))]
    return np.array([np.exp(s - logsumexp(s)) @ v[: len(s)] for s in scores])


def rope(x, cos, sin):
    a, b = np.split(x, 2)
    return np.concatenate([a * cos - b * sin, b * cos + a * sin])


def causal_conv(x, w, bias):
    z = np.array([np.convolve(a, b[::-1])[: len(a)] for a, b in zip(x, w, strict=True)])
    z += bias[:, None]
    return z / (1 + np.exp(-z))


def conv(x, w, stride):
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], (1, 2))
    return np.einsum("cijrs,ocrs->oij", windows[:, ::stride, ::stride], w)


def blurred_ratio(x, g):
    def blurred(y):
        return conv(y[None], np.outer(g, g)[None, None], 1)[0]

    return blurred(x) / (1 + blurred(x**2) ** 2)


def bilinear(image, at):
    rows, columns = (
        np.maximum(1 - abs(at[:, k, None] - range(image.shape[1 + k])), 0) for k in (0, 1)
    )
    return np.einsum("chw,ph,pw->cp", image, rows, columns)


def propagate(x, weight, src, dst):
    return (dst == np.arange(len(x))[:, None]) @ (weight[:, None] * x[src])


def scattered(v, dst):
    groups = [np.flatnonzero(dst == n) for n in range(4)]
    return (
        [np.sin(v[g]).max(initial=-np.inf) for g in groups],
        [logsumexp(v[g]) for g in groups],
        [np.linalg.norm(v[g]) for g in groups],
        [g[v[g].argmin()] if len(g) else -1 for g in groups],
    )


def edge_softmax(v, dst, scale):
    groups = [(v[dst == n], s) for n, s in enumerate(scale)]
    return np.array([np.exp(x * s - logsumexp(x * s)) @ x for x, s in groups])


def segments(x, offsets):
    parts = np.split(x, offsets)[1:-1]
    return [part.max(0) for part in parts], [(part**2).mean(0) for part in parts]


def windows(x):
    def around(i, radius):
        return x[max(i - radius, 0) : i + radius + 1]

    padded, places = np.pad(x, 1, "edge"), range(len(x))
    return (
        [np.sin(x[i] * around(i, 2)).sum() for i in places],
        [(np.tanh(x[i] - around(i, 1)) * around(i, 1)).max() for i in places],
        [np.median(padded[i : i + 3]) for i in places],
        np.hypot(x[:-1:2], x[1::2]),
    )


def reduced(x, keep):
    y = (x * abs(x))[keep]
    extremes = y.max(initial=-np.inf), y.min(initial=np.inf)
    first = np.flatnonzero(keep)[y.argmax()] if len(y) else -1
    return y.sum(), y.prod(), *extremes, logsumexp(y), np.linalg.norm(y), (y > 0).any(), first


def branches(x, w):
    padded = np.append(x, np.ones(len(w) + 1))
    roots = [np.sqrt(a * w).sum() if a > 0 else 0 for a in padded]
    smooth = np.correlate(roots, w)[: len(x) + 1]
    return smooth[:-1] * smooth[1:] + np.log(np.maximum(abs(x), np.exp(-1)))


@dataclass(eq=False)
class Case:
    name: str
    reference: Any
    arrays: list
    attributes: dict = field(default_factory=dict)

    def __str__(self):
        return self.name

    @property
    def op(self):
        return portable_op(self.name)

    @property
    def varied(self):
        return [k for k, x in enumerate(self.arrays) if x is not None and x.dtype.kind == "f"]

    def expected(self, arrays):
        """The reference at each place of the outer axes."""
        ranks = [len(array.shape) for array in self.op.orders[0].portable.inputs]
        given = [(x, rank) for x, rank in zip(arrays, ranks, strict=True) if x is not None]
        outer = np.broadcast_shapes(*(x.shape[: x.ndim - rank] for x, rank in given))
        full = [np.broadcast_to(x, outer + x.shape[x.ndim - rank :]) for x, rank in given]
        slices = [
            self.reference(*(x[k] for x in full), **self.attributes) for k in np.ndindex(outer)
        ]
        columns = zip(*(x if isinstance(x, tuple) else (x,) for x in slices), strict=True)
        return [np.reshape(column, outer + np.shape(column[0])) for column in columns]

    @functools.cached_property
    def adjoints(self):
        """Of the real outputs."""
        return [weights(x.shape) for x in self.expected(self.arrays) if x.dtype.kind == "f"]

    @functools.cached_property
    def directions(self):
        return [weights(self.arrays[k].shape, 1 + k) for k in self.varied]

    @functools.cached_property
    def slopes(self):
        """Three derivatives along `directions` of the outputs times `adjoints`, by differences."""

        def loss(step):
            arrays = list(self.arrays)
            for k, direction in zip(self.varied, self.directions, strict=True):
                arrays[k] = arrays[k] + step * direction
            outputs = [x for x in self.expected(arrays) if x.dtype.kind == "f"]
            pairs = zip(outputs, self.adjoints, strict=True)
            return sum((x * w)[np.isfinite(x)].sum() for x, w in pairs)

        steps = np.arange(-3, 4)
        fitted = np.polyfit(steps, [loss(1e-3 * step) for step in steps], 6)
        return fitted[-2] * 1e3, 2 * fitted[-3] * 1e6, 6 * fitted[-4] * 1e9


def weights(shape, phase=0):
    return np.cos(phase + 1.7 * np.arange(np.prod(shape, dtype=int))).reshape(shape)


ids = np.array
CASES = [
    Case(
        "gauss_sum",
        lambda x, y, b: np.exp(-0.5 * distances(x, y)) @ b,
        [normal(2, 3, 2), normal(4, 2), normal(1, 4, 2)],
    ),
    Case(
        "chamfer",
        lambda x, y: distances(x, y).min(0).mean() + distances(x, y).min(1).mean(),
        [normal(2, 4, 3), normal(2, 5, 3)],
    ),
    Case("causal_attention", attention, [normal(2, 4, 3), normal(4, 3), normal(2, 4, 2)]),
    Case(
        "dense",
        lambda x, w, b: np.maximum(w @ x + b, 0),
        [normal(2, 1, 3), normal(4, 3), normal(3, 4)],
    ),
    Case("dense", lambda x, w: np.maximum(w @ x, 0), [normal(2, 3), normal(4, 3), None]),
    Case(
        "linear_cross_entropy",
        lambda h, w, label: logsumexp(w @ h.T) - (h * w[label]).sum(1),
        [normal(3, 2), normal(4, 2), ids([[3, 0, 3], [1, 1, 2]])],
    ),
    Case(
        "label_loss",
        lambda x, label: 0.0 if label == -100 else logsumexp(x) - x[label],
        [normal(3, 4), ids([2, -100, 0])],
    ),
    Case("rope", rope, [normal(2, 3, 4), normal(3, 2), normal(3, 2)]),
    Case("causal_conv", causal_conv, [normal(2, 2, 7), normal(2, 3), normal(2)]),
    Case("conv", conv, [normal(2, 2, 5, 4), normal(3, 2, 3, 2)], {"stride": 2}),
    Case("blurred_ratio", blurred_ratio, [normal(2, 4, 7), normal(3)]),
    Case("bilinear", bilinear, [normal(2, 2, 3, 4), ids([[0.3, 1.6], [-0.5, 3.2], [1.4, 9.5]])]),
    Case(
        "propagate",
        propagate,
        [
            normal(3, 2),
            normal(2, 5),
            ids([0, 2, 2, 1, 0]),
            ids([[1, 1, 0, -1, 3], [2, 0, 2, 2, 1]]),
        ],
    ),
    Case("scattered", scattered, [normal(2, 6), ids([3, 0, 3, 9, 0, 1])]),
    Case(
        "scattered_prod",
        lambda v, dst: np.array([v[dst == n].prod() for n in (0, 1)]),
        [ids([0.0, 3, 4, 0, 0, 0, 5]), ids([0, 0, 0, 1, 1, 1, 1])],
    ),
    Case("edge_softmax", edge_softmax, [normal(6), ids([2, 0, 2, 2, 0, -1]), normal(2, 3)]),
    Case(
        "grouped_softmax",
        lambda v, group: np.exp(v) / ((group[:, None] == group) @ np.exp(v)),
        [normal(7), ids([[-5, 0, 99, -5, 0, 99, 99], [1, 2, 3, 3, 2, 1, 2**63 - 1]])],
    ),
    Case("segments", segments, [normal(7, 2), ids([[0, 2, 3, 7], [1, 4, 5, 6]])]),
    Case("windows", windows, [normal(2, 11)]),
    Case("diagonal", lambda x: 5 * np.diag(x) ** 3, [normal(2, 3, 3)]),
    Case(
        "reduced",
        reduced,
        [
            ids([0.7, np.nan, -1.2, np.inf, 0.4]),
            ids([[1, 0, 1, 0, 1], [0] * 5, [0, 0, 1, 0, 0]]) > 0,
        ],
    ),
    Case("branches", branches, [ids([1.5, -2, 0.2, -0.1, 0.8, 3]), ids([0.5, 2])]),
]
