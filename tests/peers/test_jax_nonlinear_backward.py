"""In JAX too, a backward that is not linear has reverse mode alone."""

from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import gradsmith as gs

X = jnp.array([1.0, 2.0])


@pytest.fixture(scope="module")
def ops():
    return gs.load_ops(Path(__file__).parents[1] / "support" / "nonlinear_ops.yaml").jax


@pytest.mark.parametrize("name", ["by_grad", "by_entry"])
def test_forward_mode_is_refused(ops, name):
    op = getattr(ops, name)
    assert jnp.allclose(jax.jacrev(op)(X), 0.1 * jnp.eye(2))
    with pytest.raises(gs.GradError, match=f"{name}, which is not linear"):
        jax.jvp(op, (X,), (X,))
    for transformed in jax.jacfwd(op), jax.jit(jax.vmap(jax.jacfwd(op))):
        with pytest.raises(Exception, match="not linear"):
            transformed(X).block_until_ready()


def test_a_linear_one_has_every_mode(ops):
    assert jax.jit(jax.vmap(jax.jacfwd(ops.linear)))(X).tolist() == [1, 4]
    assert jax.vmap(jax.jacfwd(jax.jacfwd(ops.linear)))(X).tolist() == [2, 4]
    assert jax.vmap(jax.grad(jax.jacfwd(ops.linear)))(X).tolist() == [2, 4]
