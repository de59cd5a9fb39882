"""Reductions and running totals."""

import itertools
import math

import numpy as np
import pytest

import gradsmith as gs
from support.op_checks import DTYPES, assert_derivatives, assert_same, values

SLICINGS = [((2, 3, 2), axis) for axis in (None, 1, -1, (2, 0), ())] + [((), None), ((0, 3), 1)]
DIFFERENTIABLE = ["sum", "mean", "max", "min", "prod", "var", "std"]
ORDERS = [2, 1, 0, 3, 0.5, -1, math.inf, -math.inf]


def gradient(function, point):
    return gs.value_and_grad(function)(np.array(point, float))[1].tolist()


@pytest.mark.parametrize(("shape", "axis"), SLICINGS, ids=str)
@pytest.mark.parametrize("name", [*DIFFERENTIABLE, "any", "all"])
def test_matches_numpy_and_finite_differences(name, shape, axis):
    op, reference = getattr(gs, name), getattr(np, name)
    for dtype, keepdims in itertools.product(DTYPES, (False, True)):
        x = values(*shape, dtype=dtype)
        assert_same(op(x, axis, keepdims=keepdims), reference(x, axis, keepdims=keepdims))
    if name in DIFFERENTIABLE:
        assert_derivatives(lambda x: op(x, axis), values(*shape))


@pytest.mark.parametrize(("shape", "axis"), SLICINGS, ids=str)
def test_logsumexp(shape, axis):
    x = values(*shape)
    assert_same(gs.logsumexp(x, axis, True), np.log(np.exp(x).sum(axis, keepdims=True)))
    assert_derivatives(lambda x: x.logsumexp(axis), x)


def test_logsumexp_at_extremes():
    inf, nan = math.inf, math.nan
    rows = [[1000, 1000], [-1000, -inf], [-inf, -inf], [inf, 0], [nan, 0]]
    assert_same(gs.logsumexp(rows, 1), np.array([1000 + math.log(2), -1000, -inf, inf, nan]))
    assert gradient(lambda x: x.logsumexp(1).sum(), rows[:3]) == [[0.5, 0.5], [1, 0], [0, 0]]


@pytest.mark.parametrize("axis", [None, 0, (0, -1)])
@pytest.mark.parametrize("order", ORDERS)
def test_norm(order, axis):
    for dtype in ("float32", "int32", "float64"):
        x = values(2, 2, 3, dtype=dtype)
        with np.errstate(divide="ignore"):
            expected = np.linalg.vector_norm(x, axis=axis, ord=order, keepdims=True)
        assert_same(gs.norm(x, order, axis, True), expected)
    if order:
        assert_derivatives(lambda x: x.norm(order, axis), x)


@pytest.mark.parametrize("order", [order for order in ORDERS if order])
def test_norm_has_a_gradient_at_zero(order):
    assert gradient(lambda x: x.norm(order) ** 2, [0, 0]) == [0, 0]
    assert gradient(lambda x: x.norm(order), [0, 2])[0] == 0


def test_correction():
    x = values(3, 4)
    assert_same(gs.var(x, 0, correction=1), x.var(0, ddof=1))
    assert_same(gs.std(x, correction=1.5), x.std(ddof=1.5))
    assert_derivatives(lambda x: x.std(0, correction=1), x)
    assert gs.var([1.0], correction=1).isnan()
    assert gs.var([1.0, 2.0], correction=3).isinf()


def test_spread_is_accurate_far_from_zero_and_flat_without_any():
    assert gs.var(np.array([1e6, 1e6 + 1], "float32")).item() == 0.25
    assert gradient(gs.std, [2, 2]) == [0, 0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sum", 0.0),
        ("prod", 1.0),
        ("norm", 0.0),
        ("logsumexp", -math.inf),
        ("var", math.nan),
        ("std", math.nan),
        ("any", False),
        ("all", True),
    ],
)
def test_reducing_nothing(name, expected):
    x = gs.zeros((2, 0)).requires_grad_()
    result = getattr(gs, name)(x, axis=1)
    assert_same(result, np.full(2, expected))
    if result.requires_grad:
        assert gs.grad(result.sum(), x)[0].shape == (2, 0)


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_position_of_an_extreme(name):
    op, reference = getattr(gs, name), getattr(np, name)
    for dtype, axis, keepdims in itertools.product(DTYPES, (None, 0, -1), (False, True)):
        x = values(3, 4, dtype=dtype)
        assert_same(op(x, axis, keepdims), reference(x, axis, keepdims=keepdims))
    assert (op([1, math.nan, math.nan]).item(), op(5.0).item()) == (1, 0)
    with pytest.raises(ValueError, match=name):
        op(gs.zeros(0))


@pytest.mark.parametrize("include_initial", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis"), [((4,), None), ((), None), ((3, 2), 0), ((2, 3), -1), ((2, 0), 1)], ids=str
)
@pytest.mark.parametrize("name", ["cumulative_sum", "cumulative_prod"])
def test_running_totals(name, shape, axis, include_initial):
    op, reference = getattr(gs, name), getattr(np, name)
    for dtype in DTYPES:
        x = values(*shape, dtype=dtype)
        expected = reference(x, axis=axis, include_initial=include_initial)
        assert_same(op(x, axis, include_initial), expected)
    assert_derivatives(lambda x: op(x, axis, include_initial), values(*shape))


def test_a_long_running_sum_does_not_drift():
    total = gs.full(1_000_000, 0.1, gs.float32).cumulative_sum()[-1]
    assert total.item() == pytest.approx(100_000, rel=1e-6)


@pytest.mark.parametrize("point", [[2, 0, 3, 5], [0, 2, 0, 3], [0, 0, 0, 0]])
@pytest.mark.parametrize("product", [gs.prod, lambda x: gs.cumulative_prod(x)[-1]])
def test_products_are_exact_at_zeros_to_third_order(product, point):
    derivative = product
    for order in (1, 2, 3):
        derivative = gs.jacobian(derivative)
        expected = np.zeros((4,) * order)
        for varied in itertools.permutations(range(4), order):
            expected[varied] = np.delete(point, varied).prod()
        assert_same(derivative(gs.tensor(point, gs.float64)), expected)


@pytest.mark.parametrize("axis", [2, (0, -2)])
@pytest.mark.parametrize("name", [*DIFFERENTIABLE, "any", "all", "logsumexp", "norm"])
def test_a_bad_axis_names_the_op(name, axis):
    with pytest.raises(ValueError, match=name):
        getattr(gs, name)(gs.ones((2, 3)), axis=axis)


def test_a_running_total_of_a_matrix_needs_an_axis():
    with pytest.raises(ValueError, match=r"cumulative_sum.*axis"):
        gs.cumulative_sum(gs.ones((2, 3)))


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_positions_over_several_axes_count_as_if_flattened(name):
    x = np.random.default_rng(0).normal(size=(3, 4, 5))
    expected = [getattr(np, name)(x[:, middle]) for middle in range(4)]
    assert getattr(gs, name)(x, (2, 0)).tolist() == expected
    assert getattr(gs, name)(x, (0, -1), keepdims=True).tolist() == [[[n] for n in expected]]
