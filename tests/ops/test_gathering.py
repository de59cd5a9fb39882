"""Scattering, sorting, and indices out of range."""

import numpy as np
import pytest

import gradsmith as gs
from support.op_checks import DTYPES, assert_derivatives, assert_same, values


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("values_shape", [(2, 2, 2), (2,), ()])
def test_scatter_add(axis, values_shape):
    x, added = values(2, 2, 2).T, values(*values_shape)
    indices = np.array([[[0, 0], [1, -1]], [[-2, 1], [1, 1]]])
    expected = x.copy()
    for place in np.ndindex(indices.shape):
        target = list(place)
        target[axis] = indices[place]
        expected[tuple(target)] += np.broadcast_to(added, indices.shape)[place]
    assert_same(gs.scatter_add(x, indices, added, axis), expected)
    assert_derivatives(lambda x, added: x.scatter_add(indices, added, axis), x, added)


def test_scatter_add_counts_integers_and_leaves_its_input():
    counts = gs.zeros(3, gs.int32)
    assert_same(counts.scatter_add([2, 2, 0], 1), np.array([1, 0, 2], "int32"))
    assert not counts.any()


def test_a_repeated_index_adds_up():
    x = gs.tensor([1.0, 2.0], requires_grad=True)
    assert gs.grad(x.take([0, 0, 1]).sum(), x)[0].tolist() == [2, 1]


@pytest.mark.parametrize("index", [3, -4, 2**62, -(2**63)])
@pytest.mark.parametrize(
    "use",
    [
        lambda x, i: gs.take(x, [i], 1),
        lambda x, i: gs.take_along_axis(x, [[0], [i]]),
        lambda x, i: gs.scatter_add(x, [[i], [0]], 1.0),
        lambda x, i: x[:, [i]],
    ],
)
def test_an_index_out_of_range_is_refused(use, index):
    with pytest.raises(IndexError, match="out of bounds"):
        use(gs.ones((2, 3)), index)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("descending", [False, True])
def test_ranks_agree_with_a_stable_sort(dtype, descending):
    x = np.random.default_rng(0).integers(-2, 3, (40, 7)).astype(dtype)
    if x.dtype.kind == "f":
        x[x == 1], x[x == 2] = np.nan, np.inf
    ranks = np.nan_to_num(x.astype(float), nan=9, posinf=8)
    for axis in (0, -1):
        order = np.argsort(-ranks if descending else ranks, axis, stable=True)
        ordered = np.take_along_axis(x, order, axis)
        assert_same(gs.argsort(x, axis, descending), order)
        assert_same(gs.sort(x, axis, descending), ordered)
        for k in range(8):
            expected = [full.take(np.arange(k), axis) for full in (ordered, order)]
            assert_same(gs.topk(x, k, axis, descending), expected)


@pytest.mark.parametrize("shape", [(3, 4), (3, 0)])
def test_derivatives_follow_the_order(shape):
    assert_derivatives(lambda x: x.sort(0, descending=True) ** 2, values(*shape))
    assert_derivatives(lambda x: x.topk(2, 0, largest=False)[0] ** 2, values(*shape))


@pytest.mark.parametrize(
    ("error", "name", "args"),
    [
        (TypeError, "take", [[0.5]]),
        (ValueError, "take", [[0], 2]),
        (ValueError, "take_along_axis", [[0]]),
        (ValueError, "scatter_add", [[0], 1.0]),
        (ValueError, "scatter_add", [[[0]] * 3, 1.0]),
        (ValueError, "scatter_add", [[[0]], [1.0, 2.0]]),
        (ValueError, "sort", [2]),
        (ValueError, "argsort", [2]),
        (ValueError, "topk", [4]),
        (ValueError, "topk", [-1]),
    ],
)
def test_errors_name_the_op(error, name, args):
    with pytest.raises(error, match=name):
        getattr(gs, name)(gs.ones((2, 3)), *args)
