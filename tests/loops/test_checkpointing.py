import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradsmith as gs
from support.tensors import leaf


def run(step, x, trips, every):
    return gs.while_loop(lambda i, x: i < trips, lambda i, x: (i + 1, step(x)), (0, x), every)[1]


def test_a_long_loop_peaks_at_under_a_tenth_of_the_memory():
    def peak_and_gradients(every):
        # Small enough to bypass the pool of buffers, whose reuse tracemalloc would not see.
        x, w = leaf(np.linspace(-1, 1, 256)), leaf(np.linspace(0, 1e-4, 256))
        tracemalloc.start()
        try:
            run(lambda x: gs.sin(x + w), x, 10_000, every).sum().backward()
            return tracemalloc.get_traced_memory()[1], np.array([x.grad, w.grad])
        finally:
            tracemalloc.stop()

    small, gradients = peak_and_gradients(100)
    whole, expected = peak_and_gradients(None)
    assert whole > 10_000 * 256 * 8 and small < whole / 10
    assert expected.any(axis=1).all()
    np.testing.assert_array_equal(gradients, expected)


@pytest.mark.parametrize("every", [None, 10])
def test_ten_times_the_steps_make_ten_times_the_calls(every):
    def calls(trips):
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            gs.grad(run(gs.sin, x := leaf(1.0), trips, every), x)
        finally:
            sys.setprofile(None)
        return len(events)

    calls(10)
    assert 8 < calls(1000) / calls(100) < 10.5


@pytest.mark.parametrize("every", [1, 3, 7, 50])
def test_random_numbers_are_drawn_again_and_the_stream_goes_on(every):
    def results(every):
        gs.manual_seed(2)
        x = leaf(np.linspace(1, 2, 8))
        (y,) = gs.while_loop(
            lambda x: gs.rand(()) > 0.05,
            lambda x: x + gs.dropout(gs.sin(x), 0.5) * gs.randn(8),
            [x],
            every,
        )
        assert y.grad_fn.trips > 3
        between = gs.rand(8)
        y.sum().backward()
        return np.array([y.detach(), x.grad, between, gs.rand(8)])

    np.testing.assert_array_equal(results(every), results(None))


def test_each_step_is_recomputed_once_and_only_by_backward():
    steps = []
    y = run(lambda x: steps.append(x.item()) or x + 1, leaf(0.0), 5, 2)
    assert steps == [0, 1, 2, 3, 4]
    y.backward()
    assert steps[5:] == [4, 2, 3, 0, 1]


@pytest.mark.parametrize("change", ["edited", "rebound", "foreign random numbers"])
def test_steps_that_cannot_be_repeated_are_an_error(change):
    w, noise = leaf(2.0), np.random.default_rng(0)
    spread = float(change == "foreign random numbers")
    y = run(lambda x: x * w + noise.normal(0, spread), leaf(1.0), 4, 2)
    if change == "edited":
        with gs.no_grad():
            w += 1
    elif change == "rebound":
        w = leaf(2.0)
    with pytest.raises(gs.GradError, match="differ from the first run"):
        y.backward()


def test_an_edited_leaf_is_an_error_even_if_the_states_repeat():
    w = leaf(2.0)
    y = run(lambda x: x * w, leaf(0.0), 2, 1)
    with gs.no_grad():
        w *= 5
    with pytest.raises(gs.GradError, match="differ from the first run"):
        y.backward()


def test_recomputing_does_not_rewind_the_random_numbers_of_other_threads():
    drawn = []
    with ThreadPoolExecutor(1) as pool:

        def step(x):
            drawn.append(pool.submit(gs.rand, ()).result().item())
            return x * 2

        run(step, leaf(1.0), 4, 2).backward()
    assert len(set(drawn)) == 8
