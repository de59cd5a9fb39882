"""The standard ops in PyTorch and JAX, on extreme values and on indices of every dtype."""

import itertools
import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import gradsmith as gs
import gradsmith_ops
from gradsmith_ops import jax as in_jax
from gradsmith_ops import torch as in_torch
from gradsmith_runtime.tensors.indexing import Placeholder
from support.extreme_values import CASES, LINEAR_IN_REPEATS, TERMS

NARROW = ["int8", "uint8", "int16", "uint16", "uint32"]
TABLE = np.arange(300, dtype=np.float32)
BY_ARRAY = (Placeholder.ARRAY,)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_extreme_values_in_pytorch(case):
    for create_graph in (False, True):
        x = torch.tensor(case.x, requires_grad=True)
        out = case.call(in_torch, x, torch.tensor)
        seed = torch.tensor(case.seed(out.shape))
        (grad,) = torch.autograd.grad(out, x, seed, create_graph=create_graph)
        case.check(out.detach().numpy(), grad.detach().numpy())


@pytest.mark.parametrize("case", CASES, ids=str)
def test_extreme_values_in_jax(case):
    @jax.jit
    def value_and_gradient(x):
        out, pull = jax.vjp(lambda x: case.call(in_jax, x, jnp.asarray), x)
        return out, *pull(case.seed(out.shape))

    with jax.enable_x64(case.x.dtype == np.float64):
        case.check(*map(np.asarray, value_and_gradient(case.x)))


@pytest.mark.parametrize("name", [*LINEAR_IN_REPEATS, "index"])
def test_many_float32_gradients_on_one_place(name):
    ids = np.zeros(TERMS, int)

    def total(ops, w):
        if name == "index":
            return (ops.slice(w, (ids, slice(None))) * 0.1).sum()
        return (LINEAR_IN_REPEATS[name](ops, w, ids) * 0.1).sum()

    found = torch.func.grad(lambda w: total(in_torch, w))(torch.ones(1, 1))
    assert found.item() == pytest.approx(TERMS / 10, rel=1e-5)
    found = jax.jit(jax.grad(lambda w: total(in_jax, w)))(jnp.ones((1, 1)))
    assert found.item() == pytest.approx(TERMS / 10, rel=1e-5)


@pytest.mark.parametrize("ops", [in_torch, in_jax])
def test_scatter_add_of_many_float32_terms(ops):
    terms = np.full(2_000_000, 0.1, np.float32)
    total = ops.scatter_add(np.ones(2, np.float32), np.zeros(terms.size, int), terms)
    assert total.tolist() == pytest.approx([200_001, 1], rel=1e-5)


def test_gradients_that_are_dealt_over_copies_land_in_their_places():
    x, rng = np.zeros((2, 3, 4), np.float32), np.random.default_rng(0)
    rows, columns = rng.integers(-3, 3, (40, 20)), rng.integers(0, 4, 20)
    for key in [(1, rows), (..., rows, columns), (None, slice(1), rows), (rows % 2, ..., columns)]:
        seed, expected = rng.normal(size=x[key].shape).astype(np.float32), np.zeros(x.shape)
        np.add.at(expected, key, seed)
        (found,) = jax.vjp(lambda x, key=key: in_jax.slice(x, key), x)[1](seed)
        np.testing.assert_allclose(found, expected, atol=1e-4)


def by_indices(ops, places):
    ids = places[:2]
    return [
        ops.take(TABLE, places, 0),
        ops.take_along_axis(TABLE, places, 0),
        ops.scatter_add(TABLE, places, np.float32([1, 2, 3]), 0),
        ops.index(TABLE, [places], BY_ARRAY),
        ops.index_put(TABLE, np.float32([1, 2, 3]), [places], BY_ARRAY),
        ops.embedding(ids, TABLE[:, None], 256 + 2),
        ops.cross_entropy(np.stack([TABLE / 300] * 2), ids, reduction="none"),
    ]


@pytest.mark.parametrize("dtype", NARROW)
def test_indices_of_a_narrow_dtype(dtype):
    places = np.array([2, 1, -1] if dtype[0] == "i" else [2, 156, 255], dtype)
    expected = [x.numpy() for x in by_indices(gradsmith_ops, places.astype(np.int64))]
    for results in (
        by_indices(in_torch, torch.tensor(places)),
        by_indices(in_jax, jnp.asarray(places)),
        jax.jit(lambda traced: by_indices(in_jax, traced))(places),
    ):
        for found, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(np.asarray(found), wanted, rtol=1e-6)
    for ops in (in_torch, in_jax):
        assert ops.repeat(TABLE[:2], np.array([127, 127], dtype)).sum() == 127


def test_the_reported_narrow_indices():
    loss = in_jax.cross_entropy(jnp.zeros((1, 157)), jnp.uint8([156]), reduction="sum")
    assert loss.item() == pytest.approx(np.log(157))
    assert in_jax.take(jnp.arange(300), jnp.int8([-1])).tolist() == [299]
    assert in_torch.take([10, 20, 30], torch.tensor([2, 1, 2]).byte(), 0).tolist() == [30, 20, 30]


@pytest.mark.parametrize("ops", [in_torch, in_jax])
def test_indices_that_are_no_places(ops):
    with pytest.raises(TypeError, match="indices must hold integers"):
        ops.take_along_axis(TABLE, np.float32([0.5]))
    with pytest.raises(IndexError):
        ops.take(TABLE, np.uint64([2**64 - 1]))


@pytest.mark.parametrize("wrong", [3, -4])
def test_a_traced_index_out_of_range_is_never_silent(wrong):
    calls = [
        lambda x, i: in_jax.scatter_add(x, i, x[:1]),
        lambda x, i: in_jax.index_put(x, x[:1], [i], BY_ARRAY),
        lambda x, i: in_jax.take(x, i),
    ]
    integers, floats, places = jnp.arange(3), jnp.ones(3), jnp.array([wrong])
    for call in calls:
        assert jnp.isnan(jax.jit(call)(floats, places)).all()
        batched = jax.vmap(call, (None, 0))
        assert (batched(integers, jnp.array([[-1]]))[0] == call(integers, jnp.array([2]))).all()
        for run in (jax.jit(call), lambda x, i, batched=batched: batched(x, i[None])):
            with pytest.raises(Exception, match="an index is out of bounds"):
                run(integers, places).block_until_ready()
    for call in (*calls[:2], lambda x, i: in_jax.cross_entropy(x[None], i)):
        grad = jax.jit(jax.grad(lambda x, i, call=call: call(x, i).sum()))(floats, places)
        assert jnp.isnan(grad).any()


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("ops", [in_torch, in_jax])
def test_bitwise_ops_keep_a_narrow_dtype(ops, dtype):
    x = np.array([37, 64, np.iinfo(dtype).max], dtype)
    for found, expected in [
        (ops.bitwise_invert(x), ~x),
        (ops.bitwise_left_shift(x, 1), x << 1),
        (ops.bitwise_right_shift(x, 1), x >> 1),
        (ops.bitwise_xor(x, 5), x ^ 5),
    ]:
        np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


@pytest.mark.parametrize("bits", [32, 64])
def test_jax_compares_the_widest_unsigned_integers_exactly(bits):
    half = 2 ** (bits - 1)
    unsigned = np.array([1, half - 2, half - 1, half, 2 * half - 2, 2 * half - 1], f"uint{bits}")
    signed = np.array([-half, -1, 1, half - 1], f"int{bits}")
    pairs = [(in_jax.equal, operator.eq), (in_jax.less, operator.lt)]
    with jax.enable_x64(bits == 64):
        for (op, compare), y in itertools.product(pairs, (unsigned, signed)):
            expected = [[compare(a, b) for b in y.tolist()] for a in unsigned.tolist()]
            assert jax.jit(op)(unsigned[:, None], y).tolist() == expected
        assert in_jax.less(unsigned, half).tolist() == [True] * 3 + [False] * 3


def test_the_gradient_of_a_strided_and_dilated_convolution_in_jax():
    def total(x, weight):
        return in_jax.conv2d(x, weight, stride=(2, 1), padding=(1, 0), dilation=(1, 2)).sum()

    gradient = jax.grad(total, (0, 1))
    for run in (gradient, jax.jit(gradient)):
        assert [g.sum() for g in run(jnp.ones((1, 1, 4, 3)), jnp.ones((1, 1, 2, 2)))] == [8, 8]


def test_a_plain_function_points_to_the_module_of_the_framework():
    x = torch.ones(2, requires_grad=True)
    for given in (x, torch.nn.Parameter(x), [x, x]):
        with pytest.raises(TypeError, match=r"exp: x is a PyTorch tensor.*`\.torch`"):
            gs.exp(given)
    for transform in (jax.grad, jax.jit):
        with pytest.raises(TypeError, match=r"exp: x is traced by JAX.*`\.jax`"):
            transform(gs.exp)(1.0)
