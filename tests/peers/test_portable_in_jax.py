"""The portable form of every standard formula agrees with its kernel in JAX, and calls none."""

import jax
import jax.numpy as jnp
import pytest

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
