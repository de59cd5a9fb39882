"""A kernel's layout has two evaluators. That in Python must predict what that in C makes."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import gradsmith as gs
from gradsmith_bridges.layouts import layout_of
from gradsmith_runtime.launch.layouts import Role
from gradsmith_runtime.launch.shapes import broadcast_shapes
from support.stage_kernels import costs, stage_kernels

DEFINITIONS = """
- op: mixed
  args: (Tensor x, Tensor y)
  formula: x * y
- op: normed
  args: (Tensor x, Tensor y, int[] axis = -1, bool keepdims = false)
  output: Tensor(out), Tensor(top)
  formula: |
    top = max(x * y)
    out = x / sqrt(sum(exp(x) * y))
- op: decayed
  args: (Tensor x, Tensor y, int axis = -1, bool reverse = false)
  carry: {h: 0}
  formula: |
    h = tanh(y * h + x)
    out = 2 * h
- op: binned
  args: (Tensor x, Tensor y, int bins)
  output: Tensor(out), Tensor(pair)
  layout: (n), (n, 2) -> (bins, n), (2)
  c: pair[0] = n;
- op: bumped
  args: (Tensor x, Tensor y)
  layout: (n), () -> (n)
  updates: (x -> out)
  c: if (n) out[0] += y[0];
"""
FORWARD = ["mixed", "normed", "decayed", "binned", "bumped"]
FLOAT32 = np.dtype("float32")
LENGTHS = st.sampled_from([2, 2, 2, 3, 3, 1, 0])


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(DEFINITIONS)


@st.composite
def shapes_like(draw, shape):
    """Most of them broadcast to `shape`."""
    tail = shape[draw(st.sampled_from([0, 0, 0, 1, 2])) :]
    return tuple(draw(st.sampled_from([n] * 8 + [1, 1, 2])) for n in tail)


@st.composite
def arrays(draw, shape):
    order = draw(st.permutations(range(len(shape))))
    array = np.ones([shape[k] for k in order], FLOAT32).transpose(np.argsort(order))
    return array[::-1] if shape and draw(st.booleans()) else array


def draw_settings(draw):
    axis = st.integers(-3, 2)
    flags = {key: draw(st.booleans()) for key in ("keepdims", "keeps")}
    return {"axis": draw(axis | st.none() | st.tuples(axis, axis)), **flags}


def time_attributes(draw, shapes):
    """The number of steps, their axis and their direction."""
    full = broadcast_shapes(shapes)
    assume(full != ())
    axis = draw(st.integers(-len(full or [0]), -1))
    return [full[axis] if full else 0, axis, draw(st.integers(0, 1))]


def compare(kernel, inputs, attributes, keywords):
    """Returns what the kernel made, or None if both evaluators refuse."""
    shapes, strides = [x.shape for x in inputs], [x.strides for x in inputs]
    try:
        solution = layout_of(kernel).solve(FLOAT32, shapes, attributes, strides, **keywords)
    except ValueError:
        with pytest.raises(ValueError, match=layout_of(kernel).op):
            kernel(FLOAT32, *inputs, *attributes, **keywords)
        return None
    made = kernel(FLOAT32, *inputs, *attributes, **keywords)
    made = made if isinstance(made, tuple) else (made,)
    for array, result in zip(made, solution.results, strict=True):
        assert (array is None) == (result is None)
        if result:
            assert (array.shape, array.dtype) == (result.shape, result.dtype)
            assert array.transpose(result.order).flags.c_contiguous or 0 in solution.shape
    return made


@pytest.mark.parametrize("name", FORWARD)
@settings(max_examples=150)
@given(st.data())
def test_the_evaluators_agree(ops, name, data):
    draw, kernel = data.draw, getattr(ops.kernels, f"{name}_forward")
    full = tuple(draw(st.lists(LENGTHS, max_size=3)))
    shapes = [draw(shapes_like(full)), draw(shapes_like((*full, 2) if name == "binned" else full))]
    attributes = [draw(st.integers(-1, 3))] if name == "binned" else []
    attributes += time_attributes(draw, shapes) if name == "decayed" else []
    inputs, keywords = [draw(arrays(shape)) for shape in shapes], draw_settings(draw)
    made = compare(kernel, inputs, attributes, keywords)
    backward = getattr(ops.kernels, f"{name}_backward", None)
    if not made or not backward or not keywords["keeps"]:
        return
    known = dict(zip("xy", inputs, strict=True))
    for slot, array in zip(layout_of(kernel).results, made, strict=True):
        known[slot.name], known[f"{slot.name}_grad"] = array, draw(arrays(array.shape))
    assert {slot.role for slot in layout_of(backward).results} == {Role.GRADIENT}
    operands = [known[slot.name] for slot in layout_of(backward).inputs]
    keywords |= {"shapes": shapes, "wanted": [draw(st.booleans()) for _ in shapes]}
    attributes += [1] * (layout_of(backward).attribute_count - len(attributes))
    assert compare(backward, operands, attributes, keywords)


@settings(max_examples=200)
@given(st.data())
def test_the_evaluators_agree_on_indexed_kernels(data):
    draw, kernels = data.draw, stage_kernels()
    full = (*draw(st.lists(LENGTHS, max_size=3)), draw(st.sampled_from([2, 3])))
    shapes = [draw(shapes_like(full[:-1])) + draw(shapes_like(full))[-1:] for _ in range(4)]
    x, w, bias, picks = (draw(arrays(shape)) for shape in shapes)
    attributes = [full[-1], full[-1], *costs()]
    compare(kernels.picked, [x, w, bias, picks], attributes, {})
    keywords = {"shapes": [shapes[0], (7, 7), shapes[1], shapes[3]]}
    keywords["wanted"] = [draw(st.booleans()) for _ in range(4)]
    compare(kernels.slopes, [x, w, bias], attributes, keywords)


def test_a_body_takes_slices_of_any_strides(ops):
    x = np.arange(120.0).reshape(2, 3, 4, 5).transpose(3, 1, 0, 2)[::-1, :, :, ::2]
    y = np.arange(7.0).reshape(7, 1, 1, 1)
    expected = np.broadcast_to(x, (7, *x.shape)).copy()
    expected[..., 0] += y
    np.testing.assert_array_equal(ops.kernels.bumped_forward(x.dtype, x, y), expected)
