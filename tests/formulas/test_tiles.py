"""Shapes on both sides of every size at which the driver cuts, folds or buffers differently."""

import numpy as np
import pytest

import gradsmith as gs
from gradsmith_runtime.tensors.tensor import adopt

DEFINITIONS = """
- op: chained
  args: (Tensor x, Tensor w)
  formula: tanh(softplus(x * w))
  inplace: (x -> out)
- op: normalised
  args: (Tensor x, Tensor w, int axis = -1)
  formula: |
    weights = exp(x - detach(max(x)))
    out = w * weights / sum(weights)
- op: decayed
  args: (Tensor x, Tensor w, int axis = 0)
  carry:
    h: 0
  formula: |
    h = tanh(0.5 * w * h + sigmoid(x))
    out = h
"""
SHAPES = [(1, 2048), (1, 4099), (3, 1027), (2, 1033), (33, 263), (70, 265), (600, 9), (2100, 3)]
# Short rows are joined or transposed, with some left over.
SHAPES += [(1101, 2), (517, 5), (131, 12), (70, 63), (4700, 7)]


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(DEFINITIONS)


def chained(x, w):
    return np.tanh(np.log(1 + np.exp(x * w)))


def normalised(x, w, axis):
    return w * np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def decayed(x, w):
    states = [0]
    for row, factor in zip(x, np.broadcast_to(w, x.shape), strict=True):
        states.append(np.tanh(0.5 * factor * states[-1] + 1 / (1 + np.exp(-row))))
    return np.stack(states[1:])


def check(op, reference, x, w, tolerance):
    """Values, and each gradient along a random direction by the complex step."""
    random = np.random.default_rng(1)
    leaves = [gs.from_dlpack(array).requires_grad_() for array in (x, w)]
    out = op(*leaves)
    wide = [array.astype(np.float64) for array in (x, w)]
    np.testing.assert_allclose(out.numpy(), reference(*wide), rtol=tolerance, atol=tolerance / 100)
    cotangent = random.uniform(0.5, 1.5, out.shape).astype(x.dtype)
    out.backward(cotangent)
    for position, leaf in enumerate(leaves):
        direction = random.standard_normal(leaf.shape)
        moved = [array + 1e-30j * direction * (k == position) for k, array in enumerate(wide)]
        expected = (reference(*moved).imag * cotangent).sum() * 1e30
        terms = leaf.grad.numpy() * direction
        assert abs(terms.sum() - expected) <= tolerance * (1 + np.linalg.norm(terms))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-12)])
def test_every_way_of_broadcasting(ops, shape, dtype, tolerance):
    random = np.random.default_rng(0)
    spaced = random.standard_normal((shape[0], 2 * shape[1])).astype(dtype)[:, ::2]
    for x in (spaced, spaced.copy(), np.asfortranarray(spaced)):
        for w_shape in (shape, shape[1:], (shape[0], 1), (1,)):
            w = random.uniform(0.5, 1.5, w_shape).astype(dtype)
            check(ops.chained, chained, x, w, tolerance)
            check(ops.decayed, decayed, x, w, tolerance)
            for axis in (0, 1):
                check(
                    lambda x, w, axis=axis: ops.normalised(x, w, axis),
                    lambda x, w, axis=axis: normalised(x, w, axis),
                    x,
                    w,
                    tolerance,
                )


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_in_place_touches_each_element_once(ops, shape):
    x = np.random.default_rng(0).standard_normal(shape)
    edited = gs.tensor(x)
    ops.chained_(edited, 2.0)
    np.testing.assert_allclose(edited.numpy(), chained(x, 2.0), rtol=1e-9)


@pytest.mark.parametrize("columns", [2048, 2051])
def test_outputs_too_large_for_the_cache(ops, columns):
    random = np.random.default_rng(0)
    x = random.standard_normal((1100, columns))
    check(ops.chained, chained, x, random.uniform(0.5, 1.5, columns), 1e-12)


@pytest.mark.parametrize("width", [2, 3, 7, 20])
def test_short_rows_under_a_third_axis_and_in_place(ops, width):
    random = np.random.default_rng(0)
    x, w = random.standard_normal((3, 601, width)), random.uniform(0.5, 1.5, (3, 1, width))
    check(ops.chained, chained, x, w, 1e-12)
    edited = gs.tensor(x)
    ops.chained_(edited, w)
    np.testing.assert_allclose(edited.numpy(), chained(x, w), rtol=1e-12)


def test_stores_past_the_cache_give_the_same_bits_wherever_the_operands_lie():
    shape, size = (3201, 1001), 3201 * 1001
    values = np.random.default_rng(0).standard_normal((3, size), np.float32)
    memory = np.empty((3, size + 2048), np.float32)
    for offset in (0, -16, -300, 5):  # in elements, from the start of a page
        starts = [1024 + offset - row.ctypes.data % 4096 // 4 for row in memory]
        placed = [row[k % 1024 :][:size] for row, k in zip(memory, starts, strict=True)]
        for row, source in zip(placed, values, strict=True):
            row[:] = source
        x, y, cotangent = (adopt(row.reshape(shape)) for row in placed)
        out = x.requires_grad_() * y.requires_grad_()
        out.backward(cotangent)
        for found, a, b in ((out, 0, 1), (x.grad, 1, 2), (y.grad, 0, 2)):
            assert np.array_equal(found.numpy().ravel(), values[a] * values[b])
