"""Integers keep their bits in bitwise ops, and their order in comparisons."""

import itertools
import operator

import numpy as np
import pytest

import gradsmith as gs

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
ORDERS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def wrapped(value, dtype):
    low = int(np.iinfo(dtype).min)
    return (value - low) % 2 ** np.iinfo(dtype).bits + low


@pytest.mark.parametrize("dtype", INTEGERS)
def test_bitwise_ops_keep_the_dtype_and_wrap_in_it(dtype):
    values = [37, 64, int(np.iinfo(dtype).max), int(np.iinfo(dtype).min)]
    for function in (
        lambda x: ~x,
        lambda x: x << 1,
        lambda x: x >> 2,
        lambda x: (x & 100) | (3 ^ x),
        lambda x: x ^ ~x,
    ):
        result = function(gs.tensor(np.array(values, dtype)))
        assert result.dtype == dtype
        assert result.tolist() == [wrapped(function(value), dtype) for value in values]


def test_other_arithmetic_widens():
    assert (gs.tensor(np.uint8([200])) + np.uint8([100])).tolist() == [300]
    assert (gs.tensor([True]) << gs.tensor([True])).dtype == np.int64


def test_what_bitwise_ops_refuse():
    with pytest.raises(TypeError, match=r"bitwise_and: .* not uint64 and int64"):
        gs.bitwise_and(np.uint64([1]), np.int64([1]))
    with pytest.raises(OverflowError, match=r"bitwise_or: .*256"):
        gs.bitwise_or(np.uint8([1]), 256)


def test_comparisons_are_exact():
    large = [2**53, 2**53 + 1, 2**63 - 1]
    arrays = [
        np.uint64([0, *large, 2**63, 2**64 - 2, 2**64 - 1]),
        np.int64([-(2**63), -(2**53) - 1, -1, 0, *large]),
        np.float64([-np.inf, -(2.0**53), 0.5, 2.0**53, 2.0**63, 2.0**64, np.nan]),
        np.int8([-1, 0]),
    ]
    for compare, x, y in itertools.product(ORDERS, arrays, arrays):
        expected = [[compare(a, b) for b in y.tolist()] for a in x.tolist()]
        assert compare(gs.tensor(x[:, None]), gs.tensor(y)).tolist() == expected
    numbers = [-1, 2**31, 2**53 + 1, 2.0**53, 2**64 - 1, 2**70]
    for compare, x, number in itertools.product(ORDERS, [*arrays[:2], arrays[3]], numbers):
        assert compare(gs.tensor(x), number).tolist() == [compare(a, number) for a in x.tolist()]
