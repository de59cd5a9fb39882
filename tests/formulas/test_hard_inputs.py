"""Inputs at which a plausible formula, derivative or sum goes wrong."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from support.tensors import leaf

pytestmark = pytest.mark.parametrize("dtype", ["float32", "float64"])


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops("""
        - op: safe_root
          args: (Tensor x)
          formula: sqrt(x) if x > 0 else 0
        - op: shared_log
          args: (Tensor x, Tensor w)
          formula: |
            t = w * log(x)
            out = where(x > 1, t, 0) + where(x > 2, t * t, 1)
        - op: shifted_exp
          args: (Tensor x)
          formula: exp(x - 100.0)
        - op: logsumexp
          args: (Tensor x)
          formula: max(x) + log(sum(exp(x - max(x))))
        - op: round_through
          args: (Tensor x, Tensor step)
          formula: |
            whole = round(x / step)
            out = whole * step
          grad:
            x: out_grad if abs(whole) < 3 else 0
        - op: centre
          args: (Tensor x, int[] axis = None)
          output: Tensor(centred), Tensor(total)
          formula: x - mean(x), sum(x)
    """)


def gradients(function, dtype, *values):
    inputs = [leaf(value, dtype) for value in values]
    return [slope.tolist() for slope in gs.grad(function(*inputs).sum(), inputs)]


def test_the_untaken_branch_contributes_nothing(ops, dtype):
    assert gradients(ops.safe_root, dtype, [-4, 0, 4]) == [[0, 0, 0.25]]


def test_a_name_shared_by_untaken_branches_contributes_nothing(ops, dtype):
    by_x, by_w = gradients(ops.shared_log, dtype, [-1, 0, 2], 3)
    assert by_x == [0, 0, 1.5]
    assert by_w == pytest.approx(np.log(2))


def test_softplus_has_half_a_slope_at_zero(dtype):
    assert gradients(gs.softplus, dtype, [0, -1000, 1000]) == [[0.5, 0, 1]]


@pytest.mark.parametrize("name", ["sigmoid", "tanh", "erf", "erfc", "atan"])
def test_saturated_slopes_are_near_zero(name, dtype):
    points = [-1e30, 1e30, -inf, inf] + [-100, 100] * (name != "atan")
    assert_allclose(gradients(getattr(gs, name), dtype, points), 0, atol=1e-40)


def test_logaddexp_shares_its_slope(dtype):
    found = gradients(gs.logaddexp, dtype, [-800, 800, 0, -inf], [0, 0, 0, -inf])
    assert found == [[0, 1, 0.5, 0.5], [1, 0, 0.5, 0.5]]


@pytest.mark.parametrize(("name", "slopes"), [("abs", [-1, 0, 0, 1]), ("relu", [0, 0, 0, 1])])
def test_kinks_have_slope_zero(name, slopes, dtype):
    assert gradients(getattr(gs, name), dtype, [-1, -0.0, 0, 1]) == [slopes]


def test_ties_share_the_gradient(dtype):
    assert gradients(gs.maximum, dtype, [1, 2, 3], 2) == [[0, 0.5, 1], 1.5]
    assert gradients(gs.minimum, dtype, [1, 2, 3], 2) == [[1, 0.5, 0], 1.5]
    assert gradients(gs.max, dtype, [3, 1, 3, 3, 3]) == [[0.25, 0, 0.25, 0.25, 0.25]]
    assert gradients(gs.min, dtype, [inf, inf]) == [[0.5, 0.5]]


@pytest.mark.parametrize("name", ["max", "min"])
@pytest.mark.parametrize("axis", [0, 1])
def test_extremes_pass_nan_on_from_any_position(name, axis, dtype):
    x = np.ones((71, 71), dtype)
    np.fill_diagonal(x, nan)
    assert np.isnan(getattr(gs, name)(x, axis).numpy()).all()


def test_powers_at_singular_points(dtype):
    assert gradients(gs.pow, dtype, [0, 0, 0], [0, 1, 2]) == [[0, 1, 0], [0, 0, 0]]
    assert gradients(lambda x: x**3, dtype, [-2, 0]) == [[12, 0]]
    assert gradients(gs.hypot, dtype, 0, 0) == [0, 0]


def test_stabilising_shifts_survive(ops, dtype):
    assert gradients(ops.shifted_exp, dtype, 100) == [1]
    assert gradients(ops.logsumexp, dtype, [1000, 1000, -inf]) == [[0.5, 0.5, 0]]


def test_an_authored_gradient_replaces_only_its_own(ops, dtype):
    assert gradients(ops.round_through, dtype, [0.3, 0.9, 4], 0.5) == [[1, 1, 0], 1 + 2 + 8]


@pytest.mark.parametrize("shape", [(0,), (2, 0), (0, 2), (2, 0, 3)])
def test_an_empty_output_beside_a_reduced_one(ops, shape, dtype):
    x = leaf(np.zeros(shape), dtype)
    centred, total = ops.centre(x)
    assert (centred.shape, total.item()) == (shape, 0)
    (centred.sum() + total).backward()
    assert x.grad.shape == shape


def test_an_operand_broadcast_to_nothing_gets_zeros(dtype):
    assert gradients(gs.multiply, dtype, np.ones((0, 2)), [5, 6]) == [[], [0, 0]]


def test_a_repeated_index_adds_up(dtype):
    assert gradients(lambda x: x[[0, 0, 1]], dtype, [5, 6]) == [[2, 1]]


def test_long_sums_stay_accurate_along_any_axis(dtype):
    ones = np.broadcast_to(np.ones(2, dtype), (50_000_000, 2))
    assert_array_equal(gs.sum(ones, axis=0), [5e7, 5e7])
    tenths = np.full((1_000_000, 2), 0.1, dtype)
    expected, tolerance = 1e6 * float(tenths[0, 0]), {"float32": 1e-6, "float64": 1e-12}[dtype]
    assert_allclose(gs.sum(tenths, axis=0), expected, rtol=tolerance)
    assert_allclose(gs.sum(tenths.reshape(2, -1), axis=1), expected, rtol=tolerance)
    assert_allclose(gradients(lambda w: w * tenths, dtype, [1, 1]), expected, rtol=tolerance)
