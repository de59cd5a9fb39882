"""Matrix products, solving and factoring."""

import numpy as np
import pytest

import gradsmith as gs
from support.op_checks import assert_derivatives, assert_same, values


def positive_definite(*shape):
    root = values(*shape)
    return root @ root.mT + np.eye(shape[-1])


@pytest.mark.parametrize(
    "shapes",
    [[(3,), (3,)], [(2, 3), (3,)], [(3,), (2, 3, 2)], [(2, 1, 2, 3), (2, 3, 1)], [(2, 0), (0, 3)]],
    ids=str,
)
def test_matmul(shapes):
    x, y = (values(*shape) for shape in shapes)
    assert_same(gs.matmul(x, y), x @ y)
    assert_derivatives(gs.matmul, x, y)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((3, 3), (3,)), ((2, 2, 2), (2,)), ((2, 2, 2), (2, 2)), ((2, 2), (3, 2, 1)), ((0, 0), (0,))],
    ids=str,
)
def test_solve(a_shape, b_shape):
    a, b = values(*a_shape) + 5 * np.eye(a_shape[-1]), values(*b_shape)
    assert_same(gs.solve(a, b), np.linalg.solve(a, b))
    assert_derivatives(gs.solve, a, b)


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (2, 2, 2), (0, 0)], ids=str)
def test_cholesky(shape, upper):
    x = positive_definite(*shape)
    assert_same(gs.cholesky(x, upper), np.linalg.cholesky(x, upper=upper))
    assert_derivatives(lambda x: gs.cholesky(x, upper), x)


def test_cholesky_refuses_one_triangle():
    with pytest.raises(ValueError, match="cholesky: x must be symmetric"):
        gs.cholesky([[4, 0], [2, 2]])


@pytest.mark.parametrize(("given", "expected"), [("float32", "float32"), ("int64", "float64")])
def test_dtypes(given, expected):
    x = gs.eye(2, dtype=given)
    assert gs.cholesky(x).dtype == gs.solve(x, x).dtype == expected


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("solve", [np.ones((2, 2)), np.ones(2)]),
        ("solve", [np.ones((2, 3)), np.ones(2)]),
        ("solve", [np.eye(2), np.ones(3)]),
        ("cholesky", [-np.eye(2)]),
        ("cholesky", [np.ones((1, 2))]),
        ("cholesky", [np.ones(2)]),
    ],
)
def test_errors_name_the_op(name, args):
    with pytest.raises(ValueError, match=name):
        getattr(gs, name)(*args)
