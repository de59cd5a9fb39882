"""Points where other libraries give NaN or a wrong derivative, and the rest of their kind."""

import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs

FORMULAS = {
    "root": "sqrt(x) if x > 0 else 0",
    "root_negated": "where(not x > 0, 0, sqrt(x))",
    "sinc": "sin(x) / x if x != 0 else 1",
    "entropy": "-x * log(x) if x > 0 else 0",
    "overflow": "x if x > 30 else log1p(exp(x))",
    "nested": "(log(x - 1) if x > 1 else sqrt(x)) if x > 0 else (rsqrt(-x) if x < 0 else 0)",
    "shared": "r = sqrt(x)\n    out = (r if x > 1 else 0) + (r * r * r if x > 0 else x)",
    "squared_branch": "(asin(x) if -1 < x and x < 1 else x) ** 2",
    "square_of_zero": "(exp(x) - 1) ** 2",
    "square_of_zero_in_branch": "(exp(x) - 1) ** 2 if x > -1 else log(-x)",
    "cube": "x ** 3",
    "root_of_sum": "s = sum(x)\n    out = sqrt(s) if s > 0 else 0",
    "sum_of_roots": "sum(sqrt(x) if x > 0 else 0)",
    "safe_normalize": "s = sum(x * x)\n    out = x * rsqrt(s) if s > 0 else 0",
    "row_in_branch": "x * log(sum(x)) if x > 5 else x * x",
    "reduction_in_branch": "sum(log(x)) if min(x) > 0 else 0",
}
OTHERS = """
- {op: power, args: "(Tensor x, Tensor y)", dtypes: [float64], formula: x ** y}
- {op: smooth, args: (Tensor x), formula: "softplus(x) + logaddexp(x, 0)"}
- op: switched
  args: (Tensor x, bool take_log = false)
  dtypes: [float64]
  formula: log(x) if take_log else x ** 3
- op: both
  args: (Tensor x)
  output: Tensor(cubed), Tensor(logged)
  dtypes: [float64]
  formula: |
    cubed = x ** 3
    logged = sqrt(x)
"""


@pytest.fixture(scope="module")
def ops():
    entry = "- op: {}\n  args: (Tensor x)\n  dtypes: [float64]\n  formula: |\n    {}\n"
    return gs.define_ops("".join(entry.format(*item) for item in FORMULAS.items()) + OTHERS)


def derivatives(f, points, orders=4, dtype="float64"):
    """A row for each order from the first: the gradient of the sum of the row before."""
    x = gs.tensor(points, dtype, requires_grad=True)
    y, rows = f(x), []
    for _ in range(orders):
        if not y.requires_grad:
            rows.append(np.zeros(x.shape))
            continue
        (fused,) = gs.grad(y.sum(), x, retain_graph=True)
        (y,) = gs.grad(y.sum(), x, create_graph=True)
        tolerance = 1000 * np.finfo(dtype).eps
        assert_allclose(fused.numpy(), y.numpy(), tolerance, tolerance, equal_nan=False)
        rows.append(y.numpy())
    return np.array(rows)


def exact(f, point, orders=4):
    with mpmath.workdps(40):
        return [float(mpmath.diff(f, point, order)) for order in range(1, orders + 1)]


def zero(x):
    return mpmath.mpf(0)


# For each op, points and the smooth function that the taken branch is there.
BRANCHES = {
    "root": {-4: zero, 0: zero, 4: mpmath.sqrt, -math.inf: None, math.nan: None},
    "root_negated": {-4: zero, 0: zero, 4: mpmath.sqrt},
    "sinc": {0: zero, 2: mpmath.sinc},
    "entropy": {-1: zero, 0: zero, 0.5: lambda x: -x * mpmath.log(x)},
    "overflow": {1000: lambda x: x, 0: lambda x: mpmath.log1p(mpmath.exp(x))},
    "nested": {
        -2: lambda x: (-x) ** -0.5,
        0: zero,
        0.5: mpmath.sqrt,
        1: mpmath.sqrt,
        3: lambda x: mpmath.log(x - 1),
    },
    "shared": {-1: lambda x: x, 0: lambda x: x, 1: lambda x: x**1.5, 2: lambda x: x**0.5 + x**1.5},
    "squared_branch": {0: lambda x: mpmath.asin(x) ** 2, 1: lambda x: x * x, 3: lambda x: x * x},
    "square_of_zero": {0: lambda x: mpmath.expm1(x) ** 2},
    "square_of_zero_in_branch": {0: lambda x: mpmath.expm1(x) ** 2, -2: lambda x: mpmath.log(-x)},
    "cube": {0: lambda x: x**3, -2: lambda x: x**3},
    "switched": {0: lambda x: x**3, -2: lambda x: x**3},
    "sum_of_roots": {-4: zero, 0: zero, 4: mpmath.sqrt},
}


@pytest.mark.parametrize("op", BRANCHES)
def test_only_the_taken_branch_counts_at_every_order(ops, op):
    expected = [exact(f, point) if f else [0] * 4 for point, f in BRANCHES[op].items()]
    found = derivatives(getattr(ops, op), list(BRANCHES[op]))
    assert_allclose(found.T, expected, rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("op", [op for op in BRANCHES if op != "sum_of_roots"])
def test_only_the_taken_branch_counts_in_forward_mode(ops, op):
    points, f = np.array(list(BRANCHES[op]), float), getattr(ops, op)
    expected = np.array([exact(g, x, 2) if g else [0, 0] for x, g in BRANCHES[op].items()])

    def slope(x):
        return gs.jvp(f, x, np.ones(x.shape))[1]

    assert_allclose(gs.jvp(slope, points, np.ones(points.shape)), expected.T, atol=1e-13)


@pytest.mark.parametrize(
    ("op", "untaken", "taken", "function"),
    [
        ("root_of_sum", [1, -3], [1, 3], lambda a, b: mpmath.sqrt(a + b)),
        ("root_of_sum", [1, -1], [-1, 3], lambda a, b: mpmath.sqrt(a + b)),
        ("safe_normalize", [0, 0], [3, 4], lambda a, b: (a + b) / mpmath.hypot(a, b)),
        ("reduction_in_branch", [0, -1], [2, 3], lambda a, b: mpmath.log(a * b)),
    ],
)
def test_a_row_that_takes_no_part_gets_zeros(ops, op, untaken, taken, function):
    found = derivatives(getattr(ops, op), [untaken, taken], orders=3)
    assert_array_equal(found[:, 0], np.zeros((3, 2)))
    # Summing each gradient differentiates along (1, 1).
    expected = exact(lambda t: function(taken[0] + t, taken[1] + t), 0, orders=3)
    assert_allclose(found[:, 1].sum(-1), expected, rtol=1e-12)


def test_a_row_statistic_that_only_some_rows_use(ops):
    found = derivatives(ops.row_in_branch, [[1, -3], [6, 1]], orders=3)
    assert_array_equal(found[:, 0], [[2, -6], [2, 2], [0, 0]])
    expected = exact(lambda t: (6 + t) * mpmath.log(7 + 2 * t) + (1 + t) ** 2, 0, orders=3)
    assert_allclose(found[:, 1].sum(-1), expected, rtol=1e-12)


def test_an_output_that_is_not_used_contributes_nothing(ops):
    found = derivatives(lambda x: ops.both(x)[0], [-2, 0])
    assert_array_equal(found, [[12, 0], [-12, 0], [6, 6], [0, 0]])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_softplus_has_no_kink_at_0(ops, dtype):
    expected = np.array([[0.5], [0.25], [0], [-0.125]])
    for f in (gs.softplus, lambda x: gs.logaddexp(x, 0), lambda x: ops.smooth(x) / 2):
        assert_allclose(derivatives(f, [0], dtype=dtype), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("dtype", "far"), [("float32", 100), ("float32", 1e30), ("float64", 800), ("float64", 1e300)]
)
@pytest.mark.parametrize(
    ("f", "slope_above"),
    [
        (gs.sigmoid, 0),
        (gs.tanh, 0),
        (gs.erf, 0),
        (gs.erfc, 0),
        (gs.softplus, 1),
        (lambda x: gs.logaddexp(x, 0), 1),
    ],
    ids=["sigmoid", "tanh", "erf", "erfc", "softplus", "logaddexp"],
)
def test_saturated_functions_are_flat_and_not_nan(f, slope_above, dtype, far):
    found = derivatives(f, [-far, far], orders=3, dtype=dtype)
    assert_allclose(found, [[0, slope_above], [0, 0], [0, 0]], atol=1e-37)


@pytest.mark.parametrize("point", [-30, -1e-9, 1e-9, 30])
@pytest.mark.parametrize(
    ("f", "reference"),
    [
        (gs.sigmoid, lambda x: 1 / (1 + mpmath.exp(-x))),
        (gs.tanh, mpmath.tanh),
        (gs.erfc, mpmath.erfc),
    ],
    ids=["sigmoid", "tanh", "erfc"],
)
def test_small_derivatives_keep_their_digits(f, reference, point):
    with mpmath.workdps(100):
        expected = [float(mpmath.diff(reference, point, order)) for order in (1, 2, 3)]
    floor = 1e-15 if abs(point) < 1 else 0
    assert_allclose(derivatives(f, point, orders=3), expected, rtol=1e-12, atol=floor)


@pytest.mark.parametrize("point", [(2, 0), (2, 1), (1, 0), (0.5, 2), (3, -1)])
def test_second_and_third_derivatives_of_a_power(ops, point):
    for power in (ops.power, gs.pow):
        f = gs.jacobian(lambda p, power=power: power(p[0], p[1]))
        for order in (2, 3):
            f = gs.jacobian(f)
            for index, found in np.ndenumerate(f(np.array(point, float))):
                expected = mpmath.diff(mpmath.power, point, (order - sum(index), sum(index)))
                assert found == pytest.approx(float(expected), abs=1e-12), index


@pytest.mark.parametrize("power", [0, 1, 2, 3])
def test_a_whole_power_at_0_is_a_polynomial(ops, power):
    expected = [[math.factorial(power) * (order == power)] for order in (1, 2, 3, 4)]
    assert_array_equal(derivatives(lambda x: x**power, [0]), expected)
    assert_array_equal(derivatives(lambda x: ops.power(x, float(power)), [0]), expected)


def test_a_power_of_0_is_flat_in_the_exponent():
    assert_array_equal(derivatives(lambda y: gs.pow(0.0, y), [0.5, 2]), np.zeros((4, 2)))


@pytest.mark.parametrize("f", [gs.abs, gs.relu])
def test_a_kink_has_no_slope_or_curvature(f):
    assert_array_equal(derivatives(f, [0]), np.zeros((4, 1)))


def test_ties_share_the_second_derivative():
    assert_allclose(gs.hessian(lambda x: gs.max(x) ** 2)(np.ones(2)), np.full((2, 2), 0.5))


@pytest.mark.parametrize("f", [gs.hypot, gs.atan2])
def test_the_origin_is_finite_at_every_order(f):
    assert_array_equal(derivatives(lambda x: f(x[0], x[1]), [0, 0], 3), np.zeros((3, 2)))
