import numpy as np
import pytest

import gradsmith as gs
from support.tensors import leaf

RANDOM = np.random.default_rng(0)
START, XS, MATRIX = (RANDOM.normal(size=shape) for shape in [(2,), (4, 2), (2, 2)])


@pytest.mark.parametrize("reverse", [False, True])
def test_values_and_derivatives(reverse):
    def run(start, xs, matrix):
        return gs.scan(lambda h, x: (gs.tanh(h @ matrix + x), h * x), start, xs, reverse)

    h, ys = START, np.empty_like(XS)
    for t in range(4)[:: -1 if reverse else 1]:
        h, ys[t] = np.tanh(h @ MATRIX + XS[t]), h * XS[t]
    inputs = leaf(START), leaf(XS), leaf(MATRIX)
    carry, stacked = run(*inputs)
    assert carry.grad_fn.name() == "GradNodeWhileMid"
    np.testing.assert_allclose(carry.numpy(), h)
    np.testing.assert_allclose(stacked.numpy(), ys)
    assert gs.gradcheck(run, inputs)
    assert gs.gradcheck(lambda *xs: gs.grad(run(*xs)[1].sum(), xs, create_graph=True), inputs)


def test_structures():
    def step(carry, x):
        total = carry["total"] + x["value"] * x["rest"][0]
        y = {"total": total, "count": (carry["count"], None)}
        is_odd = carry["count"] % 2
        return {"total": total, "count": carry["count"] + 1}, dict(
            sorted(y.items())
        ) if is_odd else y

    values = leaf([1.0, 2.0, 3.0])
    xs = {"value": values, "rest": (np.array([4.0, 5.0, 6.0]), None)}
    carry, ys = gs.scan(step, {"total": 0.0, "count": 0}, xs)
    assert carry["count"] == 3 and ys["total"].tolist() == [4, 14, 32]
    assert ys["count"][0].tolist() == [0, 1, 2] and ys["count"][1] is None
    assert gs.grad(ys["total"].sum(), values)[0].tolist() == [12, 10, 6]


def test_a_list_of_numbers_and_no_y():
    total, ys = gs.scan(lambda total, x: (total + x, None), 0, [1, 2, 3])
    assert total.item() == 6 and ys is None


def test_no_steps():
    start = leaf([1.0, 2.0], "float32")
    carry, ys = gs.scan(lambda h, x: (h * x, h[:1]), start, gs.zeros((0, 2), "float32"))
    assert (ys.shape, ys.dtype) == ((0, 1), np.float32)
    assert carry.tolist() == [1, 2] and gs.grad(carry.sum(), start)[0].tolist() == [1, 1]


def test_a_step_may_edit_its_arguments():
    start, xs = leaf(0.0), leaf([1.0, 2.0])
    _, ys = gs.scan(lambda h, x: (h.add_(x.mul_(2)), h), start, xs)
    assert ys.tolist() == [2, 6] and start.item() == 0 and xs.tolist() == [1, 2]
    assert gs.grad(ys.sum(), xs)[0].tolist() == [4, 2]


@pytest.mark.parametrize(
    ("step", "xs", "error", "message"),
    [
        (None, XS, TypeError, "step must be callable"),
        (lambda h, x: h, XS, ValueError, "must return a pair"),
        (lambda h, x: (h, x), (XS, XS[1:]), ValueError, r"lengths are \[3, 4\]"),
        (lambda h, x: (h, x), gs.tensor(1.0), ValueError, "with a first axis"),
        (lambda h, x: (h > 0, x), XS, TypeError, "dtype of carry"),
        (lambda h, x: (h, x if x else None), np.arange(2), ValueError, "structure of y"),
        (
            lambda h, x: (h, gs.ones(int(x))),
            np.arange(2),
            ValueError,
            r"shape of y.*\(0,\).*\(1,\)",
        ),
    ],
)
def test_errors(step, xs, error, message):
    with pytest.raises(error, match=message):
        gs.scan(step, START, xs)


@pytest.mark.parametrize("init", [1, 1.0])
def test_a_number_among_the_outputs_takes_their_dtype(init):
    xs = gs.tensor([2, 3, 4], gs.float32, requires_grad=True)
    _, before = gs.scan(lambda carry, x: (carry * x, carry), init, xs)
    assert before.dtype == gs.float32 and before.tolist() == [1, 2, 6]
    assert gs.grad(before.sum(), xs)[0].tolist() == [4, 2, 0]


def test_a_fraction_is_not_cut_to_fit_integer_outputs():
    with pytest.raises(TypeError, match="changed the dtype of y"):
        gs.scan(lambda carry, x: (x, carry), 0.5, [1, 2])
