"""NumPy's own functions on tensors: they keep the history, have none to lose, or refuse."""

import copy
import math
import operator

import numpy as np
import pandas as pd
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from gradsmith_standard import numpy_table
from support.tensors import leaf

POINT = np.random.default_rng(0).uniform(0.1, 0.9, (3, 4))
CUBE = np.random.default_rng(1).normal(size=(2, 4, 3))
WELL_POSED = 4 * np.eye(3)

# Each is evaluated with x as an array, which gives the reference, and with x as a tensor.
CALLS = """
    x * np.exp(x); np.add(1, x); np.power(x, 2); np.arccosh(x + 1); np.float_power(x, 3)
    np.exp(x, dtype=np.float64); np.multiply.outer(x[0], x); np.subtract.outer([1, 2], x)
    np.matmul(x, x.T); np.vecdot(x, x[0]); np.vecdot(x, POINT, axis=0); np.linalg.vecdot(x, x)
    np.add.reduce(x); np.add.reduce(x, None); np.multiply.reduce(x, 1, keepdims=True)
    np.maximum.reduce(x); np.minimum.reduce(x, (0, 1)); np.logaddexp.reduce(x, axis=-1)
    np.add.accumulate(x); np.multiply.accumulate(x, 1)
    np.sum(x); np.sum(x, 1, None, None, True); np.sum(a=x, axis=()); np.prod(x, 0, float)
    np.mean(x, axis=(1, 0), keepdims=True); np.max(x, 0, None, True); np.amax(x); np.min(x, -1)
    np.amin(x); np.var(x, 1, None, None, 1); np.std(x, ddof=1); np.std(x, 0, correction=1)
    np.ptp(x, 1); np.average(x); np.average(x, 1, x[0]); np.average(POINT, weights=x)
    np.average(x, (1, 0), x.T, keepdims=True)
    np.cumsum(x); np.cumsum(x, 1); np.cumprod(x); np.cumulative_sum(x, axis=0, include_initial=True)
    np.cumulative_prod(x[0, 0]); np.diff(x); np.diff(x, 2, 0); np.diff(x, 0)
    np.clip(x, 0.3, 0.7); np.clip(x, None, 0.5); np.clip(x, min=0.5); np.clip(POINT[0] + 0.01, x, 1)
    np.round(x); np.round(x, 2); np.around(x * 100, -1)
    np.where(x > 0.5, x, 0); np.where(x, 1.5, x * x); np.where(POINT > 0.5, POINT, x)
    np.copy(x); np.astype(x, float); np.real(x)
    np.reshape(x, (2, -1)); np.ravel(x.T); np.transpose(x); np.transpose(x[None], (2, 0, 1))
    np.matrix_transpose(x); np.linalg.matrix_transpose(x); np.squeeze(x[None, :1], 1)
    np.expand_dims(x, (0, -1)); np.moveaxis(x[None], 0, -1); np.swapaxes(x, 0, 1)
    np.broadcast_to(x, (2, 3, 4)); np.broadcast_arrays(x[0], x[:, :1], 2.0)
    np.meshgrid(x[0], x[:, 0]); np.meshgrid(x[0], [1.0, 2.0], indexing="ij")
    np.atleast_1d(x[0, 0]); np.atleast_2d(x[0], x, 1.0)
    np.concatenate([x, POINT]); np.concatenate((x, x[0]), None); np.concatenate(x)
    np.concatenate([x, x], axis=-1); np.append(x, 1); np.append(x, x, 1); np.stack([x, POINT], -1)
    np.hstack([x[0, 0], 1.0, x[1]]); np.hstack([x, x]); np.vstack([x[0], x])
    np.column_stack([x[:, 0], x]); np.split(x, 2, 1); np.split(x, [1]); np.unstack(x, axis=1)
    np.array_split(x, 3, 1); np.array_split(x, 1); np.array_split(x, [1]); np.divmod(x, 0.3)
    np.flip(x); np.flip(x, 1); np.flipud(x); np.fliplr(x); np.roll(x, 1); np.roll(x, (1, 2), (0, 1))
    np.tile(x, 2); np.tile(x, (2, 1, 2)); np.repeat(x, 2); np.repeat(x, [1, 0, 2], 0)
    np.pad(x, 1); np.pad(x, (1, 2), "reflect"); np.pad(x, ((0, 1), (2, 0)), constant_values=3)
    np.tril(x, -1); np.triu(x); np.tril(x[0]); np.diag(x); np.diag(x[0], 1); np.diag(x[0], -2)
    np.diagonal(x, -1); np.diagonal(x * CUBE[:, :1, :1], 1, 2, 0); np.trace(x, 1); np.trace(x, 9)
    np.take(x, [0, 5, 5]); np.take(x, 1, 1); np.take_along_axis(x, np.argsort(x), 1)
    np.take_along_axis(x, np.array([7]), None); np.sort(x)
    np.sort(x, None); np.sort(x, 0, "stable")
    np.dot(x, x[0]); np.dot(2, x); np.dot(x, CUBE); np.dot(CUBE, x); np.inner(x, x); np.inner(x, 2)
    np.vdot(x, x.T); np.outer(x, [1, 2]); np.tensordot(CUBE, x.T); np.tensordot(x, x, 0)
    np.tensordot(x, CUBE, ([0, 1], [2, 1])); np.linalg.tensordot(CUBE, x, axes=1)
    np.linalg.matmul(CUBE, x); np.linalg.norm(x); np.linalg.norm(x[0], 3); np.linalg.norm(x, 2, 1)
    np.linalg.norm(x, 1); np.linalg.norm(x, -1); np.linalg.norm(x, np.inf, keepdims=True)
    np.linalg.norm(x, -np.inf, (1, 0)); np.linalg.norm(x, "fro"); np.linalg.norm(x[None])
    np.linalg.norm(x[0], np.inf); np.linalg.vector_norm(x, ord=1); np.linalg.matrix_norm(x, ord=1)
    np.linalg.norm(x, 2); np.linalg.norm(x, "nuc"); np.diff(x, prepend=0); np.linalg.qr(x)
    np.einsum("ij,kj", x, x); np.interp(x, [0, 2], [1, 5]); np.linalg.det(x[:, :3])
    np.linalg.svd(x, compute_uv=False); np.linalg.eigh(x[:, :3], "U")[0]
    np.linalg.slogdet(x[:, :3])[1]; np.linalg.svdvals(x)
    np.linalg.solve(x[:, :3] + WELL_POSED, x); np.linalg.inv(x[:, :3] + WELL_POSED)
    np.linalg.cholesky(x[:, :3] + WELL_POSED); np.linalg.cholesky(x[:, :3] + WELL_POSED, upper=True)
"""
WITHOUT_GRADIENT = """
    np.shape(x); np.size(x); np.ndim(x); np.zeros_like(x); np.ones_like(x); np.full_like(x, 2)
    np.argmax(x, 1); np.argsort(x); np.isfinite(x); np.allclose(x, POINT); np.array_equal(x, x)
    np.greater(x, 0.5); np.where(x); np.any(x); np.searchsorted([0.3, 0.6], x); np.isclose(x, 0.5)
    np.isnan(x, out=np.ones((3, 4), bool)); int(x[0, 0] * 9)
    math.floor(x[0, 0]); math.ceil(x[0, 0])
"""
REFUSED = """
    np.asarray(x); np.array([x[0], x[1]]); np.array([x[0, 0], 1.0]); np.sum([x, x])
    gs.tensor(x); gs.tensor([x[0, 0], x[0, 1]]); np.from_dlpack(x); gs.from_dlpack(x)
    scipy.special.logsumexp(x); scipy.special.gammaln(x); pd.DataFrame(POINT).dot(x.T)
    operator.iadd(POINT.copy(), x); operator.setitem(POINT.copy(), 0, x[0]); np.copyto(POINT + 0, x)
    np.add.at(np.zeros(4), [0], x[0, :1]); np.exp(x, POINT.copy()); np.sum(x, 0, None, np.zeros(4))
    np.exp(x, where=POINT > 0, out=None); np.sum(x, where=POINT > 0.5); np.sum(x, initial=1)
    np.max(x, 0, None, False, 5); np.sum(x, dtype=int); np.add.reduce(x, initial=1)
    np.subtract.reduce(x); np.add.reduceat(x, [0]); np.cbrt(x); np.median(x); np.fft.fft(x)
    np.linalg.qr(x, "r"); np.einsum(x, [0, 1]); np.reshape(x, -1, order="F"); np.ravel(x, "K")
    np.take(x, [99], mode="wrap"); np.pad(x, 1, "mean"); np.pad(x, 1, "reflect", reflect_type="odd")
    np.full_like(POINT, x[0, 0]); np.full_like(x, x[0, 0]); np.interp(x, [0, 1], [0, 1], period=1)
    np.ma.masked_array(x); np.ma.masked_array(POINT) * x; np.ma.exp(x); np.ma.dot(x, x.T)
    np.vectorize(abs)(x)
"""


def cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


def function_of(case):
    return eval(f"lambda x: {case}", {**globals(), "operator": operator, "scipy": scipy})


def parts(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def check_against_numpy(f):
    x = leaf(POINT)
    found, expected = parts(f(x)), parts(f(POINT))
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours.numpy(), theirs, rtol=1e-12, strict=True)
    weights = [np.random.default_rng(2).normal(size=np.shape(y)) for y in expected]

    def total(results):
        return sum((y * w).sum() for y, w in zip(parts(results), weights, strict=True))

    steps = 1e-6 * np.eye(POINT.size).reshape(-1, *POINT.shape)
    slopes = [(total(f(POINT + step)) - total(f(POINT - step))) / 2e-6 for step in steps]
    total(found).backward()
    assert_allclose(x.grad.numpy().ravel(), slopes, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("case", cases(CALLS))
def test_a_function_has_numpys_value_and_its_gradient(case):
    check_against_numpy(function_of(case))


@pytest.mark.parametrize(
    "ufunc", [f for f in numpy_table.UFUNCS if f not in (np.arccosh, np.matmul, np.divmod)], ids=str
)
def test_a_ufunc_has_numpys_value_and_its_gradient(ufunc):
    check_against_numpy(lambda x: x + (ufunc(x) if ufunc.nin == 1 else ufunc(x, x[::-1] * -0.7)))


def test_every_function_of_the_table_has_a_case():
    called = {eval(case.split("(")[0]) for case in cases(CALLS) if case.startswith("np.")}
    assert not numpy_table.FUNCTIONS.keys() - called


def test_dtypes_are_numpys():
    x = gs.ones(2, gs.float32, requires_grad=True)
    narrow = [np.add(x, 0.5), np.where([True, False], x, 0.0), np.diag(x), np.exp2(x)]
    wide = [np.sum(x, dtype=float), np.exp(x, dtype=float), np.add(x, np.ones(2))]
    assert [y.dtype for y in narrow + wide] == [np.float32] * 4 + [np.float64] * 3


def test_numpys_functions_work_at_second_order_and_in_forward_mode():
    def f(v):
        return np.sum(np.exp(v) * v)

    point = np.array([0.0, 1.0])
    assert_allclose(gs.hessian(f)(point), np.diag([2, 3 * math.e]))
    assert gs.jvp(f, point, np.ones(2))[1].item() == pytest.approx(1 + 2 * math.e)


@pytest.mark.parametrize("case", cases(WITHOUT_GRADIENT))
def test_a_function_with_no_gradient_to_lose_works_everywhere(case):
    def f(x):
        found, expected = function_of(case)(x), function_of(case)(POINT)
        assert type(found) is type(expected)
        assert_array_equal(found, expected)
        return x.sum()

    f(leaf(POINT))
    gs.value_and_grad(f)(POINT)


@pytest.mark.parametrize("case", cases(REFUSED))
def test_any_other_way_into_an_array_is_refused(case):
    with pytest.raises(gs.GradError, match=r"\.detach\(\)"):
        function_of(case)(leaf(POINT))


def test_storing_a_tensor_as_an_item_of_an_array_is_refused():
    array, x = np.zeros(2), leaf([1, 2])
    with pytest.raises((gs.GradError, ValueError)) as caught:
        array[0] = x[1]
    assert ".detach()" in str(caught.value.__cause__ or caught.value)
    array[0] = float(x[1])
    array[1] = x[0].detach()
    assert array.tolist() == [2, 1]


@pytest.mark.parametrize("case", ["np.exp(x)", "np.median(x, 0)", "np.cbrt(x)", "np.asarray(x)"])
def test_with_no_history_at_stake_numpy_gives_arrays(case):
    f = function_of(case)
    with gs.no_grad():
        unrecorded = f(leaf(POINT))
    for found in unrecorded, f(gs.tensor(POINT)):
        assert type(found) is np.ndarray
        assert_array_equal(found, f(POINT))


@pytest.mark.parametrize("symbol", ["+", "-", "*", "/", "//", "%", "**", "@", "<", "=="])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_an_operator_with_an_array_on_its_left_gives_a_tensor(symbol, requires_grad):
    x = gs.tensor(POINT[1], requires_grad=requires_grad)
    for left in ["POINT"] if symbol == "@" else ["POINT", "POINT[0, 0]"]:
        f = function_of(f"{left} {symbol} x")
        assert_allclose(f(x).numpy(), f(POINT[1]), strict=True)


def test_numpy_cannot_write_into_a_tensor():
    x = gs.zeros(2)
    for write in lambda: np.exp(x, out=x), lambda: np.add.at(x, [0], 1):
        with pytest.raises(TypeError, match="cannot write into a tensor"):
            write()
    assert x.tolist() == [0, 0]


@pytest.mark.parametrize("convert", [math.exp, float, complex])
@pytest.mark.parametrize(
    "transform", [gs.value_and_grad, gs.jacobian, gs.hessian, lambda f: lambda p: gs.jvp(f, p, p)]
)
def test_float_is_refused_only_inside_a_transform(transform, convert):
    assert convert(leaf(2)) == convert(2.0)
    with pytest.raises(gs.GradError, match=r"float\(\).*\.detach\(\)"):
        transform(lambda p: p[0] * convert(p[1]).real)(np.array([1.0, 2.0]))
    transform(lambda p: p[0] * convert(p[1].detach()).real * p[1].item())(np.array([1.0, 2.0]))


@pytest.mark.parametrize("kind", [pd.Series, pd.array, lambda row: pd.DataFrame([row])])
@pytest.mark.parametrize("case", ["x * s", "s * x", "np.multiply(s, x)", "np.multiply(x, s)"])
def test_pandas_leaves_an_operator_to_a_tensor_with_history(case, kind):
    x = leaf([5, 5, 5])
    eval(case, {"np": np, "x": x, "s": kind([1.0, 2.0, 3.0])}).sum().backward()
    assert x.grad.tolist() == [1, 2, 3]


def test_pandas_cannot_take_a_tensor_with_history_in_place():
    series = pd.Series([1.0, 2.0])
    with pytest.raises(gs.GradError, match=r"x\.detach\(\)"):
        series += leaf([1, 2])
    assert series.tolist() == [1, 2]


def test_pandas_with_a_tensor_that_has_no_history():
    series, x = pd.Series([1.0, 2.0]), gs.ones(2)
    assert type(series * x) is type(x * series) is pd.Series
    alias = x
    x += series
    assert alias.tolist() == [2, 3]


def test_a_shallow_copy_keeps_its_history():
    x = leaf([1, 2])
    y = x * x
    copied = copy.copy(y)
    copied *= 3
    (copied + y).sum().backward()
    assert x.grad.tolist() == [8, 16]
    assert copy.copy(x).is_leaf


def test_a_parameter_may_start_from_a_tensor_with_history():
    parameter = gs.nn.Parameter(leaf([1, 2]) * 2)
    assert (parameter.tolist(), parameter.is_leaf) == ([2, 4], True)


def test_a_mask_or_an_imaginary_part_is_not_dropped():
    masked = np.ma.masked_array([1.0, 99.0], [False, True])
    for make in gs.tensor, gs.from_dlpack, gs.exp, lambda x: gs.tensor([x, x]):
        with pytest.raises(TypeError, match="filled"):
            make(masked)
    assert gs.tensor(masked[:1]).tolist() == [1]
    with pytest.raises(TypeError, match="complex"):
        gs.tensor(np.array([1 + 2j]), gs.float64)
