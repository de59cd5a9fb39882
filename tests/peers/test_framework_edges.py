"""Where a framework's own habits differ from gradsmith's: indices, wide integers and operators."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax.sharding import PartitionSpec

import gradsmith as gs
import gradsmith_ops
from gradsmith_runtime.indexing import Placeholder

DEFINITIONS = """
- {op: taken, args: "(Tensor x, Tensor<int64> i)", invoke: "take(x, i, 0)"}
- {op: picked, args: "(Tensor x, Tensor<int64> i)", invoke: "x[i]"}
- {op: row, args: "(Tensor x, int i)", invoke: "x[i]"}
- {op: listed, args: "(Tensor x, int i)", invoke: "x[[0, 0, i]][:, [1, 0]]"}
- {op: narrow, args: "(Tensor<int32> i)", output: Tensor<int32>(out), invoke: i + 0}
- {op: floored, args: "(Tensor x, Tensor y)", invoke: "x // y + 7 // y + x * (x.shape[0] // 2)"}
- {op: masked, args: "(Tensor x)", invoke: "x * (x > 0) * 0.1 + astype(x > 0, x.dtype) * 0.1"}
- {op: times, args: "(Tensor x, Tensor y)", invoke: x * y, backward: times_grad}
- backward_op: times_grad
  forward: times (Tensor x, Tensor y) -> Tensor(out)
  args: (Tensor y, Tensor out_grad)
  output: Tensor(x_grad)
  invoke: out_grad * y
"""
TABLE = np.arange(6, dtype=np.float32).reshape(3, 2)

# Each takes a package's ops, the standard ones, and one index.
READS = {
    "take": lambda ops, std, i: ops.taken(TABLE, i),
    "subscript": lambda ops, std, i: ops.picked(TABLE, i),
    "take_along_axis": lambda ops, std, i: std.take_along_axis(TABLE, i[None], 0),
    "embedding": lambda ops, std, i: std.embedding(i, TABLE),
    "cross_entropy": lambda ops, std, i: std.cross_entropy(TABLE.T[:1], i),
}
WRITES = {
    "scatter_add": lambda ops, std, i: std.scatter_add(TABLE, i[None], 9.0, 0),
    "index_put": lambda ops, std, i: std.index_put(TABLE, 9.0, [i], (Placeholder.ARRAY,)),
}


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(DEFINITIONS)


@pytest.mark.parametrize("name", READS | WRITES)
def test_an_index_out_of_range_in_jax(ops, name):
    ours = partial((READS | WRITES)[name], ops, gradsmith_ops)
    in_jax = partial((READS | WRITES)[name], ops.jax, gradsmith_ops.jax)
    traced, lowest = jax.jit(in_jax), 0 if name in ("embedding", "cross_entropy") else -3
    for i in np.array([[lowest], [2]]):
        for function in (in_jax, traced):
            np.testing.assert_allclose(function(i), ours(i), rtol=1e-5)
    for i in np.array([[lowest - 1], [3]]):
        constant = jax.jit(partial(in_jax, i))
        for call in (partial(ours, i), partial(in_jax, jnp.asarray(i)), constant):
            with pytest.raises(IndexError, match=f" {i[0]} is out of"):
                call()
        np.testing.assert_array_equal(traced(i), np.nan if name in READS else TABLE)
    with pytest.raises((IndexError, OverflowError)):
        in_jax(np.array([2**32 + 1]))


def test_indices_that_are_attributes_and_lists(ops):
    for module in (ops, ops.jax, ops.torch):
        np.testing.assert_array_equal(module.listed(TABLE, -1), [[1, 0], [1, 0], [5, 4]])
        for function in (module.row, module.listed):
            with pytest.raises(IndexError):
                function(TABLE, 3)
    with pytest.raises(IndexError, match="padding_idx 3"):
        gradsmith_ops.jax.embedding([0], TABLE, 3)
    assert np.isfinite(gradsmith_ops.jax.cross_entropy(TABLE, [0, -100, 1]))


def test_constant_indices_work_inside_shard_map(ops):
    mesh, rows = (
        jax.make_mesh((1,), ("rows",), (jax.sharding.AxisType.Auto,)),
        PartitionSpec("rows"),
    )
    function = jax.shard_map(
        lambda x: ops.jax.taken(x, [2]) + ops.jax.picked(x, [0]) + gradsmith_ops.jax.add([1], 1),
        mesh=mesh,
        in_specs=rows,
        out_specs=rows,
    )
    for run in (function, jax.jit(function)):
        np.testing.assert_array_equal(run(jnp.asarray(TABLE)), [[6, 8]])


def test_integers_that_jax_cannot_store_in_32_bits():
    std, unsigned = gradsmith_ops.jax, jnp.array([2**32 - 1], "uint32")
    for wide in (np.array([2**33 + 1]), np.int64(-(2**31) - 1), [2**31], 2**40, unsigned):
        with pytest.raises(OverflowError, match=r"^add: .* do not fit int32"):
            std.add(wide, jnp.array([0]))
    with pytest.raises(OverflowError, match=r"^astype: "):
        std.astype(unsigned, "int64")
    limits = np.array([-(2**31), 2**31 - 1])
    np.testing.assert_array_equal(std.add(limits, 0), limits)
    with jax.enable_x64(True):
        assert std.add(np.array([2**33 + 1]), 0).tolist() == [2**33 + 1]


def test_integers_that_do_not_fit_the_declared_dtype(ops):
    with jax.enable_x64(True):
        for module in (ops, ops.jax, ops.torch):
            assert module.narrow(np.array([5])).tolist() == [5]
            for wide in (np.array([2**40]), 2**40):
                with pytest.raises(OverflowError, match="narrow: i has values that do not fit"):
                    module.narrow(wide)
    assert torch.vmap(ops.torch.narrow)(torch.tensor([5])).tolist() == [5]
    with pytest.raises(OverflowError, match=r"^add: "):
        gradsmith_ops.torch.add(torch.tensor([1], dtype=torch.int32), 2**40)


def test_floor_division_has_a_slope_of_zero(ops):
    x, y = torch.tensor([5.5, -5.5]), torch.tensor([2.0, 2.0])
    expected = [10.5, -5.5]
    assert ops.torch.floored(x, y).tolist() == expected
    assert ops.jax.floored(x.numpy(), y.numpy()).tolist() == expected
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        found = jacobian(ops.torch.floored, (0, 1))(x, y)
        torch.testing.assert_close(found, (torch.eye(2), torch.zeros(2, 2)))


def test_the_manuals_ways_to_scale_a_mask_keep_float64(ops):
    assert ops.torch.masked(torch.ones(1, dtype=torch.float64)).tolist() == [0.2]


@pytest.mark.parametrize("name", ["times", "multiply"])
def test_jax_differentiates_by_python_numbers(ops, name):
    op = ops.jax.times if name == "times" else gradsmith_ops.jax.multiply
    assert jax.grad(op)(2.0, 3.0) == 3
    assert jax.grad(lambda x: op(x, jnp.ones(2)).sum())(2.0) == 2
    assert jax.jvp(lambda x: op(x, 3.0), (2.0,), (1.0,)) == (6, 3)
    assert jax.vjp(lambda x: op(x, 3.0), 2.0)[1](1.0) == (3,)
    assert jax.grad(jax.grad(lambda x: op(x * x, 3.0)))(2.0) == 6


def test_jax_names_the_op_that_has_no_extreme():
    std, empty = gradsmith_ops.jax, jnp.ones((2, 0))
    for function in (partial(std.max, axis=1), jax.jit(partial(std.max, axis=1))):
        with pytest.raises(ValueError, match=r"^max: an axis of length 0"):
            function(empty)
    assert std.sum(empty, 1).tolist() == [0, 0]
