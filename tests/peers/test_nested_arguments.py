"""Nested arguments, `argnums` and `has_aux`, beside JAX's."""

from collections import namedtuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gradsmith as gs

Pair = namedtuple("Pair", "first second")
ARGUMENTS = (
    {"w": np.array([0.5, -1.0]), "rest": [Pair(2.0, np.ones((1, 2))), None]},
    3,
    np.array(0.3),
)


def loss(xp, tree, power, shift):
    (scale, unused), _ = tree["rest"]
    return xp.sum(xp.sin(tree["w"] * scale + shift) ** power) + 0 * unused[0, 0]


@pytest.mark.parametrize("name", ["value_and_grad", "jacobian", "hessian"])
@pytest.mark.parametrize("argnums", [0, -1, (2, 0), (0,)], ids=str)
@pytest.mark.parametrize("has_aux", [False, True])
def test_they_are_jaxs(name, argnums, has_aux):
    def result(library, xp):
        def function(*given):
            value = loss(xp, *given)
            value = {"a": value, "b": (given[0]["w"] * value,)} if name == "jacobian" else value
            return (value, {"twice": 2 * given[0]["w"]}) if has_aux else value

        return getattr(library, name)(function, argnums, has_aux=has_aux)(*ARGUMENTS)

    with jax.enable_x64(True):
        ours, theirs = result(gs, gs), result(jax, jnp)
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    jax.tree.map(
        lambda x, y: np.testing.assert_allclose(x, y, atol=1e-12, strict=True), ours, theirs
    )


def test_tensors_keep_their_history_and_a_list_of_numbers_is_an_array():
    x = gs.tensor(2.0, requires_grad=True)
    (_, aux), (first, second) = gs.value_and_grad(
        lambda p: (p[0] * p[1] ** 2, p[0] * 5), has_aux=True
    )((x, x))
    assert (first.item(), gs.grad(second + aux, x)[0].item()) == (4, 13)
    assert gs.value_and_grad(lambda x: (x * x).sum())([[1, 2.0]])[1].tolist() == [[2, 4]]


def test_mistakes():
    with pytest.raises(TypeError, match="argnums is 1, but the call has 1 positional"):
        gs.jacobian(gs.sin, 1)(1.0)
    with pytest.raises(ValueError, match="names an argument twice"):
        gs.jacobian(gs.sin, (0, -1))(1.0)
    with pytest.raises(TypeError, match="with has_aux, f must return a pair"):
        gs.hessian(gs.sin, has_aux=True)(1.0)
