"""Indexed formulas that call other ops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from gradsmith_codegen.plan import plan_package
from support.called_ops import CALLEES, POINT

DEFINITIONS = """
- op: mixed
  args: (Tensor x, Tensor y = None, float gain = 1.5)
  dtypes: [float64]
  layout: (N), (N) -> (N)
  formula: |
    out[i] = sum(steep(x[j] * x[i], y[j], gain)**2 for j in range(i + 1)) + inverse(i + 1, 2)

- op: inverse
  args: (Tensor x, int n)
  dtypes: [float64]
  formula: x**-n + x / n

- op: spread
  args: (Tensor x, Tensor w)
  dtypes: [float64]
  layout: (N), (N, M) -> (N, M)
  formula: out[i, j] = clipped(x[i]) * w[i, j]
"""
DEFINITIONS += CALLEES


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(DEFINITIONS)


@pytest.mark.parametrize("y", [None, POINT + 2])
@pytest.mark.parametrize(
    "transform",
    [lambda f: f, gs.jacobian, lambda f: lambda p: gs.jvp(f, p, p)[1], gs.hessian],
    ids=["value", "gradient", "tangent", "second"],
)
def test_an_authored_gradient_holds_and_integers_arrive_as_reals(ops, transform, y):
    def apart(x):
        terms = ops.steep(x * x[:, None], y, 1.5) ** 2 * np.tri(4)
        return terms.sum() + ops.inverse(np.arange(1.0, 5), 2).sum()

    found = transform(lambda x: ops.mixed(x, y).sum())(POINT)
    assert_allclose(found, transform(apart)(POINT), rtol=1e-11)


def test_a_gradient_that_is_not_linear_sees_the_whole_adjoint_of_its_call(ops):
    x, w = gs.tensor([1.0, 2.0], requires_grad=True), [[0.75, 0.75], [3, -3.5]]
    ops.spread(x, w).sum().backward()
    assert_array_equal(x.grad, [1, -0.5])
    with pytest.raises(gs.GradError, match="forward mode"):
        gs.jvp(lambda x: ops.spread(x, w), x.numpy(), x.numpy())


def test_the_caller_takes_over_a_requirement_and_a_surrogate(ops):
    with pytest.raises(ValueError, match="steep: by must be positive"):
        ops.mixed(POINT, gain=0)
    assert plan_package([("ops.yaml", DEFINITIONS)]).ops["mixed"].surrogates == {"x"}
