"""A checkpoint's replay acts as the first run did, or backward says that it cannot."""

import threading
import weakref

import numpy as np
import pytest

import gradsmith as gs
from support.looping import nested, run, unrolled
from support.tensors import leaf

checkpointing = pytest.mark.parametrize("every", [1, 2, 5])


def doubled_and_kept(loop, every):
    x, kept = leaf(1.0), []
    return x, kept, loop(lambda x: kept.append(x * 2) or kept[-1], x, 3, every)


@checkpointing
@pytest.mark.parametrize("loop", [run, nested])
class TestAnEscapedTensor:
    def test_has_its_gradient(self, loop, every):
        x, kept, y = doubled_and_kept(loop, every)
        assert gs.grad(y, kept[0], retain_graph=True)[0].item() == 4
        found = gs.grad(y + kept[1], [x, *kept[:3]])
        assert [grad.item() for grad in found] == [12, 6, 3, 1]

    def test_runs_its_hooks_once_and_retains_its_gradient(self, loop, every):
        (x, kept, y), seen = doubled_and_kept(loop, every), []
        kept[0].register_hook(lambda grad: seen.append(grad.item()) or grad * 10)
        kept[1].retain_grad()
        (y + kept[0]).backward()
        assert (seen, kept[1].grad.item(), x.grad.item()) == ([5], 2, 100)

    def test_leaves_its_hook_behind(self, loop, every):
        x, kept, y = doubled_and_kept(loop, every)
        kept[0].register_hook(lambda grad: grad * 10)
        kept.clear()
        y.backward()
        assert x.grad.item() == 80

    def test_has_higher_derivatives(self, loop, every):
        kept = []

        def step(x):
            h = x * x
            if not kept:
                kept.append(h)
            return h

        value = loop(step, leaf(1.0), 3, every)  # kept[0] ** 4
        for expected in (4, 12, 24):
            (value,) = gs.grad(value, kept[0], create_graph=True)
            assert value.item() == expected

    def test_may_be_a_new_leaf(self, loop, every):
        kept = []
        loop(lambda x: kept.append(leaf(0.0)) or x * 2 + kept[-1], leaf(1.0), 3, every).backward()
        assert [shift.grad.item() for shift in kept[:3]] == [4, 2, 1]


@checkpointing
def test_an_inner_loop_may_leak_to_the_outer_body_and_beyond(every):
    def results(loop):
        x, kept = leaf(0.7), []

        def outer(x):
            scale, inside = gs.cos(x), []
            y = loop(lambda x: inside.append(gs.sin(x * scale)) or inside[-1], x, 3, every)
            kept.append(scale if len(kept) % 2 else inside[1])
            return y + inside[0]

        y = loop(outer, x, 3, every)
        first = gs.grad(y, [x, *kept[:3]], create_graph=True)
        return [grad.item() for grad in (*first, *gs.grad(sum(first), [x, *kept[:3]]))]

    assert results(run) == pytest.approx(results(unrolled), rel=1e-12)


@checkpointing
def test_forward_mode_sees_an_escaped_tensor(every):
    def f(x):
        kept = []
        return run(lambda x: kept.append(x * x) or kept[-1], x, 3, every) + kept[1]

    assert gs.jvp(f, 1.0, 1.0)[1].item() == 8 + 4
    assert gs.hessian(f)(1.0) == 56 + 12


@checkpointing
def test_hooks_that_the_body_adds_run_once(every):
    x, w, seen, handles = leaf(1.0), leaf(2.0), [], []

    def step(x):
        h, trip = x * w, len(handles)
        h.register_hook(lambda grad: seen.append(trip))
        handles.append(h.register_hook(lambda grad: grad * 10))
        w.register_hook(lambda grad: seen.append("w"))
        return h

    y = run(step, x, 3, every)
    handles[0].remove()
    y.backward()
    assert (seen, x.grad.item()) == ([2, 1, 0, "w", "w", "w"], 800)


def test_keeping_the_latest_tensor_frees_the_earlier_steps():
    latest, nodes = {}, []

    def step(x):
        latest["h"] = h = gs.sin(x)
        nodes.append(weakref.ref(h.grad_fn))
        return h

    y = run(step, leaf(1.0), 20, 2)
    assert y.requires_grad and sum(node() is not None for node in nodes) == 2


@pytest.mark.parametrize("form", [float, np.array, gs.tensor])
def test_a_captured_constant_that_changed_is_an_error_though_the_states_agree(form):
    w, results = leaf(0.0), []
    for number in (1, 10):
        c = form(float(number))
        results.append(run(lambda x: x + w * c, gs.tensor(0.0), 2, 2))  # noqa: B023
    assert gs.grad(results[1], w, retain_graph=True)[0].item() == 20
    with pytest.raises(gs.GradError, match="differ from the first run"):
        gs.grad(sum(results), w)


# At zero, each pair has equal values and unequal derivatives.
CHANGES = {
    "an op": (lambda x, w: x + gs.sin(w), lambda x, w: x - gs.sin(w)),
    "an axis": (lambda x, w: x + w.sum(-1), lambda x, w: x + w.sum(-2)),
    "a slice": (lambda x, w: x + w[:1], lambda x, w: x + w[1:]),
    "an index": (lambda x, w: x + w[[0, 0]], lambda x, w: x + w[[0, 1]]),
    "a mask": (lambda x, w: gs.where([True], x, w), lambda x, w: gs.where([False], x, w)),
    "the order": (lambda x, w: x - w, lambda x, w: w - x),
    "a history": (lambda x, w: x + w + w, lambda x, w: x + w + w.detach()),
    "a constant": (lambda x, w: x + w * gs.exp(w + 1), lambda x, w: x + w * gs.exp(w + 2)),
    "a shape": (
        lambda x, w: x + (w + gs.zeros((1, 1, 1))).sum(0),
        lambda x, w: x + (w + gs.zeros((3, 1, 1))).sum(0),
    ),
}


@pytest.mark.parametrize("loop", [run, nested])
@pytest.mark.parametrize("is_in_a_plain_loop", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_any_other_change_is_an_error(change, is_in_a_plain_loop, loop):
    (step, changed), w = CHANGES[change], leaf(np.zeros((2, 2)))

    def body(x):
        return run(lambda x: step(x, w), x, 1, None) if is_in_a_plain_loop else step(x, w)

    y = loop(body, leaf(np.zeros((2, 2))), 2, 2).sum()
    y.backward(retain_graph=True)
    step = changed
    with pytest.raises(gs.GradError, match="differ from the first run"):
        y.backward()


@checkpointing
def test_the_body_may_differentiate_and_run_layers(every):
    gs.manual_seed(0)
    lstm = gs.nn.LSTM(2, 2, num_layers=2, dropout=0.3, dtype=gs.float64)

    def step(x):
        x = x - 0.1 * gs.value_and_grad(lambda p: gs.sin(p * x).sum())(x)[1]
        return x + lstm(x)[0]

    def gradients(loop):
        gs.manual_seed(1)
        x = leaf(np.linspace(0, 1, 6).reshape(3, 2))
        return gs.grad(loop(step, x, 3, every).sum(), [x, *lstm.parameters()])

    for own, expected in zip(gradients(run), gradients(unrolled), strict=True):
        np.testing.assert_allclose(own.numpy(), expected.numpy(), rtol=1e-10)


@checkpointing
@pytest.mark.parametrize("loop", [run, nested])
@pytest.mark.parametrize("other", [lambda: gs.rand(3), lambda: gs.manual_seed(None)])
def test_dropout_is_repeated_though_another_thread_uses_the_generator(other, loop, every):
    def step(x):
        thread = threading.Thread(target=other)
        thread.start()
        thread.join()
        return gs.dropout(x, 0.2)

    x = leaf(np.ones(64))
    y = loop(step, x, 4, every)
    y.sum().backward()
    assert 0 < np.count_nonzero(y.numpy()) < 64 and x.grad.tolist() == y.tolist()


def test_no_number_is_given_to_two_threads():
    own, others, done = [], [], threading.Event()

    def draw():
        while not done.is_set():
            others.append(gs.rand(2000).numpy()[0])

    thread = threading.Thread(target=draw)
    thread.start()
    try:
        x = leaf(np.ones(2000))
        y = run(lambda x: own.append(gs.rand(2000)) or x * (own[-1] + 0.5), x, 30, 4)
        y.sum().backward()
    finally:
        done.set()
        thread.join()
    np.testing.assert_allclose(x.grad.numpy(), y.numpy())
    assert not {numbers.numpy()[0] for numbers in own} & set(others)


@checkpointing
def test_the_body_may_seed_and_restore_the_generator(every):
    def step(x):
        state = gs.get_rng_state()
        gs.manual_seed(5)
        fixed = gs.rand(2)
        gs.set_rng_state(state)
        return x * fixed * gs.rand(2)

    def results(loop):
        gs.manual_seed(1)
        x = leaf([1.0, 1.0])
        y = loop(step, x, 3, every)
        between = gs.rand(1)
        y.sum().backward()
        return x.grad.tolist(), between.item(), gs.rand(1).item()

    assert results(run) == results(unrolled)


@checkpointing
def test_a_pick_from_an_escaped_view_reaches_that_view(every):
    x, kept = leaf(np.ones((40, 40))), []

    def step(x):
        kept.append((x * x).T)
        return x + kept[-1][0]

    y = run(step, x, 1, every)
    assert gs.grad(y.sum(), kept[0])[0].tolist() == [[40] * 40] + [[0] * 40] * 39


def test_a_long_chain_of_large_views_is_replayed():
    x = leaf(np.ones((40, 40)))
    run(lambda x: (x * x).T, x, 400, 400).sum().backward()
    assert x.grad[0, 0].item() == 2.0**400
