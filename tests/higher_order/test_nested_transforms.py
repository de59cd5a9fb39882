"""Transforms of tensors that have a history, and of functions that return the wrong thing."""

import sys

import numpy as np
import pytest

import gradsmith as gs
from support.tensors import leaf


def calls_made_by(work):
    calls = []
    sys.setprofile(lambda *event: calls.append(None))
    try:
        work()
    finally:
        sys.setprofile(None)
    return len(calls)


@pytest.mark.parametrize(
    "slope",
    [
        lambda f, x: gs.value_and_grad(f)(x)[1],
        lambda f, x: gs.jacobian(f)(x),
        lambda f, x: gs.jvp(f, x, np.ones(1))[1],
    ],
)
def test_a_step_of_descent_costs_the_same_however_many_came_before(slope):
    def descend(steps):
        x = start = leaf([1.0])
        for _ in range(steps):
            x = x - 0.01 * slope(lambda v: (v * v).sum(), x)
        x.sum().backward()
        assert start.grad.item() == pytest.approx(0.98**steps)

    assert calls_made_by(lambda: descend(100)) < 11 * calls_made_by(lambda: descend(10))


@pytest.mark.parametrize(
    ("result", "advice"),
    [
        (lambda x: np.inf, r"not float.*gs\.tensor"),
        (lambda x: [x.sum()], "not list.*stack"),
        (lambda x: (x.sum(), x), "not tuple.*has_aux"),
        (lambda x: None, r"not NoneType\.$"),
    ],
)
def test_a_result_that_is_no_tensor_is_named(result, advice):
    with pytest.raises(TypeError, match=advice) as raised:
        gs.value_and_grad(result)(np.ones(2))
    assert "NumPy" not in str(raised.value)
