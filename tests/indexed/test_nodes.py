"""The functions and grad nodes of indexed formulas."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from gradsmith.profiler import Profiler
from support.indexed_cases import CASES, LABELS, package

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@pytest.fixture(scope="module")
def ops():
    return package()


def leaves(case, wanted=None):
    arrays = enumerate(case.arrays())
    return [gs.tensor(x, requires_grad=wanted is None or k in wanted) for k, x in arrays]


def gradients_of(function):
    def gradients(*inputs):
        return gs.grad(gs.sin(function(*inputs)).sum(), inputs, create_graph=True)

    return gradients


@every_case
def test_values_and_two_orders(ops, case):
    function = partial(case.ours, ops)
    assert_allclose(function(*case.arrays()), case.plain(np, *case.arrays()), rtol=1e-12)
    assert gs.gradcheck(function, leaves(case))
    assert gs.gradgradcheck(function, leaves(case))


@pytest.mark.parametrize("name", ["statistic", "unused output", "random"])
def test_past_the_compiled_orders(ops, name):
    assert gs.gradgradcheck(gradients_of(partial(CASES[name].ours, ops)), leaves(CASES[name]))


@every_case
def test_a_gradient_does_not_depend_on_which_others_are_wanted(ops, case):
    def curvature(inputs, k):
        (slope,) = gs.grad(case.ours(ops, *inputs).sum(), [inputs[k]], create_graph=True)
        return slope, gs.grad((slope * inputs[k]).sum(), [inputs[k]])[0]

    for k in range(len(case.shapes)):
        for alone, together in zip(
            *(curvature(leaves(case, x), k) for x in ([k], None)), strict=True
        ):
            assert_allclose(alone.detach(), together.detach(), rtol=1e-12)


def test_a_node_wraps_only_what_the_wanted_gradients_read(ops):
    def wrapped(*wanted):
        inputs = leaves(CASES["computed length"], wanted)
        return set(ops.windows(*inputs).grad_fn.tensor_wrappers)

    assert wrapped(0) == {"x", "w"}
    assert wrapped(1) == {"x"}


def test_backward_clears_the_wrappers(ops):
    out = ops.label_loss(*leaves(CASES["statistic"]), LABELS)
    assert type(out.grad_fn) is ops.nodes.GradNodeLabelLossMid
    assert {"x", "label"} <= set(out.grad_fn.tensor_wrappers)
    out.sum().backward()
    assert not out.grad_fn.tensor_wrappers
    with pytest.raises(gs.GradError, match="has already cleared"):
        out.sum().backward()


def test_a_compiled_gradient_is_one_node(ops):
    (x,) = leaves(CASES["statistic"])
    (slope,) = gs.grad(ops.label_loss(x, LABELS).sum(), [x], create_graph=True)
    assert type(slope.grad_fn) is ops.nodes.GradNodeLabelLossBackwardMid
    seed = gs.ones_like(slope)
    with Profiler() as profile:
        gs.grad(slope, [x], seed)
    ran = [event.name for event in profile.events() if event.name.endswith(("dygraph", "_node"))]
    assert ran == ["GradNodeLabelLossBackwardMid grad_node"]


def test_the_position_is_not_saved(ops):
    out = ops.noisy(gs.ones((4, 3), "float64", requires_grad=True), 7)
    assert set(out.grad_fn.tensor_wrappers) == {"x", "seed"}
    assert len(np.unique(out.detach())) == 12


def test_only_float_outputs_have_a_history(ops):
    x = gs.tensor([[1.0, 3, -2], [4, -1, 0]], "float64", requires_grad=True)
    first, second, best, positive = ops.moments(x, [1, 1, 1])
    assert first.grad_fn is second.grad_fn is not None
    assert (best.dtype, best.tolist(), best.requires_grad) == (np.int64, [1, 0], False)
    assert (positive.dtype, positive.requires_grad) == (np.bool_, False)
    assert_array_equal(positive, x.detach() > 0)


def test_labels_do_not_widen_the_dtype(ops):
    x = np.zeros((3, 4), np.float32)
    for dtype in ("int32", "int64", "uint8"):
        assert ops.label_loss(x, np.array(LABELS, dtype)).dtype == np.float32
    with pytest.raises(TypeError, match="label must have dtype int64"):
        ops.label_loss(x, np.zeros(3))


def test_requires_grad(ops):
    assert ops.ramp(2, requires_grad=True).requires_grad
    assert not ops.ramp(2).requires_grad


def test_in_place(ops):
    leaf = gs.tensor([1.0, 2, 3], "float64", requires_grad=True)
    x = leaf * 1
    assert ops.rotated_(x) is x
    assert x.tolist() == [4, 9, 1]
    (x * [1, 10, 100]).sum().backward()
    assert leaf.grad.tolist() == [200, 4, 60]


def test_the_profiler_sees_the_op_and_its_node(ops):
    with Profiler() as profile:
        ops.windows(*leaves(CASES["computed length"])).sum().backward()
    assert {"windows dygraph", "GradNodeWindowsMid grad_node"} <= {x.name for x in profile.events()}
