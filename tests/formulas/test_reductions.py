"""The standard reductions against NumPy, on whole numbers so that results are exact."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gradsmith as gs
from support.layouts import LAYOUTS, laid_out

shapes = st.lists(st.sampled_from([1, 2, 3, 8, 13]), max_size=4).map(tuple) | st.sampled_from(
    [(70_001,), (2, 35_001), (35_001, 2), (263, 271), (9, 1_031, 7)]
)


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min"])
@settings(max_examples=80)
@given(
    shape=shapes,
    dtype=st.sampled_from(["float32", "float64", "int32", "int64", "bool"]),
    layout=st.sampled_from(LAYOUTS),
    keepdims=st.booleans(),
    seed=st.integers(0, 2**32),
)
def test_reductions_match_numpy(name, shape, dtype, layout, keepdims, seed):
    rng = np.random.default_rng(seed)
    x = laid_out(rng, np.asarray(rng.integers(-99, 99, shape), dtype), layout)
    axis = tuple(np.flatnonzero(rng.random(len(shape)) < 0.6).tolist())
    expected = getattr(np, name)(x, axis, keepdims=keepdims)
    found = getattr(gs, name)(x, axis, keepdims).numpy()
    np.testing.assert_allclose(found, expected, rtol=2e-7 * (name == "mean"), strict=True)


def test_reductions_of_nothing():
    empty = np.zeros((0, 3))
    assert gs.sum(empty, 0).tolist() == [0, 0, 0]
    assert np.isnan(gs.mean(empty).item())
    assert gs.max(empty, 1).shape == (0,)
    with pytest.raises(ValueError, match=r"max: .*length 0"):
        gs.max(empty, 0)


def test_integer_totals_are_exact():
    assert gs.sum(np.full(5000, 2**31 - 1, np.int32)).item() == 5000 * (2**31 - 1)
    assert gs.sum([2**62, 1]).item() == 2**62 + 1
    assert gs.max([2**62, 2**62 + 1]).item() == 2**62 + 1


@pytest.mark.parametrize(
    ("axis", "error"),
    [(2, IndexError), (-3, ValueError), ((0, -2), ValueError), (1.0, TypeError), ("0", TypeError)],
)
def test_a_bad_axis_names_the_op(axis, error):
    with pytest.raises(error, match=r"sum: .*axis"):
        gs.sum(np.ones((2, 3)), axis)
