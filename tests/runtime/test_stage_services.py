"""The products and the sorting that stages ask of the runtime."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support.stage_kernels import stage_kernels

DTYPES = [np.dtype("float32"), np.dtype("float64")]
random = np.random.default_rng(0)


def multiply(left, right, masks=(False, False)):
    attributes = [len(left), right.shape[1], len(right)]
    for matrix, is_masked in zip((left, right), masks, strict=True):
        strides = (stride // matrix.itemsize for stride in matrix.strides)
        attributes += [matrix.ctypes.data, *strides, int(is_masked)]
    return stage_kernels().product(left.dtype, *attributes)


def arrangements(matrix):
    """The same values with other strides."""
    yield matrix
    yield np.asfortranarray(matrix)
    yield np.pad(matrix, [(0, 0), (1, 2)], constant_values=np.nan)[:, 1:-2]
    yield matrix[::-1, ::-1].repeat(2, 1)[::-1, ::-2]


def whole_numbers(dtype, *shape):
    """Their products are exact, in any order."""
    return random.integers(-9, 10, shape).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_products_of_any_shape_and_strides(dtype):
    sides = [0, 1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 33, 50, 64, 67, 130]
    shapes = [*random.choice(sides, (250, 3)), (3, 512, 512), (512, 2, 512), (70, 100, 512)]
    for rows, columns, depth in shapes:
        left, right = whole_numbers(dtype, rows, depth), whole_numbers(dtype, depth, columns)
        expected = np.einsum("ik,kj->ij", left, right)
        for pair in itertools.product(arrangements(left), arrangements(right)):
            assert np.array_equal(multiply(*pair), expected), (rows, columns, depth)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("rows", "columns"), [(1, 40), (40, 1), (20, 70)])
def test_products_with_strides_of_zero(dtype, rows, columns):
    for shapes in itertools.product([(rows, 1), (1, 37), ()], [(37, 1), (1, columns), ()]):
        left = np.broadcast_to(whole_numbers(dtype, *shapes[0]), (rows, 37))
        right = np.broadcast_to(whole_numbers(dtype, *shapes[1]), (37, columns))
        assert_array_equal(multiply(left, right), np.einsum("ik,kj->ij", left, right))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("masks", list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize("shape", [(1, 1, 4), (2, 40, 6), (40, 2, 20), (21, 70, 9)])
def test_a_masked_term_adds_nothing(dtype, masks, shape):
    rows, columns, depth = shape
    values, odds = [1, 2, -3, 0.0, -0.0, np.nan, np.inf], np.array([9, 9, 9, 1, 20, 1, 1]) / 50
    for _ in range(10):
        left = random.choice(values, (rows, depth, 1), p=odds).astype(dtype)
        right = random.choice(values, (depth, columns), p=odds).astype(dtype)
        with np.errstate(invalid="ignore"):
            terms = left * right
            for matrix, is_masked in zip((left, right), masks, strict=True):
                terms = np.where(is_masked & (matrix == 0) & np.signbit(matrix), 0, terms)
            assert_array_equal(multiply(left[..., 0], right, masks), terms.sum(1))


def keys_to_sort(count):
    steps = np.arange(count)
    yield random.standard_normal(count)
    yield random.choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 5e-324, -1.5], count)
    yield random.integers(-(2**63), 2**63 - 1, count)
    yield random.choice([-(2**63), -1, 0, 2**63 - 2, 2**63 - 1], count)
    yield from (steps, -steps, np.minimum(steps, count - steps), steps % 7)


@pytest.mark.parametrize("count", [0, 1, 2, 24, 25, 26, 100, 3000])
def test_sorting_is_stable_with_nan_last(count):
    for keys, needed in itertools.product(keys_to_sort(count), [0, 1, 5, 24, 25, 70, count]):
        attributes = count, min(needed, count), int(keys.dtype == np.int64)
        found = stage_kernels().smallest(DTYPES[0], keys.view(np.int64), *attributes)
        assert_array_equal(found, np.argsort(keys, stable=True)[:needed])
