"""An authored gradient is the op's derivative in every mode, and gradcheck tells if it is wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs

DEFINITIONS = """
- op: by_grad
  args: (Tensor x)
  dtypes: [float64]
  formula: round(x)
  grad:
    x: out_grad * x**3

- op: by_entry
  args: (Tensor x)
  dtypes: [float64]
  formula: round(x)
  backward: by_entry_grad

- backward_op: by_entry_grad
  forward: by_entry (Tensor x) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  invoke: out_grad * x**3

- op: half_authored
  args: (Tensor x, Tensor y)
  dtypes: [float64]
  formula: |
    step = floor(x)
    out = step * y * y
  grad:
    x: out_grad * y * y

- op: by_output
  args: (Tensor x)
  dtypes: [float64]
  formula: exp(x)
  grad:
    x: 2 * out * out_grad

- op: softmax
  args: (Tensor x, int axis = -1)
  dtypes: [float64]
  formula: |
    weights = exp(x - max(x))
    out = weights / sum(weights)
  grad:
    x: out * (out_grad - sum(out * out_grad))

- op: guarded
  args: (Tensor x)
  dtypes: [float64]
  formula: sqrt(relu(x))
  grad:
    x: 0.5 * out_grad * rsqrt(x) if x > 0 else 0

- op: skewed
  args: (Tensor x, float by)
  dtypes: [float64]
  formula: sin(x)
  grad:
    x: by * cos(x) * out_grad

- op: frozen_slope
  args: (Tensor x)
  dtypes: [float64]
  formula: sin(x)
  grad:
    x: detach(cos(x)) * out_grad

- {op: shift, args: (Tensor x), invoke: "x[[1, 2, 0]]", backward: shift_grad}
- backward_op: shift_grad
  forward: shift (Tensor x) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  invoke: out_grad[[1, 2, 0]]  # wrong: the inverse is [2, 0, 1]
"""


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(DEFINITIONS)


def leaf(values=(0.3, -1.2, 2.1), dtype=None):
    return gs.tensor(values, dtype, requires_grad=True)


@pytest.mark.parametrize("name", ["by_grad", "by_entry"])
def test_every_mode_and_order_uses_it(ops, name):
    op, x = getattr(ops, name), np.array([0.3, -1.2])
    assert_array_equal(op(x), [0, -1])
    assert_allclose(gs.jacobian(op)(x), np.diag(x**3))
    assert_allclose(gs.jvp(op, x, np.array([2.0, 3.0]))[1], [2, 3] * x**3)
    assert_allclose(gs.hessian(lambda x: op(x).sum())(x), np.diag(3 * x**2))
    assert_allclose(gs.jvp(gs.hessian(op), 0.3, 1.0)[1], 6 * 0.3)


def test_other_inputs_keep_the_derived_gradient(ops):
    def f(p):
        return ops.half_authored(p[0], p[1])

    assert_allclose(gs.jacobian(f)(np.array([2.5, 3.0])), [9, 12])
    assert_allclose(gs.jvp(f, np.array([2.5, 3.0]), np.array([1.0, 10.0]))[1], 129)
    assert_allclose(gs.hessian(f)(np.array([2.5, 3.0]))[:, 1], [6, 4])


def test_an_output_inside_the_gradient_has_the_authored_derivative_too(ops):
    assert_allclose(gs.hessian(ops.by_output)(0.5), 4 * np.exp(0.5))


@pytest.mark.parametrize("axis", [0, 1])
def test_one_with_reductions(ops, axis):
    x = leaf(np.random.default_rng(0).normal(size=(2, 3)))
    assert gs.gradcheck(ops.softmax, [x, axis])
    assert gs.gradgradcheck(ops.softmax, [x, axis])


def test_its_untaken_branch_stays_out_of_higher_orders(ops):
    found = gs.hessian(lambda x: ops.guarded(x).sum())(np.array([-4.0, 0, 4]))
    assert_allclose(found, np.diag([0, 0, -1 / 32]))


def test_one_that_forgets_the_outputs_gradient_is_refused():
    with pytest.raises(gs.DefinitionError, match="out_grad"):
        gs.define_ops("- {op: f, args: (Tensor x), formula: x * x, grad: {x: 2 * x}}")


def test_gradcheck_passes_a_right_gradient_and_leaves_the_inputs_alone(ops):
    x = leaf()
    assert gs.gradcheck(ops.skewed, [x, 1.0]) is True
    assert x.grad is None
    assert_array_equal(x.numpy(), leaf().numpy())


@pytest.mark.parametrize("factor", [1.03, 0.997, 0, -1, np.nan, np.inf])
def test_gradcheck_catches_a_wrong_gradient(ops, factor):
    with pytest.raises(gs.GradError, match="finite differences give"):
        gs.gradcheck(ops.skewed, [leaf(), factor])
    assert gs.gradcheck(ops.skewed, [leaf(), factor], raise_exception=False) is False


def test_gradcheck_catches_a_gradient_that_is_right_only_in_sum(ops):
    assert not gs.gradcheck(ops.shift, leaf(), raise_exception=False)


def test_gradcheck_catches_a_lost_history_and_names_the_input():
    with pytest.raises(gs.GradError, match="input 1 is 0"):
        gs.gradcheck(lambda x, y: x * y.detach(), [leaf(), leaf()])


def test_gradgradcheck_catches_what_is_wrong_only_at_second_order(ops):
    assert gs.gradcheck(ops.frozen_slope, leaf())
    assert not gs.gradgradcheck(ops.frozen_slope, leaf(), raise_exception=False)


def test_gradcheck_refuses_to_pass_without_checking():
    with pytest.raises(ValueError, match="nothing to check"):
        gs.gradcheck(gs.sin, gs.tensor([1.0]))
    with pytest.raises(ValueError, match="nothing to check"):
        gs.gradcheck(lambda x: x > 0, leaf())
    with pytest.raises(TypeError, match="float64"):
        gs.gradcheck(gs.sin, leaf(dtype=gs.float32))
