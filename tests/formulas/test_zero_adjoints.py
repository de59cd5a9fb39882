"""Where a zero adjoint meets a slope that is not finite, and where recomputed values must agree."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from support import hard_formulas as hard
from support.definitions import entry, sources
from support.tensors import leaf

either_way = pytest.mark.parametrize("create_graph", [False, True], ids=["fused", "recorded"])


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(hard.DEFINITIONS)


@pytest.mark.parametrize("case", hard.CASES, ids=str)
def test_first_and_second_derivatives_in_both_modes(ops, case):
    def f(p):
        return getattr(ops, case.name)(p[:1], p[1:]).sum()

    def forward(g):
        return lambda p: gs.stack([gs.jvp(g, p, unit)[1] for unit in np.eye(2, dtype=case.dtype)])

    point, (gradient, hessian) = np.array(case.point, case.dtype), case.expected()
    for create_graph in (False, True):
        p = leaf(point, case.dtype)
        assert_allclose(gs.grad(f(p), p, create_graph=create_graph)[0].numpy(), gradient, atol=1e-9)
    assert_allclose(forward(f)(point).numpy(), gradient, atol=1e-9)
    assert_allclose(gs.hessian(f)(point), hessian, atol=1e-9)
    assert_allclose(forward(forward(f))(point).numpy(), hessian, atol=1e-9)


@pytest.mark.parametrize("formula", hard.POLES)
def test_a_pole_is_not_hidden(ops, formula):
    op, point = getattr(ops, f"pole_{list(hard.POLES).index(formula)}"), [hard.POLES[formula]]
    for create_graph in (False, True):
        x = leaf(point)
        assert not np.isfinite(gs.grad(op(x, 1).sum(), x, create_graph=create_graph)[0].item())
    assert not np.isfinite(gs.jvp(lambda x: op(x, 1), np.array(point, float), np.ones(1))[1].item())


@pytest.mark.parametrize(
    "f", [gs.exp, gs.expm1, gs.sinh, gs.cosh, lambda x: 3.0**x, lambda x: x**x]
)
def test_an_overflow_between_standard_ops(f):
    def squashed(x):
        return (x + 1 / (1 + f(x))).sum()

    point = np.array([800.0])
    assert gs.value_and_grad(squashed)(point)[1].item() == 1
    assert gs.jvp(squashed, point, np.ones(1))[1].item() == 1
    assert gs.hessian(squashed)(point).item() == 0


def test_a_zero_adjoint_does_not_hide_nan():
    x = leaf([np.nan])
    assert np.isnan(gs.grad(gs.exp(x), x, gs.zeros(1, "float64"))[0].item())


@either_way
@pytest.mark.parametrize(("name", "sign"), [("top_root", 1), ("least_root", -1)])
def test_an_element_that_is_not_the_extreme_adds_nothing(ops, name, sign, create_graph):
    x = leaf([0, 4])
    (slope,) = gs.grad(getattr(ops, name)(x, 2), x, create_graph=create_graph)
    assert slope.tolist() == [0, sign * 0.5]
    if create_graph:
        assert gs.grad(slope.sum(), x)[0].tolist() == [0, -sign / 16]


@pytest.mark.parametrize("name", ["top", "authored_top"])
def test_the_extreme_is_found_however_its_operand_rounds(ops, name):
    op, (point, y) = getattr(ops, name), hard.TOP_POINT
    for create_graph in (False, True):
        x = leaf(point)
        assert_allclose(gs.grad(op(x, y), x, create_graph=create_graph)[0].numpy(), hard.TOP_SLOPE)
    _, pushed = gs.jvp(lambda x: op(x, y), point, point)
    assert pushed.item() == pytest.approx((hard.TOP_SLOPE * point).sum())


@either_way
def test_a_gradient_reads_only_what_is_saved_for_it(ops, create_graph):
    x = leaf([1, 2])
    (slope,) = gs.grad(ops.nested(x, [1.0, -1.0]).sum(), x, create_graph=create_graph)
    assert_array_equal(slope.numpy(), [1, 1])


@either_way
def test_clamps_and_nested_choices_in_a_recurrence(ops, create_graph):
    x = leaf([0, 4, 16])
    (slope,) = gs.grad(ops.stepped(x, [1.0, -1, 1]).sum(), x, create_graph=create_graph)
    assert slope.tolist() == [0, 0.5, 0.125]
    if create_graph:
        assert gs.grad(slope.sum(), x)[0].tolist() == [0, -1 / 16, -1 / 256]


@pytest.mark.parametrize(
    "formula",
    [
        "relu(x + 2 * y)",
        "x * tanh(softplus(x)) * sigmoid(y)",
        "exp(x - detach(max(x))) / sum(exp(x - detach(max(x))))",
        "y * exp(-x * x / 2) + x ** 3",
    ],
)
def test_no_mask_goes_where_it_cannot_matter(formula):
    (text,) = (text for name, text in sources(entry(formula)).items() if name.endswith("/f.c"))
    assert "GS_INF" not in text
    assert "~" not in text
