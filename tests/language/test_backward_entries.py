"""Backward entries with each kind of body, and chains of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs

# Each op is x**2 * sin(y), under every pairing of forward and backward body.
FORWARDS = {
    "formula": "formula: x * x * sin(y)",
    "invoke": "invoke: x * x * sin(y)",
    "c": "layout: (), () -> ()\n  c: out[0] = x[0] * x[0] * sin(y[0]);",
    "kernel": "kernel: {func: wave}",
}
GRADIENTS = "|\n    x_grad = 2 * x * sin(y) * out_grad\n    y_grad = x * x * cos(y) * out_grad"
BACKWARDS = {
    "formula": f"formula: {GRADIENTS}",
    "invoke": f"invoke: {GRADIENTS}",
    "c": """layout: (), (), () -> (), ()
  c: |
    *x_grad = 2 * *x * sin(*y) * *out_grad;
    *y_grad = *x * *x * cos(*y) * *out_grad;""",
    "kernel": "kernel: {func: wave_grad}",
}
PAIR = """
- op: {name}
  args: (Tensor x, Tensor y)
  dtypes: [float64]
  {forward}
  backward: {name}_grad

- backward_op: {name}_grad
  forward: {name} (Tensor x, Tensor y) -> Tensor(out)
  args: (Tensor x, Tensor y, Tensor out_grad)
  output: Tensor(x_grad), Tensor(y_grad)
  {backward}
"""

CHAINS = """
- op: quartic
  args: (Tensor x)
  dtypes: [float64]
  layout: () -> ()
  c: out[0] = pow(x[0], 4);
  backward: quartic_grad

- backward_op: quartic_grad
  forward: quartic (Tensor x) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  layout: (), () -> ()
  c: x_grad[0] = 4 * pow(x[0], 3) * out_grad[0];
  backward: quartic_double_grad

- backward_op: quartic_double_grad
  forward: quartic_grad (Tensor x, Tensor g) -> Tensor(dx)
  args: (Tensor x, Tensor g, Tensor dx_grad)
  output: Tensor(x_grad), Tensor(g_grad)
  invoke: 12 * x * x * g * dx_grad, quartic_grad(x, dx_grad)
  backward: quartic_triple_grad

- backward_op: quartic_triple_grad
  forward: quartic_double_grad (Tensor x, Tensor g, Tensor h) -> Tensor(a), Tensor(b)
  args: (Tensor x, Tensor g, Tensor h, Tensor a_grad, Tensor b_grad)
  output: Tensor(h_grad), Tensor(x_grad), Tensor(g_grad)
  formula: |
    x_grad = (24 * x * g * a_grad + 12 * x * x * b_grad) * h
    g_grad = 12 * x * x * h * a_grad
    h_grad = 12 * x * x * g * a_grad + 4 * x**3 * b_grad

- op: turn
  args: (Tensor x)
  output: Tensor(s), Tensor(c)
  invoke: sin(x), cos(x)
  backward: turn_grad

- backward_op: turn_grad
  forward: turn (Tensor angle) -> Tensor(sine), Tensor(cosine)
  args: (Tensor cosine_grad, Tensor cosine, Tensor sine, Tensor sine_grad)
  output: Tensor(angle_grad)
  invoke: sine_grad * cosine - cosine_grad * sine

- op: fan
  args: (Tensor x, int n)
  output: Tensor[](copies), Tensor(first), Tensor(last)
  kernel: {func: fan}
  backward: fan_grad

- backward_op: fan_grad
  forward: fan (Tensor x, int n) -> Tensor[](copies), Tensor(first), Tensor(last)
  args: (Tensor[] copies_grad, Tensor first_grad, Tensor last_grad, Tensor last)
  output: Tensor(x_grad)
  optional: last_grad
  kernel: {func: fan_grad}

- op: biased
  args: (Tensor x, Tensor bias = None)
  dtypes: [float64]
  invoke: x * x if bias is None else x * x + bias
  backward: biased_grad

- backward_op: biased_grad
  forward: biased (Tensor x, Tensor bias) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad), Tensor(bias_grad)
  invoke: 2 * x * out_grad, out_grad
"""


@pytest.fixture(scope="module")
def ops():
    pairs = [
        PAIR.format(name=f"{f}_{b}", forward=FORWARDS[f], backward=BACKWARDS[b])
        for f in FORWARDS
        for b in BACKWARDS
    ]
    made = gs.define_ops("".join(pairs) + CHAINS)
    made.bind_kernel("wave", lambda x, y: x * x * np.sin(y))
    made.bind_kernel("wave_grad", lambda x, y, g: (2 * x * np.sin(y) * g, x * x * np.cos(y) * g))
    made.bind_kernel("fan", lambda x, n: ([x] * n, x, x))
    return made


def leaves(*shapes):
    random = np.random.default_rng(2)
    return [gs.tensor(random.normal(size=shape), requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("backward", BACKWARDS)
@pytest.mark.parametrize("forward", FORWARDS)
def test_any_body_may_have_any_backward(ops, forward, backward):
    op, (x, y) = getattr(ops, f"{forward}_{backward}"), leaves((2, 1), (3,))
    out = op(x, y)
    assert_allclose(out.numpy(), x.numpy() ** 2 * np.sin(y.numpy()))
    assert out.grad_fn.name() == f"GradNode{forward.title()}{backward.title()}Mid"
    assert out.grad_fn.tensor_wrapper_names == ("x", "y")
    assert gs.gradcheck(op, [x, y])
    assert gs.gradcheck(op, [x.detach(), y])
    assert gs.gradcheck(op, [x, 0.5])
    if backward in ("formula", "invoke"):
        assert gs.gradgradcheck(op, [x, y])
    else:
        with pytest.raises(gs.GradError, match=f"{forward}_{backward}_grad has no derivative"):
            gs.gradgradcheck(op, [x, y])


def test_a_chain_that_ends_in_a_formula_has_every_order(ops):
    x = gs.tensor(2.0, requires_grad=True)
    derivatives = [ops.quartic(x)]
    for _ in range(4):
        derivatives += gs.grad(derivatives[-1], x, create_graph=True)
    assert [d.item() for d in derivatives] == [16, 32, 48, 48, 24]
    assert [d.grad_fn.name() for d in derivatives[:3]] == [
        "GradNodeQuarticMid",
        "GradNodeQuarticGradMid",
        "GradNodeQuarticDoubleGradMid",
    ]


def test_a_chain_inside_a_larger_function(ops):
    def f(x):
        return ops.quartic(ops.quartic(x))

    for order, expected in enumerate([16, 16 * 15, 16 * 15 * 14, 16 * 15 * 14 * 13], 1):
        f = gs.jacobian(f)
        assert_allclose(f(1.1), expected * 1.1 ** (16 - order))


def test_renamed_outputs_match_by_position_at_every_order(ops):
    def f(x):
        return ops.turn(x)[0]

    assert ops.nodes.GradNodeTurnMid.tensor_wrapper_names == ("cosine", "sine")
    for order in range(1, 5):
        f = gs.jacobian(f)
        assert_allclose(f(0.3), np.sin(0.3 + order * np.pi / 2))


def test_outputs_without_a_gradient_get_zeros_unless_optional(ops):
    seen = []
    ops.bind_kernel("fan_grad", lambda *given: seen.extend(given) or given[0][1])
    x = gs.tensor([1, 2], gs.float32, requires_grad=True)
    ops.fan(x, 3)[0][1].backward(np.float32([3, 4]))
    copies_grad, first_grad, last_grad, last = seen
    assert_array_equal(np.array(copies_grad), np.float32([[0, 0], [3, 4], [0, 0]]), strict=True)
    assert_array_equal(first_grad, np.float32([0, 0]), strict=True)
    assert last_grad is None
    assert_array_equal(last, [1, 2])


@pytest.mark.parametrize("n", [0, 2])
def test_outputs_after_a_list_keep_their_places(ops, n):
    ops.bind_kernel("fan_grad", lambda copies, first, last, _: sum(copies) + first + 10 * last)
    (x,) = leaves((2,))
    copies, first, last = ops.fan(x, n)
    (sum(copies) + 2 * first + 3 * last).sum().backward()
    assert_array_equal(x.grad, [n + 32] * 2)


def test_outputs_that_a_kernel_returns_twice_do_not_share_memory(ops):
    x = gs.tensor([1.0])
    copies, first, last = ops.fan(x, 2)
    copies[0].add_(1)
    first.add_(2)
    assert [t.item() for t in (x, *copies, first, last)] == [1, 2, 1, 3, 1]


def test_an_optional_input(ops):
    assert gs.gradcheck(ops.biased, leaves((2, 3)))
    assert gs.gradgradcheck(ops.biased, leaves((2, 3), (3,)))


def test_a_gradient_that_is_passed_through_is_not_shared_with_the_seed(ops):
    (x, bias), seed = leaves((2,), (2,)), gs.tensor([1.0, 1.0])
    ops.biased(x, bias).backward(seed)
    bias.grad.add_(1)
    assert_array_equal(seed, [1, 1])


def test_a_gradient_of_the_wrong_shape_is_refused(ops):
    ops.bind_kernel("fan_grad", lambda *given: np.ones(3))
    with pytest.raises(gs.GradError, match=r"fan_grad gave .* \(3,\) for 'x', which has \(2,\)"):
        ops.fan(*leaves((2,)), 1)[1].sum().backward()


def test_a_backward_kernel_cannot_overwrite_a_gradient_that_others_share(ops):
    ops.bind_kernel("fan_grad", lambda copies, first, *rest: np.multiply(first, 2, out=first))
    (x,) = leaves((2,))
    with pytest.raises(ValueError, match="read-only"):
        ((x + ops.fan(x, 1)[1]) * x).sum().backward()


def test_a_changed_output_is_caught(ops):
    sine, cosine = ops.turn(*leaves((2,)))
    cosine.add_(1)
    with pytest.raises(gs.GradError, match=r"GradNodeTurnMid.*cosine|cosine.*GradNodeTurnMid"):
        sine.sum().backward()
