"""What a loop collects costs time and memory in proportion."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest

import gradsmith as gs
from support.tensors import leaf


def count_calls(function, *args):
    events = []
    sys.setprofile(lambda *_: events.append(None))
    try:
        function(*args)
    finally:
        sys.setprofile(None)
    return len(events)


def fill(steps, every, preset=0):
    """The gradient of an array that each step adds a slot to, or replaces a slot of."""
    w = leaf(np.ones(8))

    def body(i, x, slots):
        x = gs.sin(x + w)
        return i + 1, x, slots.write(i, x)

    start = (0, gs.zeros(8), gs.TensorArray([gs.zeros(8)] * preset))
    gs.while_loop(lambda i, *_: i < steps, body, start, every)[2].stack().sum().backward()
    return w.grad.tolist()


@pytest.mark.parametrize("every", [None, 20])
@pytest.mark.parametrize("is_preset", [False, True])
def test_a_tensor_array_takes_linear_work(is_preset, every):
    short, long = (count_calls(fill, n, every, n if is_preset else 0) for n in (200, 2000))
    assert long < 11.5 * short


@pytest.mark.parametrize("preset", [0, 2000])
def test_a_tensor_array_takes_less_memory_with_checkpoints(preset):
    def peak_and_gradient(every):
        gc.collect()
        tracemalloc.start()
        try:
            gradient = fill(2000, every, preset)
            return tracemalloc.get_traced_memory()[1], gradient
        finally:
            tracemalloc.stop()

    (small, gradient), (whole, expected) = peak_and_gradient(20), peak_and_gradient(None)
    assert small < whole and gradient == pytest.approx(expected, rel=1e-12)


def test_scan_takes_linear_work():
    def scan(steps):
        gs.scan(lambda c, x: (c + x, c * x), 0.0, leaf(np.ones(steps)))[1].sum().backward()

    assert count_calls(scan, 1000) < 11.5 * count_calls(scan, 100)


def test_a_long_tensor_array_keeps_each_slot_and_each_copy():
    array = gs.TensorArray(range(1100))
    (later,) = gs.while_loop(lambda a: a.read(1056) > 0, lambda a: a.write(1056, -1), [array])
    assert [slot.item() for slot in array] == list(range(1100))
    assert later.stack().tolist() == [*range(1056), -1, *range(1057, 1100)]


def fill_by_inner_loops(steps, every):
    w = leaf(1.0)

    def add_two(slots):
        end = len(slots) + 2
        return gs.while_loop(
            lambda slots: len(slots) < end,
            lambda slots: slots.write(len(slots), slots.read(-1) + w),
            [slots],
        )

    start = gs.TensorArray([w])
    (slots,) = gs.while_loop(lambda slots: len(slots) < steps, add_two, [start], every)
    if gs.is_grad_enabled():
        slots.stack().sum().backward()
        assert w.grad.item() == sum(range(len(slots) + 1))


@pytest.mark.parametrize(
    ("mode", "every"), [(gs.no_grad, None), (gs.enable_grad, None), (gs.enable_grad, 20)]
)
def test_inner_loops_that_carry_a_tensor_array_take_linear_work(mode, every):
    with mode():
        short, long = (count_calls(fill_by_inner_loops, n, every) for n in (128, 1280))
    assert long < 12 * short
