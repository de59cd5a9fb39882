"""Random numbers in indexed formulas, also those of the ops that they call."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gradsmith as gs
from gradsmith_codegen.indexed.text import program_lines
from gradsmith_codegen.plan import plan_package
from support import draws

DEFINITIONS = draws.INDEXED + draws.CALLEES
SEED = 2**62 + 1
RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(DEFINITIONS)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_a_draw_varies_with_the_slice_and_each_index_in_scope(ops, threads, dtype, tolerance):
    x, w = RANDOM.random((3, 21)).astype(dtype), RANDOM.random((11, 21)).astype(dtype)
    threads(3)
    found = ops.thinned(np.asfortranarray(x), w, SEED)
    assert found.dtype == dtype
    assert_allclose(found, draws.thinned(x, w, SEED), rtol=tolerance)


@pytest.mark.parametrize("transform", [gs.jacobian, gs.hessian])
def test_derivatives_draw_the_same(ops, transform):
    x, w = RANDOM.random((2, 9)), RANDOM.random((3, 9))
    expected = transform(lambda x: draws.thinned(x, w, SEED).sum())(x)
    assert_allclose(transform(lambda x: ops.thinned(x, w, SEED).sum())(x), expected, rtol=1e-12)


@pytest.mark.parametrize("transform", [lambda f: f, gs.jacobian, gs.hessian])
def test_a_named_draw_as_a_sort_key_and_a_draw_in_a_called_grad(ops, transform):
    point, i = RANDOM.random((2, 5)), np.arange(5)
    place = np.arange(2)[:, None], np.argsort(draws.drawn(draws.uniform, (2, 1), SEED, 7, i))
    slope = draws.drawn(draws.uniform, (2, 1), SEED, 0, i)

    def reference(x):
        return ((gs.exp(slope * (x - point)[place]) * point[place]) ** 2 * (i + 1)).sum()

    found = transform(lambda x: (ops.shuffled(x, SEED) * (i + 1)).sum())(point)
    assert_allclose(found, transform(reference)(point), rtol=1e-12)


def test_only_the_arguments_are_saved(ops):
    x = gs.tensor(np.ones((2, 4)), requires_grad=True)
    held = ops.thinned(x, np.ones((3, 4)), 1).grad_fn.tensor_wrappers
    assert "position" not in held
    assert max(wrapper.nbytes for wrapper in held.values()) <= 3 * 4 * 8


def test_the_text_of_a_gradient_names_each_draw():
    plan = plan_package([("ops.yaml", DEFINITIONS)]).ops["thinned"].indexed
    gradient = "\n".join(program_lines(plan.orders[1].portable, plan.formula.names))
    assert "normal(seed + 1, 0, n - 1)" in gradient
    assert "uniform(seed, 1, n, k)" in gradient


def test_a_seed_must_be_an_integer():
    text = "- {op: f, args: (Tensor x), layout: (N) -> (N), formula: 'out[i] = normal(x[i])'}"
    with pytest.raises(gs.DefinitionError, match="normal takes integers"):
        plan_package([("ops.yaml", text)])
