"""backward, grad, hooks and retain_grad."""

import itertools

import numpy as np
import pytest

import gradsmith as gs
from support.tensors import leaf


def test_gradients_add_up_over_paths_and_calls():
    x = leaf([1, 2])
    y = x * x
    loss = (y * x + y).sum()
    loss.backward(retain_graph=True)
    assert x.grad.tolist() == [5, 16]
    loss.backward()
    assert x.grad.tolist() == [10, 32]
    assert (y.grad, x.grad.requires_grad) == (None, False)
    x.grad = None
    x.backward([3, 4])
    assert x.grad.tolist() == [3, 4]


def test_a_deep_graph_is_run_and_freed_without_recursion():
    y = x = leaf(0)
    for _ in range(30_000):
        y = y + x
    y.backward()
    del y
    assert x.grad.item() == 30_001


def test_a_shared_node_runs_once():
    y = x = leaf(1)
    for _ in range(100):
        y = y + y
    y.backward()
    assert x.grad.item() == 2.0**100


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: (leaf([1, 2]) * 2).backward(), gs.GradError, r"shape \(2,\)"),
        (lambda: (leaf([1, 2]) * 2).backward([1, 2, 3]), ValueError, r"\(2,\).*\(3,\)"),
        (lambda: gs.tensor(1.0).backward(), gs.GradError, "does not require"),
        (lambda: gs.grad(leaf(1) * 2, leaf(1)), gs.GradError, "allow_unused"),
        (lambda: gs.grad(leaf(1) * 2, gs.tensor(1.0)), gs.GradError, "input 0"),
        (lambda: gs.grad([leaf(1)], [leaf(1)], [1, 1]), ValueError, "2 grad_outputs"),
        (lambda: gs.tensor([1], requires_grad=True), TypeError, "int64"),
    ],
)
def test_misuse_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_grad_returns_a_tuple_and_changes_no_tensor():
    x, unused = leaf([1, 2]), leaf(0)
    y = x * 3
    y.retain_grad()
    found = gs.grad([y * y, y], [x, y, unused], [[1, 1], [0, 10]], allow_unused=True)
    assert isinstance(found, tuple)
    assert (found[0].tolist(), found[1].tolist(), found[2]) == ([18, 66], [6, 22], None)
    assert x.grad is y.grad is None


def test_grad_leaves_the_rest_of_the_graph_usable():
    x = leaf(0)
    y = gs.exp(x)
    assert gs.grad(y * y, y)[0].item() == 2
    y.backward()
    assert x.grad.item() == 1


def test_hooks_run_once_in_order_on_the_summed_gradient():
    x, seen = leaf([1, 2]), []
    y = x * 2
    y.register_hook(lambda grad: seen.append(grad.tolist()))
    y.register_hook(lambda grad: grad * 10)
    y.register_hook(lambda grad: grad * 0).remove()
    y.register_hook(lambda grad: seen.append(grad.tolist()))
    x.register_hook(lambda grad: grad + 1)
    y.retain_grad()
    (y * 3 + y).sum().backward()
    assert seen == [[4, 4], [40, 40]]
    assert (y.grad.tolist(), x.grad.tolist()) == ([40, 40], [81, 81])


def test_a_hook_belongs_to_one_output():
    x = leaf([1, 2, 3])
    first, second, _ = gs.unstack(x)
    second.register_hook(lambda grad: grad * 5)
    (first + second).backward()
    assert x.grad.tolist() == [1, 5, 0]


def test_a_failing_hook_leaves_grad_mode_as_it_was():
    x = leaf([1, 2])
    x.register_hook(lambda grad: grad[:1])
    with pytest.raises(ValueError, match=r"hook.*\(2,\)"):
        x.sum().backward()
    assert gs.is_grad_enabled()


def test_a_hook_may_run_another_backward_pass():
    x, other = leaf(1), leaf(3)
    square, y = other * other, x * 2
    y.register_hook(lambda grad: square.backward())
    y.backward()
    assert (x.grad.item(), other.grad.item()) == (2, 6)


@pytest.mark.parametrize("through_grad", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x + y,
        lambda x, y: (x + y) * 2,
        lambda x, y: gs.stack([x, y]).sum(0),
        lambda x, y: x.copy() + y.reshape(2),
        lambda x, y: gs.broadcast_to(x.sum() + y.sum(), 2),
    ],
)
def test_gradients_share_memory_with_nothing(function, through_grad):
    x, y, seed = leaf([1, 2]), leaf([3, 4]), gs.tensor([1.0, 1.0])
    out = function(x, y)
    if through_grad:
        gradients = gs.grad(out, [x, y, out], seed)
    else:
        out.retain_grad()
        out.backward(seed)
        gradients = x.grad, y.grad, out.grad
    for a, b in itertools.combinations([*gradients, seed, x, y, out], 2):
        assert not np.shares_memory(a.numpy(), b.numpy())
    for gradient in gradients:
        second = gradient[1].item()
        gradient[0] = -1
        assert gradient.tolist() == [-1, second]


def test_a_gradient_that_a_hook_keeps_is_not_the_leafs():
    x, kept = leaf([1, 2]), []
    x.register_hook(kept.append)
    (x * 2).sum().backward()
    x.grad.zero_()
    assert kept[0].tolist() == [2, 2]
