"""Generated ops under JAX's transforms, against its own plain ops."""

import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gradsmith as gs
from support.framework_cases import CASES, package

_QUICK = {"xla_backend_optimization_level": 0}

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@pytest.fixture(scope="module")
def ops():
    return package().jax


@pytest.fixture(autouse=True)
def _double_precision():
    with jax.enable_x64(True):
        yield


def assert_close(ours, theirs, tolerance=1e-10):
    check = partial(np.testing.assert_allclose, rtol=tolerance, atol=tolerance, strict=True)
    jax.tree.map(check, ours, theirs)


def compare(ops, case, transform, inputs, tolerance=1e-10):
    ours, plain = partial(case.ours, ops), partial(case.plain, jnp)
    # Compiling is most of what these tests cost.
    quickly = partial(jax.jit, compiler_options=_QUICK)
    assert_close(*(quickly(partial(transform, f))(*inputs) for f in (ours, plain)), tolerance)


def run_script(script, argument):
    done = subprocess.run([sys.executable, "-c", script, argument], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def loss(function):
    return lambda *inputs: jnp.sin(function(*inputs)).sum()


def first_order(function, *inputs):
    gradients = jax.grad(loss(function), range(len(inputs)))(*inputs)
    return gradients, jax.jvp(function, inputs, tuple(map(jnp.cos, inputs)))


@every_case
def test_jit_grad_and_jvp(ops, case):
    compare(ops, case, first_order, case.arrays())


@pytest.mark.parametrize("name", ["two outputs", "fixed dtypes", "recurrence", "c body"])
def test_without_64_bits(ops, name):
    case = CASES[name]
    with jax.enable_x64(False):
        compare(ops, case, first_order, case.arrays(), 1e-4)


@every_case
def test_second_derivatives(ops, case):
    def second_order(function, *inputs):
        total = loss(function)
        return (
            jax.hessian(total, range(len(inputs)))(*inputs),
            jax.jacrev(jax.grad(total))(*inputs),
            jax.jacrev(jax.jacfwd(total))(*inputs),
        )

    compare(ops, case, second_order, case.arrays())


@every_case
def test_vmap_over_each_argument(ops, case):
    single, batches = case.arrays(), case.arrays(batch=(4,))
    every = range(len(single))

    def mapped(function, single, batches):
        results = []
        for chosen in every:
            inputs = [jnp.moveaxis(batches[k], 0, -1) if k == chosen else single[k] for k in every]
            axes = [-1 if k == chosen else None for k in every]
            results += (
                jax.vmap(jax.value_and_grad(loss(function), every), axes)(*inputs),
                jax.grad(loss(jax.vmap(function, axes)), every)(*inputs),
            )
        return results

    compare(ops, case, mapped, (single, batches))


def test_without_jit(ops):
    case = CASES["broadcast"]
    inputs = tuple(map(jnp.asarray, case.arrays()))
    ours, plain = partial(case.ours, ops), partial(case.plain, jnp)
    assert_close(ours(*inputs), plain(*inputs))
    assert_close(first_order(ours, *inputs), first_order(plain, *inputs))


def test_inside_scan_checkpoint_and_cond(ops):
    def nested(snake, x, alpha):
        def run(alpha):
            def step(h, row):
                branch = partial(jax.checkpoint(snake), h + row)
                return jax.lax.cond(row[0] > 0.8, branch, lambda a: snake(h, a), alpha), None

            return jax.lax.scan(step, x[0], x)[0].sum()

        return jax.hessian(run)(alpha), jax.jacrev(jax.grad(run))(alpha)

    compare(ops, CASES["broadcast"], nested, CASES["broadcast"].arrays())


def test_a_jvp_can_be_batched_and_then_transposed(ops):
    def transposed(function, x, alpha):
        push = jax.vmap(jax.linearize(partial(function, x), alpha)[1])
        return jax.linear_transpose(push, x)(jnp.stack([x, 2 * x]))

    compare(ops, CASES["broadcast"], transposed, CASES["broadcast"].arrays())


def test_a_gradient_is_two_kernels_and_no_python(ops):
    function = jax.jit(jax.value_and_grad(lambda x, a: ops.snake(x, a).sum(), (0, 1)))
    text = function.lower(jnp.ones((2, 3)), jnp.ones(3)).as_text()
    assert text.count("custom_call @gradsmith") == text.count("custom_call") == 2
    assert "sine" not in text


def test_an_authored_gradient_holds_in_every_mode(ops):
    x = jnp.array([0.3, 1.6])
    assert_close(jax.grad(lambda x: ops.round_through(x).sum())(x), 2 * x)
    assert_close(jax.jvp(ops.round_through, (x,), (x,)), (x.round(), 2 * x * x))
    assert jax.hessian(ops.round_through)(0.3) == 2


@pytest.mark.parametrize("modes", ["r", "f", "rr", "rf", "fr", "ff", "rrr", "frf"])
def test_an_untaken_branch_adds_nothing(ops, modes):
    expected = {1: [12, 0, 0.25], 2: [-12, 0, -1 / 32], 3: [6, 6, 3 / 256]}[len(modes)]
    function = ops.safe_root
    for mode in modes:
        function = (jax.grad if mode == "r" else jax.jacfwd)(function)
    assert jax.jit(jax.vmap(function))(jnp.array([-2.0, 0, 4])).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("outer", [jax.jit, lambda f: f], ids=["jit", "eager"])
@pytest.mark.parametrize("mode", [jax.jacrev, jax.jacfwd])
def test_a_missing_derivative_is_an_error(ops, mode, outer):
    for function, message in (
        (lambda x: ops.bumped(x, 1), "bumped has no derivative"),
        (lambda y: ops.once(2, y), "once_grad gives no gradient for 'y'"),
        (jax.grad(lambda x: ops.once(x, 3).sum()), "once_grad has no derivative"),
        (jax.grad(lambda x: ops.sine(x).sum()), "through the output 'slope'"),
    ):
        with pytest.raises(gs.GradError, match=message):
            outer(mode(function))(jnp.ones(2))


def test_the_first_derivative_needs_no_second(ops):
    assert jax.grad(ops.once)(2.0, 3.0) == 12
    assert jax.jacfwd(ops.sine)(1.0) == pytest.approx(np.cos(1))


@pytest.mark.parametrize("is_wide", [True, False])
def test_c_bodies_with_given_lengths_and_updates(ops, is_wide):
    with jax.enable_x64(is_wide):
        counts = jax.vmap(partial(ops.histogram, bins=3))(jnp.array([[0, 2, 2], [1, 1, 9]]))
        assert counts.tolist() == [[1, 0, 2], [0, 2, 0]]
        assert counts.dtype == ("int64" if is_wide else "int32")
        assert ops.bumped(jnp.ones(2), jnp.array([1.0, 2.0])).tolist() == [[2, 1], [3, 1]]


def test_empty_and_large_arrays(ops):
    out, total = ops.normed(jnp.ones((2, 0)), axis=1)
    assert (out.shape, total.tolist()) == ((2, 0), [0, 0])
    assert jax.grad(lambda a: ops.snake(jnp.ones((0, 2)), a).sum())(jnp.ones(2)).tolist() == [0, 0]
    assert ops.weighted_total(jnp.ones((2, 0)), 1).shape == (2, 0)
    inputs = np.random.default_rng(0).uniform(0.5, 1, (700, 300)), np.linspace(1, 2, 300)
    compare(ops, CASES["broadcast"], first_order, inputs, 1e-8)


def test_kernels_keep_subnormals_on_the_threads_of_xla(ops):
    tiny = np.full(1 << 18, 1e-40, np.float32)
    np.testing.assert_array_equal(jax.jit(ops.shifted)(tiny, tiny), tiny + tiny)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m, x: m.snake(x, jnp.ones(5)), ValueError, r"x \(2, 3\), alpha \(5,\)"),
        (lambda m, x: m.snake(x, "1"), TypeError, "alpha must be a JAX array"),
        (lambda m, x: m.snake(x * 1j, 1), TypeError, "not for complex"),
        (lambda m, x: m.soft_max(x, 2), ValueError, "soft_max: axis 2 is out of bounds"),
        (lambda m, x: jax.jit(m.normed)(x, eps=0.1), TypeError, "eps is an attribute"),
        (lambda m, x: m.around_numpy(x), NotImplementedError, "Python kernel 'numpy:sinc'"),
        (lambda m, x: jax.vmap(m.bumped)(x[0], x[0]), ValueError, "x needs at least 1 axes"),
    ],
)
def test_bad_calls_say_why(ops, call, error, message):
    with pytest.raises(error, match=message):
        call(ops, jnp.ones((2, 3)))


def test_the_handler_refuses_arrays_that_do_not_fit(ops):
    x = jnp.ones((2, 3))
    text = jax.jit(ops.snake).lower(x, x).as_text()
    target, listed = re.search(
        r"custom_call @(\w+).*call = \w+<(?:i64:|\[)([^>\]]*)", text
    ).groups()
    words = np.array(listed.split(","), np.int64)
    raw = jax.ffi.ffi_call(target, jax.ShapeDtypeStruct(x.shape, x.dtype))
    assert_close(raw(x, x, call=words), ops.snake(x, x))
    for operands, given, message in (
        ((x, x.astype("int16")), words, "arrays must be"),
        ((x, x.T), words, "do not fit"),
        ((x,), words, "do not fit"),
        ((x, x), words[:-1], "do not fit"),
        ((x, x), np.array([~words[0], *words[1:]]), "not loaded"),
    ):
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=message):
            raw(*operands, call=given).block_until_ready()


ON_TWO_DEVICES = """
import sys
from functools import partial
import jax, jax.numpy as jnp, numpy as np

jax.config.update("jax_num_cpu_devices", 2)
sys.path.insert(0, sys.argv[1])
from support.framework_cases import CASES, package

mesh, P = jax.sharding.Mesh(jax.devices(), "rows"), jax.sharding.PartitionSpec

def derivatives(function, x, *shared):
    sharded = jax.shard_map(
        lambda x, *shared: jax.lax.psum(jnp.sin(function(x[0], *shared)).sum(), "rows"),
        mesh=mesh, in_specs=(P("rows"), *[P()] * len(shared)), out_specs=P(),
    )
    inputs = x, *shared
    return jax.grad(sharded, range(len(inputs)))(*inputs), jax.hessian(sharded, 1)(*inputs)

for case in CASES["broadcast"], CASES["recurrence"]:
    inputs = case.arrays(batch=(2,))[0], *case.arrays()[1:]
    functions = partial(case.ours, package().jax), partial(case.plain, jnp)
    results = [jax.jit(partial(derivatives, f))(*inputs) for f in functions]
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5), *results)
"""


def test_shard_map_sums_the_gradients_of_shared_inputs():
    run_script(ON_TWO_DEVICES, Path(__file__).parents[1])


WITHOUT_COMPILER = """
import os, sys, warnings
import gradsmith_ops, jax, numpy as np

os.environ.update(CC="no-such-compiler", GRADSMITH_CACHE=sys.argv[1])
with warnings.catch_warnings(record=True) as caught:
    softmax = gradsmith_ops.jax.softmax
assert "through Python" in str(caught[0].message)
x = np.arange(6.0).reshape(2, 3) ** 0.5
slopes = [jax.jit(jax.vmap(jax.jacrev(f)))(x) for f in (softmax, jax.nn.softmax)]
np.testing.assert_allclose(*slopes, atol=1e-6)
for name in ("multiply", "matmul"):
    square = jax.jit(lambda i: getattr(gradsmith_ops.jax, name)(i, i))
    assert square(np.array([3])).sum() == 9
    with np.testing.assert_raises_regex(Exception, "does not fit int32"):
        square(np.array([2**16])).block_until_ready()
"""


def test_without_a_compiler_kernels_run_through_python(tmp_path):
    run_script(WITHOUT_COMPILER, tmp_path)
