"""Random loops have the values and derivatives of the same loops unrolled."""

from functools import partial

import numpy as np
import pytest
from hypothesis import find, given, settings

import gradsmith as gs
from support.random_loops import WIDTH, RandomLoop, programs, unrolled


def assert_same_as_unrolled(results):
    for own, expected in zip(results(gs.while_loop), results(unrolled), strict=True):
        own, expected = (np.zeros(WIDTH) if x is None else x.numpy() for x in (own, expected))
        np.testing.assert_allclose(own, expected, rtol=1e-9, atol=1e-11, equal_nan=False)


@settings(max_examples=150)
@given(programs)
def test_gradients(program):
    def results(while_loop):
        leaves = program.leaves()
        loss = program.loss(while_loop, *leaves)
        alone = [gs.grad(loss, x, retain_graph=True, allow_unused=True)[0] for x in leaves[1:]]
        loss.backward()
        return [loss, *alone, *(x.grad for x in leaves), gs.rand(1)]

    assert_same_as_unrolled(results)


@settings(max_examples=60)
@given(programs)
def test_second_derivatives(program):
    def results(while_loop):
        leaves = program.leaves()
        loss = program.loss(while_loop, *leaves)
        first = gs.grad(loss, leaves, create_graph=True, allow_unused=True)
        (loss + sum((g * g).sum() for g in first if g is not None)).backward()
        return [*first, *(x.grad for x in leaves)]

    assert_same_as_unrolled(results)


@settings(max_examples=40)
@given(programs)
def test_tensors_that_escape(program):
    def results(while_loop):
        leaves, kept, seen = program.leaves(), [], []
        loss = program.loss(while_loop, *leaves, kept)
        picks = np.random.default_rng(program.seed).permutation(len(kept))[:3]
        for pick in picks[:1]:
            kept[pick].register_hook(lambda grad: grad * 3)
        inputs = [*leaves, *(kept[pick] for pick in picks[1:])]
        kept.clear()
        seen += gs.grad(loss, inputs, create_graph=True, allow_unused=True)
        total = loss + inputs[-1].sum() + sum((g * g).sum() for g in seen if g is not None)
        return [*seen, *gs.grad(total, inputs, allow_unused=True)]

    assert_same_as_unrolled(results)


@settings(max_examples=40)
@given(programs)
def test_forward_mode(program):
    leaves = [x.detach() for x in program.leaves()]
    assert_same_as_unrolled(lambda loop: gs.jvp(partial(program.loss, loop), leaves, leaves[::-1]))


def inner_loops(loop):
    return [x for x in loop.statements if isinstance(x, RandomLoop) and x.trips and loop.trips]


def captures(loop, index):
    """Whether the first statement reads that one of the five tensors outside the loop."""
    first, count = loop.statements[0], len(loop.starts)
    return loop.trips and isinstance(first, tuple) and first[1] % (5 + count) == count + index % 5


CASES = {
    "zero trips": lambda p: p.loop.trips == 0,
    "one trip": lambda p: p.loop.trips == 1,
    "many trips, by the data": lambda p: p.loop.trips == 7 and p.loop.stops_on_data,
    "nested checkpoints": lambda p: (
        p.loop.checkpoint_every and any(x.checkpoint_every for x in inner_loops(p.loop))
    ),
    "unused outputs": lambda p: p.loop.trips and len(set(p.used)) < len(p.loop.starts),
    "carried and captured": lambda p: any(captures(p.loop, x) for x in p.loop.starts if x % 5 < 4),
    "a captured result": lambda p: captures(p.loop, 1),
}


@pytest.mark.parametrize("case", CASES)
def test_each_hard_case_is_drawn(case):
    program = find(programs, CASES[case], settings=settings(phases=["generate"], max_examples=3000))
    test_gradients.hypothesis.inner_test(program)
    test_second_derivatives.hypothesis.inner_test(program)
