"""Recurrences against plain loops: values in NumPy, and gradients by the complex step."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import gradsmith as gs

EXAMPLES = Path(__file__).parents[2] / "examples" / "recurrences" / "ops.yaml"


@pytest.fixture(scope="module")
def examples():
    return gs.load_ops(EXAMPLES)


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops("""
    - op: coupled
      args: (Tensor x, Tensor w, Tensor start, int axis = -1, bool reverse = false, float c = 0.5)
      output: Tensor(first), Tensor(second)
      carry:
        p: start
        q: 2 * c
      formula: |
        second = p * q + start
        p, q = tanh(w * p + x * q), 0.5 * q + c * sin(p)
        first = p

    - op: guarded
      args: (Tensor x)
      carry: {h: 1}
      formula: |
        h = sqrt(h * x) if x > 0 else h
        out = h

    - op: restarting_count
      args: (Tensor x, Tensor<bool> restart)
      dtypes: [int64, float64]
      carry: {out: 0}
      formula: x if restart else out + x

    - op: leaky_memory
      args: (Tensor x)
      carry: {h: 0}
      formula: |
        h = h + x
        out = h
      grad:
        h: 0.5 * (h_grad + out_grad)
    """)


def coupled_by_loop(x, w, start, axis, reverse):
    x, w = (np.moveaxis(array, axis, 0) for array in np.broadcast_arrays(x, w))
    shape = np.broadcast_shapes(x.shape, (1, *start.shape))
    first, second = np.zeros((2, *shape), np.result_type(x, w, start))
    p, q = start, 1.0
    for t in reversed(range(len(x))) if reverse else range(len(x)):
        second[t] = p * q + start
        p, q = np.tanh(w[t] * p + x[t] * q), 0.5 * q + 0.5 * np.sin(p)
        first[t] = p
    return np.moveaxis(first, 0, axis), np.moveaxis(second, 0, axis)


@st.composite
def calls(draw):
    lanes = draw(st.sampled_from([(), (0,), (1,), (3,), (9,), (2, 5), (19, 3), (150,), (2100,)]))
    steps = draw(st.sampled_from([0, 1, 2, 7, 70, 600 if np.prod(lanes) < 100 else 40]))
    axis = draw(st.integers(0, len(lanes)))
    full = (*lanes[:axis], steps, *lanes[axis:])
    random = np.random.default_rng(draw(st.integers(0, 2**16)))

    def part_of(shape):
        kept = [n if draw(st.booleans()) else 1 for n in shape]
        return random.uniform(-0.8, 0.8, kept[draw(st.integers(0, len(kept))) :])

    x = random.uniform(-0.8, 0.8, full)
    x = draw(st.sampled_from([x, np.asfortranarray(x), x[::-1]]))
    axis -= len(full) * draw(st.booleans())
    return [x, part_of(full), part_of(lanes)], axis, draw(st.booleans()), random


@settings(max_examples=250)
@given(call=calls(), dtype=st.sampled_from(["float32", "float64"]), wanted=st.integers(1, 7))
def test_any_axis_direction_shape_and_strides(ops, call, dtype, wanted):
    arrays, axis, reverse, random = call
    tolerance = 2e-4 if dtype == "float32" else 1e-11
    tensors = [gs.tensor(array, dtype, bool(wanted >> k & 1)) for k, array in enumerate(arrays)]
    results = ops.coupled(*tensors, axis, reverse)
    for result, expected in zip(results, coupled_by_loop(*arrays, axis, reverse), strict=True):
        assert result.shape == expected.shape
        assert_allclose(result.numpy(), expected, rtol=0, atol=tolerance)
    seeds = random.normal(size=(2, *results[0].shape))
    varied = [k for k in range(3) if wanted >> k & 1]
    for k, grad in zip(
        varied, gs.grad(results, [tensors[k] for k in varied], [*seeds]), strict=True
    ):
        direction = random.normal(size=arrays[k].shape)
        moved = [array + 1e-30j * direction if j == k else array for j, array in enumerate(arrays)]
        terms = np.imag(coupled_by_loop(*moved, axis, reverse)) * 1e30 * seeds
        assert grad.shape == arrays[k].shape
        assert abs((grad.numpy() * direction).sum() - terms.sum()) <= tolerance * abs(terms).sum()


@pytest.mark.parametrize("reverse", [False, True])
def test_higher_orders_and_forward_mode(ops, reverse):
    random = np.random.default_rng(0)
    arrays = [random.uniform(-1, 1, shape) for shape in ((4, 2), (2,), (2,))]
    tensors = [gs.tensor(array, requires_grad=True) for array in arrays]

    def f(*inputs):
        return ops.coupled(*inputs, 0, reverse)

    def slopes(*inputs):
        return gs.grad((f(*inputs)[1] ** 2).sum(), inputs, create_graph=True)

    assert gs.gradgradcheck(f, tensors)
    assert gs.gradgradcheck(slopes, tensors)
    directions = [random.normal(size=array.shape) for array in arrays]
    moved = [array + 1e-30j * step for array, step in zip(arrays, directions, strict=True)]
    expected = np.imag(coupled_by_loop(*moved, 0, reverse)) * 1e30
    assert_allclose([t.detach() for t in gs.jvp(f, arrays, directions)[1]], expected, atol=1e-12)


def test_the_bits_do_not_depend_on_the_threads(ops, threads):
    x = gs.tensor(np.random.default_rng(0).normal(size=(200, 3000)), "float32", True)
    w = gs.tensor(0.7, "float32", True)
    results = set()
    for count in 1, 2, 3:
        threads(count)
        first, _ = ops.coupled(x, w, 0.1, 0)
        results.add(tuple(t.numpy().tobytes() for t in (first, *gs.grad(first.sum(), (x, w)))))
    assert len(results) == 1


def test_an_untaken_branch_stays_out_at_every_order(ops):
    x = gs.tensor([4.0, -1.0, 0.0, 8.0], requires_grad=True)
    assert ops.guarded(x).tolist() == [2, 2, 2, 4]
    value = ops.guarded(x)
    for _ in range(3):
        (value,) = gs.grad(value.sum(), x, create_graph=True)
        assert np.isfinite(value.numpy()).all()
        assert value[1:3].tolist() == [0, 0]


def test_integers_flags_and_a_state_that_is_the_output(ops):
    restart = [False, False, True, False]
    assert ops.restarting_count([1, 2**60, 3, 4], restart).tolist() == [1, 2**60 + 1, 3, 7]
    x = gs.ones(4, requires_grad=True)
    assert gs.grad(ops.restarting_count(x, restart).sum(), x)[0].tolist() == [2, 1, 2, 1]
    assert gs.gradgradcheck(lambda x: ops.restarting_count(x * x, restart), x)


def test_an_authored_gradient_of_a_state(ops):
    x = gs.ones(3, requires_grad=True)
    assert gs.grad(ops.leaky_memory(x)[-1], x)[0].tolist() == [0.25, 0.5, 1]


def test_the_node_keeps_a_history_only_for_a_gradient_that_reads_it(examples):
    x, decay = gs.ones((5, 2), requires_grad=True), gs.full(2, 0.5, requires_grad=True)
    assert list(examples.ema(x, 0.5).grad_fn.tensor_wrappers) == ["decay"]
    y = examples.ema(x, decay)
    assert list(y.grad_fn.tensor_wrappers) == ["x", "decay", "out"]
    y.sum().backward()
    with pytest.raises(gs.GradError, match="GradNodeEmaMid has already cleared"):
        y.sum().backward()


def test_the_filters_match_scipy(examples):
    x = np.random.default_rng(0).normal(size=(3, 5000))
    assert_allclose(examples.ema(x, 0.9, axis=1), lfilter([0.1], [1, -0.9], x), atol=1e-12)
    b, a = [0.2, 0.3, 0.1], [1, -0.6, 0.25]
    assert_allclose(examples.biquad(x, *b, *a[1:]), lfilter(b, a, x), atol=1e-12)


def test_a_biquad_learns_its_coefficients(examples):
    x = np.random.default_rng(0).normal(size=2000)
    target = lfilter([0.2, 0.3, 0.1], [1, -0.6, 0.25], x)
    coefficients = gs.zeros(5, requires_grad=True)
    optimizer = gs.optim.Adam([coefficients], lr=0.02)
    for _ in range(600):
        optimizer.zero_grad()
        gs.mse_loss(examples.biquad(x, *coefficients), target).backward()
        optimizer.step()
    assert_allclose(coefficients.numpy(), [0.2, 0.3, 0.1, -0.6, 0.25], atol=1e-3)


def test_a_scan_continues_from_a_start_and_is_zero_without_one(examples):
    x = np.random.default_rng(0).normal(size=(6, 4))
    whole = examples.state_space_scan(x, 0.1, -1.0, 2.0, 1.0)
    assert_allclose(whole, lfilter([0.2], [1, -np.exp(-0.1)], x, axis=0))
    assert_array_equal(examples.state_space_scan(x[3:], 0.1, -1.0, 2.0, 1.0, whole[2]), whole[3:])


def test_spikes_are_exact_and_have_the_surrogate_slope(examples):
    current = gs.tensor([0.6, 0.6, 0.1], requires_grad=True)
    spikes, voltage = examples.spiking_neuron(current, 1.0)
    assert spikes.tolist() == [0, 1, 0]
    assert_allclose(voltage.detach(), [0.6, 0.2, 0.3])
    slope_0, slope_1 = (1 / np.cosh(2 * (charged - 1)) ** 2 for charged in (0.6, 1.2))
    assert_allclose(gs.grad(spikes[1], current)[0], [slope_1 * (1 - slope_0), slope_1, 0])


def test_bad_calls_name_the_op(examples):
    with pytest.raises(ValueError, match=r"ema: operands .* x \(3, 2\), decay \(4, 2\)"):
        examples.ema(np.ones((3, 2)), np.ones((4, 2)))
    with pytest.raises(np.exceptions.AxisError, match="ema: axis 2"):
        examples.ema(np.ones((3, 2)), 0.5, axis=2)
    with pytest.raises(ValueError, match="start is a start, which lacks the step axis"):
        examples.state_space_scan(np.ones((3, 2)), 1, 1, 1, 1, np.ones((3, 2)))


@pytest.mark.parametrize(
    ("args", "carry", "formula", "words"),
    [
        ("Tensor x", "{h: 0}", "h = h + sum(x); out = h", "cannot hold a reduction"),
        ("Tensor x", "{h: 0}", "out = h + x", "never sets the state 'h'"),
        ("Tensor x", "{h: nought}", "h = h + x; out = h", "unknown name 'nought'"),
        ("Tensor x, Tensor s", "{h: 2 * s}", "h = h + x; out = h", "a state starts at a number"),
        ("Tensor x, Tensor y", "{x: 0}", "x = x + y; out = x", "hides the argument"),
        ("Tensor s", "{h: s}", "h = 2 * h; out = h", "needs a tensor that has the step axis"),
        ("Tensor x, int[] axis", "{h: 0}", "h = h + x; out = h", "must be one int"),
    ],
)
def test_bad_definitions(args, carry, formula, words):
    with pytest.raises(gs.DefinitionError, match=words):
        gs.define_ops(f"- op: f\n  args: ({args})\n  carry: {carry}\n  formula: {formula}\n")


def test_a_start_that_does_not_fit_is_shown_with_its_own_shape(examples):
    with pytest.raises(ValueError, match=r"start of shape \(2,\) does not .* shape \(2, 3\)"):
        examples.state_space_scan(np.ones((2, 3)), 1.0, 1.0, 1.0, 1.0, np.ones(2))
