"""The array API standard's real-valued elementwise functions, against NumPy's."""

import numpy as np
import pytest

import gradsmith as gs
from support.op_checks import assert_derivatives, assert_same

UNARY = """
    abs acos acosh asin asinh atan atanh ceil cos cosh exp expm1 floor isfinite isinf isnan log
    log1p log2 log10 logical_not negative positive reciprocal round sign signbit sin sinh sqrt
    square tan tanh trunc
"""
BINARY = """
    add atan2 copysign divide equal floor_divide greater greater_equal hypot less less_equal
    logaddexp logical_and logical_or logical_xor maximum minimum multiply nextafter not_equal pow
    remainder subtract
"""
BITWISE = "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"
SPECIAL = [0.0, -0.0, 0.5, -0.75, 1, -1, 2.5, -3, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", (UNARY + BINARY).split())
def test_floats(name, dtype):
    x = np.array(SPECIAL, dtype)
    for operands in ((x, x[:, None]), (x[:0], x[:0]), (x[2], x[6])):
        args = operands[: 1 if name in UNARY.split() else 2]
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(*args)
        assert_same(getattr(gs, name)(*args), expected)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("name", BITWISE.split())
def test_bits(name, dtype):
    x, y = np.array([[-9], [0], [5]], dtype), np.array([0, 1, 7, 70], dtype)
    assert_same(getattr(gs, name)(x, y), getattr(np, name)(x, y))
    assert_same(getattr(gs, name)(x, 2), getattr(np, name)(x, 2))
    with pytest.raises(TypeError, match=name):
        getattr(gs, name)(x, 2.0)


def test_shift_operators():
    x = gs.tensor([1, 4])
    shifted = [x << 1, x >> 1, 1 << x, 32 >> x]
    assert [y.tolist() for y in shifted] == [[2, 8], [0, 2], [2, 16], [16, 2]]


def test_nextafter_takes_one_step_in_its_own_dtype():
    assert gs.nextafter(gs.ones((), gs.float32), 2).item() == 1 + 2**-23
    assert_derivatives(gs.nextafter, [1.0, 2.0], [[0.0], [5.0]])
