"""A backward pass that is interrupted, or forked from."""

import itertools
import multiprocessing
import sys
import threading

import pytest

import gradsmith as gs
from support.tensors import leaf


def interrupt_at(moment, work):
    """Raises KeyboardInterrupt at one call or return inside `work`. False if it has fewer."""
    events = itertools.count()

    def interrupt(frame, *_):
        if frame.f_code is not interrupt_at.__code__ and next(events) == moment:
            raise KeyboardInterrupt

    sys.setprofile(interrupt)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.parametrize("enabled", [True, False])
def test_an_interrupt_at_any_moment_leaves_grad_mode_as_it_was(enabled):
    def hook(grad):
        with gs.no_grad():
            return grad * 2

    for moment in itertools.count():
        x = leaf([1, 2])
        x.register_hook(hook)
        total = (x * x)[0]
        with gs.enable_grad() if enabled else gs.no_grad():
            was_interrupted = interrupt_at(
                moment, lambda total=total: total.backward(create_graph=not enabled)
            )
            assert gs.is_grad_enabled() == enabled
        if not was_interrupted:
            break
    assert moment > 20


class SlowGradient(gs.Tensor):
    """Stops a thread while it adds to a leaf's `grad`."""

    __slots__ = ()
    entered, released = threading.Event(), threading.Event()

    def __add__(self, other):
        if threading.current_thread() is not threading.main_thread():
            self.entered.set()
            self.released.wait()
        return gs.add(self, other)


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_child_forked_during_another_threads_backward_can_run_its_own():
    x = leaf(1)
    x.grad = SlowGradient(10.0)

    def in_child():
        (x * 2).backward()
        assert x.grad.item() == 12

    thread = threading.Thread(target=(x * 3).backward)
    thread.start()
    child = multiprocessing.get_context("fork").Process(target=in_child)
    try:
        assert SlowGradient.entered.wait(60)
        child.start()
    finally:
        SlowGradient.released.set()
        thread.join()
    child.join(60)
    child.kill()
    assert (child.exitcode, x.grad.item()) == (0, 13)
