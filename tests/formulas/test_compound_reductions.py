"""`logsumexp` and `norm` inside a formula."""

import math

import numpy as np
import pytest

import gradsmith as gs
from gradsmith_codegen.diagnostics import DefinitionError

each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64"])


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops("""
    - op: distance
      args: (Tensor x, Tensor norm)
      formula: norm(x - norm)
    - op: soft_maximum
      args: (Tensor x, Tensor y)
      formula: |
        logsumexp = logsumexp(x * y)
        out = logsumexp / 2
    """)


def value_and_slopes(op, x, y, create_graph):
    x = gs.tensor(x, requires_grad=True)
    out = op(x, y)
    return out.item(), gs.grad(out, [x], create_graph=create_graph)[0].tolist()


@each_dtype
@pytest.mark.parametrize("create_graph", [False, True])
def test_norm_is_right_at_every_scale(ops, dtype, create_graph):
    info = np.finfo(dtype)
    for power in (*range(info.minexp - info.nmant, info.maxexp - 3, 7), info.maxexp - 3):
        x = np.ldexp([3, 0, -4], power).astype(dtype)
        value, slopes = value_and_slopes(ops.distance, x, 0, create_graph)
        assert value == math.ldexp(5, power)
        np.testing.assert_allclose(slopes, [0.6, 0, -0.8], 4 * info.eps)
    assert value_and_slopes(ops.distance, np.ones(2, dtype), 1, create_graph) == (0, [0, 0])


def test_norm_of_nothing_and_of_what_is_not_finite(ops):
    assert ops.distance(np.zeros((2, 0)), 1).tolist() == [0, 0]
    np.testing.assert_array_equal(ops.distance([[1, -np.inf], [1, np.nan]], 0), [np.inf, np.nan])


@each_dtype
@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    ("x", "value", "slopes"),
    [
        ([1000, 1000], 1000 + math.log(2) / 2, [0.5, 0.5]),
        ([0, -20], math.exp(-40) / 2, [1, math.exp(-40)]),
        ([-np.inf, -1000], -1000, [0, 1]),
        ([-np.inf, -np.inf], -np.inf, [0, 0]),
    ],
)
def test_logsumexp_at_hard_points(ops, dtype, create_graph, x, value, slopes):
    found = value_and_slopes(ops.soft_maximum, np.array(x, dtype), 2, create_graph)
    np.testing.assert_allclose([found[0], *found[1]], [value, *slopes], 4 * np.finfo(dtype).eps)


def test_second_derivatives(ops):
    x = np.array([0.3, -1.2, 0.5])
    length, weights = np.linalg.norm(x), np.exp(2 * x) / np.exp(2 * x).sum()
    found = gs.hessian(lambda x: ops.distance(x, 0))(gs.tensor(x))
    np.testing.assert_allclose(found.numpy(), (np.eye(3) - np.outer(x, x) / length**2) / length)
    found = gs.hessian(lambda x: ops.soft_maximum(x, 2))(gs.tensor(x))
    np.testing.assert_allclose(found.numpy(), 2 * (np.diag(weights) - np.outer(weights, weights)))


@pytest.mark.parametrize("name", ["logsumexp", "norm"])
def test_integers_are_refused(name):
    with pytest.raises(DefinitionError, match=f"{name} needs a float dtype"):
        gs.define_ops(f"- op: f\n  args: (Tensor x)\n  dtypes: [int64]\n  formula: {name}(x)")
