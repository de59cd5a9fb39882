"""Promotion, dtypes, optional tensors, attributes, and the errors for each."""

import itertools
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gradsmith as gs
from support.tensors import leaf

DTYPES = ["bool", "int32", "int64", "float32", "float64"]


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops("""
        - op: repeat_where
          args: (Tensor x, Tensor<int64> count, Tensor<bool> mask)
          output: Tensor(out), Tensor<int64>(twice), Tensor(is_big)
          formula: |
            out = x * count if mask else x
            twice = 2 * count
            is_big = x > 1
        - op: shift
          args: (Tensor x, Tensor bias, float gain = 2, int steps = 1, bool negate = false)
          optional: bias
          dtypes: [float64]
          formula: |
            y = x * gain + steps if bias is None else x * bias
            out = -y if negate else y
        - op: triangle
          args: (Tensor n, int extra = 0)
          dtypes: [int32, int64]
          formula: n * (n + 1) // 2 + extra
    """)


@pytest.mark.parametrize("name", ["add", "multiply", "divide", "maximum", "less", "matmul"])
def test_tensors_promote_as_in_numpy(name):
    for left, right in itertools.product(DTYPES, repeat=2):
        x, y = np.array([3, 0, 2], left), np.array([1, 5, 2], right)
        found = getattr(gs, name)(gs.tensor(x), gs.tensor(y))
        assert_array_equal(found.numpy(), getattr(np, name)(x, y), f"{left}, {right}", strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("other", [True, 2, 0.5, np.float64(2), np.int32(2), [1, 2], np.ones(2)])
def test_numbers_and_arrays_promote_as_in_numpy_on_either_side(dtype, other):
    array = np.array([1, 4], dtype)
    for function in (operator.add, operator.mul, operator.truediv, operator.ge):
        x = gs.tensor(array)
        assert_array_equal(function(x, other).numpy(), function(array, other), strict=True)
        assert_array_equal(function(other, x).numpy(), function(other, array), strict=True)


def test_each_gradient_has_its_inputs_dtype():
    x, y = leaf([1, 2], "float32"), leaf(3)
    (x * y).sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == ("float32", [3, 3])
    assert (y.grad.dtype, y.grad.tolist()) == ("float64", 3)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "floor_divide", "remainder"])
def test_integer_arithmetic_matches_numpy_at_the_extremes(name, dtype):
    info = np.iinfo(dtype)
    values = np.array([info.min, -7, -1, 0, 1, 2, 7, info.max], dtype)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(values[:, None], values)
    assert_array_equal(getattr(gs, name)(values[:, None], values).numpy(), expected, strict=True)


def test_an_integer_to_a_negative_power_is_truncated():
    assert gs.pow([2, 1, -1, -2], -3).tolist() == [0, 1, -1, 0]


def test_arrays_in_foreign_forms_are_converted():
    unaligned = np.zeros(81, np.uint8)[1:].view(np.float64)
    unaligned[:] = range(10)
    for array in (unaligned, *(np.arange(10).astype(code) for code in (">f8", ">i4", "u1", "f2"))):
        assert gs.add(array, array).tolist() == list(range(0, 20, 2))


def test_fixed_dtypes_stay_out_of_promotion(ops):
    x = leaf([1, 2], "float32")
    out, twice, is_big = ops.repeat_where(x, np.int32(3), [True, False])
    assert [t.dtype for t in (out, twice, is_big)] == ["float32", "int64", "bool"]
    assert [t.tolist() for t in (out, twice, is_big)] == [[3, 2], [6, 6], [False, True]]
    assert [t.requires_grad for t in (out, twice, is_big)] == [True, False, False]
    out.sum().backward()
    assert x.grad.tolist() == [3, 1]


def test_a_fixed_integer_is_exact_beside_float32(ops):
    _, twice, _ = ops.repeat_where(np.float32(1), 2**24 + 1, True)
    assert twice.item() == 2**25 + 2


def test_integer_formulas_are_exact(ops):
    assert ops.triangle(2**31, extra=2**53 + 1).item() == 2**30 * (2**31 + 1) + 2**53 + 1
    assert ops.triangle(np.int32(4)).dtype == "int32"


def test_an_optional_tensor(ops):
    x, bias = leaf([1, 2]), leaf([[3], [4]])
    without, with_bias = ops.shift(x, None, steps=5), ops.shift(x, bias, negate=True)
    assert (without.tolist(), with_bias.tolist()) == ([7, 9], [[-3, -6], [-4, -8]])
    (without.sum() + with_bias.sum()).backward()
    assert (x.grad.tolist(), bias.grad.tolist()) == ([-5, -5], [[-3], [-3]])


@pytest.mark.parametrize(("low", "high"), [(None, None), (2, None), (None, 2), (1.5, 2), (3, 1)])
def test_clip_takes_either_bound(low, high):
    x = np.array([1, 2, 3, np.nan])
    assert_array_equal(gs.clip(x, low, high), np.clip(x, low, high))


def test_an_attribute_may_change_after_the_call():
    x, axes = leaf([[1, 2], [3, 4]]), [0]
    y = gs.sum(x, axes)
    axes[0] = 1
    y.backward([1, 2])
    assert x.grad.tolist() == [[1, 2], [1, 2]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda o: gs.add(np.ones(2), np.ones((4, 3))), ValueError, r"add: .*\(2,\).*\(4, 3\)"),
        (lambda o: gs.matmul(np.ones(2), np.ones(3)), ValueError, r"matmul: .*\(2,\).*\(3,\)"),
        (lambda o: gs.reshape(np.ones(2), 3), ValueError, r"reshape: .*\(2,\)"),
        (lambda o: gs.add(1, "a"), TypeError, "add: y .*str"),
        (lambda o: gs.add(None, 1), TypeError, "add: x .*None"),
        (lambda o: gs.exp(1j), TypeError, "exp: x .*complex"),
        (lambda o: gs.exp([[1], []]), ValueError, "exp: x"),
        (lambda o: gs.exp([leaf(1)]), TypeError, "exp: x .*stack"),
        (lambda o: gs.add(np.int32(1), 2**40), OverflowError, "add: .*int32"),
        (lambda o: o.triangle(np.ones(2)), TypeError, "triangle .*int32, int64.*n is float64"),
        (lambda o: o.triangle(np.int32(1), 2**40), OverflowError, "triangle"),
        (lambda o: o.repeat_where(1.0, 1.5, True), TypeError, "repeat_where: count .*int64"),
        (lambda o: o.repeat_where(1.0, 1, 1.0), TypeError, "repeat_where: mask .*bool"),
        (lambda o: o.shift(1, None, gain="2"), TypeError, "shift: gain"),
        (lambda o: o.shift(1, None, gain=None), TypeError, "shift: gain"),
        (lambda o: o.shift(1, None, gain=leaf(2)), gs.GradError, "shift: gain .*no gradient"),
        (lambda o: o.shift(1, None, steps=1.5), TypeError, "shift: steps"),
        (lambda o: o.shift(1, None, negate="no"), TypeError, "shift: negate"),
    ],
)
def test_errors_name_the_op_and_the_operands(ops, call, error, message):
    with pytest.raises(error, match=message):
        call(ops)
