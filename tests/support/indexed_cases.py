"""The ops of indexed_ops.yaml, each beside the same function in NumPy, PyTorch or JAX."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import gradsmith as gs

DEFINITIONS = Path(__file__).with_name("indexed_ops.yaml")
LABELS, BINS = [2, 0, 3], [1, 0, 1, 3, 1]


@functools.cache
def package():
    return gs.load_ops(DEFINITIONS)


@dataclass(frozen=True)
class Case:
    shapes: tuple
    ours: Callable  # takes the ops, and the float tensors
    plain: Callable  # takes the array namespace instead

    def arrays(self, batch=(), dtype="float64"):
        random = np.random.default_rng(0)
        return [random.uniform(-1, 1, (*batch, *shape)).astype(dtype) for shape in self.shapes]


def _label_loss(xp, x):
    picks = xp.asarray(np.eye(4, dtype=bool)[LABELS])
    return xp.log(xp.exp(x).sum(-1)) - (x * picks).sum(-1)


def _joined(first, second, *_):
    return first[..., None] * second


def _windows(xp, x, w):
    return xp.stack([(w * x[..., t : t + 3] ** 2).sum(-1) for t in (0, 2, 4)], -1)


CASES = {
    "broadcast": Case(
        ((2, 3, 4), (4, 5), (2, 1, 5)),
        lambda ops, x, w, bias: ops.product(x, w, bias),
        lambda xp, x, w, bias: xp.sin(1.5 * x @ w + bias[..., None, :]),
    ),
    "absent": Case(
        ((3, 4), (4, 2)),
        lambda ops, x, w: ops.product(x, w, gain=0.5),
        lambda xp, x, w: xp.sin(0.5 * x @ w + 1),
    ),
    "statistic": Case(((3, 4),), lambda ops, x: ops.label_loss(x, LABELS), _label_loss),
    "outputs": Case(
        ((2, 3), (3,), (2,)),
        lambda ops, *tensors: _joined(*ops.moments(*tensors)),
        lambda xp, x, w, shift: _joined((x * x * w).sum(-1), xp.exp(x * shift[..., None])),
    ),
    "unused output": Case(
        ((2, 3), (3,)),
        lambda ops, x, w: ops.moments(x, w)[0],
        lambda xp, x, w: (x * x * w).sum(-1),
    ),
    "computed length": Case(((2, 8), (3,)), lambda ops, x, w: ops.windows(x, w, 2), _windows),
    "require": Case(
        ((2, 5),),
        lambda ops, x: ops.binned(x, BINS, 4),
        lambda xp, x: (x[..., None] ** 2 * xp.asarray(np.eye(4, dtype=bool)[BINS])).sum(-2),
    ),
    "random": Case(
        ((2, 3),),
        lambda ops, x: ops.noisy(x, 7),
        lambda xp, x: x**2 * xp.asarray(package().noisy(np.ones((2, 3)), 7).numpy().copy()),
    ),
    "no tensor": Case(
        ((2, 4),),
        lambda ops, x: x**2 * ops.ramp(x.shape[-1]),
        lambda xp, x: x**2 * xp.asarray([0, 0.25, 0.5, 0.75]),
    ),
    "entry": Case(((2, 4),), lambda ops, x: ops.rotated(x), lambda xp, x: xp.roll(x, -1, -1) ** 2),
}
