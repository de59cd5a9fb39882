"""no_grad and enable_grad, across threads, generators and tasks."""

import asyncio
import threading

import pytest

import gradsmith as gs
from support.tensors import leaf


def records():
    return (leaf(1) * 2).requires_grad


def test_modes_nest_and_survive_errors():
    with pytest.raises(KeyError), gs.no_grad():
        assert not records()
        with gs.enable_grad():
            assert records()
        assert not records()
        raise KeyError
    assert records()


def test_a_decorated_function_may_call_itself():
    @gs.no_grad()
    def descend(depth):
        return [*descend(depth - 1), records()] if depth else []

    assert descend(2) == [False, False]
    assert descend.__name__ == "descend"
    assert records()


def test_each_thread_has_its_own_mode():
    entered, checked, seen = threading.Event(), threading.Event(), []

    def work():
        with gs.no_grad():
            entered.set()
            checked.wait()
            seen.append(records())

    thread = threading.Thread(target=work)
    thread.start()
    entered.wait()
    seen.append(records())
    checked.set()
    thread.join()
    assert seen == [True, False]


def test_a_decorated_generator_holds_the_mode_only_while_it_runs():
    inside = []

    @gs.no_grad()
    def echo():
        received = None
        try:
            while True:
                inside.append(records())
                try:
                    received = yield received
                except KeyError:
                    received = "caught"
        finally:
            inside.append(records())

    generator = echo()
    next(generator)
    assert generator.send(7) == 7
    assert records()
    assert generator.throw(KeyError()) == "caught"
    generator.close()
    assert inside == [False] * 4
    assert records()


def test_each_task_has_its_own_mode():
    async def look():
        await asyncio.sleep(0)
        return records()

    async def both():
        return await asyncio.gather(gs.no_grad()(look)(), look())

    assert asyncio.run(both()) == [False, True]


def test_backward_works_under_no_grad():
    x = leaf(3)
    y = x * x
    with gs.no_grad():
        y.backward()
        assert not records()
    assert x.grad.item() == 6
