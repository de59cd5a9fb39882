"""Indexing and shape ops against NumPy, and handing tensors to other libraries."""

import numpy as np
import pytest
from numpy import s_
from numpy.testing import assert_array_equal

import gradsmith as gs
from support.tensors import leaf, linear_gradient

VALUES = np.arange(24.0).reshape(2, 3, 4)
KEYS = [
    *(s_[1], s_[-1, 2, 3], s_[()], s_[..., ::-2], s_[None, :, 1:, None], s_[:, 5:]),
    *(s_[[0, 0, 1]], s_[[1, 1], :, [2, 2]], s_[1, :, [0, -1]], s_[[[0], [1]], [2, 0]], s_[[]]),
    *(s_[VALUES % 5 == 0], s_[:, [True, False, True]], s_[True], s_[np.int32(1), np.array(2)]),
]


def check_linear(function, numpy_function):
    x, expected = leaf(VALUES), numpy_function(VALUES)
    out = function(x)
    assert_array_equal(out.numpy(), expected, strict=True)
    weights = np.arange(1.0, expected.size + 1).reshape(expected.shape)
    out.backward(weights)
    slopes = linear_gradient(lambda array: (numpy_function(array) * weights).sum(), VALUES)
    assert_array_equal(x.grad.numpy(), slopes, strict=True)


@pytest.mark.parametrize("key", KEYS)
def test_indexing(key):
    check_linear(lambda x: x[key], lambda x: x[key])


@pytest.mark.parametrize("key", KEYS)
def test_item_assignment(key):
    def assign(x):
        target = x * 2
        target[key] = x[key] * np.arange(x[key].size).reshape(x[key].shape)
        return target

    check_linear(assign, assign)


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, x: xp.reshape(x, (4, -1)),
        lambda xp, x: x.T.reshape(-1),
        lambda xp, x: xp.permute_dims(x, (1, -1, 0)),
        lambda xp, x: x.mT,
        lambda xp, x: xp.broadcast_to(x[:, :1], (2, 2, 3, 4)),
        lambda xp, x: xp.squeeze(x[:1, :1], 1),
        lambda xp, x: xp.stack([x, x[::-1]], -2),
        lambda xp, x: xp.unstack(x, axis=1)[2],
    ],
)
def test_shape_ops(function):
    check_linear(lambda x: function(gs, x), lambda x: function(np, x))


@pytest.mark.parametrize("key", [2, s_[0, 0, 0, 0], 0.5, [0.5], [2], "a", [True]])
def test_a_bad_index_is_an_index_error(key):
    with pytest.raises(IndexError):
        leaf(VALUES)[key]


def test_an_index_array_may_change_after_use():
    x, picks = leaf([1, 2]), np.array([0, 0])
    y = x[picks]
    picks[:] = 1
    y.sum().backward()
    assert x.grad.tolist() == [2, 0]


def test_numpy_gives_a_read_only_view():
    x = gs.tensor([1.0, 2.0])
    for array in (x.numpy(), np.asarray(x)):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 5
    x.add_(1)
    assert array.tolist() == [2, 3]


def test_a_reversed_view_is_exported_without_negative_strides():
    exported = np.from_dlpack(gs.tensor([1.0, 2.0, 3.0])[::-1])
    assert (exported.tolist(), exported.strides) == ([3, 2, 1], (8,))
