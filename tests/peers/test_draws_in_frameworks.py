"""The random numbers of formulas, in PyTorch and JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from support import draws
from support.draws import drawn, normal, uniform

POINT = np.linspace(0.2, 1.3, 12).reshape(3, 4)
SEEDS = np.array([[0], [2**53 + 1], [-(2**63)]])


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(draws.DEFINITIONS)


@pytest.fixture(params=["torch", "jax"])
def framework(request, ops):
    """The ops, what makes an array, and the module of the transforms."""
    if request.param == "torch":
        yield ops.torch, torch.tensor, torch.func
        return
    with jax.enable_x64(True):
        yield ops.jax, jnp.asarray, jax


def test_values_and_derivatives_are_ours(ops, framework):
    module, make, transforms = framework
    for name in ("noisy_sum", "walk"):

        def theirs(x, name=name):
            return getattr(module, name)(x, make(SEEDS)).sum()

        def ours(x, name=name):
            return getattr(ops, name)(x, SEEDS).sum()

        assert_allclose(theirs(make(POINT)), ours(POINT), rtol=1e-13)
        assert_allclose(transforms.jacrev(theirs)(make(POINT)), gs.jacobian(ours)(POINT))
        second = transforms.jacfwd(transforms.jacrev(theirs))(make(POINT))
        assert_allclose(second, gs.hessian(ours)(POINT), atol=1e-12)


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (1, 0)])
def test_under_vmap_each_example_gets_what_a_loop_gives_it(ops, framework, axes):
    module, make, transforms = framework
    xs, seeds = np.stack([POINT, POINT + 1]), np.array([5, 2**40])
    if axes[0] is None:
        xs = np.stack([POINT, POINT])
    if axes[1] is None:
        seeds = np.array([5, 5])
    pairs = zip((xs, seeds), axes, strict=True)
    given = [make(x[0] if axis is None else np.moveaxis(x, 0, axis)) for x, axis in pairs]
    values = transforms.vmap(module.noisy_sum, axes)(*given)
    grads = transforms.vmap(transforms.grad(lambda *a: module.noisy_sum(*a).sum()), axes)(*given)
    for k in range(2):
        x = gs.tensor(xs[k], requires_grad=True)
        y = ops.noisy_sum(x, seeds[k])
        y.sum().backward()
        assert_allclose(values[k], y.numpy(), rtol=1e-13)
        assert_allclose(grads[k], x.grad, rtol=1e-12)


def test_jax_without_x64_draws_the_same_in_the_kernel_and_in_the_portable_form(ops):
    module = gs.define_ops("""
    - op: scaled
      args: (Tensor x, Tensor y, Tensor<int64> seed, int step)
      dtypes: [float32]
      formula: x * uniform(seed) + y * normal(step, 3, seed)
    """).jax
    ones, seeds, step = jnp.ones((2, 50)), np.array([[-7], [2**31 - 1]]), 2**60 + 1
    u, z = drawn(uniform, (2, 50), seeds, 0), drawn(normal, (2, 50), step, 3, seeds)

    @jax.jit
    def both(x, y, seeds):
        return jax.jvp(lambda x, y: module.scaled(x, y, seeds, step), (x, y), (x, y))

    for found in both(ones, 0 * ones, seeds):
        assert_array_equal(found, u.astype(np.float32))
    for found in both(0 * ones, ones, seeds):
        assert_allclose(found, z, rtol=1e-6)


def test_pytorch_traces_a_draw(ops):
    x = torch.tensor(POINT, requires_grad=True)
    dropout = ops.torch.dropout
    y = torch.compile(lambda x: dropout(x, 0.5, 2**40), backend="aot_eager", fullgraph=True)(x)
    y.sum().backward()
    assert_array_equal(x.grad, 2 * (drawn(uniform, (3, 4), 2**40, 0) >= 0.5))


@pytest.fixture(scope="module")
def indexed():
    return gs.define_ops(draws.INDEXED + draws.CALLEES)


def test_an_indexed_formula_draws_the_same_also_under_vmap(indexed, framework):
    _, make, transforms = framework
    thinned = (indexed.torch if make is torch.tensor else indexed.jax).thinned
    w, seeds = POINT[:2] + 1, [5, 2**40]

    def total(x, seed):
        return thinned(x, make(w), seed).sum()

    def reference(seed):
        return lambda x: draws.thinned(x, w, seed).sum()

    grads = transforms.vmap(transforms.grad(total), (None, 0))(make(POINT), make(np.array(seeds)))
    assert_allclose(grads, [gs.jacobian(reference(seed))(POINT) for seed in seeds])
    second = transforms.jacfwd(transforms.grad(total))(make(POINT), make(np.array(5)))
    assert_allclose(second, gs.hessian(reference(5))(POINT))
