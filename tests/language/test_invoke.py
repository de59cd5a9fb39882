"""Ops that are compositions of other ops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs

DEFINITIONS = """
- op: affine
  args: (Tensor x, Tensor w, Tensor b)
  invoke: add(matmul(x, w), b)

- op: layer
  args: (Tensor x, Tensor w, Tensor b, float gain = 2)
  invoke: cube(affine(x, w, b=b), by=gain)

- op: cube
  args: (Tensor x, float by = 1)
  dtypes: [float64]
  formula: by * x**3

- op: moments
  args: (Tensor x, int axis = -1)
  output: Tensor(center), Tensor(spread)
  invoke: |
    center = mean(x, axis, keepdims=True)
    x = x - center  # an argument may be assigned to
    x = x * x
    spread = sqrt(mean(x, axis))

- op: ratio
  args: (Tensor x)
  invoke: |
    a, b = moments(x)
    a, b = b, a
    out = squeeze(b, -1) / a

- op: shifted
  args: (Tensor x, Tensor by = None, bool flip = false)
  invoke: (-x if flip else x) + (0 if by is None else by)

- op: ends
  args: (Tensor[] xs)
  output: Tensor[](out)
  invoke: "[xs[-1] * 2, xs[0][::-1]]"

- op: tanh
  args: (Tensor x)
  invoke: x + 100

- op: uses_own_tanh
  args: (Tensor x)
  invoke: tanh(x)

- op: half_impl
  args: (Tensor x)
  invoke: x / 2

- {op: half, args: (Tensor x), invoke: half_impl(x)}
- {op: outside, args: "(Tensor x, int k)", invoke: "outside_impl(k, x)"}
- {op: counted, args: (Tensor x), output: Tensor<int64>(out), invoke: floor(x)}
- {op: floored, args: (Tensor x), output: Tensor<int64>(out), kernel: {func: "numpy:floor"}}
- {op: held, args: (Tensor x), invoke: x * detach(x)}
- {op: doubled, args: (Tensor x), invoke: x + x, inplace: (x -> out)}

- op: log_sum
  args: (Tensor x)
  output: Tensor(out), Tensor(weights)
  intermediate: weights
  invoke: |
    out = log(sum(exp(x)))
    weights = exp(x - out)
  backward: log_sum_grad

- backward_op: log_sum_grad
  forward: log_sum (Tensor x) -> Tensor(out), Tensor(weights)
  args: (Tensor weights, Tensor out_grad, Tensor weights_grad)
  output: Tensor(x_grad)
  invoke: weights * (out_grad + weights_grad - sum(weights * weights_grad))

- op: reverse_gradient
  args: (Tensor x)
  invoke: x
  backward: reverse_gradient_grad

- backward_op: reverse_gradient_grad
  forward: reverse_gradient (Tensor x) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  invoke: -out_grad

- op: awkward
  args: (Tensor self, Tensor grads, Tensor wanted, float lambda = 2, int sum = 3)
  invoke: self * grads * wanted * lambda * sum
  backward: awkward_grad

- backward_op: awkward_grad
  forward: awkward (Tensor self, Tensor grads, Tensor wanted, float lambda, int sum) -> Tensor(out)
  args: (Tensor self, Tensor grads, Tensor wanted, Tensor out_grad, float lambda, int sum)
  output: Tensor(self_grad), Tensor(grads_grad), Tensor(wanted_grad)
  invoke: |
    multiply = multiply(out_grad, lambda * sum)
    self_grad = multiply * grads * wanted
    grads_grad = multiply(multiply, self * wanted)
    wanted_grad = multiply * self * grads
"""


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(DEFINITIONS)


def leaves(*shapes):
    random = np.random.default_rng(1)
    return [gs.tensor(random.normal(size=shape), requires_grad=True) for shape in shapes]


def test_without_a_backward_the_result_carries_the_last_ops_node(ops):
    inputs = leaves((2, 3), (3, 2), (2,))
    x, w, b = (tensor.numpy() for tensor in inputs)
    assert_allclose(ops.layer(*inputs).numpy(), 2 * (x @ w + b) ** 3)
    assert ops.affine(*inputs).grad_fn.name() == "GradNodeAddMid"
    assert ops.layer(*inputs).grad_fn.name() == "GradNodeCubeMid"
    assert not hasattr(ops.nodes, "GradNodeAffineMid")
    assert gs.gradcheck(ops.layer, inputs)
    assert gs.gradgradcheck(ops.layer, inputs)


def test_assignments_run_in_order(ops):
    (x,) = leaves((2, 4))
    center, spread = ops.moments(x, axis=0)
    assert_allclose(center.numpy(), x.numpy().mean(0, keepdims=True))
    assert_allclose(spread.numpy(), x.numpy().std(0))
    assert_allclose(ops.ratio(x).numpy(), x.numpy().mean(1) / x.numpy().std(1))
    assert gs.gradgradcheck(ops.ratio, x)


def test_attributes_and_absent_tensors_choose_a_branch(ops):
    assert [ops.shifted(2.0).item(), ops.shifted(2.0, 10.0, flip=True).item()] == [2, 8]


def test_a_python_number_does_not_widen_a_tensor(ops):
    assert ops.shifted(np.float32([2]), 10.0).dtype == gs.float32


def test_lists_in_and_out(ops):
    assert [x.tolist() for x in ops.ends([[1.0, 2.0], np.array([3.0])])] == [[6], [2, 1]]
    assert gs.gradcheck(ops.ends, [leaves((2,), (1,), (3,))])


def test_an_own_op_hides_a_standard_one(ops):
    assert ops.uses_own_tanh(1.0).item() == 101


def test_impl_means_a_kernel_unless_it_is_an_own_op(ops):
    assert ops.half(3.0).item() == 1.5
    with pytest.raises(gs.UnboundKernelError, match="outside_impl"):
        ops.outside(2.0, 3)
    ops.bind_kernel("outside_impl", lambda k, x: k**x)
    assert ops.outside(2.0, 3).item() == 9


@pytest.mark.parametrize("op", ["counted", "floored"])
def test_a_fixed_output_dtype_holds(ops, op):
    assert_array_equal(getattr(ops, op)([2.5]).numpy(), np.int64([2]), strict=True)


def test_detach(ops):
    assert gs.jacobian(ops.held)(3.0) == 3


def test_in_place(ops):
    (x,) = leaves((2,))
    y = x * x
    assert ops.doubled_(y) is y
    assert_allclose(gs.grad(y.sum(), x)[0], 4 * x.numpy())


def test_with_a_backward_the_op_is_one_node(ops):
    (x,) = leaves((4,))
    out = ops.log_sum(x)
    assert out.grad_fn.name() == "GradNodeLogSumMid"
    assert list(out.grad_fn.tensor_wrappers) == ["weights"]
    assert [node.name() for node, _ in out.grad_fn.next_functions] == ["GradNodeAccumulation"]
    assert gs.gradcheck(ops.log_sum, x)


def test_a_second_derivative_flows_through_an_intermediate_output(ops):
    x = np.array([0.5, -1.0, 2.0])
    p = np.exp(x) / np.exp(x).sum()
    assert_allclose(gs.hessian(ops.log_sum)(x), np.diag(p) - np.outer(p, p))


def test_returning_an_input_does_not_take_over_its_history(ops):
    (x,) = leaves((2,))
    y = ops.reverse_gradient(x)
    assert x.is_leaf
    (y + 3 * x).sum().backward()
    assert_array_equal(x.grad, [2, 2])


def test_the_authors_names_do_not_clash_with_generated_ones(ops):
    assert ops.awkward(1.0, 2.0, 5.0, lambda_=7).item() == 210
    assert gs.gradcheck(ops.awkward, leaves((2,), (2,), ()))


@pytest.mark.parametrize(
    ("body", "at", "message"),
    [
        ("matmull(x, x)", "matmull", "Did you mean 'matmul'"),
        ("add(x, z)", "z)", "unknown name 'z'"),
        ("exp(x, x + 1)", "x + 1", "too many arguments for exp"),
        ("exp(add(x))", "add", "add also needs"),
        ("sum(x, axes=0)", "axes", "cannot take axes"),
        ("sum(x, 0, axis=0)", "axis", "cannot take axis"),
        ("exp(x), exp(x)", "exp", "2 results"),
        ("a, out = exp(x)", "exp", "1 result"),
        ("a = exp(x)", "a =", "'out' is never set"),
        ("out = exp(out)", "out)", "unknown name 'out'"),
        ("exp(other_impl(x))", "other_impl", "unknown op 'other_impl'"),
        ("other_impl(x + 1)", "x + 1", "only arguments"),
        ("x.numpy()", "x.numpy", "only ops can be called"),
        ("x ^ 2", "^", "not a power"),
    ],
)
def test_a_fault_is_reported_where_it_is(body, at, message):
    with pytest.raises(gs.DefinitionError) as caught:
        gs.define_ops(f"- op: f\n  args: (Tensor x)\n  invoke: |\n    {body}\n")
    (problem,) = caught.value.problems
    assert message in str(problem)
    assert (problem.place.line, problem.place.column) == (4, 5 + body.index(at))


@pytest.mark.parametrize("names", ["a", "ab", "abc"])
def test_a_cycle_is_reported_once_with_its_path(names):
    calls = dict(zip(names, names[1:] + names[0], strict=True))
    text = "".join(
        f"- {{op: {f}, args: (Tensor x), invoke: exp({g}(x))}}\n" for f, g in calls.items()
    )
    with pytest.raises(gs.DefinitionError, match="cycle") as caught:
        gs.define_ops(text + "- {op: outside, args: (Tensor x), invoke: a(x)}")
    (problem,) = caught.value.problems
    for caller, callee in calls.items():
        assert f"{caller} -> {callee}" in problem.message


def test_an_edit_in_place_runs_though_nothing_reads_its_result():
    ops = gs.define_ops("""
- op: counted
  args: (Tensor x, Tensor calls)
  invoke: |
    unread = add_(calls, 1)
    out = 2 * x
""")
    calls = gs.zeros(())
    assert ops.counted(3.0, calls).item() == 6
    assert calls.item() == 1
