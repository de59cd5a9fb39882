"""Indexed formulas in JAX, against its own plain ops."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gradsmith_bridges.for_jax import runtime
from gradsmith_bridges.kernel_ops import bind_portable
from gradsmith_bridges.package_files import rules_of
from support.indexed_cases import CASES, package

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
# Compiling is most of what these tests cost.
quickly = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


@pytest.fixture(scope="module")
def ops():
    return package().jax


@pytest.fixture(autouse=True)
def _double_precision():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def portable(ops, monkeypatch):
    """The ops, without their kernels."""
    (rules,) = rules_of(ops.__name__)
    for function in vars(ops._kernels):
        if function.endswith("_forward"):
            op = bind_portable(runtime, getattr(rules, function), ops.__name__)
            monkeypatch.setattr(ops._kernels, function, op.call)
    return ops


def compare(ops, case, transform, inputs, tolerance=1e-10, wrap=quickly):
    functions = partial(case.ours, ops), partial(case.plain, jnp)
    results = [wrap(partial(transform, f))(*map(jnp.asarray, inputs)) for f in functions]
    check = partial(np.testing.assert_allclose, rtol=tolerance, atol=tolerance, strict=True)
    jax.tree.map(check, *results)


def loss(function):
    return lambda *inputs: jnp.sin(function(*inputs)).sum()


def first_order(function, *inputs):
    gradients = jax.grad(loss(function), range(len(inputs)))(*inputs)
    return gradients, jax.jvp(function, inputs, tuple(map(jnp.cos, inputs)))


def kernel_count(function, *inputs):
    return (
        jax.jit(function).lower(*inputs).compile().as_text().count('custom_call_target="gradsmith')
    )


@every_case
def test_jit_grad_and_jvp(ops, case):
    compare(ops, case, first_order, case.arrays())


@pytest.mark.parametrize("name", ["statistic", "require", "random"])
def test_without_jit(ops, name):
    compare(ops, CASES[name], first_order, CASES[name].arrays(), wrap=lambda f: f)


@pytest.mark.parametrize("name", ["statistic", "outputs", "require", "random"])
def test_without_64_bits(ops, name):
    with jax.enable_x64(False):
        compare(ops, CASES[name], first_order, CASES[name].arrays(dtype="float32"), 1e-5)


@every_case
def test_second_and_third_derivatives(ops, case):
    def derivatives(function, *inputs):
        every = tuple(range(len(inputs)))

        def penalty(f):
            return lambda *xs: sum(jnp.sin(grad).sum() for grad in jax.grad(f, every)(*xs))

        third = jax.grad(penalty(penalty(loss(function))), every)
        return jax.hessian(loss(function), every)(*inputs), third(*inputs)

    compare(ops, case, derivatives, case.arrays())


@every_case
def test_vmap_over_each_argument(ops, case):
    for k, batched in enumerate(case.arrays((3,))):
        inputs = case.arrays()
        inputs[k], axes = (
            np.moveaxis(batched, 0, -1),
            [-1 if j == k else None for j in range(len(inputs))],
        )

        def mapped(function, *inputs, axes=tuple(axes)):
            inside = jax.vmap(partial(first_order, function), axes)(*inputs)
            return inside, first_order(jax.vmap(function, axes), *inputs)

        compare(ops, case, mapped, inputs)


@pytest.mark.parametrize("name", ["statistic", "outputs", "require"])
def test_twice_through_scan_and_checkpoint(ops, name):
    def scanned(function, x, *others):
        def total(x):
            def step(state, _):
                return state + 0.1 * jnp.sin(jax.checkpoint(function)(state, *others)).sum(), None

            return jnp.sin(jax.lax.scan(step, x, length=2)[0]).sum()

        return jax.hessian(total)(x), jax.grad(lambda x: (jax.grad(total)(x) ** 2).sum())(x)

    compare(ops, CASES[name], scanned, CASES[name].arrays())


def test_a_compiled_second_order_stays_fused(ops):
    function, (x,) = partial(CASES["statistic"].ours, ops), CASES["statistic"].arrays()
    gradient = jax.grad(loss(function))
    assert kernel_count(gradient, x) == 2
    for second in (lambda x: jax.jvp(function, (x,), (x,)), jax.grad(loss(gradient))):
        # Only the portable form would take an exponential outside a kernel.
        assert "exponential" not in jax.jit(second).lower(x).compile().as_text()


def test_out_of_range_is_an_error_unless_it_is_traced(ops):
    x, labels = jnp.ones((2, 3)), jnp.array([0, 7])
    for call in (ops.label_loss, jax.grad(lambda *inputs: ops.label_loss(*inputs).sum())):
        with pytest.raises(IndexError, match=r"^label_loss: .*\b7\b"):
            call(x, labels)
    closed = jax.jit(lambda: ops.label_loss(x, labels))()
    for out in (closed, *(f(ops.label_loss)(x, labels) for f in (jax.jit, jax.vmap))):
        np.testing.assert_allclose(out, [np.log(3), np.nan])


def test_a_traced_range_from_wild_data_ends(ops):
    out = jax.jit(ops.segment_sums)(jnp.ones(3), jnp.array([0, 2, 2**62]))
    np.testing.assert_array_equal(out, [2, np.nan])


def test_a_require_fails_under_every_transform(ops):
    function, x, bins = partial(ops.binned, count=2), jnp.ones((1, 3)), jnp.array([[0, 2, 0]])
    with pytest.raises(ValueError, match=r"^binned: each bin must exist$"):
        function(x, bins)
    gradient = jax.grad(lambda *inputs: function(*inputs).sum())
    for call in (jax.jit(function), jax.vmap(function), jax.jit(gradient)):
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="each bin must exist"):
            call(x, bins).block_until_ready()


@pytest.mark.parametrize("is_wide", [False, True])
def test_integer_and_bool_outputs(ops, is_wide):
    with jax.enable_x64(is_wide):
        x = jnp.array([[1.0, 3, -2], [4, -1, 0]])
        for function in (ops.moments, jax.jit(ops.moments)):
            *_, best, positive = function(x, x)
            np.testing.assert_array_equal(best, x.argmax(-1), strict=True)
            np.testing.assert_array_equal(positive, x > 0, strict=True)


@pytest.mark.parametrize("name", ["broadcast", "statistic", "outputs", "random"])
def test_the_portable_form_alone(portable, name):
    case = CASES[name]
    compare(portable, case, first_order, case.arrays())
    assert not kernel_count(partial(first_order, partial(case.ours, portable)), *case.arrays())


def test_symbolic_lengths_are_measured(portable):
    shapes = jax.export.symbolic_shape("b, m, k"), (3, 4)
    with pytest.raises(ValueError, match="w has length 3 where K = k is due"):
        jax.eval_shape(portable.product, *(jax.ShapeDtypeStruct(s, "float64") for s in shapes))
    b, m, k, n = jax.export.symbolic_shape("b, m, k, n")
    types = [jax.ShapeDtypeStruct(shape, "float64") for shape in ((b, m, k), (k, n))]
    exported = jax.export.export(jax.jit(portable.product))(*types)
    x, w = CASES["broadcast"].arrays()[:2]
    np.testing.assert_allclose(exported.call(x, w), np.sin(1.5 * x @ w + 1))


ON_TWO_DEVICES = """
import sys
from functools import partial
import jax, jax.numpy as jnp, numpy as np

jax.config.update("jax_num_cpu_devices", 2)
sys.path.insert(0, sys.argv[1])
from support.indexed_cases import CASES, package

mesh, P = jax.sharding.Mesh(jax.devices(), "rows"), jax.sharding.PartitionSpec

def derivatives(function, *inputs):
    sharded = jax.shard_map(
        lambda x, *shared: jax.lax.psum(jnp.sin(function(x[0], *shared)).sum(), "rows"),
        mesh=mesh, in_specs=(P("rows"), *[P()] * len(inputs[1:])), out_specs=P(),
    )
    last = len(inputs) - 1
    return jax.grad(sharded, range(len(inputs)))(*inputs), jax.hessian(sharded, last)(*inputs)

for name in "broadcast", "statistic", "outputs", "require", "random":
    case = CASES[name]
    inputs = case.arrays(batch=(2,))[0], *case.arrays()[1:]
    functions = partial(case.ours, package().jax), partial(case.plain, jnp)
    results = [jax.jit(partial(derivatives, f))(*inputs) for f in functions]
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5, err_msg=name), *results)
"""


def test_shard_map():
    command = [sys.executable, "-c", ON_TWO_DEVICES, Path(__file__).parents[1]]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
