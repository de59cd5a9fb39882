import weakref
from collections import namedtuple

import numpy as np
import pytest

import gradsmith as gs
from support.tensors import leaf

checkpointing = pytest.mark.parametrize("every", [None, 1, 2])


def repeat(trips, step, *variables, every=None):
    def body(i, *variables):
        return i + 1, *step(*variables)

    return gs.while_loop(lambda i, *_: i < trips, body, (0, *variables), every)[1:]


@checkpointing
def test_a_carried_gradient_is_replaced_and_a_captured_one_summed(every):
    x, w = leaf(3.0), leaf(2.0)
    (y,) = repeat(5, lambda x: [x * w], x, every=every)
    y.backward()
    assert (y.item(), x.grad.item(), w.grad.item()) == (3 * 2**5, 2**5, 3 * 5 * 2**4)


def test_all_outputs_are_under_one_node():
    x, w = leaf(3.0), leaf(2.0)
    scale = gs.exp(w)
    count, a, b = gs.while_loop(
        lambda i, a, b: i < 4, lambda i, a, b: (i + 1, a * scale, a + b), [gs.tensor(0), x, 0.0]
    )
    node = a.grad_fn
    assert node is b.grad_fn and node.name() == "GradNodeWhileMid" and node.trips == 4
    assert count.item() == 4 and not count.requires_grad
    following = [f and f.name() for f, _ in node.next_functions]
    assert following == [None, "GradNodeAccumulation", "GradNodeExpMid"]


def test_the_data_decides_the_trips():
    def root(a):
        return gs.while_loop(lambda x: abs(x * x - a) > 1e-14, lambda x: (x + a / x) / 2, [a])[0]

    assert gs.value_and_grad(root)(9.0) == pytest.approx((3, 1 / 6))
    assert gs.hessian(root)(9.0) == pytest.approx(-1 / 108)
    assert gs.jacobian(gs.hessian(root))(9.0) == pytest.approx(3 / 8 / 3**5)
    assert gs.jvp(root, 9.0, 2.0)[1].item() == pytest.approx(1 / 3)


@checkpointing
def test_zero_trips_pass_values_and_gradients_through(every):
    x = leaf([1.0, 2.0])
    (y,) = repeat(0, None, x, every=every)
    y.backward([3.0, 4.0])
    assert y.tolist() == [1, 2] and x.grad.tolist() == [3, 4]
    assert y.grad_fn.name() == "GradNodeWhileMid" and not np.shares_memory(x.numpy(), y.numpy())


@checkpointing
@pytest.mark.parametrize("is_nested", [False, True])
def test_what_feeds_only_an_unused_output_gets_zeros(every, is_nested):
    x, unused, ignored = leaf(1.0), leaf([0.0, 1.0], "float32"), leaf(5.0)
    scale, matrix = leaf([2.0], "float32"), leaf(np.ones((2, 2)), "float32")

    def step(x, unused, ignored):
        return x * 2, unused @ matrix * scale, gs.tensor(0.0)

    inner = (lambda *xs: repeat(1, step, *xs, every=every)) if is_nested else step
    y = repeat(3, inner, x, unused, ignored, every=every)[0]
    inputs = [unused, ignored, scale, matrix]
    found = gs.grad(y, inputs, retain_graph=True)
    y.backward()
    assert x.grad.item() == 8
    for tensor, grad in zip(inputs, found, strict=True):
        np.testing.assert_array_equal(grad, np.zeros_like(tensor), strict=True)
        np.testing.assert_array_equal(tensor.grad, np.zeros_like(tensor), strict=True)


@checkpointing
def test_an_infinite_slope_on_the_way_to_an_unused_output_does_no_harm(every):
    x, w = leaf(0.0), leaf(0.0)
    root = gs.sqrt(w)
    y, _ = repeat(3, lambda x, b: (x + w, gs.sqrt(x + b) + root), x, x, every=every)
    assert [grad.item() for grad in gs.grad(y, [x, w])] == [1, 3]


@checkpointing
@pytest.mark.parametrize("create_graph", [False, True])
def test_an_infinite_slope_before_an_unused_variable_does_no_harm(every, create_graph):
    a, b = leaf(0.0), leaf([0.0, 0.0])
    root, parts = gs.sqrt(a), gs.unstack(gs.log(b))
    root.retain_grad()
    starts = repeat(1, lambda *xs: xs, a * 1, root, *parts, every=every)
    u = repeat(2, lambda *xs: tuple(x * 2 for x in xs), *starts, every=every)[0]
    found = gs.grad(u, [a, root, b, parts[1]], retain_graph=True, create_graph=create_graph)
    assert [grad.tolist() for grad in found] == [4, 0, [0, 0], 0]
    with gs.detect_anomaly():
        u.backward(create_graph=create_graph)
    assert (a.grad.item(), root.grad.item(), b.grad.tolist()) == (4, 0, [0, 0])


@checkpointing
def test_a_captured_gradient_stays_sparse(every):
    table = leaf(np.ones((9, 2)))

    def step(total, unused):
        return total + gs.embedding([4], table, sparse=True).sum(), unused * 2

    repeat(3, step, leaf(0.0), leaf(1.0), every=every)[0].backward()
    assert table.grad.merge().rows.tolist() == [4] and table.grad.merge().value.tolist() == [[3, 3]]


@checkpointing
@pytest.mark.parametrize("mode", [gs.enable_grad, gs.no_grad])
def test_inputs_are_never_overwritten(every, mode):
    x, array, slots = leaf([1.0]), np.array([1.0]), gs.TensorArray([[7.0]])

    def step(x, array, named):
        named["slots"].write(0, x)
        return x.mul_(2), array.add_(1), named

    with mode():
        y, total, named = repeat(3, step, x, array, {"slots": slots}, every=every)
    assert (y.item(), total.item(), named["slots"].read(0).item()) == (8, 4, 4)
    assert (x.item(), array.item(), slots.read(0).item()) == (1, 1, 7)
    assert y.requires_grad == (mode is gs.enable_grad)
    if y.requires_grad:
        assert gs.grad(y, x)[0].item() == 8


def test_an_output_may_be_edited():
    x = leaf(0.0)
    (y,) = repeat(1, lambda x: [gs.exp(x)], x)
    y.mul_(3).backward()
    assert x.grad.item() == 3


@checkpointing
def test_a_tensor_that_leaves_by_a_side_door_keeps_its_gradient(every):
    x, seen = leaf(1.0), []

    def step(x):
        seen.append(x * 2)
        return seen[-1:]

    (y,) = repeat(3, step, x, every=every)
    (y + seen[1]).backward()
    assert x.grad.item() == 8 + 4


def test_structures_come_back_in_their_kind():
    pair = namedtuple("pair", "a b")
    start = [pair(leaf(1.0), None), {"n": 0, "list": [leaf(2.0)]}]
    result = gs.while_loop(
        lambda p, d: d["n"] < 2,
        lambda p, d: (pair(p.a * d["list"][0], None), {"list": d["list"], "n": d["n"] + 1}),
        start,
    )
    assert type(result) is list and type(result[0]) is pair and result[1]["n"] == 2
    grads = gs.grad(result[0].a, [start[0].a, start[1]["list"][0]])
    assert [grad.item() for grad in grads] == [4, 4]


def test_hooks_run_once_on_the_sum():
    w, seen = leaf(2.0), []
    scale = w * 1
    scale.register_hook(lambda grad: seen.append(grad.item()))
    (y,) = repeat(3, lambda x: [x * scale], scale, every=2)
    y.register_hook(lambda grad: grad * 10)
    y.backward()
    assert seen == [10 * 4 * 2**3]


@pytest.mark.parametrize("by_grad", [False, True])
def test_each_scope_is_freed_as_backward_passes_it(by_grad):
    nodes, arrays, alive = [], [], []

    def count_alive(grad):
        alive.append([sum(ref() is not None for ref in refs) for refs in (nodes, arrays)])

    def step(x):
        y = gs.exp(-x)
        nodes.append(weakref.ref(y.grad_fn))
        arrays.append(weakref.ref(y._data))
        y.register_hook(count_alive)
        return [y]

    x = leaf([1.0])
    (y,) = repeat(6, step, x)
    gs.grad(y, x) if by_grad else y.backward()
    assert alive == [[n, n] for n in range(6, 0, -1)]
    count_alive(None)
    assert alive[-1] == [0, 0] and y.grad_fn.is_tensor_wrappers_cleared


@checkpointing
def test_a_second_pass_needs_retain_graph(every):
    x = leaf(1.0)
    (y,) = repeat(3, lambda x: [x + x], x, every=every)
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == 16
    for again in (y.backward, lambda: gs.grad(y, x)):
        with pytest.raises(gs.GradError, match=r"GradNodeWhileMid.*retain_graph"):
            again()


def test_a_captured_tensor_that_changed_is_an_error():
    w = leaf(2.0)
    (y,) = repeat(2, lambda x: [x * w], leaf(1.0))
    with gs.no_grad():
        w += 1
    with pytest.raises(gs.GradError, match="changed in place"):
        y.backward()


@checkpointing
def test_anomalies_are_traced_to_the_line_in_the_body(every):
    with gs.detect_anomaly():
        (y,) = repeat(2, lambda x: [gs.sqrt(x)], leaf(0.0), every=every)
        with pytest.raises(gs.GradError, match=r"(?s)GradNodeSqrtMid.*gs\.sqrt\(x\)"):
            y.backward()


ONE = gs.tensor(1.0)


@pytest.mark.parametrize(
    ("result", "error", "message"),
    [
        ((ONE.astype("float32"), {"c": ONE}), TypeError, r"dtype of loop_vars\[0\], h, from.*64"),
        ((ONE, {"c": gs.tensor(1)}), TypeError, r"dtype of loop_vars\[1\], rest\['c'\]"),
        (((ONE, ONE), {"c": ONE}), ValueError, r"structure of loop_vars\[0\], h, .* sequence of 2"),
        ((None, {"c": ONE}), ValueError, r"structure of loop_vars\[0\], h, .* to None"),
        ((ONE, {"d": ONE}), ValueError, r"structure of loop_vars\[1\], rest, .*'c'.*'d'"),
        (("text", {"c": ONE}), TypeError, r"loop_vars\[0\], h is a str"),
        ((ONE,), ValueError, "must return the 2 loop variables, not 1"),
        (None, ValueError, "must return the 2 loop variables, not a NoneType"),
    ],
)
def test_a_changed_variable_is_named(result, error, message):
    with pytest.raises(error, match=message):
        gs.while_loop(lambda h, rest: True, lambda h, rest: result, (ONE, {"c": ONE}))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((True, abs, [ONE]), TypeError, "cond must be callable"),
        ((bool, abs, ONE), TypeError, "loop_vars must be a list or a tuple"),
        ((bool, abs, [ONE], 0), ValueError, "checkpoint_every must be at least 1"),
        ((bool, abs, [ONE], 1.5), TypeError, "checkpoint_every"),
        ((lambda x: x > 0, abs, [gs.ones(2)]), ValueError, r"one truth value, not shape \(2,\)"),
        ((lambda x: None, abs, [ONE]), ValueError, "one truth value, not NoneType"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        gs.while_loop(*arguments)


@checkpointing
@pytest.mark.parametrize("form", [lambda w: w, lambda w: w[:], lambda w: w.detach()])
@pytest.mark.parametrize("is_recorded", [False, True])
def test_editing_a_variable_spares_the_captured_tensor_that_it_came_from(every, form, is_recorded):
    w = gs.tensor([1.0], requires_grad=is_recorded) * 1
    _, total = repeat(3, lambda x, s: (form(w), s + x.add_(10)), gs.zeros(1), 0, every=every)
    assert (w.item(), total.item()) == (1, 32)


@checkpointing
@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_tensor_returned_twice_becomes_two_variables(every, is_recorded):
    x = gs.tensor(0.0, requires_grad=is_recorded)
    y, _ = repeat(3, lambda a, b: (a.add_(1) + b,) * 2, x, x, every=every)
    assert y.item() == 7
    assert not is_recorded or gs.grad(y, x)[0].item() == 8


@checkpointing
def test_writing_to_a_variable_spares_the_captured_array_that_it_came_from(every):
    captured = gs.TensorArray([1.0])
    repeat(3, lambda a: (a.write(len(a), 2.0), captured)[1:], gs.TensorArray(), every=every)
    assert len(captured) == 1


def test_the_only_variable_may_be_a_sequence_of_one():
    ((y,),) = gs.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1,), [(leaf(0.0),)])
    assert y.item() == 3


@checkpointing
def test_a_tensor_array_keeps_its_dtype(every):
    narrow = gs.TensorArray([gs.ones(1, gs.float32)])
    with pytest.raises(TypeError, match=r"dtype of loop_vars\[1\], from a TensorArray of float64"):
        repeat(1, lambda _: [narrow], gs.TensorArray([1.0]), every=every)


def test_a_hook_may_watch_another_output_of_the_loop():
    a, b = repeat(1, lambda a, b: (a * 2, b * 3), leaf(1.0), x := leaf(1.0))
    a.register_hook(lambda _: b.retain_grad())
    (a + b).backward()
    assert x.grad.item() == 3
