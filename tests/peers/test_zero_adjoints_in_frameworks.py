"""Hard points of formulas, and `dim`, in PyTorch and JAX."""

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import gradsmith as gs
from support import hard_formulas as hard


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(hard.DEFINITIONS)


@pytest.fixture(params=["torch", "jax"])
def framework(request, ops):
    """The ops, what makes an array, and the transforms of reverse and forward mode."""
    if request.param == "torch":
        yield ops.torch, torch.tensor, torch.func.jacrev, torch.func.jacfwd
        return
    with jax.enable_x64(True):
        yield ops.jax, jax.numpy.asarray, jax.jacrev, lambda f: jax.jit(jax.jacfwd(f))


# Tracing is slow, and the gradients are spelled as they are for our own tensors.
@pytest.mark.parametrize("case", [hard.FLAT[0], *hard.CLAMPS[:2], *hard.OVERFLOWS[:3]], ids=str)
def test_first_and_second_derivatives(framework, case):
    module, make, reverse, forward = framework

    def f(p):
        return getattr(module, case.name)(p[:1], p[1:]).sum()

    point, (gradient, hessian) = make(np.array(case.point, case.dtype)), case.expected()
    assert_allclose(forward(f)(point), gradient, atol=1e-9)
    assert_allclose(forward(reverse(f))(point), hessian, atol=1e-9)


@pytest.mark.parametrize("formula", ["cos(sqrt(x))", "1 / (1 + exp(-log(x)))", "exp(x)"])
def test_a_pole_is_not_hidden(framework, formula):
    module, make, *modes = framework
    op = getattr(module, f"pole_{list(hard.POLES).index(formula)}")
    for mode in modes:
        slope = mode(lambda x: op(x, 1.0).sum())(make(np.array([hard.POLES[formula]], float)))
        assert not np.isfinite(slope.item())


@pytest.mark.parametrize("name", ["top", "authored_top"])
def test_the_extreme_is_found_however_its_operand_rounds(framework, name):
    module, make, *modes = framework
    x, y = map(make, hard.TOP_POINT)
    for mode in modes:
        assert_allclose(mode(lambda x: getattr(module, name)(x, y))(x), hard.TOP_SLOPE)


def test_a_gradient_reads_only_what_is_saved_for_it(framework):
    module, make, *modes = framework
    x, y = make(np.array([1.0, 2])), make(np.array([1.0, -1]))
    for mode in modes:
        assert_allclose(mode(lambda x: module.nested(x, y).sum())(x), [1, 1])


def test_dim_and_keepdim(framework):
    module, make, *modes = framework
    array = np.array([[1.0, 2, 3], [4, 5, 7]])
    x = make(array)
    assert module.total(x, 1.0, dim=0, keepdim=True).tolist() == [[5, 7, 10]]
    assert_allclose(module.running(x, 1.0, dim=0), array.cumsum(0))
    for mode in modes:
        slope = mode(lambda x: module.shares(x, 1.0, dim=0)[0].sum())(x)
        assert_allclose(slope, [array[1], -array[0]] / array.sum(0) ** 2)
        slope = mode(lambda x: module.running(x, 1.0, dim=0).sum())(x)
        assert_allclose(slope, [[2] * 3, [1] * 3])
