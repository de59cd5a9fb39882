"""Memory that reaches the graph twice must never be edited as if it were owned."""

import pytest

import gradsmith as gs


@pytest.fixture(scope="module")
def ops():
    package = gs.define_ops("""
    - op: total
      args: (Tensor[] x)
      kernel: {func: total}
      backward: total_grad

    - backward_op: total_grad
      forward: total (Tensor[] x) -> Tensor(out)
      args: (Tensor[] x, Tensor out_grad)
      output: Tensor[](x_grad)
      kernel: {func: total_grad}

    - op: reverse_gradient
      args: (Tensor x)
      kernel: {func: "numpy:asarray"}
      view: (x -> out)
      surrogate: true
      backward: reverse_gradient_grad

    - backward_op: reverse_gradient_grad
      forward: reverse_gradient (Tensor x) -> Tensor(out)
      args: (Tensor out_grad)
      output: Tensor(x_grad)
      invoke: -out_grad
    """)

    def views_of_one_array(x, out_grad):
        shared = out_grad.copy()
        return [shared.reshape(item.shape) for item in x]

    package.bind_kernel("total", sum)
    package.bind_kernel("total_grad", views_of_one_array)
    return package


def leaf():
    return gs.ones(2, requires_grad=True)


def test_items_of_a_list_result_that_overlap_are_copied(ops):
    x, y = leaf(), leaf()
    ((x * 3).sum() + (y * 5).sum() + ops.total([x, y]).sum()).backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([4, 4], [6, 6])


def test_a_surrogate_view_keeps_its_gradient_when_the_source_is_edited(ops):
    x = leaf()
    source = x * 1
    reversed_ = ops.reverse_gradient(source)
    source *= 2
    reversed_.sum().backward()
    assert (reversed_.tolist(), x.grad.tolist()) == ([1, 1], [-1, -1])


def test_a_hook_that_edits_its_gradient_changes_no_other():
    x, y, seed = leaf(), leaf(), gs.ones(2)
    x.register_hook(lambda grad: grad.mul_(2))
    (x + y).backward(seed)
    assert (x.grad.tolist(), y.grad.tolist(), seed.tolist()) == ([2, 2], [1, 1], [1, 1])
