"""Grad mode survives Ctrl-C, and does not pass to a new thread."""

import asyncio
import contextlib
import contextvars
import copy
import threading

import numpy as np
import pytest

import gradsmith as gs
from support.interrupts import interrupted
from support.tensors import leaf


def blocks():
    with gs.no_grad():
        with gs.enable_grad():
            leaf(1.0).detach()
        gs.is_grad_enabled()


@gs.no_grad()
def decorated():
    gs.enable_grad()(gs.is_grad_enabled)()


@gs.no_grad()
def generating():
    yield 1
    yield 2


def generator():
    list(generating())


@pytest.mark.parametrize("before", [gs.enable_grad, gs.no_grad])
@pytest.mark.parametrize("work", [blocks, decorated, generator])
def test_an_interrupt_at_any_bytecode_leaves_the_mode(work, before):
    with before():
        moment = 0
        while interrupted(work, moment):
            assert gs.is_grad_enabled() == before.enabled, moment
            moment += 1
    assert moment > 10 and gs.is_grad_enabled()


def test_an_interrupted_replay_leaves_the_mode_and_the_random_numbers():
    def work():
        loop = gs.while_loop(lambda i, x: i < 1, lambda i, x: (1, x * gs.rand(())), (0, x), 2)
        with gs.no_grad():
            loop[1].backward()

    x, moment = leaf(1.0), 0
    while interrupted(work, moment):
        gs.manual_seed(moment)
        assert gs.rand((), gs.float64).item() == np.random.default_rng(moment).random()
        assert gs.is_grad_enabled(), moment
        moment += 37
    assert moment > 1000


def test_the_protocol_may_be_called_by_hand():
    mode = copy.deepcopy(gs.no_grad())
    mode.__enter__()
    assert hasattr(mode, "__exit__") and not gs.is_grad_enabled()
    mode.__exit__(None, None, None)
    with contextlib.ExitStack() as stack:
        stack.enter_context(mode)
        assert not gs.is_grad_enabled()
    assert gs.is_grad_enabled()


def in_heir(function):
    """Calls it in a thread that inherits the context, as all do on free-threaded Python."""
    results = []
    run = contextvars.copy_context().run
    thread = threading.Thread(target=run, args=(lambda: results.append(function()),))
    thread.start()
    thread.join()
    return results[0]


def test_a_new_thread_records_though_it_inherits_the_context():
    def modes():
        first = gs.is_grad_enabled()
        with gs.no_grad():
            inside = gs.is_grad_enabled(), in_heir(gs.is_grad_enabled)
        return first, *inside, gs.is_grad_enabled()

    with gs.no_grad():
        assert in_heir(modes) == (True, False, True, True)
        assert not gs.is_grad_enabled()


def test_a_new_thread_is_outside_a_transform():
    w = leaf(2.0)

    def f(x):
        assert isinstance(in_heir(lambda: gs.value_and_grad(lambda y: y * w)(1.0)[1]), np.ndarray)
        return x * x

    assert gs.value_and_grad(f)(3.0)[1] == 6


def test_a_new_thread_draws_fresh_numbers_during_a_replay():
    drawn = []

    def body(i, x):
        drawn.append(in_heir(lambda: gs.rand(()).item()))
        return i + 1, x * gs.rand(())

    gs.while_loop(lambda i, x: i < 4, body, (0, leaf(1.0)), 2)[1].backward()
    assert len(set(drawn)) == 8


def test_a_new_task_inherits_the_mode():
    async def look():
        return gs.is_grad_enabled()

    async def main():
        with gs.no_grad():
            task = asyncio.create_task(look())
        return await task, await look()

    assert asyncio.run(main()) == (False, True)
