"""Calls at the ends of the range of floats, with results worked out by hand.

Each takes the module of ops, the tensor x, and a function that makes a tensor from an array.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import exp, inf, log, nan, sqrt

import numpy as np

LN2 = log(2)
LARGEST = float(np.finfo(np.float32).max)


@dataclass
class Case:
    name: str
    call: Callable
    x: np.ndarray
    value: object
    gradient: object
    first_only: bool = False  # whether the gradient is of the first element, and not of the sum
    is_smooth: bool = True  # whether the second derivative is in range

    def __str__(self):
        return f"{self.name}-{self.x.dtype}-{self.x.tolist()}"

    def seed(self, shape):
        seed = np.ones(shape, self.x.dtype)
        seed.reshape(-1)[1:] = not self.first_only
        return seed

    def check(self, value, gradient):
        assert value.dtype == self.x.dtype
        np.testing.assert_allclose(value, self.value, rtol=1e-5, equal_nan=False)
        np.testing.assert_allclose(gradient, self.gradient, rtol=1e-5, equal_nan=False)


def case(op, x, value, gradient, *tensors, dtype=np.float64, smooth=True, **options):
    def call(ops, x, make):
        return getattr(ops, op)(x, *(make(np.array(t)) for t in tensors), **options)

    first_only = op in ("log_softmax", "layer_norm", "rms_norm")
    return Case(op, call, np.array(x, dtype), value, gradient, first_only, smooth)


def _losses():
    entropy, logistic = "cross_entropy", "binary_cross_entropy_with_logits"
    masked, pulled = [[-inf, 0, 0]], [[0, -0.5, 0.5]]
    yield case(entropy, masked, LN2, pulled, [[0.0, 1, 0]])
    yield case(entropy, masked, LN2, pulled, [[1.0, 1, 0]], [0.0, 1, 1])
    yield case(entropy, masked, LN2, pulled, [1], [3.0, 2, 1])
    yield case(entropy, masked * 2, LN2, [[0, 0, 0], *pulled], [0, 1], [0.0, 1, 1])
    yield case(entropy, masked, 2 / 3 * LN2, 0, [1], [0.0, 1, 1], label_smoothing=1.0)
    yield case(entropy, [[inf, 0]], 0, 0, [0])
    for junk in ([-inf, -inf], [inf, inf], [nan, 0]):
        rows, slopes = [[0, 0], junk], [[-0.5, 0.5], [0, 0]]
        yield case(entropy, rows, LN2, slopes, [0, -100])
        yield case(entropy, rows, LN2, slopes, [[1.0, 0], [0, 0]], reduction="sum")
        halved = [[-0.25, 0.25], [0, 0]]
        yield case(entropy, rows, LN2, halved, [0, -100], [2.0, 2], label_smoothing=0.5)
    yield case(logistic, [-inf, inf], [0, 0], 0, [0.0, 1], reduction="none")
    yield case(logistic, [-inf, inf], [inf, inf], [-1, 1], [1.0, 0], reduction="none")
    yield case(logistic, [-inf, 0], LN2, [0, -0.5], [1.0, 1], [0.0, 1], reduction="sum")


def _small_terms():
    tiny, small = exp(-40), exp(-18)
    yield case("logsumexp", [0, -40], tiny, [1, tiny])
    yield case("logsumexp", [0, 0, -inf], LN2, [0.5, 0.5, 0])
    x, slopes = [0, -18, -18], np.array([2 * small, -small, -small])
    yield case("log_softmax", x, [-2 * small, -18, -18], slopes, dtype=np.float32)
    yield case("cross_entropy", x, 2 * small, -slopes, 0, dtype=np.float32)


def _norms():
    for dtype, sizes in [(np.float32, (1e19, 8e37, 1e-30)), (np.float64, (1e160, 1e-200))]:
        for size in sizes:
            x, options = [3 * size, 4 * size], {"dtype": dtype, "smooth": size > 1}
            if size != 8e37:
                yield case("norm", x, 5 * size, [0.6, 0.8], **options)
            root = 91 ** (1 / 3)
            if size != 8e37:
                yield case("norm", x, root * size, np.divide([9, 16], root**2), ord=3, **options)
            yield case("norm", x, 12 / 7 * size, [16 / 49, 9 / 49], ord=-1, **options)
            yield case("std", x, size / 2, [-0.5, 0.5], **options)
            if size != 8e37:
                slopes = np.array([16, -12]) * sqrt(2) / 125 / size
                normal = np.array([3, 4]) * sqrt(2) / 5
                yield case("rms_norm", x, normal, slopes, eps=0, **options)
                normal = np.array([2, -1, -1]) / sqrt(2)
                x = [-size, 2 * size, -size]
                slopes = np.array([0.5, 0, -0.5]) / sqrt(2) / size
                flat = case("layer_norm", x, normal[[1, 0, 2]], slopes, eps=0, **options)
                yield Near(**vars(flat))
    single = {"dtype": np.float32}
    yield case("norm", [LARGEST, LARGEST], inf, sqrt(0.5), **single)
    yield case("var", [1e19, -1e19] * 4, 1e38, [2.5e18, -2.5e18] * 4, **single)
    yield case("std", [LARGEST, -LARGEST], LARGEST, [0.5, -0.5], **single)
    yield Near(**vars(case("layer_norm", [1e20, 3e20], [-1, 1], 0, **single)))
    for level in (0.1, 1e20, 7e30, LARGEST):
        yield case("std", [level] * 7, 0, 0, **single)
        slopes = (np.eye(7)[0] - 1 / 7) / sqrt(1e-5)
        yield case("layer_norm", [level] * 7, 0, slopes, smooth=level < 1, **single)
    yield case("rms_norm", [1e-30, 0], [1e-27, 0], [1e3, 0], **single)


class Near(Case):
    """Its gradient has terms that cancel, so they are compared with the size of one."""

    def check(self, value, gradient):
        np.testing.assert_allclose(value, self.value, rtol=1e-5)
        np.testing.assert_allclose(gradient, self.gradient, atol=1e-5 / float(abs(self.x).max()))


CASES = [*_losses(), *_small_terms(), *_norms()]

TERMS = 200_000
# Each reads the one element of a matrix w as often as there are ids, which are all 0.
LINEAR_IN_REPEATS = {
    "take": lambda ops, w, ids: ops.take(w, ids, 0),
    "take_along_axis": lambda ops, w, ids: ops.take_along_axis(w, ids[:, None], 0),
    "embedding": lambda ops, w, ids: ops.embedding(ids, w),
    "repeat": lambda ops, w, ids: ops.repeat(w, TERMS, 0),
    "pad": lambda ops, w, ids: ops.pad(w, [[0, TERMS - 1], [0, 0]], "edge"),
    "tile": lambda ops, w, ids: ops.tile(w, (TERMS, 1)),
}
