"""float16 and bfloat16 go in and come out, and are computed in float32."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from gradsmith_ops import jax as in_jax
from gradsmith_ops import torch as in_torch
from support.model_cases import PLAIN, operands, package

every_half = pytest.mark.parametrize("half", [torch.bfloat16, torch.float16], ids=str)
every_op = pytest.mark.parametrize("name", PLAIN)


def results(function, *inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    out = function(*inputs)
    seed = torch.linspace(0.5, 1, out.numel()).bfloat16().reshape(out.shape).to(out.dtype)
    return out.detach(), *torch.autograd.grad(out, inputs, seed)


def assert_rounded(found, exact, half, units=1):
    """Each is within some units in the last place of the largest."""
    for ours, theirs in zip(found, exact, strict=True):
        assert ours.dtype == half
        allowed = units * torch.finfo(half).eps * theirs.abs().max().item()
        assert_close(ours.double(), theirs, rtol=0, atol=allowed)


@every_half
@pytest.mark.parametrize("step", [1, 2], ids=["contiguous", "strided"])
def test_every_half_converts_as_in_pytorch(half, step):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(half)
    every = every.repeat_interleave(step)[::step]
    for factor in (1.0, 1 + 2.0**-8, 1 + 2.0**-11, 0.3, 3.0):
        expected = (every.float() * factor).to(half)
        assert_close(in_torch.multiply(every, factor), expected, rtol=0, atol=0, equal_nan=True)


@every_op
@every_half
@pytest.mark.parametrize("shape", [(6, 10), (3, 7, 33), (64, 40, 48)], ids=str)
def test_values_and_gradients_are_rounded_once(name, half, shape):
    inputs = [torch.tensor(x).to(half) for x in operands(shape)]
    exact = results(partial(PLAIN[name], torch), *(x.double() for x in inputs))
    assert_rounded(results(getattr(package().torch, name), *inputs), exact, half)


@every_op
def test_backward_keeps_the_halves_themselves(name):
    x, weight = (torch.tensor(x).bfloat16().requires_grad_() for x in operands())
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        out = getattr(package().torch, name)(x, weight)
    large = {tensor.data_ptr() for tensor in saved if tensor.numel() >= x.numel()}
    assert large and large <= {x.data_ptr(), out.data_ptr()}


@every_op
def test_second_order_forward_mode_vmap_and_compile(name):
    inputs = [torch.tensor(x).bfloat16() for x in operands()]

    def derivatives(function, x, weight):
        slope = torch.func.grad(lambda w: function(x, w).square().sum())
        return (
            torch.func.jvp(function, (x, weight), (x, weight))[1],
            torch.func.grad(lambda w: slope(w).sum())(weight),
            torch.func.vmap(function, (0, None))(x, weight),
            *results(torch.compile(function, backend="aot_eager", fullgraph=True), x, weight),
        )

    exact = derivatives(partial(PLAIN[name], torch), *(x.double() for x in inputs))
    assert_rounded(derivatives(getattr(package().torch, name), *inputs), exact, torch.bfloat16, 2)


def test_backward_never_reads_a_rounded_extreme_or_logsumexp():
    x, weight = (torch.tensor(x).bfloat16() for x in operands())
    ops, large = package().torch, (x / 8 + 50, weight / 64 + 1)
    for ours, plain, inputs in [
        (lambda *xs: ops.peak(*xs)[1], lambda x, w: (x * w).amax(-1), (x, weight)),
        (ops.log_total, lambda x, w: (x * w).logsumexp(-1), large),
        (lambda x: in_torch.logsumexp(x, -1), lambda x: x.logsumexp(-1), large[:1]),
    ]:
        exact = results(plain, *(x.double() for x in inputs))
        assert_rounded(results(ours, *inputs), exact, torch.bfloat16)


def test_the_dtype_is_that_of_the_plain_formula():
    half, other, single = (
        torch.ones(2, dtype=x) for x in (torch.half, torch.bfloat16, torch.float)
    )
    for y in (half, other, single, single[0], single.double()[0], torch.arange(2), 1e5, 2):
        for x in (half, other):
            assert_close(in_torch.multiply(x / 8, y), x / 8 * y)
            assert_close(in_torch.multiply(y, x / 8), x / 8 * y)
    for x in (half, other):
        rows = x[None]
        made = in_torch.linear(rows, rows), in_torch.gelu(x), in_torch.var(x), in_torch.sum(x)
        made += in_torch.astype(single, x.dtype), package().torch.ramped(x)
        assert {tensor.dtype for tensor in made} == {x.dtype}
        assert_close(package().torch.doubled(x), 2 * x)


@every_op
@pytest.mark.parametrize("half", ["bfloat16", "float16"])
def test_in_jax(name, half):
    def derivatives(function, x, weight):
        out, pull = jax.vjp(function, x, weight)
        return out, *pull(jnp.ones_like(out)), jax.jvp(function, (x, weight), (x, weight))[1]

    inputs = [jnp.asarray(x, half) for x in operands()]
    found = jax.jit(partial(derivatives, getattr(package().jax, name)))(*inputs)
    exact = jax.jit(partial(derivatives, partial(PLAIN[name], jnp)))(*map(jnp.float32, inputs))
    for ours, theirs in zip(found, exact, strict=True):
        assert ours.dtype == half
        allowed = float(jnp.finfo(half).eps) * abs(theirs).max()
        np.testing.assert_allclose(np.float32(ours), theirs, atol=allowed)


def test_a_traced_number_beside_halves_in_jax():
    x = jnp.full(2, 0.125, "float16")
    out, slope = jax.value_and_grad(lambda y: in_jax.multiply(x, y).sum())(1e5)
    assert (out.dtype, slope.dtype, slope) == (x.dtype, jnp.float32, 0.25)
    assert abs(out - 25_000) < 20


def test_halves_equal_the_number_that_filled_them():
    assert in_torch.equal(torch.full((2,), -1e4, dtype=torch.bfloat16), -1e4).all()
    assert not in_torch.greater(torch.tensor([0.1], dtype=torch.bfloat16), 0.1).any()
    assert in_jax.equal(-1e4, jnp.full(2, -1e4, jnp.bfloat16)).all()
