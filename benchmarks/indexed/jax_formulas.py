"""The formulas in JAX's plain ops: matrix products, shifted slices, gathers and scatters."""

import jax.numpy as jnp
from jax import Array, lax, nn, ops


def _squared_distances(x: Array, y: Array) -> Array:
    # XLA fuses the differences into what reads them.
    a, b, c = ((x[..., :, None, k] - y[..., None, :, k]) ** 2 for k in range(3))
    return a + b + c


def _pad(x: Array, axis: int, before: int, after: int) -> Array:
    widths = [(0, 0)] * x.ndim
    widths[axis] = (before, after)
    return jnp.pad(x, widths)


def gauss_sum(x: Array, y: Array, b: Array, gamma: float = 0.5) -> Array:
    return jnp.exp(-gamma * _squared_distances(x, y)) @ b


def chamfer(x: Array, y: Array) -> Array:
    d2 = _squared_distances(x, y)
    return d2.min(-1).mean(-1) + d2.min(-2).mean(-1)


def causal_attention(q: Array, k: Array, v: Array) -> Array:
    tokens, width = q.shape[-2:]
    scores = jnp.where(jnp.tri(tokens, dtype=bool), (q * width**-0.5) @ k.mT, -jnp.inf)
    return nn.softmax(scores) @ v


def linear_gelu(x: Array, w: Array, bias: Array) -> Array:
    return nn.gelu(x @ w + bias, approximate=False)


def _cross_entropy(logits: Array, label: Array) -> Array:
    return nn.logsumexp(logits, -1) - jnp.take_along_axis(logits, label[:, None], -1)[:, 0]


def linear_cross_entropy(h: Array, w: Array, label: Array) -> Array:
    return _cross_entropy(h @ w.T, label)


def label_loss(x: Array, label: Array, ignore: int = -100) -> Array:
    counts = label != ignore
    return jnp.where(counts, _cross_entropy(x, label * counts), 0)


def rope(x: Array, cos: Array, sin: Array) -> Array:
    first, second = jnp.split(x, 2, -1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


def causal_conv(x: Array, w: Array, bias: Array) -> Array:
    length, taps = x.shape[-1], w.shape[-1]
    padded, total = _pad(x, -1, taps - 1, 0), bias[:, None]
    for k in range(taps):
        total += w[:, k, None] * padded[..., k : k + length]
    return nn.silu(total)


def conv(x: Array, w: Array, p: int = 1) -> Array:
    padded, (rows, columns) = _pad(_pad(x, -1, p, p), -2, p, p), w.shape[-2:]
    height, width = padded.shape[-2] - rows + 1, padded.shape[-1] - columns + 1
    shifts = [
        padded[..., r : r + height, s : s + width] for r in range(rows) for s in range(columns)
    ]
    return jnp.einsum("ock,nckij->noij", w.reshape(*w.shape[:2], -1), jnp.stack(shifts, 2))


def _blur(x: Array, g: Array, axis: int) -> Array:
    padded, length = _pad(x, axis, len(g) // 2, len(g) // 2), x.shape[axis]
    first, *rest = (g[k] * lax.slice_in_dim(padded, k, k + length, 1, axis) for k in range(len(g)))
    return sum(rest, first)


def ssim(x: Array, y: Array, g: Array) -> Array:
    mu_x, mu_y, mu_squares, mu_product = (
        _blur(_blur(moment, g, -1), g, -2) for moment in (x, y, x * x + y * y, x * y)
    )
    cross, square = mu_x * mu_y, mu_x * mu_x + mu_y * mu_y
    above = (2 * cross + 1e-4) * (2 * (mu_product - cross) + 9e-4)
    return above / ((square + 1e-4) * (mu_squares - square + 9e-4))


def bilinear(image: Array, at: Array) -> Array:
    batch, channels, height, width = image.shape
    # With the channels last, each corner is one contiguous row.
    pixels = image.transpose(0, 2, 3, 1).reshape(-1, channels)
    cell = jnp.floor(at)
    shares = jnp.stack([1 - (at - cell), at - cell])
    places = jnp.stack([cell, cell + 1]).astype(int)
    rows, columns = places[:, None, ..., 0], places[None, ..., 1]
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    weights = shares[:, None, ..., 0] * shares[None, ..., 1] * inside
    index = ((jnp.arange(batch)[:, None] * height + rows) * width + columns) * inside
    terms = weights[..., None] * pixels[index]
    return (terms[0, 0] + terms[0, 1] + terms[1, 0] + terms[1, 1]).mT


def propagate(x: Array, weight: Array, src: Array, dst: Array) -> Array:
    return ops.segment_sum(weight[:, None] * x[src], dst, len(x))


def sequence_max(x: Array, offsets: Array) -> Array:
    count = len(offsets) - 1
    sequence = jnp.repeat(jnp.arange(count), jnp.diff(offsets), total_repeat_length=len(x))
    return ops.segment_max(x, sequence, count, indices_are_sorted=True)
