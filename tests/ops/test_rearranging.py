"""Ops that only move, repeat or pick elements."""

import numpy as np
import pytest

import gradsmith as gs
from support.op_checks import DTYPES, assert_derivatives, assert_same, values

# The op, the shape of x, and the other arguments, which NumPy takes in the same order.
CALLS = [
    ("expand_dims", (), 0),
    ("expand_dims", (2, 3), (0, -1)),
    ("moveaxis", (2, 3, 1), (0, 1), (-1, 0)),
    ("swapaxes", (2, 1, 3), 0, -1),
    ("reshape", (2, 3), (3, -1)),
    ("permute_dims", (2, 1, 3), (2, 0, 1)),
    ("broadcast_to", (3, 1), (2, 3, 2)),
    ("squeeze", (1, 3, 1), -1),
    ("unstack", (2, 3)),
    ("split", (4, 2), 2),
    ("split", (4, 2), [2]),
    ("split", (2, 4), [0, 1, 1, -1, 9], -1),
    ("split", (3,), []),
    ("split", (0, 2), 3),
    ("flip", ()),
    ("flip", (2, 3)),
    ("flip", (2, 3), -1),
    ("flip", (0, 3), (0, 1)),
    ("roll", (), 1),
    ("roll", (2, 3), -4),
    ("roll", (2, 3), (1, 2), (0, -1)),
    ("roll", (2, 3), 1, (0, 1)),
    ("roll", (0, 3), 1, 0),
    ("tile", (), 3),
    ("tile", (2,), ()),
    ("tile", (2, 2), 2),
    ("tile", (2,), (2, 1, 2)),
    ("tile", (2, 2), (0, 2)),
    ("repeat", (), 2),
    ("repeat", (2, 2), 2),
    ("repeat", (2, 3), [2, 0, 1], -1),
    ("repeat", (2, 3), [2], 0),
    ("repeat", (2, 3), 0, 0),
    ("repeat", (0, 3), 2, 0),
    ("pad", (2, 2), 1),
    ("pad", (0, 2), (1, 0)),
    ("pad", (2, 2), 0, "edge"),
    *[("pad", (2, 3), ((1, 0), (4, 2)), mode) for mode in ("edge", "reflect", "symmetric", "wrap")],
    ("tril", (3, 2)),
    ("tril", (3,), -1),
    ("triu", (2, 2, 3), 1),
    ("triu", (0, 3)),
    ("take", (), 0),
    ("take", (2, 3), [[5, 0], [0, -1]]),
    ("take", (2, 3), 1, 0),
    ("take", (2, 3, 2), [[2, 2], [-3, 1]], -2),
    ("take", (2, 3), np.zeros(0, int), 1),
    ("take_along_axis", (2, 3), np.array([[0, 0], [2, -1]]), 1),
    ("take_along_axis", (2, 3), np.array([[1], [1], [0]]), 0),
    ("take_along_axis", (1, 3), np.array([[0, 2], [2, 2]]), -1),
    ("take_along_axis", (2, 3), np.zeros((2, 0), int), 1),
    ("sort", (2, 4)),
    ("sort", (3, 2), 0),
    ("sort", (0, 2)),
]


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_matches_numpy_and_finite_differences(call):
    name, shape, *args = call
    for dtype in DTYPES:
        x = values(*shape, dtype=dtype)
        assert_same(getattr(gs, name)(x, *args), getattr(np, name)(x, *args))
    assert_derivatives(lambda x: getattr(gs, name)(x, *args), values(*shape))


@pytest.mark.parametrize(
    ("shapes", "axis"),
    [([(2, 3)], 0), ([(2, 1), (2, 3)], -1), ([(), (2, 2), (3,)], None), ([(0, 2), (1, 2)], 0)],
)
def test_concat(shapes, axis):
    arrays = [values(*shape) for shape in shapes]
    assert_same(gs.concat(arrays, axis), np.concatenate(arrays, axis))
    assert_derivatives(lambda *xs: gs.concat(xs, axis), *arrays)


def test_concat_promotes_and_gives_each_input_its_own_dtype_back():
    x = gs.tensor([1.0, 2.0], gs.float32, requires_grad=True)
    joined = gs.concat([x, [3], x])
    assert joined.dtype == np.float64
    (joined * gs.arange(5)).sum().backward()
    assert_same(x.grad, np.array([3, 5], "float32"))


def test_broadcast_arrays():
    arrays = [values(2, 1), values(3), values()]
    assert_same(gs.broadcast_arrays(arrays), np.broadcast_arrays(*arrays))
    assert_derivatives(lambda *xs: gs.broadcast_arrays(xs), *arrays)


def test_the_value_of_a_border_stays_out_of_derivatives():
    assert gs.pad([1.0], (1, 2), constant_values=9).tolist() == [9, 1, 9, 9]
    assert_derivatives(lambda x: gs.pad(x, 1, constant_values=9) ** 2, values(2))


@pytest.mark.parametrize("op", [gs.tril, gs.triu])
def test_a_number_has_no_triangle(op):
    with pytest.raises(ValueError, match="needs at least one axis"):
        op(1.0)


def test_an_unused_part_gets_zeros():
    x = gs.tensor([1.0, 2.0, 3.0], requires_grad=True)
    x.split(3)[1].sum().backward()
    assert x.grad.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "view",
    [gs.flip, gs.expand_dims, lambda x: x.swapaxes(0, 1), lambda x: x.split(2)[1]],
)
def test_an_edit_through_a_view_reaches_the_base_and_its_gradient(view):
    def edited(x):
        base = x * x
        view(base).mul_(3)
        return base

    x = values(2, 2)
    assert_same(view(edited(gs.tensor(x))), 3 * view(gs.tensor(x * x)).numpy())
    assert_derivatives(edited, x)


@pytest.mark.parametrize(
    ("name", "args"), [("tile", [1]), ("roll", [0]), ("pad", [0, "edge"]), ("repeat", [1])]
)
def test_an_op_that_moves_nothing_still_copies(name, args):
    x = gs.ones(3)
    getattr(gs, name)(x, *args).zero_()
    assert x.all()


def test_the_gradient_of_many_tiles_is_summed_accurately():
    x = gs.ones(2, gs.float32).requires_grad_()
    (x.tile(500_000, 1) * 0.1).sum().backward()
    assert x.grad.tolist() == pytest.approx([50_000] * 2, rel=1e-6)


@pytest.mark.parametrize(
    ("error", "name", "args"),
    [
        (ValueError, "split", [2, 1]),
        (ValueError, "split", [0]),
        (ValueError, "split", [[2, 1], 1]),
        (ValueError, "split", [[[1]]]),
        (TypeError, "split", [1.5]),
        (ValueError, "flip", [2]),
        (ValueError, "expand_dims", [3]),
        (ValueError, "moveaxis", [(0, 1), 0]),
        (ValueError, "swapaxes", [0, 2]),
        (ValueError, "roll", [(1, 2, 3), (0, 1)]),
        (ValueError, "tile", [-1]),
        (ValueError, "repeat", [[1, 2], 1]),
        (ValueError, "pad", [-1]),
        (ValueError, "pad", [(1, 2, 3)]),
        (ValueError, "pad", [1, "mean"]),
        (TypeError, "concat", []),
    ],
)
def test_errors_name_the_op(error, name, args):
    with pytest.raises(error, match=name):
        getattr(gs, name)(gs.ones((2, 3)), *args)
