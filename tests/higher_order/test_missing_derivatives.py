"""A derivative that no one wrote is an error that says what to add. It is never zero."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gradsmith as gs

DEFINITIONS = """
- {op: bare_c, args: (Tensor x), dtypes: [float64], layout: () -> (), c: "*out = *x * *x;"}
- {op: bare_kernel, args: (Tensor x), kernel: {func: "numpy:square"}}
- {op: wraps_bare, args: (Tensor x), invoke: 2 * bare_c(x)}

- {op: once, args: (Tensor x), dtypes: [float64], invoke: x * x, backward: once_grad}
- backward_op: once_grad
  forward: once (Tensor x) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  layout: (), () -> ()
  c: x_grad[0] = 2 * x[0] * out_grad[0];

- op: partial
  args: (Tensor x, Tensor y)
  output: Tensor(product), Tensor(total)
  invoke: x * y, x + y
  backward: partial_grad
- backward_op: partial_grad
  forward: partial (Tensor x, Tensor y) -> Tensor(product), Tensor(total)
  args: (Tensor y, Tensor product_grad)
  output: Tensor(x_grad)
  invoke: y * product_grad

- {op: filled, args: "(Tensor x, Tensor like)", invoke: x + 0 * like, backward: filled_grad,
   no_need_buffer: like}
- backward_op: filled_grad
  forward: filled (Tensor x, Tensor like) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  invoke: out_grad
"""
POINT = np.array([1.0, 2.0])

FIRST_ORDER = {
    "backward": lambda f: f(gs.tensor(POINT, requires_grad=True)).sum().backward(),
    "value_and_grad": lambda f: gs.value_and_grad(lambda x: f(x).sum())(POINT),
    "jacobian": lambda f: gs.jacobian(f)(POINT),
    "tall jacobian": lambda f: gs.jacobian(lambda x: f(x) * np.ones((9, 1)))(POINT),
    "gradcheck": lambda f: gs.gradcheck(f, gs.tensor(POINT, requires_grad=True)),
}
# Forward mode is the transpose of the backward entry, so it needs that entry's derivative.
BEYOND = {
    "jvp": lambda f: gs.jvp(f, POINT, POINT),
    "hessian": lambda f: gs.hessian(lambda x: f(x).sum())(POINT),
    "hessian beside a smooth term": lambda f: gs.hessian(lambda x: (f(x) + x**3).sum())(POINT),
    "gradgradcheck": lambda f: gs.gradgradcheck(f, gs.tensor(POINT, requires_grad=True)),
}


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(DEFINITIONS)


@pytest.mark.parametrize("use", FIRST_ORDER | BEYOND)
@pytest.mark.parametrize(
    ("op", "culprit"),
    [("bare_c", "bare_c"), ("bare_kernel", "bare_kernel"), ("wraps_bare", "bare_c")],
)
def test_a_body_without_a_backward(ops, op, culprit, use):
    with pytest.raises(gs.GradError, match=rf"{culprit} has no derivative.*`backward: "):
        (FIRST_ORDER | BEYOND)[use](getattr(ops, op))


@pytest.mark.parametrize("use", BEYOND)
def test_a_backward_entry_without_its_own(ops, use):
    with pytest.raises(gs.GradError, match=r"once_grad has no derivative.*`backward: "):
        BEYOND[use](ops.once)


def test_first_order_needs_no_second(ops):
    assert_allclose(FIRST_ORDER["jacobian"](ops.once), np.diag(2 * POINT))
    assert_allclose(FIRST_ORDER["tall jacobian"](ops.once), [np.diag(2 * POINT)] * 9)
    x = gs.tensor(POINT, requires_grad=True)
    assert_allclose(gs.grad(ops.once(x).sum(), x, create_graph=True)[0].numpy(), 2 * POINT)


def test_it_is_no_error_off_the_path_that_is_asked_for(ops):
    x, w = gs.tensor(2.0, requires_grad=True), gs.tensor(3.0, requires_grad=True)
    assert gs.grad(w * ops.bare_c(x), w)[0].item() == 4
    assert gs.hessian(lambda w: w * w * ops.bare_c(x))(3.0).item() == 8
    assert gs.jvp(lambda w: w * ops.once(x), w, 1.0)[1].item() == 4
    (x * ops.bare_c(x.detach())).backward()
    assert x.grad.item() == 4


def test_an_input_that_the_entry_leaves_out(ops):
    x, y = gs.tensor(2.0, requires_grad=True), gs.tensor(3.0, requires_grad=True)
    assert gs.grad(ops.partial(x, y)[0], x)[0].item() == 3
    with pytest.raises(gs.GradError, match=r"partial_grad gives no gradient for 'y'.*y_grad"):
        ops.partial(x, y)[0].backward()


def test_an_output_whose_gradient_the_entry_does_not_take(ops):
    with pytest.raises(gs.GradError, match=r"partial_grad does not take.*total_grad"):
        ops.partial(gs.tensor(2.0, requires_grad=True), 3.0)[1].backward()


def test_an_input_that_gives_only_its_shape_needs_no_gradient(ops):
    x, like = gs.tensor(2.0, requires_grad=True), gs.tensor(POINT, requires_grad=True)
    ops.filled(x, like).sum().backward()
    assert (x.grad.item(), like.grad) == (2, None)
