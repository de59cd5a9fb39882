"""The special functions as a user calls them: their edges, and their derivatives of every order."""

import math
from fractions import Fraction

import numpy as np
import pytest

import gradsmith as gs
from gradsmith_codegen.diagnostics import DefinitionError
from gradsmith_codegen.plan import plan_package
from support import special
from support.definitions import entry
from support.ulp import DTYPES, mp

each_dtype = pytest.mark.parametrize("dtype", DTYPES)
inf, nan = math.inf, math.nan


def derivatives(function, points, dtype, count):
    """Orders 1 to `count`. The backward kernel must agree on the first."""
    x = gs.tensor(points, dtype, requires_grad=True)
    (fused,), found = gs.grad(function(x).sum(), [x]), [function(x)]
    for _ in range(count):
        found += gs.grad(found[-1].sum(), [x], create_graph=True)
    np.testing.assert_allclose(fused.numpy(), found[1].numpy(), 8 * np.finfo(dtype).eps)
    return np.array([y.numpy() for y in found[1:]])


@each_dtype
@pytest.mark.parametrize(
    ("name", "points", "values"),
    [
        ("lgamma", [0, -0.0, -1, -1e30, 1, 2, inf, -inf], [inf, inf, inf, inf, 0, 0, inf, inf]),
        ("digamma", [0, -0.0, -1, -1e30, inf, -inf], [-inf, inf, nan, nan, inf, nan]),
        ("erfinv", [0, 1, -1, 1.5, -inf], [0, inf, -inf, nan, nan]),
        ("log_ndtr", [inf, -inf], [0, -inf]),
        ("i0e", [0, inf, -inf], [1, 0, 0]),
        ("i1e", [0, inf, -inf], [0, 0, 0]),
        ("sinc", [0, 1, -7, 1e30, inf], [1, 0, 0, 0, nan]),
    ],
)
def test_edges(name, points, values, dtype):
    found = getattr(gs, name)(np.array([*points, nan], dtype)).numpy()
    np.testing.assert_array_equal(found, np.array([*values, nan], dtype), strict=True)


@each_dtype
@pytest.mark.parametrize("n", [1, 2, 3, 4, 41, 200])
def test_polygamma_at_poles_and_infinities(n, dtype):
    found = gs.polygamma(n, np.array([0, -1, -1e30, inf, -inf, nan], dtype)).numpy()
    np.testing.assert_array_equal(found, [inf if n % 2 else -inf] * 3 + [0, nan, nan])


def test_polygamma_of_order_0_and_below():
    assert gs.polygamma(0, [-2.5, 3.0]).tolist() == gs.digamma([-2.5, 3.0]).tolist()
    with pytest.raises(ValueError, match="polygamma: n must not be negative"):
        gs.polygamma(-1, 2.0)


BESSEL = [-300, -9.5, -1.25, 1e-3, 0.375, 6, 13, 21, 31, 1e4]
POINTS = {
    "lgamma": [-7.25, -0.875, 0.015625, 1, 2, 30, 1e4],
    "digamma": [-7.25, -0.875, 0.015625, 1.5, 30],
    "erfinv": [-0.9921875, -0.5, 1e-3, 0.875],
    "log_ndtr": [-1e4, -300, -12, -2.5, -2, -0.75, 0, 1.5, 7],
    "i0e": BESSEL,
    "i1e": BESSEL,
    "sinc": [-40.25, -1.125, -0.3125, 1e-12, 1e-3, 0.625, 0.875, 1.75, 2.375],
}


@each_dtype
@pytest.mark.parametrize("name", POINTS)
def test_derivatives_keep_their_relative_accuracy(name, dtype):
    points = np.array(POINTS[name], dtype).tolist()
    found = derivatives(getattr(gs, name), points, dtype, 5)
    exact = np.array([list(mp.diffs(special.EXACT[name], x, 5))[1:] for x in points], float).T
    # Those of log_ndtr are differences, which lose a few bits at each order.
    growth = 8 if name == "log_ndtr" else 1
    for order in range(5):
        tolerance = 64 * growth**order * np.finfo(dtype).eps
        np.testing.assert_allclose(found[order], exact[order], tolerance, err_msg=f"{order + 1}")


def bessel_limit(order, n):
    """The n-th derivative of I(order, x) exp(-x) at 0, from the product of the two series."""
    powers = [(k, 2 * k + order) for k in range(n + 1) if 2 * k + order <= n]
    return math.factorial(n) * sum(
        Fraction((-1) ** (n - power), 2**power)
        / (math.factorial(k) * math.factorial(k + order) * math.factorial(n - power))
        for k, power in powers
    )


@each_dtype
@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("sinc", lambda n: 0 if n % 2 else (-1) ** (n // 2) * math.pi**n / (n + 1)),
        ("i0e", lambda n: 0 if n % 2 else bessel_limit(0, n)),
        ("i1e", lambda n: bessel_limit(1, n) if n % 2 else 0),
    ],
)
def test_derivatives_at_zero(name, limit, dtype):
    found = derivatives(getattr(gs, name), [0.0], dtype, 9)[:, 0]
    expected = [float(limit(n)) for n in range(1, 10)]
    np.testing.assert_allclose(found, expected, 8 * np.finfo(dtype).eps)


@each_dtype
def test_log_ndtr_at_the_ends(dtype):
    far = float(np.finfo(dtype).max) / 2
    first, second = derivatives(gs.log_ndtr, [-far, far, inf], dtype, 2)
    np.testing.assert_allclose(first, [far, 0, 0], 1e-6)
    assert second.tolist() == [-1, 0, 0]


def test_xlogy_where_x_is_zero():
    x, y = (gs.tensor(v, requires_grad=True) for v in ([0.0] * 4, [2, 0, -1, nan]))
    np.testing.assert_array_equal(gs.xlogy(x, y).numpy(), [0, 0, 0, nan])
    assert gs.xlogy([0.0, 2.0], [inf, 0]).tolist() == [0, -inf]
    by_x, by_y = gs.grad(gs.xlogy(x, y).sum(), [x, y], create_graph=True)
    np.testing.assert_allclose(by_x.numpy(), [math.log(2), 0, 0, nan])
    np.testing.assert_array_equal(by_y.numpy(), [0, 0, 0, nan])
    assert gs.grad(by_y.sum(), [x])[0].tolist()[:2] == [0.5, 0]
    assert gs.grad(by_x.sum(), [y])[0].tolist()[:2] == [0.5, 0]


def test_in_a_formula_whose_names_are_those_of_functions():
    ops = gs.define_ops("""
    - op: shifted
      args: (Tensor x, int k)
      formula: polygamma(k, x + 1)
    - op: both
      args: (Tensor sinc, int n)
      formula: |
        digamma = shifted(sinc, n)
        out = digamma + polygamma(1, sinc)
    """)
    found = derivatives(lambda x: ops.both(x, 2), [1.5], "float64", 2)[:, 0]
    expected = [float(mp.psi(2 + k, 2.5) + mp.psi(1 + k, 1.5)) for k in (1, 2)]
    np.testing.assert_allclose(found, expected, 1e-14)
    assert math.isnan(ops.shifted(1.5, -1).item())


@pytest.mark.parametrize("order", ["y", "1.5", "-1", "y + 1"])
def test_any_other_order_is_an_error(order):
    with pytest.raises(
        DefinitionError, match="order of polygamma must be one of 0, 1, 2"
    ) as caught:
        plan_package([("ops.yaml", entry(f"polygamma({order}, x)"))])
    assert caught.value.problems[0].place.column == 5 + len("polygamma(")


def test_an_order_that_a_call_passes_on_is_checked():
    text = """
    - op: inner
      args: (Tensor x, int k)
      formula: polygamma(k, x)
    - op: outer
      args: (Tensor x, int n)
      formula: inner(x, n // 2)
    """
    with pytest.raises(DefinitionError, match="k of inner must be one of 0, 1, 2"):
        plan_package([("ops.yaml", text)])
