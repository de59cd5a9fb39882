"""Seeded operands for each op. A size `n` sets the op's long axes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from ..timing import Array


@dataclass(frozen=True)
class Operands:
    inputs: Mapping[str, Array]
    cotangent: Array
    # The arguments after the inputs, which get no gradient.
    constants: list[Array] = field(default_factory=list)

    @property
    def result_names(self) -> list[str]:
        return ["out", *(f"{name}_grad" for name in self.inputs)]


def operands(op: str, **sizes: int) -> Operands:
    return (MAKERS | RECURRENCES)[op](np.random.default_rng(0), **sizes)


def _normal(random: Generator, *shape: int, scale: float = 1) -> Array:
    return random.standard_normal(shape, np.float32) * np.float32(scale)


def _gauss_sum(random: Generator, n: int = 3000) -> Operands:
    inputs = {"x": _normal(random, n, 3), "y": _normal(random, n, 3), "b": _normal(random, n, 1)}
    return Operands(inputs, _normal(random, n, 1))


def _chamfer(random: Generator, n: int = 2048) -> Operands:
    # On this grid every squared distance is exact, so rounding cannot pick another neighbour.
    x, y = random.integers(-1024, 1024, (2, 4, n, 3)).astype(np.float32) / 2048
    return Operands({"x": x, "y": y}, _normal(random, 4))


def _causal_attention(random: Generator, n: int = 1024, batch: int = 2, heads: int = 4) -> Operands:
    q, k, v, cotangent = _normal(random, 4, batch, heads, n, 64)
    return Operands({"q": q, "k": k, "v": v}, cotangent)


def _linear_gelu(random: Generator, n: int = 1024) -> Operands:
    x, w = _normal(random, n, 512), _normal(random, 512, n, scale=512**-0.5)
    return Operands({"x": x, "w": w, "bias": _normal(random, n)}, _normal(random, n, n))


def _linear_cross_entropy(random: Generator, n: int = 32_000) -> Operands:
    h, w = _normal(random, 1024, 256), _normal(random, n, 256, scale=256**-0.5)
    return Operands({"h": h, "w": w}, _normal(random, 1024), [random.integers(n, size=1024)])


def _label_loss(random: Generator, n: int = 32_000) -> Operands:
    label = random.integers(n, size=512)
    label[::64] = -100
    return Operands({"x": _normal(random, 512, n)}, _normal(random, 512), [label])


def _rope(random: Generator, n: int = 1024) -> Operands:
    angles = np.outer(np.arange(n), 10_000 ** (-np.arange(32) / 32)).astype(np.float32)
    x, cotangent = _normal(random, 2, 4, 16, n, 64)
    return Operands({"x": x, "cos": np.cos(angles), "sin": np.sin(angles)}, cotangent)


def _causal_conv(random: Generator, n: int = 2048) -> Operands:
    x, cotangent = _normal(random, 2, 4, 256, n)
    w, bias = _normal(random, 256, 4, scale=0.5), _normal(random, 256)
    return Operands({"x": x, "w": w, "bias": bias}, cotangent)


def _conv(random: Generator, n: int = 32) -> Operands:
    x, w = _normal(random, 16, 32, n, n), _normal(random, 64, 32, 3, 3, scale=288**-0.5)
    return Operands({"x": x, "w": w}, _normal(random, 16, 64, n, n))


def _ssim(random: Generator, n: int = 512) -> Operands:
    x, other = random.random((2, 4, 3, n, n), np.float32)
    window = np.exp(-0.5 * (np.arange(-5, 6, dtype=np.float32) / 1.5) ** 2)
    inputs = {"x": x, "y": 0.7 * x + 0.3 * other}
    return Operands(inputs, _normal(random, 4, 3, n, n), [window / window.sum()])


def _bilinear(random: Generator, n: int = 128) -> Operands:
    # The slope jumps at whole pixels, so no point lies within a rounding error of one.
    shape = (8, n * n, 2)
    at = (random.integers(-1, n, shape) + random.uniform(0.01, 0.99, shape)).astype(np.float32)
    inputs = {"image": _normal(random, 8, 16, n, n), "at": at}
    return Operands(inputs, _normal(random, 8, 16, n * n))


def _propagate(random: Generator, n: int = 50_000) -> Operands:
    # In random order, and none twice, which a sparse matrix could not hold.
    src, dst = np.divmod(random.choice(n * n, 10 * n, replace=False), n)
    inputs = {"x": _normal(random, n, 64), "weight": _normal(random, 10 * n)}
    return Operands(inputs, _normal(random, n, 64), [src, dst])


def _sequence_max(random: Generator, n: int = 5000) -> Operands:
    rows = 40 * n
    cuts = np.sort(random.choice(np.arange(1, rows), n - 1, replace=False))
    # No two values in a column are equal: PyTorch's segment_reduce has its own rule for ties.
    x = random.permuted(np.linspace([-1] * 64, 1, rows, dtype=np.float32), axis=0)
    return Operands({"x": x}, _normal(random, n, 64), [np.concatenate([[0], cuts, [rows]])])


def _selective_scan(random: Generator, n: int = 1024) -> Operands:
    u, cotangent = _normal(random, 2, 4, n, 256)
    dt = random.uniform(0.001, 0.1, u.shape).astype(np.float32)
    decay = -random.uniform(0.5, 16, (256, 16)).astype(np.float32)
    into, out_of = _normal(random, 2, 4, n, 16)
    return Operands({"u": u, "dt": dt, "A": decay, "B": into, "C": out_of}, cotangent)


def _iir(random: Generator, n: int = 16_000) -> Operands:
    x, cotangent = _normal(random, 2, 64, n)
    # The sizes of a filter's feedback sum to less than 1, so it is stable.
    a = random.uniform(-0.2, 0.2, (64, 4)).astype(np.float32)
    return Operands({"x": x, "b": _normal(random, 64, 5), "a": a}, cotangent)


def _soft_dtw(random: Generator, n: int = 128) -> Operands:
    return Operands({"cost": random.random((32, n, n), np.float32)}, _normal(random, 32))


def _linear_attention(random: Generator, n: int = 1024) -> Operands:
    q, k, v, cotangent = _normal(random, 4, n, 128, scale=128**-0.5)
    gate = random.uniform(0.9, 1, q.shape).astype(np.float32)
    return Operands({"q": q, "k": k, "v": v, "gate": gate}, cotangent)


MAKERS: dict[str, Callable[..., Operands]] = {
    "gauss_sum": _gauss_sum,
    "chamfer": _chamfer,
    "causal_attention": _causal_attention,
    "linear_gelu": _linear_gelu,
    "linear_cross_entropy": _linear_cross_entropy,
    "label_loss": _label_loss,
    "rope": _rope,
    "causal_conv": _causal_conv,
    "conv": _conv,
    "ssim": _ssim,
    "bilinear": _bilinear,
    "propagate": _propagate,
    "sequence_max": _sequence_max,
}
RECURRENCES: dict[str, Callable[..., Operands]] = {
    "selective_scan": _selective_scan,
    "iir": _iir,
    "soft_dtw": _soft_dtw,
    "linear_attention": _linear_attention,
}
