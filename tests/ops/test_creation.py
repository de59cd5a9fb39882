"""New tensors, random ones included."""

import numpy as np
import pytest

import gradsmith as gs
from support.op_checks import DTYPES, assert_derivatives, assert_same, values

CALLS = [
    ("zeros", 3),
    ("zeros", (2, 0)),
    ("zeros", (), "int32"),
    ("ones", [2, 3]),
    ("ones", 2, "bool"),
    ("full", (2, 2), 1.5),
    ("full", 2, 7),
    ("full", 2, True),
    ("full", (), 7, "float32"),
    ("arange", 4),
    ("arange", 0),
    ("arange", 2.5),
    ("arange", 5, -1, -2),
    ("arange", 2**60, 2**60 + 2),
    ("linspace", 0, 1, 5),
    ("linspace", 3, 4, 1),
    ("linspace", 3, 4, 0),
    ("eye", 3),
    ("eye", 0),
    ("eye", 2, 4, 1, "int64"),
]


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_matches_numpy(call):
    name, *args = call
    assert_same(getattr(gs, name)(*args), getattr(np, name)(*args))


def test_keywords():
    assert_same(gs.linspace(0, 1, 4, endpoint=False), np.arange(4) / 4)
    assert_same(gs.arange(3, dtype=gs.float32), np.arange(3, dtype="float32"))
    assert (gs.empty((2, 3)).shape, gs.empty(1).dtype) == ((2, 3), np.float64)


@pytest.mark.parametrize("dtype", DTYPES)
def test_like_takes_shape_and_dtype(dtype):
    x = values(2, 3, dtype=dtype)
    assert_same(gs.zeros_like(x), np.zeros_like(x))
    assert_same(gs.ones_like(x, gs.int32), np.ones_like(x, "int32"))
    assert_same(gs.full_like(x, 2.5), np.full_like(x, 2.5))
    assert (gs.empty_like(x).shape, gs.empty_like(x).dtype) == (x.shape, x.dtype)


def test_like_has_no_history():
    assert not gs.ones_like(gs.tensor([1.0], requires_grad=True)).requires_grad


def test_asarray_copies_only_when_it_must():
    array = values(3)
    assert np.shares_memory(gs.asarray(array).numpy(), array)
    assert not np.shares_memory(gs.asarray(array, copy=True).numpy(), array)
    assert_same(gs.asarray([[1, 2]], gs.float32), np.array([[1, 2]], "float32"))
    with pytest.raises(ValueError, match="asarray"):
        gs.asarray(array, gs.float32, copy=False)
    assert_derivatives(lambda x: gs.asarray(x) ** 2, array)


@pytest.mark.parametrize("indexing", ["xy", "ij"])
@pytest.mark.parametrize("shapes", [[(3,)], [(2,), (3,)], [(2,), (), (3,)], [(0,), (2,)]])
def test_meshgrid(shapes, indexing):
    arrays = [values(*shape) for shape in shapes]
    assert_same(gs.meshgrid(arrays, indexing), np.meshgrid(*arrays, indexing=indexing))
    assert_derivatives(lambda *xs: gs.meshgrid(xs, indexing), *arrays)


def draw():
    return [gs.rand(4), gs.randn((2, 2), gs.float32), gs.randint(0, 99, 4), gs.randperm(9)]


def test_a_seed_repeats_every_draw():
    gs.manual_seed(3)
    first, second = draw(), draw()
    gs.manual_seed(3)
    assert_same(draw(), [x.numpy() for x in first])
    assert not any((a == b).all() for a, b in zip(first, second, strict=True))
    assert [x.dtype.name for x in first] == ["float64", "float32", "int64", "int64"]


def test_distributions():
    gs.manual_seed(0)
    uniform, normal = gs.rand(20_000).numpy(), gs.randn(20_000).numpy()
    assert 0 <= uniform.min() < uniform.max() < 1
    assert [uniform.mean(), uniform.var()] == pytest.approx([1 / 2, 1 / 12], abs=0.01)
    assert [normal.mean(), normal.var()] == pytest.approx([0, 1], abs=0.04)
    assert set(gs.randint(-2, 2, 200).tolist()) == {-2, -1, 0, 1}
    assert sorted(gs.randperm(50).tolist()) == list(range(50))
    assert (gs.randn(()).shape, gs.rand((0, 2)).shape, gs.randperm(0).shape) == ((), (0, 2), (0,))


@pytest.mark.parametrize(
    ("error", "name", "args"),
    [
        (ValueError, "zeros", [-1]),
        (TypeError, "zeros", [2.5]),
        (TypeError, "ones", [2, 3]),
        (TypeError, "full", [2, "a"]),
        (ValueError, "arange", [0, 1, 0]),
        (ValueError, "linspace", [0, 1, -1]),
        (ValueError, "meshgrid", [[[1.0]], "yx"]),
        (TypeError, "randn", [2, "int64"]),
        (ValueError, "randint", [3, 3, 1]),
        (ValueError, "randperm", [-1]),
    ],
)
def test_errors_name_the_op(error, name, args):
    with pytest.raises(error, match=name):
        getattr(gs, name)(*args)


def test_a_new_tensor_can_be_a_leaf():
    model = gs.ones(2, requires_grad=True)
    for leaf in model, gs.randn(2, requires_grad=True), gs.zeros_like(model, requires_grad=True):
        (3 * leaf).sum().backward()
        assert leaf.is_leaf
        assert leaf.grad.tolist() == [3, 3]
    assert not gs.zeros_like(model).requires_grad
    with pytest.raises(TypeError, match="only float32 and float64 tensors have gradients"):
        gs.arange(3, requires_grad=True)
