"""Run as a script with a kind of mesh. Compares two of JAX's devices with one."""

import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from .model_cases import PLAIN, operands, package


def assert_close(found, expected):
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4), found, expected)


def derivatives(function, *inputs):
    out, pull = jax.vjp(function, *inputs)
    return out, *pull(jnp.cos(out))


def in_scan(function, x, weight):
    return jax.lax.scan(lambda x, _: (jnp.tanh(function(x, weight)), None), x, length=2)[0]


def in_vmap(function, x, weight):
    return jax.vmap(function, (0, None))(x, weight)


def tangent(function, x, weight):
    return jax.jvp(function, (x, weight), (x, weight))[1]


def split(array, *axes):
    return jax.device_put(array, NamedSharding(mesh, PartitionSpec(*axes)))


def check(ours, plain):
    x, weight = operands()
    by_batch = split(x, "rows"), split(weight)
    for transform in (lambda f, *xs: f(*xs), in_scan, in_vmap, tangent):
        expected = jax.jit(partial(derivatives, partial(transform, plain)))(x, weight)
        step = jax.jit(partial(derivatives, partial(transform, ours))).lower(*by_batch).compile()
        assert "all-gather" not in step.as_text() and "gradsmith_" in step.as_text()
        found = step(*by_batch)
        assert found[0].addressable_shards[0].data.shape == (2, 6, 10)
        assert_close(found, expected)
    expected = jax.jit(partial(derivatives, plain))(x, weight)
    assert_close(derivatives(ours, *by_batch), expected)
    assert ours(*by_batch).addressable_shards[0].data.shape == (2, 6, 10)
    for inputs in [
        (split(x, None, "rows"), weight),
        (split(x, None, None, "rows"), split(weight, "rows")),
    ]:
        assert_close(jax.jit(partial(derivatives, ours))(*inputs), expected)


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 2)
    mesh, ops = jax.make_mesh((2,), ("rows",), (AxisType[sys.argv[1]],)), package().jax
    whole, draws = operands()[0], [partial(op, seed=7) for op in (ops.noisy, ops.noisy_rows)]
    others = (*draws, ops.doubled, ops.clipped_slope)
    alone = [derivatives(function, whole) for function in others]
    with jax.set_mesh(mesh):
        for name, plain in PLAIN.items():
            check(getattr(ops, name), partial(plain, jnp))
        for function, expected in zip(others, alone, strict=True):
            assert_close(jax.jit(partial(derivatives, function))(split(whole, "rows")), expected)
    assert_close(ops.scaled_norm(split(whole, "rows"), 2.0), ops.scaled_norm(whole, 2.0))
    print("agreed")
