"""Random formulas, shapes and strides against the NumPy reference."""

import math

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import gradsmith as gs
from support import random_formulas
from support.calls import random_call
from support.reference import Bounded, Reference

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*nothing (left to reduce|reads)")

FORMULAS = random_formulas.random_formulas(*random_formulas.seed_and_count(22, 16))
each_formula = pytest.mark.parametrize("formula", FORMULAS, ids=lambda formula: formula.name)

dtypes = st.sampled_from(["float32", "float64"])
seeds = st.integers(0, 2**32)
# Around each vector width, so that rows are narrow, whole or ragged.
small_shapes = st.lists(st.sampled_from([2, 1, 3, 0, 4, 5, 7, 8, 9, 17]), max_size=4).map(tuple)
small_shapes = small_shapes.filter(lambda shape: math.prod(shape) < 2000)
# Past a tile (4,096 elements) and a block (16,384), and costly enough for several tasks.
large_shapes = st.sampled_from(
    [(40_001,), (3, 13_003), (13_003, 3), (197, 211), (33, 1_237), (7, 83, 67), (5, 3, 701, 4)]
)


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(random_formulas.definitions(FORMULAS))


@each_formula
@settings(max_examples=40)
@given(shape=small_shapes, dtype=dtypes, seed=seeds)
def test_small_shapes(ops, formula, shape, dtype, seed):
    call = random_call(formula, shape, dtype, seed)
    note(repr(call))
    call.check(getattr(ops, formula.name))


@each_formula
@settings(max_examples=4)
@given(shape=large_shapes, dtype=dtypes, seed=seeds)
def test_large_shapes_and_the_same_bits_on_any_number_of_threads(ops, formula, shape, dtype, seed):
    call, op = random_call(formula, shape, dtype, seed), getattr(ops, formula.name)
    note(repr(call))
    call.check(op)
    usual, results = gs.get_num_threads(), []
    try:
        for count in (1, 2, 3):
            gs.set_num_threads(count)
            outputs, _, gradients = call.run(op)
            results.append(b"".join(array.tobytes() for array in (*outputs, *gradients)))
    finally:
        gs.set_num_threads(usual)
    assert len(set(results)) == 1


def test_the_formulas_cover_the_language():
    listed = """
        + - * / ** < <= > >= == != negative and or not if where
        exp expm1 log log1p log2 sqrt rsqrt sin cos tan
        asin acos atan atan2 sinh cosh tanh erf sigmoid softplus logaddexp abs sign floor ceil
        round relu minimum maximum clip detach sum mean max min attribute
    """
    assert set(listed.split()) <= set().union(*(formula.ops for formula in FORMULAS))
    assert {f.axis_type for f in FORMULAS if f.reduces} == {"int", "int[]", None}
    assert {len(formula.outputs) for formula in FORMULAS} == {1, 2, 3}


def test_the_reference_is_tight_enough_to_catch_small_errors():
    scales = []
    for formula in FORMULAS:
        call = random_call(formula, (3, 5), "float64", seed=0)
        reference = Reference(formula, call.arrays, call.attributes)
        cotangents = [np.ones(output.value.shape) for output in reference.outputs]
        for result in (*reference.outputs, *reference.gradients(cotangents)):
            scales += (result.scale / (1 + abs(result.value))).ravel().tolist()
    assert np.mean(np.array(scales) < 1000) > 0.9
    with pytest.raises(AssertionError, match="1 of 2 are wrong"):
        Bounded(np.ones(2), 1000).check(np.array([1, 1 + 1e-10]), "out")
