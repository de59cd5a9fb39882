"""`gs.linalg`, `einsum` and `interp`, beside NumPy, SciPy and finite differences."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import gradsmith as gs
from gradsmith import linalg
from support.op_checks import assert_derivatives, assert_same

SQUARE, ANY = [(1, 1), (2, 3, 3), (0, 0)], [(3, 3), (2, 4, 2), (2, 4), (0, 2)]


def matrices(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape)


def gradient(function, x):
    return gs.value_and_grad(function)(np.asarray(x, float))[1]


@pytest.mark.parametrize(
    ("name", "shape"),
    [(name, shape) for name in ("inv", "det", "slogdet") for shape in SQUARE]
    + [(name, shape) for name in ("qr", "svdvals") for shape in ANY],
    ids=str,
)
def test_values_and_derivatives(name, shape):
    x = matrices(*shape)
    for dtype in "float32", "float64":
        assert_same(
            getattr(linalg, name)(x.astype(dtype)), getattr(np.linalg, name)(x.astype(dtype))
        )
    assert_derivatives(
        lambda x: getattr(linalg, name)(x)[1:] if name == "slogdet" else getattr(linalg, name)(x), x
    )


@pytest.mark.parametrize("shape", SQUARE, ids=str)
def test_eigh(shape):
    x = matrices(*shape)
    assert_same(linalg.eigh(x + x.mT), np.linalg.eigh(x + x.mT))
    assert_derivatives(lambda x: [part * part for part in linalg.eigh(x)], x + x.mT)


@pytest.mark.parametrize("shape", ANY, ids=str)
def test_svd_and_complete_bases(shape):
    x, least = matrices(*shape), min(shape[-2:])
    assert_same(linalg.svd(x, full_matrices=False), np.linalg.svd(x, full_matrices=False))
    assert_derivatives(lambda x: [part * part for part in linalg.svd(x, full_matrices=False)], x)
    (u, _, vh), (q, r) = linalg.svd(x), linalg.qr(x, mode="complete")
    assert_allclose((q @ r).numpy(), x, atol=1e-12, strict=True)
    for basis in u, vh, q:
        assert_allclose((basis @ basis.mT - np.eye(basis.shape[-1])).numpy(), 0, atol=1e-12)
    assert_derivatives(lambda x: linalg.svd(x).U[..., :least] ** 2, x)


@pytest.mark.parametrize("ord", ["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf])
def test_matrix_norm(ord):
    x = matrices(2, 3, 4)
    expected = np.linalg.matrix_norm(x, ord=ord, keepdims=True)
    assert_same(linalg.matrix_norm(x, ord=ord, keepdims=True), expected)
    assert_derivatives(lambda x: linalg.matrix_norm(x, ord=ord), x)


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("unit", [False, True])
@pytest.mark.parametrize("shape", [(3,), (3, 2)], ids=str)
def test_solve_triangular(upper, unit, shape):
    a, b, how = matrices(3, 3) + 2 * np.eye(3), matrices(*shape), {"unitriangular": unit}
    expected = scipy.linalg.solve_triangular(a, b, lower=not upper, unit_diagonal=unit)
    assert_same(linalg.solve_triangular(a, b, upper=upper, **how), expected)
    assert_same(linalg.solve_triangular(a.T, b.T, upper=not upper, left=False, **how), expected.T)
    assert_derivatives(lambda a, b: linalg.solve_triangular(a, b, upper=upper, **how), a, b)


@pytest.mark.parametrize("x", [np.arange(1.0, 10).reshape(3, 3), np.zeros((2, 2)), np.ones((3, 3))])
def test_the_determinant_of_a_singular_matrix(x):
    assert_derivatives(linalg.det, x)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: linalg.eigh(x).eigenvectors[0].sum(), np.eye(2)),
        (lambda x: linalg.eigh(x).eigenvectors[0].sum(), np.eye(3) + 0.1),
        (lambda x: linalg.svd(x).U[0].sum(), [[0, 2], [2, 0]]),
        (lambda x: linalg.svd(x, full_matrices=False).U[0].sum(), np.ones((3, 2))),
        (lambda x: linalg.svd(x).U[0, -1], matrices(4, 2)),
        (lambda x: linalg.qr(x).Q[0].sum(), np.full((3, 2), 0.1)),
    ],
)
def test_a_derivative_that_does_not_exist_is_nan(function, x):
    assert np.isnan(gradient(function, x)).all()


def test_repeated_values_alone_have_a_gradient():
    x = np.eye(3) + 0.1
    assert_allclose(gradient(lambda x: (linalg.eigvalsh(x) ** 2).sum(), x), 2 * x)
    assert_allclose(gradient(lambda x: (linalg.svdvals(x) ** 2).sum(), x), 2 * x)
    assert_allclose(gradient(lambda x: linalg.eigvalsh(x)[0], np.eye(2)), np.eye(2) / 2)


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("ii", [(3, 3)]),
        ("iij -> ji", [(3, 3, 2)]),
        ("ba", [(2, 3)]),
        ("...qd,...kd->...qk", [(2, 1, 3, 2), (2, 4, 2)]),
        ("i,ij,j,k->k", [(2,), (2, 3), (3,), (2,)]),
        ("i...,i->...", [(1, 2), (3,)]),
        (",i,j", [(), (2,), (3,)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(subscripts, shapes):
    operands = [matrices(*shape) for shape in shapes]
    for dtype in "float64", "int32":
        own = [(3 * x).astype(dtype) for x in operands]
        assert_same(gs.einsum(subscripts, *own), np.einsum(subscripts, *own))
    assert_derivatives(lambda *xs: gs.einsum(subscripts, *xs), *operands)


@pytest.mark.parametrize(
    "subscripts", ["ij", "ij,jk,k", "i1,jk", "ijk,j", "ij,jk->ii", "ij,ji->k", "ij,jk", "ii,jk"]
)
def test_einsum_refuses(subscripts):
    with pytest.raises(ValueError, match="einsum: "):
        gs.einsum(subscripts, np.ones((2, 3)), np.ones((2, 3)))


def test_interp():
    knots, heights = np.array([0, 1, 1, 3.0]), np.array([2, -1, 4, 5.0])
    x = np.array([-np.inf, -1, 0, 0.3, 1, 2, 3, 4, np.inf, np.nan])
    for ends in (), (7, -7):
        assert_same(gs.interp(x, knots, heights, *ends), np.interp(x, knots, heights, *ends))
    assert_derivatives(gs.interp, np.array([-1, 0.3, 2, 4]), np.array([0, 1, 3.0]), heights[1:])
    with pytest.raises(ValueError, match="xp must be sorted"):
        gs.interp(x, knots[::-1], heights)


def test_float32_values_far_below_the_largest_are_no_ties():
    tall = np.zeros((10_000, 2), np.float32)
    tall[0, 0], tall[1, 1] = 300, 1
    assert gradient(lambda a: linalg.svdvals(a)[1], tall)[:2].tolist() == [[0, 0], [0, 1]]
    spread = np.diag(np.float32([1e6, 2, 1]))
    assert np.diag(gradient(lambda a: linalg.eigvalsh(a)[0], spread)).tolist() == [0, 0, 1]


@pytest.mark.parametrize("others", [0, 1])
def test_a_vector_keeps_its_gradient_beside_unused_ties(others):
    x, gap = np.diag([5.0, others, others]), 5 - others
    expected = np.zeros((3, 3))
    expected[0, 1] = expected[1, 0] = 0.5 / gap
    found = gradient(lambda a: linalg.eigh(a)[1][:2, -1].prod(), x)
    np.testing.assert_allclose(found, expected, atol=1e-15)
    expected[1, 0], expected[0, 1] = 5 / (25 - others), others / (25 - others)
    found = gradient(lambda a: linalg.svd(a)[0][:2, 0].prod(), x)
    np.testing.assert_allclose(found, expected, atol=1e-15)


def test_a_bad_matrix_spares_the_rest_of_its_stack():
    stack = np.stack([2 * np.eye(2), np.zeros((2, 2))])
    assert gradient(lambda a: linalg.slogdet(a)[1][0], stack).sum((1, 2)).tolist() == [1, 0]
    assert np.isnan(gradient(lambda a: linalg.slogdet(a)[1][1], stack)[1]).all()
    stack[1] = np.nan
    with np.errstate(invalid="ignore"):
        assert gradient(lambda a: linalg.det(a)[0], stack)[0].tolist() == [[2, 0], [0, 2]]


def test_a_small_matrix_must_be_symmetric_too():
    with pytest.raises(ValueError, match="symmetric"):
        linalg.eigvalsh(np.array([[1, 5], [0, 2]]) * 1e-6)


@pytest.mark.parametrize("fp", [[1, 2, np.inf], [-np.inf, 2, 3], [np.inf, np.inf, -np.inf]])
def test_interp_beside_an_infinite_value(fp):
    x, xp = np.arange(-1, 3, 0.5), [0.0, 1, 2]
    np.testing.assert_array_equal(gs.interp(x, xp, fp).numpy(), np.interp(x, xp, fp))
