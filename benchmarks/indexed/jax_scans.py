"""The recurrences on `lax.scan`. All that does not depend on the state is done outside the loop."""

import jax.numpy as jnp
from jax import Array, lax

# It stands in for infinity, at which JAX's slope of logaddexp is NaN.
_FAR = 1e30


def selective_scan(u: Array, dt: Array, a: Array, b: Array, c: Array) -> Array:
    def step(h: Array, rows: tuple[Array, ...]) -> tuple[Array, Array]:
        dt, pushed, b, c = rows
        h = jnp.exp(dt[..., None] * a) * h + pushed[..., None] * b[:, None]
        return h, (h * c[:, None]).sum(-1)

    rows = tuple(x.swapaxes(0, 1) for x in (dt, dt * u, b, c))
    return lax.scan(step, jnp.zeros((len(u), *a.shape), u.dtype), rows)[1].swapaxes(0, 1)


def iir(x: Array, b: Array, a: Array) -> Array:
    steps, taps = x.shape[-1], b.shape[-1]
    padded = jnp.pad(x.T, ((taps - 1, 0), (0, 0)))
    fed = jnp.asarray(sum(b[:, k] * padded[taps - 1 - k :][:steps] for k in range(taps)))
    feedback = tuple(a.T)

    def step(earlier: tuple[Array, ...], row: Array) -> tuple[tuple[Array, ...], Array]:
        out = row - sum(weight * past for weight, past in zip(feedback, earlier, strict=True))
        return (out, *earlier[:-1]), out

    return lax.scan(step, tuple(map(jnp.zeros_like, feedback)), fed)[1].T


def soft_dtw(cost: Array) -> Array:
    """One step for each antidiagonal, whose cells do not read each other."""
    batch, rows, columns = cost.shape
    # Rows that are one longer, read at the old length, shift by one each.
    skewed = jnp.pad(cost, ((0, 0), (0, 0), (0, rows)), constant_values=_FAR).reshape(batch, -1)
    count = rows + columns - 1
    diagonals = skewed[:, : rows * count].reshape(batch, rows, count).transpose(2, 1, 0)

    def above(r: Array) -> Array:
        return jnp.pad(r[:-1], ((1, 0), (0, 0)), constant_values=_FAR)

    def step(earlier: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], None]:
        last, before = earlier
        best = -jnp.logaddexp(jnp.logaddexp(-above(last), -last), -above(before))
        return (jnp.minimum(row + best, _FAR), last), None

    first = diagonals[0], jnp.full_like(diagonals[0], _FAR)
    return lax.scan(step, first, diagonals[1:])[0][0][-1]


def linear_attention(q: Array, k: Array, v: Array, gate: Array) -> Array:
    def step(s: Array, rows: tuple[Array, ...]) -> tuple[Array, Array]:
        q, k, v, gate = rows
        s = gate[:, None] * s + k[:, None] * v
        return s, q @ s

    return lax.scan(step, jnp.zeros((q.shape[1], v.shape[1]), q.dtype), (q, k, v, gate))[1]
