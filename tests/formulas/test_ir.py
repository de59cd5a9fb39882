"""Expressions over three indices, whose sets no ordering of levels could describe."""

import numpy as np
import pytest

from gradsmith_codegen.formulas import ir
from gradsmith_codegen.formulas.derive import adjoints
from gradsmith_codegen.formulas.ir import Index, Role, call, reduce, where

i, j, k = (Index(name, is_dense=True) for name in "ijk")
sparse_k = Index("k")
NUMPY = {"where": np.where, "pow": np.power}
REDUCERS = {"sum": (np.sum, 0), "max": (np.max, -np.inf), "min": (np.min, np.inf)}


def tensor(name, *indices):
    return ir.tensor(name, Role.ARGUMENT, frozenset(indices))


def evaluate(root, arrays, lengths=(2, 3, 4)):
    """Every value has the three axes i, j and k, of length 1 where it lacks the index."""
    values = {}
    for node in ir.walk([root]):
        operands = [values[operand] for operand in node.operands]
        if node.op == ir.TENSOR:
            value = arrays[node]
        elif node.op == ir.CONSTANT:
            value = node.value
        elif node.op == ir.COUNT:
            value = lengths["ijk".index(node.value.name)]
        elif node.op in REDUCERS:
            function, initial = REDUCERS[node.op]
            axis = "ijk".index(node.value.name)
            terms = np.broadcast_to(operands[0], shape_of(node.indices | {node.value}, lengths))
            value = function(terms.astype(float), axis, keepdims=True, initial=initial)
        else:
            with np.errstate(all="ignore"):
                value = (NUMPY.get(node.op) or getattr(np, node.op))(*operands)
        values[node] = np.broadcast_to(value, shape_of(node.indices, lengths))
    return values[root]


def shape_of(indices, lengths=(2, 3, 4)):
    names = {index.name for index in indices}
    return tuple(n if name in names else 1 for name, n in zip("ijk", lengths, strict=True))


def gradient(root, leaf, arrays, lengths=(2, 3, 4)):
    seed = ir.tensor("out", Role.OUTPUT_ADJOINT, root.indices)
    adjoint = adjoints([(root, seed)]).get(leaf, ir.ZERO)
    assert adjoint.indices <= leaf.indices
    value = evaluate(adjoint, {**arrays, seed: 1.0}, lengths)
    return np.broadcast_to(value, shape_of(leaf.indices, lengths))


a, b, c, ij, jk, scalar = (
    tensor("a", i),
    tensor("b", j),
    tensor("c", k),
    tensor("ij", i, j),
    tensor("jk", j, k),
    tensor("scalar"),
)


def test_indices_are_the_union_less_what_a_reduction_removes():
    assert (a * b).indices == {i, j}
    assert where(a > 0, jk, 1).indices == {i, j, k}
    assert reduce("sum", ij * jk, j).indices == {i, k}
    assert reduce("max", ij, i) is not reduce("max", ij, j)


def test_rewriting_keeps_the_index_of_a_reduction():
    total = reduce("sum", ij * c, j)
    assert ir.rewrite([total], replacing={c: jk})[total] is reduce("sum", ij * jk, j)


def test_types():
    n = ir.tensor("n", Role.ARGUMENT, frozenset({i}), ir.Type.of("int32"))
    assert n.type == ("integer", "int32")
    integers = [n + 1, call("abs", -n), where(a > 0, n, 2), reduce("sum", n, i), ir.count(j)]
    assert {node.type for node in integers} == {ir.INTEGER}
    assert {node.type for node in (n / 2, n * 0.5, n + a, call("exp", n))} == {ir.REAL}
    assert {node.type for node in (n < 1, ~(a > 0), ir.given(a))} == {ir.CONDITION}


def test_leaves_of_one_name_differ_by_role():
    leaves = [ir.tensor("h", role, frozenset({i})) for role in Role]
    assert len({*leaves, *map(ir.given, leaves)}) == 2 * len(Role)


def test_a_repeated_value_is_folded_only_over_a_dense_range():
    assert reduce("max", ij, k) is ij
    assert reduce("sum", ij, k) is ij * ir.count(k)
    for op, nothing in ("sum", 0), ("max", -np.inf):
        value = evaluate(reduce(op, scalar, sparse_k), {scalar: np.inf}, lengths=(2, 3, 0))
        assert value.item() == nothing


@pytest.mark.parametrize(
    "root",
    [
        reduce("sum", ij * jk, j),
        call("sin", a * b + c) * scalar,
        reduce("max", call("exp", a) * jk, k) * call("cos", a * c),
        reduce("sum", reduce("min", ij * c, i) * b, k) + a,
        where(a > b, call("sin", jk) * scalar, c * c),
        reduce("sum", a * a, sparse_k) * b,
        reduce("max", call("sin", a), sparse_k) * b,
    ],
)
def test_adjoints_match_differences(root):
    rng = np.random.default_rng(0)
    arrays = {leaf: rng.normal(size=shape_of(leaf.indices)) for leaf in ir.tensors_in([root])}
    for leaf, array in arrays.items():
        slopes = np.empty(array.shape)
        for place in np.ndindex(array.shape):
            nudge = np.zeros(array.shape)
            nudge[place] = 1e-6
            high, low = (evaluate(root, {**arrays, leaf: array + d}).sum() for d in (nudge, -nudge))
            slopes[place] = (high - low) / 2e-6
        np.testing.assert_allclose(gradient(root, leaf, arrays), slopes, atol=1e-6)


def test_a_result_that_lacks_an_index_of_its_output_gets_the_sum():
    seed = ir.tensor("out", Role.OUTPUT_ADJOINT, frozenset({i, j}))
    assert adjoints([(a, seed)])[a] is reduce("sum", seed, j)


def test_only_tensors_have_adjoints_whatever_their_axes():
    assert call("detach", scalar) is not scalar
    root = call("detach", scalar) * scalar * ir.attribute("rate")
    assert list(adjoints([(root, tensor("g"))])) == [scalar]


@pytest.mark.parametrize("condition", [b > 0, ij > 0, jk > 0])
def test_a_branch_chosen_along_another_index_is_gated(condition):
    root = where(condition, call("sqrt", a), 0)
    arrays = {a: np.reshape([-1.0, 0.0], (2, 1, 1)), b: -1.0, ij: -1.0, jk: -1.0}
    assert gradient(root, a, arrays).ravel().tolist() == [0, 0]


def test_a_gate_opens_where_any_reader_takes_the_branch():
    root = where(ij > 0, where(c > 0, call("sqrt", a), 0), 0)
    arrays = {
        a: np.reshape([-1.0, 4.0], (2, 1, 1)),
        ij: np.reshape([-1, -1, -1, 1, -1, 1], (2, 3, 1)),
        c: np.reshape([1, 1, -1, 1], (1, 1, 4)),
    }
    assert gradient(root, a, arrays).ravel().tolist() == [0, 2 * 3 * 0.25]


@pytest.mark.parametrize("op", ["sum", "max"])
def test_an_empty_range_adds_nothing_to_a_derivative(op):
    root = reduce(op, call("sqrt", a) * b, sparse_k)
    assert gradient(root, a, {a: -1.0, b: 1.0}, lengths=(2, 3, 0)).ravel().tolist() == [0, 0]


def test_an_overflow_is_masked_along_the_indices_of_its_operand():
    root = 1 / (1 + call("exp", a) * b) + call("log", 1 + call("exp", c) * a * a)
    arrays = {a: np.reshape([1000.0, 1000.0], (2, 1, 1)), b: 1.0, c: 0.0}
    np.testing.assert_allclose(gradient(root, a, arrays).ravel(), 12 * 2000 / (1 + 1e6))
    assert np.isfinite(gradient(root, c, arrays)).all()
