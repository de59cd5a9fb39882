"""What must hold for `.jax` on a GPU, real or not."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import gradsmith as gs

from .model_cases import PLAIN, operands, package


def derivatives(function, *inputs):
    out, pull = jax.vjp(function, *inputs)
    return out, *pull(jnp.cos(out))


def check_op(name, dtype):
    ours, plain = getattr(package(cuda=True).jax, name), partial(PLAIN[name], jnp)
    inputs = [jnp.asarray(x, dtype) for x in operands()]
    with jax.default_matmul_precision("highest"):
        expected = jax.jit(partial(derivatives, plain))(*(x.astype("float32") for x in inputs))
    calls = [partial(derivatives, x) for x in (ours, jax.vmap(ours, (0, None)))]
    for call in (*calls, *map(jax.jit, calls)):
        for found, exact in zip(call(*inputs), expected, strict=True):
            allowed = (4 if found.itemsize == 2 else 64) * float(jnp.finfo(dtype).eps)
            assert found.dtype == dtype
            assert abs(found - exact).max() <= allowed * abs(exact).max()


def check_merge():
    """Its integers are stored in 32 bits."""
    merge = jax.jit(partial(gs.sparse.functors().jax.merge_add, height=2001))
    rows, value, count = merge(np.array([2000, 3, 2000], "int32"), np.eye(3, dtype="float32"))
    assert (rows.tolist(), count) == ([3, 2000, 0], 2)
    assert value.tolist() == [[0, 1, 0], [1, 0, 1], [0, 0, 0]]
