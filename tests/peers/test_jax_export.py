"""jax.export writes the portable form, so that the program runs without gradsmith."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export

from gradsmith_ops import jax as standard
from support.model_cases import PLAIN, operands, package

assert_close = partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5)


def exported(function, *types):
    program = export.export(jax.jit(function), platforms=("cpu", "tpu"))(*types)
    assert "gradsmith_" not in "".join(
        line for line in program.mlir_module().splitlines() if "custom_call" in line
    )
    return program


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("shape", ["3, 7, 10", "batch, tokens, 10"])
def test_values_and_gradients(name, shape):
    x, weight = operands((3, 7, 10))
    kind = jax.ShapeDtypeStruct(export.symbolic_shape(shape), x.dtype)
    program = exported(getattr(package().jax, name), kind, weight)
    results = []
    for function in (export.deserialize(program.serialize(1)).call, partial(PLAIN[name], jnp)):
        out, pull = jax.vjp(jax.jit(function), x, weight)
        results.append((out, *pull(jnp.cos(out))))
    jax.tree.map(assert_close, *results)


def test_constants_attributes_from_lengths_and_checks():
    ops, (x, weight) = package().jax, operands()
    constant = jnp.asarray(weight)

    def function(x, place):
        x = ops.scaled_norm(x, ops.scaled_norm(constant, 2.0), x.shape[0])
        return ops.picked(standard.gelu(x), place)

    kind = jax.ShapeDtypeStruct(export.symbolic_shape("batch, 6, 10"), x.dtype)
    program = exported(function, kind, np.int32(3))
    assert_close(program.call(x, np.int32(3)), function(x, 3))
    assert np.isnan(program.call(x, np.int32(10))).all()
    assert "custom_call @gradsmith" in jax.jit(function).lower(x, 3).as_text()


def test_a_sort_with_a_symbolic_batch():
    x, _ = operands()
    program = exported(
        package().jax.ranked, jax.ShapeDtypeStruct(export.symbolic_shape("b, 6, 10"), x.dtype)
    )
    assert_close(program.call(x), np.sort(x) * (2 << np.arange(10)))
