import functools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from gradsmith import nn, optim

each_optimizer = pytest.mark.parametrize(
    "make",
    [
        optim.SGD,
        functools.partial(optim.SGD, momentum=0.9, dampening=0.5),
        functools.partial(optim.Adagrad, lr_decay=0.1),
        optim.Adam,
        functools.partial(optim.AdamW, amsgrad=True),
    ],
)


def with_gradient(values, dtype=gs.float64):
    param = nn.Parameter(np.ones(np.shape(values), dtype))
    param.grad = gs.tensor(values, dtype)
    return param


def descend(optimizer, param, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        gs.sin(param).sum().backward()
        optimizer.step()


@pytest.mark.parametrize(
    ("make", "moves"),
    [
        (optim.SGD, [2, 2]),
        (functools.partial(optim.SGD, momentum=0.5, dampening=0.5), [2, 2]),
        (functools.partial(optim.SGD, momentum=0.5, nesterov=True), [3, 3.5]),
        (optim.Adagrad, [1, math.sqrt(0.5)]),
        (functools.partial(optim.Adam, maximize=True), [-1, -1]),
        (functools.partial(optim.AdamW, weight_decay=1), [2, 1.8]),
    ],
)
def test_two_steps_down_a_constant_slope(make, moves):
    param = with_gradient(2)
    optimizer = make([param], lr=0.1)
    for expected in 1 - 0.1 * np.cumsum(moves):
        optimizer.step()
        assert param.item() == pytest.approx(expected)


@each_optimizer
def test_a_step_is_in_place_and_leaves_the_gradient(make):
    param, idle = with_gradient([1, 2], gs.float32), nn.Parameter([1.0])
    memory = param.numpy()
    optimizer = make([param, idle], lr=0.1)
    optimizer.step()
    assert (memory < 1).all() and param.is_leaf and param.dtype == gs.float32
    assert_array_equal(param.grad, [1, 2])
    assert idle.item() == 1 and 1 not in optimizer.state_dict()["state"]


@each_optimizer
def test_resuming_gives_the_same_bits(make, tmp_path):
    param = nn.Parameter(np.linspace(-2, 2, 37, dtype=np.float32))
    optimizer = make([param], lr=0.1)
    descend(optimizer, param, 3)
    resumed, state = nn.Parameter(param), optimizer.state_dict()
    descend(optimizer, param, 3)
    gs.save(state, tmp_path / "state")
    other = make([resumed], lr=5)
    other.load_state_dict(gs.load(tmp_path / "state"))
    descend(other, resumed, 3)
    assert_array_equal(resumed.numpy(), param.numpy())


def test_groups_have_their_own_options_which_may_change():
    slow, fast = with_gradient(1), with_gradient(1)
    optimizer = optim.SGD([{"params": slow}, {"params": [fast], "lr": 0.5}], lr=0.25)
    optimizer.step()
    optimizer.param_groups[0]["lr"] = 0
    assert optimizer.step(lambda: "loss") == "loss"
    assert (slow.item(), fast.item()) == (0.75, 0)
    optimizer.zero_grad(set_to_none=False)
    assert fast.grad.item() == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: saved["state"][1].update(exp_avg=np.ones(3)), "exp_avg of parameter 1"),
        (lambda saved: saved["state"][1].pop("step"), "lacks step"),
        (lambda saved: saved["state"].update({7: {}}), "parameter 7"),
        (lambda saved: saved["param_groups"][0].pop("betas"), "lacks the options betas"),
        (lambda saved: saved["param_groups"][0].update(eps=-1), "eps must be at least 0"),
        (lambda saved: saved["param_groups"][0]["params"].pop(), r"\[1\] parameters, not \[2\]"),
        (lambda saved: saved.pop("state"), "needs the keys"),
    ],
)
def test_a_failed_load_changes_nothing(change, message):
    optimizer = optim.Adam([with_gradient([1, 2]), with_gradient([3, 4])])
    optimizer.step()
    saved = optimizer.state_dict()
    optimizer.param_groups[0]["lr"] = 0.5
    optimizer.step()
    before = repr(optimizer.state_dict())
    change(saved)
    with pytest.raises(gs.StateError, match=message):
        optimizer.load_state_dict(saved)
    assert repr(optimizer.state_dict()) == before


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda p: optim.SGD(p), TypeError, "not one tensor"),
        (lambda p: optim.SGD([]), ValueError, "no parameters"),
        (lambda p: optim.SGD({p}), TypeError, "no order"),
        (lambda p: optim.SGD([p, p]), ValueError, "twice"),
        (lambda p: optim.SGD([p * 2]), ValueError, "leaves"),
        (lambda p: optim.SGD([p], nesterov=True), ValueError, "needs a momentum"),
        (lambda p: optim.Adam([p], lr=math.nan), ValueError, "lr must be"),
        (lambda p: optim.Adam([{"params": p, "betas": (0.9, 1)}]), ValueError, "betas"),
        (lambda p: optim.clip_grad_norm_(p, -1), ValueError, "max_norm"),
        (lambda p: optim.clip_grad_value_(p, -1), ValueError, "clip_value"),
    ],
)
def test_mistakes_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(with_gradient([1]))


@pytest.mark.parametrize(("order", "norm"), [(2, 13), (1, 19), (math.inf, 12)])
@pytest.mark.parametrize("size", [1, 1e30])
def test_clipping_by_norm_even_where_squares_overflow(order, norm, size):
    first, second = (with_gradient(np.multiply(g, size), gs.float32) for g in ([3, -4], [12]))
    params = [first, second, first, nn.Parameter([0.0])]
    assert nn.utils.clip_grad_norm_(params, 20 * size, order).item() == pytest.approx(norm * size)
    assert_allclose(second.grad, [12 * size])
    nn.utils.clip_grad_norm_(iter(params), 1, order)
    assert_allclose(first.grad, [3 / norm, -4 / norm], rtol=1e-5)


def test_clipping_what_is_not_finite():
    param = with_gradient([math.nan, -math.inf, 0.5])
    with pytest.raises(gs.GradError, match="nan"):
        optim.clip_grad_norm_(param, 1, error_if_nonfinite=True)
    optim.clip_grad_value_(param, 1)
    assert_array_equal(param.grad, [math.nan, -1, 0.5])
