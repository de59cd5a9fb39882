"""Formulas that call ops with authored gradients, in PyTorch and JAX."""

import jax
import pytest
import torch
from numpy.testing import assert_allclose

import gradsmith as gs
from support.called_ops import DEFINITIONS, POINT, of_one_vector


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(DEFINITIONS)


@pytest.fixture(params=["torch", "jax"])
def framework(request, ops):
    """The ops, the point, and the transforms of reverse and forward mode."""
    if request.param == "torch":
        yield ops.torch, torch.tensor(POINT), torch.func.jacrev, torch.func.jacfwd
        return
    with jax.enable_x64(True):
        yield ops.jax, jax.numpy.asarray(POINT), jax.jacrev, lambda f: jax.jit(jax.jacfwd(f))


def test_the_authored_gradient_holds_in_every_mode(ops, framework):
    module, point, reverse, forward = framework
    f, apart = of_one_vector(module.nested), of_one_vector(ops.nested_apart)
    for mode in (reverse, forward):
        assert_allclose(mode(f)(point), gs.jacobian(apart)(POINT), rtol=1e-11)
        assert_allclose(mode(reverse(f))(point), gs.hessian(apart)(POINT), rtol=1e-11)


def test_one_that_is_not_linear_has_no_forward_mode(ops, framework):
    module, point, reverse, forward = framework
    f = of_one_vector(module.twice)
    assert_allclose(reverse(f)(point), gs.jacobian(of_one_vector(ops.twice_apart))(POINT))
    with pytest.raises(Exception, match="no forward mode through the gradient of twice"):
        forward(f)(point).tolist()
