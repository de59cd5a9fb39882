"""Ops whose body is a Python kernel, with their backward entries; matmul is one."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gradsmith as gs
from support.tensors import leaf, linear_gradient

DEFINITIONS = """
    - op: weigh
      args: (Tensor x, Tensor w, float gain = 1)
      kernel: {func: weigh, param: [gain, x, w]}
      inplace: (x -> out)
      backward: weigh_grad
    - backward_op: weigh_grad
      forward: weigh (Tensor a, Tensor b, float k) -> Tensor(result)
      args: (Tensor a, Tensor b, Tensor result_grad, float k)
      output: Tensor(a_grad), Tensor(b_grad)
      kernel: {func: weigh_grad}

    - op: head
      args: (Tensor x, int[] lengths = {1})
      kernel: {func: head}
      view: (x -> out)
      backward: head_grad
    - backward_op: head_grad
      forward: head (Tensor x, int[] lengths) -> Tensor(out)
      args: (Tensor x, Tensor out_grad)
      output: Tensor(x_grad)
      no_need_buffer: x
      kernel: {func: head_grad}

    - op: parts
      args: (Tensor x)
      output: Tensor(fraction), Tensor(whole)
      kernel: {func: "numpy:modf"}
      backward: parts_grad
    - backward_op: parts_grad
      forward: parts (Tensor x) -> Tensor(fraction), Tensor(whole)
      args: (Tensor fraction_grad, Tensor whole_grad)
      output: Tensor(x_grad)
      kernel: {func: "numpy:subtract"}

    - op: opaque
      args: (Tensor x)
      kernel: {func: opaque}
    - op: lost
      args: (Tensor x)
      kernel: {func: "numpy:no_such_function"}
"""


@pytest.fixture(scope="module")
def ops():
    ops = gs.define_ops(DEFINITIONS)
    ops.bind_kernel("head", lambda x, lengths: x[tuple(map(slice, lengths))])
    ops.bind_kernel("head_grad", lambda x, grad: np.pad(grad, (0, x.size - grad.size)))
    return ops


@pytest.fixture
def weigh(ops):
    ops.bind_kernel("weigh", lambda gain, x, w: gain * x * w)
    ops.bind_kernel("weigh_grad", lambda a, b, grad, k: (grad * k * b, grad * k * a))
    return ops.weigh


@pytest.mark.parametrize(
    ("left", "right"),
    [
        *(((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 2)), ((2, 3), (3, 4)), ((2, 2, 3), (3, 4))),
        *(((3,), (2, 3, 4)), ((2, 4, 3), (3,)), ((2, 3), (2, 3, 1)), ((2, 1, 2, 3), (3, 3, 2))),
        *(((2, 0), (0, 3)), ((0, 3), (3, 2)), ((0, 2, 3), (3, 2)), ((2, 2, 0), (0, 2))),
    ],
)
def test_matmul(left, right):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-5, 5, shape).astype(float) for shape in (left, right))
    weights = rng.integers(1, 9, np.shape(a @ b))
    x, y = leaf(a), leaf(b)
    out = x @ y
    out.backward(weights)
    assert_array_equal(out.numpy(), a @ b, strict=True)
    by_a = linear_gradient(lambda a: np.sum(a @ b * weights), a)
    by_b = linear_gradient(lambda b: np.sum(a @ b * weights), b)
    assert_array_equal(x.grad.numpy(), by_a, strict=True)
    assert_array_equal(y.grad.numpy(), by_b, strict=True)


def test_a_backward_entry_matches_arguments_by_position(weigh):
    x, w = leaf([1, 2]), leaf(3)
    out = weigh(x, w, gain=2)
    assert (out.tolist(), out.grad_fn.name()) == ([6, 12], "GradNodeWeighMid")
    assert len(out.grad_fn.tensor_wrappers) == 2
    out.sum().backward()
    assert (x.grad.tolist(), w.grad.tolist()) == ([6, 6], 6)


def test_the_in_place_form_wraps_the_old_values(ops, weigh):
    x, w = leaf([1, 2]), leaf([3, 4])
    target = x + 0
    assert ops.weigh_(target, w) is target
    target.sum().backward()
    assert (target.tolist(), x.grad.tolist(), w.grad.tolist()) == ([3, 8], [3, 4], [1, 2])


def test_a_gradient_of_the_wrong_shape_names_the_op(ops, weigh):
    ops.bind_kernel("weigh_grad", lambda a, b, grad, k: (np.ones(3), grad))
    with pytest.raises((ValueError, gs.GradError), match=r"(?i)weigh.*\(3,\)"):
        weigh(leaf([1, 2]), leaf([3, 4])).sum().backward()


def test_a_view_shares_memory_and_history(ops):
    x = leaf([1, 2, 3])
    base = x + 0
    ops.head(base, [2]).mul_(5)
    base.sum().backward()
    assert (base.tolist(), x.grad.tolist()) == ([5, 10, 3], [5, 5, 1])


def test_no_need_buffer_keeps_only_the_shape(ops):
    x = leaf([1, 2, 3])
    out = ops.head(x)
    assert out.grad_fn.tensor_wrappers["x"].nbytes == 0
    with gs.no_grad():
        x.zero_()
    out.backward([7])
    assert x.grad.tolist() == [7, 0, 0]


def test_an_unused_output_gets_a_gradient_of_zeros(ops):
    x = leaf([1.5, 2.25])
    fraction, whole = ops.parts(x)
    whole.sum().backward()
    assert (fraction.tolist(), x.grad.tolist()) == ([0.5, 0.25], [-1, -1])


@pytest.mark.parametrize("kernel", [lambda x: x, lambda x: x[::-1]])
def test_an_output_not_declared_a_view_is_not_one(ops, kernel):
    ops.bind_kernel("opaque", kernel)
    x = gs.tensor([1.0, 2.0])
    ops.opaque(x).zero_()
    assert x.tolist() == [1, 2]


def test_a_missing_derivative_is_an_error_and_not_zero(ops):
    ops.bind_kernel("opaque", np.negative)
    with pytest.raises(gs.GradError, match="opaque has no derivative"):
        ops.opaque(leaf(1)).backward()


def test_each_package_binds_its_own_kernels(weigh):
    with pytest.raises(gs.UnboundKernelError, match=r"bind_kernel\('weigh'"):
        gs.define_ops(DEFINITIONS).weigh(1.0, 2.0)


def test_kernel_mistakes_are_named(ops):
    with pytest.raises(ValueError, match="did you mean 'weigh'"):
        ops.bind_kernel("wiegh", print)
    with pytest.raises(ImportError, match=r"lost.*numpy:no_such_function"):
        ops.lost(1.0)
    ops.bind_kernel("opaque", lambda x: None)
    with pytest.raises(TypeError, match=r"opaque.*None"):
        ops.opaque(1.0)
