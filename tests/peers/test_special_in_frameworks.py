"""The special functions in PyTorch and JAX: their portable values, and third derivatives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import gradsmith as gs
import gradsmith_ops
from gradsmith_bridges.for_jax import primitives as jax_primitives
from gradsmith_bridges.for_torch import primitives as torch_primitives
from support import special

SPELT_BY_US = ["digamma", "polygamma", "log_ndtr", "sinc", "xlogy"]


def in_torch(name, *arguments):
    given = [torch.from_numpy(x) if isinstance(x, np.ndarray) else x for x in arguments]
    return torch_primitives.spelling(name)(*given).numpy()


def in_jax(name, *arguments):
    orders = [0] * isinstance(arguments[0], int)
    with jax.enable_x64():
        return np.asarray(jax.jit(jax_primitives.spelling(name), static_argnums=orders)(*arguments))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", SPELT_BY_US)
@pytest.mark.parametrize("run", [in_torch, in_jax])
def test_portable_values(run, name, dtype):
    cases = special.cases(name, dtype)
    if name == "polygamma":
        columns = zip(special.ORDERS, np.split(cases.inputs[1], len(special.ORDERS)), strict=True)
        found = np.concatenate([run(name, n, x) for n, x in columns])
    else:
        found = run(name, *cases.inputs)
    tiny, eps = np.finfo(dtype).tiny, np.finfo(dtype).eps
    # XLA flushes subnormals, and both lose digits at the zero of digamma.
    is_normal = (np.abs(cases.inputs[-1]) > tiny) & (np.abs(cases.nearest) > tiny)
    unit = np.maximum(cases.unit, eps / 16 * (name == "digamma"))
    with np.errstate(invalid="ignore"):
        is_close = (found == cases.nearest) | (np.abs(found - cases.nearest) <= 2048 * unit)
    assert is_close[is_normal].all(), cases.inputs[-1][is_normal & ~is_close]


@pytest.mark.parametrize("name", ["lgamma", "log_ndtr", "i1e", "sinc"])
def test_third_derivatives(name):
    points = [-30.5, -2.25, 0.5, 4.75, 1.0 if name == "lgamma" else 0.0]
    ours, theirs = gs.tensor(points, requires_grad=True), torch.tensor(points, dtype=torch.float64)
    expected = getattr(gs, name)(ours)
    found = getattr(gradsmith_ops.torch, name)(theirs.requires_grad_())
    function = getattr(gradsmith_ops.jax, name)
    for _ in range(3):
        (expected,) = gs.grad(expected.sum(), [ours], create_graph=True)
        (found,) = torch.autograd.grad(found.sum(), theirs, create_graph=True)
        function = jax.grad(function)
    np.testing.assert_allclose(found.detach(), expected.numpy(), 1e-10)
    with jax.enable_x64():
        traced = jax.jit(jax.vmap(function))(jnp.array(points))
    np.testing.assert_allclose(traced, expected.numpy(), 1e-10)
