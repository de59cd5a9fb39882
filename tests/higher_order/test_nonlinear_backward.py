"""Forward mode transposes backward, so a backward that is not linear has only reverse mode."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gradsmith as gs
from support.tensors import leaf

NONLINEAR = {
    "clipped": "clip(out_grad, -0.1, 0.1)",
    "clipped_far_out": "clip(out_grad, -1e15, 1e15)",
    "clipped_and_tiny": "1e-9 * clip(out_grad, -100, 100)",
    "squared": "out_grad * abs(out_grad)",
    "guided": "relu(out_grad)",
    "signed": "sign(out_grad)",
    "thresholded": "out_grad if abs(out_grad) > 1e-6 else 0",
    "shifted": "out_grad + 1e-4 * x",
    "largest_only": "out_grad if abs(out_grad) == max(abs(out_grad)) else 0",
}
ENTRIES = """
- {op: by_entry, args: (Tensor x), invoke: x * 1, backward: by_entry_grad}
- backward_op: by_entry_grad
  forward: by_entry (Tensor x) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  invoke: out_grad / maximum(norm(out_grad), 10)

- {op: by_c, args: (Tensor x), dtypes: [float64], formula: x * 1, backward: by_c_grad}
- backward_op: by_c_grad
  forward: by_c (Tensor x) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  layout: () -> ()
  c: "*x_grad = fmin(*out_grad, 0.1);"
  backward: by_c_double_grad
- backward_op: by_c_double_grad
  forward: by_c_grad (Tensor g) -> Tensor(h)
  args: (Tensor g, Tensor h_grad)
  output: Tensor(g_grad)
  invoke: where(g < 0.1, h_grad, 0)

- op: masked
  args: (Tensor x)
  dtypes: [float64]
  formula: log(x)
  grad:
    x: 0 if out_grad == 0 else out_grad / x

- op: normalised
  args: (Tensor x)
  dtypes: [float32]
  formula: (x - mean(x)) * rsqrt(mean((x - mean(x))**2) + 1e-12)
  grad:
    x: (out_grad - mean(out_grad) - out * mean(out * out_grad)) * rsqrt(mean((x - mean(x))**2))
"""
POINT = np.array([1.0, 2.0, 3.0])


@pytest.fixture(scope="module")
def ops():
    head = "args: (Tensor x), dtypes: [float64], formula: x * 1"
    entries = [f'- {{op: {n}, {head}, grad: {{x: "{grad}"}}}}' for n, grad in NONLINEAR.items()]
    return gs.define_ops("\n".join(entries) + ENTRIES)


def hooked(hook):
    def f(x):
        y = x * 1
        y.register_hook(hook)
        return y

    return f


def clip_in_place(grad):
    grad[...] = grad.clip(-0.1, 0.1)


@pytest.mark.parametrize("outputs", [4, 5, 50])
@pytest.mark.parametrize("how", ["clipped", "by_c", "hook", "edit"])
def test_the_jacobian_does_not_depend_on_the_number_of_outputs(ops, how, outputs):
    hooks = {"hook": lambda grad: grad.clip(-0.1, 0.1), "edit": clip_in_place}
    f = hooked(hooks[how]) if how in hooks else getattr(ops, how)
    found = gs.jacobian(lambda x: f(x * np.ones(outputs)))(np.array([1.0]))
    assert_allclose(found, np.full((outputs, 1), 0.1))


@pytest.mark.parametrize("name", [*NONLINEAR, "by_entry", "by_c"])
def test_forward_mode_is_refused_and_names_the_node(ops, name):
    node = getattr(ops, name)(leaf(POINT)).grad_fn.name()
    with pytest.raises(gs.GradError, match=f"{node}, which is not linear"):
        gs.jvp(lambda x: gs.sin(getattr(ops, name)(x)), POINT, POINT)


@pytest.mark.parametrize(
    "hook",
    [
        lambda grad: grad.clip(-0.1, 0.1),
        lambda grad: grad * 100 / grad.norm() if grad.norm() > 100 else None,
        lambda grad: 2 * grad.numpy(),
        clip_in_place,
    ],
)
def test_forward_mode_is_refused_through_such_a_hook(hook):
    with pytest.raises(gs.GradError, match="no forward mode through a hook"):
        gs.jvp(hooked(hook), POINT, POINT)


@pytest.mark.parametrize("every", [None, 2])
def test_it_is_refused_inside_a_loop(ops, every):
    def f(x):
        body = lambda i, x: (i + 1, ops.clipped(x))  # noqa: E731
        return gs.while_loop(lambda i, x: i < 3, body, (0, x), checkpoint_every=every)[1]

    with pytest.raises(gs.GradError, match="not linear"):
        gs.jvp(f, POINT, POINT)


@pytest.mark.parametrize(
    ("hook", "slope"), [(lambda g: -2 * g, -2), (lambda g: None, 1), (gs.zeros_like, 0)]
)
def test_a_linear_hook_is_transposed(hook, slope):
    assert_allclose(gs.jvp(hooked(hook), POINT, POINT)[1].numpy(), slope * POINT)


def test_a_rule_that_treats_zero_apart_is_still_linear(ops):
    assert_allclose(gs.jvp(ops.masked, POINT, np.ones(3))[1].numpy(), 1 / POINT)


def test_rounding_is_not_taken_for_a_curve(ops):
    x = np.array([[1, 1.5], [-3, 7]], np.float32)  # of two numbers, the result is always -1 and 1
    assert_allclose(gs.jvp(ops.normalised, x, x[::-1])[1].numpy(), 0, atol=1e-5)


def test_an_op_off_the_path_of_the_tangent_does_not_matter(ops):
    weight = leaf(POINT)
    assert_allclose(gs.jvp(lambda x: x * ops.clipped(weight), POINT, np.ones(3))[1].numpy(), POINT)


def test_print_shows_no_gradient_in_forward_mode(capsys):
    gs.jvp(gs.Print, POINT, POINT)
    gs.jacobian(lambda x: gs.Print(x * np.ones(9)))(np.array([1.0]))
    printed = capsys.readouterr().out
    assert printed.count("Variable") == 2 and "@GRAD" not in printed
