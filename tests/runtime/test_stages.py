"""The driver of indexed kernels, on kernels that are written by hand."""

import itertools
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from gradsmith_bridges.layouts import layout_of
from gradsmith_runtime.launch import native
from support.stage_kernels import costs, stage_kernels

FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")
# On the calling thread; runs of slices; the parts of each stage in parallel.
WORKS = [1.0, 2e4, 1e7]
random = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def several_threads():
    before = gs.get_num_threads()
    gs.set_num_threads(3)
    yield
    gs.set_num_threads(before)


def picked(x, w, bias, picks, dtype=FLOAT64, **cost):
    lengths = x.shape[-1], picks.shape[-1]
    return stage_kernels().picked(dtype, x, w, bias, picks, *lengths, *costs(**cost))


def slopes(x, w, bias_shape, seed, wanted=(True,) * 4, **cost):
    attributes, shapes = (x.shape[-1], 0, *costs(**cost)), (x.shape, (7, 7), w.shape, bias_shape)
    return stage_kernels().slopes(x.dtype, x, w, seed, *attributes, shapes=shapes, wanted=wanted)


def summed_to(shape, values):
    aligned = (1,) * (values.ndim - len(shape)) + shape
    axes = tuple(axis for axis, length in enumerate(aligned) if length == 1)
    return values.sum(axes, np.float64).reshape(shape)


@pytest.mark.parametrize("work", WORKS)
@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64])
def test_inputs_of_any_strides_and_dtype(work, dtype):
    x = random.integers(-9, 9, (11, 3, 2, 5)).astype(dtype).transpose(3, 2, 1, 0)[::-1]
    w = np.broadcast_to(random.integers(-9, 9, (3, 22), np.int32)[:, ::2], (2, 3, 11))
    bias, picks = random.random((5, 1, 1, 11)) < 0.5, random.integers(0, 11, 7, np.int32)
    out, parts = picked(x, w, bias, picks, dtype, work=work)
    assert (out.dtype, parts.dtype, parts.shape) == (dtype, np.int64, (5, 2, 3))
    assert_array_equal(out, (x * w + bias)[..., picks])
    assert_array_equal(picked(x, w, None, picks, dtype, work=work)[0], (x * w)[..., picks])


@pytest.mark.parametrize("shape", [(200_001,), (2, 3, 40_001), (301, 500)])
def test_a_large_input_is_copied_in_shares(shape):
    x = random.random(shape[::-1], FLOAT32).T
    out, _ = picked(x, np.ones(shape[-1]), None, np.arange(shape[-1]))
    assert_array_equal(out, x)


def test_a_repeated_slice_is_converted_once():
    """All of them would take 800 GB."""
    x = np.broadcast_to(np.arange(10**6, dtype=np.int32), (10**5, 10**6))
    assert_array_equal(stage_kernels().last(FLOAT64, x, 10**6, 0, 1.0, 1, 1), 10**6 - 1)


def test_an_absent_input_takes_no_memory():
    assert stage_kernels().last(FLOAT64, None, 10**11, 0, 1.0, 1, 1) == 0
    with pytest.raises(MemoryError):
        stage_kernels().last(FLOAT64, None, 2**62, 0, 1.0, 1, 1)


@pytest.mark.parametrize(
    ("slices", "cost", "fewest", "most"),
    [
        (1, {}, 1, 1),
        (1, {"least_parts": 3}, 3, 3),
        (1, {"work": 1e8}, 64, 1000),
        (1, {"work": 1e8, "most_parts": 5}, 5, 5),
        (1, {"work": 1e8, "least_parts": 999}, 999, 999),
        (1000, {"work": 1e6}, 1, 1),
        (1000, {"work": 1e6, "least_parts": 3}, 3, 3),
        (300, {"work": 1e9}, 20, 100),
    ],
)
def test_stages_are_cut_within_their_limits(slices, cost, fewest, most):
    x = random.random((slices, 9))
    out, parts = picked(x, x, None, np.arange(9), **cost)
    assert_array_equal(out, x * x)
    assert fewest <= parts.min() <= parts.max() <= most


def test_stages_run_on_empty_core_axes():
    x = np.ones((3, 0))
    assert_array_equal(picked(x, x, x, np.arange(0), least_parts=2)[1], [2, 2, 2])
    assert [grad.shape for grad in slopes(x, x[0], (0,), x)] == [(3, 0), (0,), (0,)]


def test_with_no_slices_gradients_are_zeros_and_nothing_is_checked():
    x, w = np.ones((0, 5)), np.ones(5)
    assert picked(x, w, None, np.full(13, 99))[0].shape == (0, 13)
    _, w_grad, bias_grad = slopes(x, w, (1, 5), x)
    assert_array_equal(w_grad, np.zeros(5), strict=True)
    assert_array_equal(bias_grad, np.zeros((1, 5)), strict=True)


@pytest.mark.parametrize("work", WORKS)
@pytest.mark.parametrize("full", [(3, 4, 5, 6), (2, 150, 2, 3), (2, 3, 2, 3000)])
def test_gradients_are_summed_alike_on_any_number_of_threads(work, full):
    shapes = list(itertools.product(*((1, n) for n in full[:-1]), full[-1:]))
    seed = random.random(full, FLOAT32)
    for k, w_shape in enumerate(shapes):
        x, w = random.random(shapes[-1 - k % 3], FLOAT32), random.random(w_shape, FLOAT32)
        bias_shape = shapes[k * 3 % 8][k % 2 :]
        gs.set_num_threads(1)
        alone = slopes(x, w, bias_shape, seed, work=work)
        gs.set_num_threads(3)
        found = slopes(x, w, bias_shape, seed, work=work)
        expected = (x.shape, seed * w), (w.shape, seed * x), (bias_shape, seed)
        for grad, same, (shape, terms) in zip(found, alone, expected, strict=True):
            assert_array_equal(grad, same)
            assert_allclose(grad, summed_to(shape, terms).astype(FLOAT32), 2e-6, strict=True)


@pytest.mark.parametrize("work", [0.0, 100.0])
def test_a_long_float32_sum_stays_accurate(work):
    seed, one = np.broadcast_to(np.float32(0.1), (10**6, 1)), np.ones(1, FLOAT32)
    assert_allclose(slopes(one, one, (1,), seed, work=work), 1e5, rtol=1e-6)


def test_a_shape_alone_can_add_slices():
    x = random.random(4)
    x_grad, _, bias_grad = slopes(x, x, (3, 4), x)
    assert_allclose(x_grad, 3 * x * x)
    assert_array_equal(bias_grad, [x, x, x])


def test_what_serves_no_wanted_gradient_is_skipped():
    x = random.random((2, 4))
    found = slopes(x, x[0], (4,), x, (True, True, False, None), stored_bytes=-99)
    assert_array_equal(found[0], x * x[0])
    assert found[1:] == (None, None)


@pytest.mark.parametrize("work", WORKS)
@pytest.mark.parametrize("size", [-99, 2**60, 2**63 - 40])
@pytest.mark.parametrize("kind", ["stored_bytes", "scratch_bytes"])
def test_memory_that_cannot_be_had(work, size, kind):
    x = np.ones((6, 4))
    with pytest.raises(MemoryError):
        picked(x, x, x, np.arange(4), work=work, **{kind: size})


@pytest.mark.parametrize("work", WORKS)
@pytest.mark.parametrize("slices", [2, 500])
def test_the_first_fault_is_raised(work, slices):
    x, picks = np.ones(4), np.zeros((slices, 300), np.int64)
    first = picks.size // 3
    picks.flat[first:] = -np.arange(first, picks.size)
    message = rf"^picked: x\[-{first}\] is out of range for a length of 4$"
    for _ in range(5):
        with pytest.raises(IndexError, match=message):
            picked(x, x, x, picks, work=work)


def test_a_check_of_lengths_comes_before_the_slices():
    x = np.ones(4)
    with pytest.raises(ValueError, match=r"^picked: M must not be 13, or 100%s$"):
        picked(x, x, x, np.full(13, 99))


def run_dense(kernel, key, dtype, inputs, attributes, **settings):
    """As under JAX, where results may be narrower than the kernel's."""
    shapes = [None if x is None else x.shape for x in inputs]
    solution = layout_of(kernel).solve(dtype, shapes, attributes, **settings)
    kernel.publish(key)
    variant, packed = kernel.pack(dtype, *attributes)
    is_there = [value is not None for value in (*inputs, *solution.results)]
    words = np.array([key, variant, 0, 0, len(solution.shape), *solution.shape, *is_there])
    given = [x.reshape(to) for x, to in zip(inputs, solution.aligned, strict=True) if to]
    made = [np.full(x.aligned, 77, f"{x.dtype.kind}4") for x in solution.results if x]
    native.core.run_dense(words.tobytes() + packed, (*given, *made))
    return made


def test_a_dense_launch_runs_no_check():
    x, picks = random.random((3, 4), FLOAT32), np.arange(13, dtype=np.int32)
    inputs, attributes = (x, x[0], None, picks), (4, 13, *costs())
    out, parts = run_dense(stage_kernels().picked, 1, FLOAT32, inputs, attributes)
    assert_array_equal(out, np.pad(x * x[0], [(0, 0), (0, 9)], constant_values=np.nan))
    assert_array_equal(parts, [1, 1, 1])


@pytest.mark.parametrize("slices", [0, 3])
def test_a_dense_launch_sums_gradients(slices):
    x, w, kernel = random.random((slices, 4)), random.random(4), stage_kernels().slopes
    settings = {"shapes": [x.shape, None, (4,), (4,)], "wanted": [False, False, True, False]}
    (w_grad,) = run_dense(kernel, 2, FLOAT64, (x, w, x), (4, 0, *costs()), **settings)
    assert_allclose(w_grad, (x * x).sum(0, keepdims=True), rtol=1e-6)


@pytest.mark.parametrize(
    ("slices", "cycles", "work"), [(1, 10**6, 1e14), (500, 10**6, 1e14), (10**7, 10**5, 5.0)]
)
def test_a_signal_stops_a_kernel_that_would_take_hours(slices, cycles, work):
    def stop(*_):
        raise TimeoutError

    kernel, x = stage_kernels().last, np.broadcast_to(np.float32(1), (slices, 1))
    before = signal.signal(signal.SIGVTALRM, stop)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        with pytest.raises(TimeoutError):
            kernel(FLOAT32, x, 1, cycles, work, 1, 10**9)
    finally:
        signal.signal(signal.SIGVTALRM, before)
