"""The portable form of every standard formula agrees with its kernel in JAX, and calls none."""

import jax
import jax.numpy as jnp
import pytest

import gradsmith as gs
from gradsmith_bridges.for_jax import runtime
from gradsmith_bridges.kernel_ops import bind_portable
from support.portable_cases import cases, scaled_cases

CASES = cases("float64", "int32", "bool") + scaled_cases()
# XLA has other approximations in float32.
CASES += [case for case in cases("float32") if case.module.name == "math"]


def vjp(function, primals, weights):
    outputs, pull_back = jax.vjp(function, *primals)
    return pull_back(weights(outputs))


def jvp(*given):
    return jax.jvp(*given)[1]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_it_agrees_with_the_kernel(case):
    op = bind_portable(runtime, case.rule, case.package.jax.__name__)

    def portable(*tensors):
        return op.call(tensors, case.attributes)

    with jax.enable_x64(case.dtype != "float32"):
        traced = jax.jit(lambda xs: case.derivatives(portable, xs, jnp.asarray, vjp, jvp))
        lowered = traced.lower(case.arrays)
        assert "custom_call" not in lowered.as_text()
        case.check(lowered.compile({"xla_backend_optimization_level": 0})(case.arrays))


@pytest.mark.parametrize("formula", ["x * x * 1e-25 * 1e-25", "x * x * tiny * tiny"])
def test_constants_are_not_joined_out_of_range(formula):
    attribute = ", float tiny = 1e-25" if "tiny" in formula else ""
    op = gs.define_ops(f"- op: f\n  args: (Tensor x{attribute})\n  formula: {formula}\n").jax.f
    x = jnp.float32(1e18)
    assert float(jax.jit(lambda x: jvp(op, (x,), (x,)))(x)) == pytest.approx(2e-14, 1e-5, 0)
