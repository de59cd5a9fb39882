"""Losses, norms and sums at the ends of the range of floats."""

import math

import numpy as np
import pytest

import gradsmith as gs
from support.extreme_values import CASES, LINEAR_IN_REPEATS, TERMS


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("create_graph", [False, True])
def test_value_and_gradient(case, create_graph):
    x = gs.tensor(case.x, requires_grad=True)
    out = case.call(gs, x, gs.tensor)
    (grad,) = gs.grad((out * case.seed(out.shape)).sum(), [x], create_graph=create_graph)
    case.check(out.numpy(), grad.numpy())


@pytest.mark.parametrize("case", [case for case in CASES if case.is_smooth], ids=str)
def test_higher_orders_and_forward_mode_are_finite(case):
    def total(x):
        out = case.call(gs, x, gs.tensor)
        return (out * case.seed(out.shape)).sum()

    assert np.isfinite(gs.hessian(total)(gs.tensor(case.x)).numpy()).all()
    _, slope = gs.jvp(total, (gs.tensor(case.x),), (gs.ones_like(case.x),))
    assert math.isfinite(slope.item())


@pytest.mark.parametrize("smoothing", [0, 0.5])
def test_ignored_rows_add_nothing_to_the_gradient_of_class_weights(smoothing):
    def gradient(logits, target):
        weight = gs.tensor([1.0, 2.0], requires_grad=True)
        gs.cross_entropy(logits, target, weight, -100, "sum", smoothing).backward()
        return weight.grad.tolist()

    rows = [[0, 1.0], [-math.inf, -math.inf], [0, -math.inf]]
    assert gradient(rows, [0, -100, -100]) == pytest.approx(gradient(rows[:1], [0]))


@pytest.mark.parametrize("logits", [[-math.inf] * 2, [math.inf] * 2, [math.nan, 0]])
def test_a_counted_row_without_a_limit_is_nan(logits):
    x = gs.tensor([logits], requires_grad=True)
    loss = gs.cross_entropy(x, [0])
    loss.backward()
    assert math.isnan(loss.item())
    assert np.isnan(x.grad.numpy()).all()


def test_a_zero_target_keeps_its_gradient_at_finite_logits():
    target = gs.tensor([[0.0, 1.0]], requires_grad=True)
    gs.cross_entropy([[0.0, 0.0]], target).backward()
    np.testing.assert_allclose(target.grad.numpy(), [[math.log(2)] * 2])


def test_norms_of_nothing():
    nothing = gs.zeros((2, 0))
    assert [gs.norm(nothing, order).item() for order in (2, 3, -2)] == [0, 0, math.inf]
    assert np.isnan(gs.std(nothing, 1).numpy()).all()


@pytest.mark.parametrize("size", [1e-30, 1e25])
def test_the_norm_that_clipping_reports(size):
    w = gs.zeros(2, "float32", requires_grad=True)
    (w * np.float32([3 * size, 4 * size])).sum().backward()
    assert gs.optim.clip_grad_norm_([w], 1.0).item() == pytest.approx(5 * size, rel=1e-6, abs=0)


@pytest.mark.parametrize("name", LINEAR_IN_REPEATS)
def test_many_float32_gradients_on_one_place(name):
    w = gs.ones((1, 1), "float32", requires_grad=True)
    (LINEAR_IN_REPEATS[name](gs, w, np.zeros(TERMS, int)) * 0.1).sum().backward()
    assert w.grad.item() == pytest.approx(TERMS / 10, rel=1e-5)


@pytest.mark.parametrize(("places", "terms"), [(1, 2_000_000), (1_000_000, 100_000)])
def test_scatter_add_of_many_float32_terms(places, terms):
    start, tenths = gs.ones(places, "float32"), gs.full(terms, 0.1, "float32")
    total = gs.scatter_add(start, np.zeros(terms, int), tenths).numpy()
    assert total[0] == pytest.approx(1 + terms / 10, rel=1e-7)
    assert (total[1:] == 1).all()


def test_many_windows_on_one_pixel():
    image = np.zeros((1, 127, 127), np.float32)
    image[0, 63, 63] = 1
    x = gs.tensor(image, requires_grad=True)
    (gs.max_pool2d(x, 64, 1) * 0.1).sum().backward()
    assert x.grad[0, 63, 63].item() == pytest.approx(409.6, rel=1e-6)
