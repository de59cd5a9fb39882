"""What a node is called, what it wraps, and when it lets go."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest

import gradsmith as gs
from support.tensors import leaf


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops("""
        - op: snake
          args: (Tensor x, Tensor alpha)
          dtypes: [float64]
          formula: x + sin(alpha * x)**2 / alpha
        - op: scale_by_gain
          args: (Tensor x, float gain = 2)
          dtypes: [float64]
          formula: 3 * x * gain
    """)


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def memory_of(tensor):
    return weakref.ref(tensor.numpy().base.obj)


def test_a_node_describes_itself(ops):
    x = leaf([1, 2])
    y = ops.snake(x, 0.5)
    node = y.grad_fn
    assert type(node) is ops.nodes.GradNodeSnakeMid
    assert isinstance(node, gs.GradNode)
    assert node.name() == "GradNodeSnakeMid"
    assert type(node).tensor_wrapper_names == ("x", "alpha")
    assert [type(wrapper) for wrapper in node.tensor_wrappers.values()] == [gs.TensorWrapper] * 2
    (accumulation, output), absent = node.next_functions
    assert (type(accumulation), output, absent) == (gs.GradNodeAccumulation, 0, (None, 0))
    assert not hasattr(node, "__dict__")
    assert not node.is_tensor_wrappers_cleared
    y.sum().backward()
    assert node.is_tensor_wrappers_cleared
    assert node.tensor_wrappers == {}
    np.testing.assert_allclose(x.grad, 1 + np.sin([1, 2]))


def test_names_are_camel_case(ops):
    assert ops.scale_by_gain(leaf(1)).grad_fn.name() == "GradNodeScaleByGainMid"


def test_next_functions_lead_to_the_producers():
    x = leaf([1, 2])
    y, (_, second) = gs.exp(x), gs.unstack(x)
    assert (y * second).grad_fn.next_functions == ((y.grad_fn, 0), (second.grad_fn, 1))
    left, right = (x + x).grad_fn.next_functions
    assert left == right == y.grad_fn.next_functions[0]


def test_there_is_no_node_without_a_gradient():
    for result in (gs.exp([1.0]), leaf([1]) > 0, leaf([1]).detach(), leaf([1]).astype("int64")):
        assert (result.grad_fn, result.requires_grad) == (None, False)


@pytest.mark.parametrize(
    ("function", "held"),
    [
        (lambda x: x + x, set()),
        (lambda x: 1 - x, set()),
        (gs.sum, set()),
        (gs.mean, set()),
        (gs.exp, {"out"}),
        (gs.sqrt, {"out"}),
        (gs.sin, {"x"}),
        (lambda x: x * 3, {"y"}),
        (lambda x: 3 * x, {"x"}),
        (lambda x: x * x, {"x", "y"}),
        (lambda x: x / 3, {"y"}),
        (lambda x: gs.where(x > 1, x, 0), {"condition"}),
        (lambda x: x.reshape(2, 1), set()),
        (lambda x: x[1:], set()),
    ],
)
def test_only_what_the_gradient_reads_is_held(function, held):
    wrappers = function(leaf([1, 2])).grad_fn.tensor_wrappers
    assert {name for name, wrapper in wrappers.items() if wrapper.nbytes} == held


def test_a_linear_formula_can_wrap_nothing(ops):
    assert ops.nodes.GradNodeScaleByGainMid.tensor_wrapper_names == ()
    assert gs.nodes.GradNodeAddMid.tensor_wrapper_names == ()


@pytest.mark.usefixtures("no_collector")
class TestMemory:
    def test_a_wrapped_output_forms_no_cycle(self):
        y = gs.exp(leaf([1, 2]))
        memory, node = memory_of(y), weakref.ref(y.grad_fn)
        del y
        assert (memory(), node()) == (None, None)

    @pytest.mark.parametrize("retain_graph", [False, True])
    @pytest.mark.parametrize("use", [gs.sin, lambda h: h @ h, lambda h: gs.sin(h[::-1])])
    def test_backward_frees_what_was_wrapped(self, use, retain_graph):
        hidden = leaf([1, 2]) + 1
        memory, loss = memory_of(hidden), use(hidden).sum()
        del hidden
        assert memory() is not None
        loss.backward(retain_graph=retain_graph)
        assert (memory() is not None) == retain_graph

    def test_a_leaf_and_its_gradient_go_together(self):
        x = leaf([1, 2])
        hidden = x * x
        hidden.retain_grad()
        hidden.mul_(x)[0].backward()
        memories = [memory_of(tensor) for tensor in (x, x.grad, hidden, hidden.grad)]
        del x, hidden
        assert [memory() for memory in memories] == [None] * 4


def test_a_second_backward_names_the_node(ops):
    loss = ops.snake(leaf([1, 2]), 0.5).sum()
    loss.backward()
    with pytest.raises(gs.GradError, match=r"GradNodeSnakeMid.*retain_graph"):
        loss.backward()
    assert issubclass(gs.GradError, RuntimeError)


def test_a_second_backward_is_fine_when_nothing_was_wrapped():
    x = leaf([1, 2])
    loss = (x + 1).reshape(2, 1).sum()
    loss.backward()
    loss.backward()
    assert x.grad.tolist() == [2, 2]


def test_wrappers_can_be_cleared_by_hand():
    y = gs.sin(leaf(1))
    y.grad_fn.clear_tensor_wrappers()
    assert y.grad_fn.is_tensor_wrappers_cleared
    with pytest.raises(gs.GradError, match="GradNodeSinMid"):
        y.backward()


@pytest.mark.parametrize(
    "edit",
    [
        lambda t: t.add_(1),
        lambda t: t[1:].mul_(2),
        lambda t: t.detach().zero_(),
        lambda t: t.reshape(2, 1).__setitem__(0, 7),
    ],
)
@pytest.mark.parametrize(("name", "edits_output"), [("Sin", False), ("Exp", True)])
def test_an_edit_to_a_wrapped_tensor_names_the_node(name, edits_output, edit):
    x = leaf([1, 2]) + 0
    y = getattr(gs, name.lower())(x)
    edit(y if edits_output else x)
    wrapped = "out" if edits_output else "x"
    with pytest.raises(gs.GradError, match=rf"GradNode{name}Mid.*'{wrapped}'.*0.*version 1"):
        y.sum().backward()


def test_an_edit_to_a_tensor_that_is_not_wrapped_is_harmless():
    x = leaf([1, 2])
    hidden = x + 0
    y = hidden * 3
    hidden.zero_()
    y.sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_a_tensor_copies_the_array_that_it_came_from():
    array = np.array(3.0)
    x = leaf(array)
    y = x * x
    array[...] = 5
    y.backward()
    assert x.grad.item() == 6


@pytest.mark.parametrize("product", [gs.multiply, gs.matmul])
@pytest.mark.parametrize("lend", [lambda array: array, lambda array: array[:], gs.from_dlpack])
def test_a_callers_array_is_copied_when_wrapped(product, lend):
    x, array = leaf([1, 1]), np.array([3.0, 4.0])
    y = product(x, lend(array))
    array[...] = 5
    y.sum().backward()
    assert x.grad.tolist() == [3, 4]


@pytest.mark.parametrize(("op", "copies"), [(gs.add, 0), (gs.multiply, 1)])
def test_a_callers_array_is_copied_only_when_wrapped(op, copies):
    x, array = leaf(1), np.ones(200_000)
    tracemalloc.start()
    try:
        op(x, array)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert round(peak / array.nbytes) == 1 + copies
