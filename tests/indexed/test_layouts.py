"""How an indexed formula's function measures lengths, and what it says of those that do not fit."""

import re

import numpy as np
import pytest

import gradsmith as gs
from support.indexed_cases import package

DEFINITIONS = """
- op: gaps
  args: (Tensor edges, Tensor widths, Tensor pair, Tensor extra = None)
  layout: (N + 1), (N), (2), (M) -> (N + M)
  dtypes: [float64]
  formula: out[i] = edges[i + 1] * pair[0] if i < N else M

# Its names are those that generated code would like for itself.
- op: crowded
  args: (Tensor layout, int max = 2, int node = 1, int cap = None)
  layout: (dtype, self) -> (dtype // max + node)
  dtypes: [float64]
  require: |
    self must be a square: sqrt(self) == floor(sqrt(self))
    node must divide self: self % node == 0
    self is above the cap: cap is None or self <= cap
  formula: out[wanted] = sum(layout[0, grads] for grads in range(self)) * wanted

# Only `require` names k.
- op: last_tripled
  args: (Tensor x, Tensor other, int k = 3)
  layout: (D), (H) -> (D)
  dtypes: [float64]
  require: |
    x must have 2 k elements: D == 2 * k
    other must have k elements: H == k
  formula: out[d] = x[d]**2 if d < D - 1 else 3 * x[d] + other[0]
"""


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(DEFINITIONS)


def ones(*shapes):
    return [np.ones(shape) for shape in shapes]


def refused(message):
    return pytest.raises(ValueError, match=re.escape(message))


def test_a_length_that_only_an_absent_tensor_names_is_zero(ops):
    assert ops.gaps(*ones(3, 2, 2)).tolist() == [1, 1]
    assert ops.gaps(*ones(3, 2, 2, 3)).tolist() == [1, 1, 3, 3, 3]
    assert ops.gaps(*ones(1, 0, 2)).shape == (0,)


@pytest.mark.parametrize(
    ("shapes", "problem"),
    [
        (((3,), (), (2,)), "widths needs an axis"),
        (((3,), (2,), (5, 3)), "pair has length 3 where 2 is due"),
        (((4,), (2,), (2,)), "axis -1 of edges must have length N + 1"),
    ],
)
def test_a_misfit_names_the_op_the_tensors_and_the_shapes(ops, shapes, problem):
    got = "edges {} as (N + 1), widths {} as (N), pair {} as (2)".format(*shapes)
    with refused(f"gaps: {problem}; got {got}"):
        ops.gaps(*ones(*shapes))


def test_lengths_that_disagree():
    got = "got x (2, 3) as (M, K), w (4, 5) as (K, N)"
    with refused(f"product: w has length 4 where K = 3 is due; {got}"):
        package().product(*ones((2, 3), (4, 5)))
    with refused("product: x needs at least 2 axes"):
        package().product(*ones(3, (3, 5)))


def test_outer_axes_that_do_not_broadcast():
    with refused("product: the outer axes could not be broadcast together; got x (2, 1, 1)"):
        package().product(*ones((2, 1, 1), (3, 1, 1)))
    with refused("noisy: the outer axes could not be broadcast together; got x (2, 1)"):
        package().noisy(np.ones((2, 1)), [1, 2, 3])


def test_computed_lengths():
    windows = package().windows
    assert windows(*ones(2, 3)).shape == (0,)
    with pytest.raises(
        ValueError, match=r"windows: .* of out and cannot be below zero; got x \(1,\)"
    ):
        windows(*ones(1, 3))
    with refused("windows: stride is a divisor and cannot be 0"):
        windows(*ones(5, 3), 0)
    with refused("windows: stride must not be negative"):
        windows(*ones(5, 3), -1)
    with refused("binned: count is a length of out and cannot be below zero"):
        package().binned([1.0], [0], -1)


def test_a_require_that_reads_tensors():
    with refused("binned: each bin must exist"):
        package().binned([1.0, 2.0], [0, 3], 3)


def test_requirements_of_lengths_and_attributes(ops):
    x = gs.ones((4, 9), "float64", requires_grad=True)
    out = ops.crowded(x, cap=9)
    out.sum().backward()
    assert out.tolist() == [0, 9, 18]
    assert x.grad[:, 0].tolist() == [3, 0, 0, 0]
    with refused("crowded: self must be a square"):
        ops.crowded(x[:, 1:])
    with refused("crowded: node must divide self"):
        ops.crowded(x, 2, 2)
    with refused("crowded: node is a divisor and cannot be 0"):
        ops.crowded(x, 2, 0)
    with refused("crowded: self is above the cap"):
        ops.crowded(x, cap=8)


def test_cases_turn_at_a_length_that_a_requirement_ties_to_an_attribute(ops):
    x = gs.tensor(np.arange(1.0, 5.0), requires_grad=True)
    out = ops.last_tripled(x, np.ones(2), k=2)
    assert out.numpy().tolist() == [1, 4, 9, 13]
    assert gs.grad(out.sum(), x)[0].numpy().tolist() == [2, 4, 6, 3]
