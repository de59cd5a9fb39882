"""Where JAX's own habits differ from gradsmith's: indices, and integers of 32 bits."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec

import gradsmith as gs
import gradsmith_ops
from gradsmith_runtime.tensors.indexing import Placeholder

DEFINITIONS = """
- {op: taken, args: "(Tensor x, Tensor<int64> i)", invoke: "take(x, i, 0)"}
- {op: picked, args: "(Tensor x, Tensor<int64> i)", invoke: "x[i]"}
- {op: narrow, args: "(Tensor<int32> i)", output: Tensor<int32>(out), invoke: i + 0}
- {op: squared, args: "(Tensor<int64> i)", output: Tensor<int64>(out),
   layout: () -> (), c: "*out = *i * *i;"}
- {op: wrapping, args: (Tensor i), dtypes: [int32], formula: i * i}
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
        constant = [] if name == "cross_entropy" else [jax.jit(partial(in_jax, i))]
        for call in (partial(ours, i), partial(in_jax, jnp.asarray(i)), *constant):
            with pytest.raises(IndexError, match=f" {i[0]} is out of"):
                call()
        np.testing.assert_array_equal(traced(i), np.nan)
    with pytest.raises((IndexError, OverflowError)):
        in_jax(np.array([2**32 + 1]))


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


TRACERS = {"jit": jax.jit, "vmap": jax.vmap, "map": lambda f: partial(jax.lax.map, f)}
FAILURES = (jax.errors.JaxRuntimeError, ValueError, OverflowError)


@pytest.mark.parametrize("tracer", TRACERS.values(), ids=TRACERS)
def test_a_traced_integer_that_does_not_fit_is_refused(ops, tracer):
    narrow, limits = tracer(ops.jax.narrow), [-(2**31), 2**31 - 1]
    with jax.enable_x64(True):
        assert narrow(jnp.array(limits)).tolist() == limits
        for wide in (2**32 + 5, -(2**31) - 1):
            with pytest.raises(FAILURES, match="narrow: i has values that do not fit int32"):
                narrow(jnp.array([0, wide])).block_until_ready()
    with pytest.raises(FAILURES, match="do not fit int32"):
        narrow(jnp.array([0, 2**31], "uint32")).block_until_ready()


# Each is small at 2, and needs more than 32 bits at 2**16.
GROWING = {
    "multiply": lambda ops, std, i: std.multiply(i, i),
    "sum": lambda ops, std, i: std.sum(std.multiply(i, 2**14)),
    "pow": lambda ops, std, i: std.pow(i, 3),
    "c body": lambda ops, std, i: ops.squared(i),
    "matmul": lambda ops, std, i: std.matmul(i, i),
    "prod": lambda ops, std, i: std.prod(i),
    "cumulative_prod": lambda ops, std, i: std.cumulative_prod(i),
    "cumulative_sum": lambda ops, std, i: std.cumulative_sum(std.multiply(i, 2**14)),
    "scatter_add": lambda ops, std, i: std.scatter_add(i, [0, 0], std.multiply(i, 2**14)),
    "shift": lambda ops, std, i: std.bitwise_left_shift(i, 20),
    "astype": lambda ops, std, i: std.astype(std.multiply(i, 1e6), "int64"),
}


@pytest.mark.parametrize("call", GROWING.values(), ids=GROWING)
def test_a_result_that_needs_64_bits_is_refused_without_them(ops, call):
    small, large = np.array([2, 2]), np.array([2**16, 2**16])
    ours, in_jax = partial(call, ops, gradsmith_ops), partial(call, ops.jax, gradsmith_ops.jax)
    traced = jax.jit(jax.vmap(in_jax))
    assert in_jax(small).tolist() == traced(small[None])[0].tolist() == ours(small).tolist()
    with pytest.raises(OverflowError, match="fit int32"):
        in_jax(large)
    with pytest.raises(FAILURES, match="fit int32"):
        traced(large[None]).block_until_ready()
    with jax.enable_x64(True):
        assert in_jax(large).tolist() == ours(large).tolist()


def test_an_op_that_is_declared_for_int32_wraps(ops):
    assert ops.jax.wrapping(jnp.array([2**16 + 1])).tolist() == [2**17 + 1]
