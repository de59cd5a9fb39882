"""`dim` and `keepdim` act as `axis` and `keepdims`, unless the formula reads them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gradsmith as gs
from gradsmith_codegen.diagnostics import DefinitionError
from gradsmith_codegen.plan import plan_package
from support.definitions import entry
from support.tensors import leaf

X = np.array([[1.0, 2, 3], [4, 5, 7]])


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(
        entry("x / sum(x)", args="Tensor x, int dim = -1", name="shares")
        + entry("sum(x)", args="Tensor x, int[] dims = None, bool keepdim = false", name="total")
        + entry("sum(x) / dim", args="Tensor x, int dim", name="scaled")
        + entry("h = h + x\nout = h", args="Tensor x, int dim = -1", name="running")
        + "  carry: {h: 0}\n"
    )


@pytest.mark.parametrize("create_graph", [False, True])
def test_dim_is_the_axis(ops, create_graph):
    x, totals = leaf(X), X.sum(0)
    out = ops.shares(x, dim=0)
    assert_allclose(out.numpy(), X / totals)
    (slope,) = gs.grad(out[0].sum(), x, create_graph=create_graph)
    assert_allclose(slope.numpy(), [X[1], -X[0]] / totals**2)


@pytest.mark.parametrize("create_graph", [False, True])
def test_dim_is_the_axis_of_a_recurrence(ops, create_graph):
    x = leaf(X)
    out = ops.running(x, dim=0)
    assert_allclose(out.numpy(), X.cumsum(0))
    assert gs.grad(out.sum(), x, create_graph=create_graph)[0].tolist() == [[2] * 3, [1] * 3]


def test_keepdim_keeps_the_axes(ops):
    assert ops.total(X, 0, keepdim=True).tolist() == [[5, 7, 10]]
    assert ops.total(X).tolist() == 22


def test_a_dim_that_the_formula_reads_is_a_number(ops):
    assert ops.scaled(X, 2).tolist() == [3, 8]


def test_a_dim_that_cannot_be_an_axis_is_an_error():
    with pytest.raises(DefinitionError, match="along `dim`, which must be int"):
        plan_package([("ops.yaml", entry("sum(x)", args="Tensor x, float dim"))])


def test_a_dim_beside_an_axis_is_warned_of():
    text = entry("sum(x)", args="Tensor x, int axis, int dim")
    (warning,) = plan_package([("ops.yaml", text)]).warnings
    assert "follows `axis`, not `dim`" in warning.message


@pytest.mark.parametrize("formula", ["sum(x)", "x * 2"])
def test_an_attribute_that_nothing_reads_is_warned_of(formula):
    text = entry(formula, args="Tensor x, int reduce_axis = -1")
    (warning,) = plan_package([("ops.yaml", text)]).warnings
    assert "nothing reads `reduce_axis`" in warning.message
