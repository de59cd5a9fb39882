"""Ops whose body is C: the layout, broadcasting, strides, threads, dtypes and attributes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs

DEFINITIONS = r"""
- op: running_total
  args: (Tensor x)
  dtypes: [float32, float64, int64]
  layout: (n) -> (n)
  c: |
    T total = 0;
    for (int64_t i = 0; i < n; i++) out[i] = total += x[i];
  inplace: (x -> out)

- op: matvec
  args: (Tensor a, Tensor v)
  layout: (m, n), (n) -> (m)
  c: |
    for (int64_t i = 0; i < m; i++) {
        out[i] = 0;
        for (int64_t j = 0; j < n; j++) out[i] += a[i * n + j] * v[j];
    }
  backward: matvec_grad

- backward_op: matvec_grad
  forward: matvec (Tensor a, Tensor v) -> Tensor(out)
  args: (Tensor a, Tensor v, Tensor out_grad)
  output: Tensor(a_grad), Tensor(v_grad)
  layout: (m, n), (n), (m) -> (m, n), (n)
  c: |
    for (int64_t j = 0; j < n; j++) {
        v_grad[j] = 0;
        for (int64_t i = 0; i < m; i++) {
            a_grad[i * n + j] = out_grad[i] * v[j];
            v_grad[j] += out_grad[i] * a[i * n + j];
        }
    }

- op: cross
  args: (Tensor a, Tensor b)
  dtypes: [float64]
  layout: (3), (3) -> (3)
  c: |
    for (int i = 0; i < 3; i++) {
        int j = (i + 1) % 3, k = (i + 2) % 3;
        out[i] = a[j] * b[k] - a[k] * b[j];
    }

- op: peak
  args: (Tensor x, Tensor<bool> allowed, Tensor<int32> base)
  output: Tensor(value), Tensor<int64>(place)
  layout: (n), (n), () -> (), ()
  c: |
    int64_t best = -1;
    for (int64_t i = 0; i < n; i++)
        if (allowed[i] && (best < 0 || x[i] > x[best])) best = i;
    *value = best < 0 ? NAN : x[best];
    *place = best + *base;
  backward: peak_grad

- backward_op: peak_grad
  forward: peak (Tensor x, Tensor allowed, Tensor base) -> Tensor(value), Tensor(place)
  args: (Tensor x, Tensor base, Tensor place, Tensor value_grad)
  output: Tensor(x_grad)
  no_need_buffer: x
  layout: (n), (), (), () -> (n)
  c: for (int64_t i = 0; i < n; i++) x_grad[i] = (i == *place - *base) * *value_grad;

- op: echo
  args: >-
    (Tensor x, bool flag = true, int small = -3, int64_t big = 1099511627776, float half = 0.5,
    double tiny = 1e-300, Scalar any = 2, str text = "ab", int[] ints = {4, 5},
    IntArray shape = {}, float[] reals = {0.25}, bool[] flags = {false, true})
  dtypes: [float64]
  layout: () -> (13)
  c: |
    double seen[13] = {flag, small, big, half, tiny, any, strlen(text), ints_size,
                       ints[ints_size - 1], shape_size, reals[0], flags_size, flags[1]};
    memcpy(out, seen, sizeof seen);

- op: powers
  args: (Tensor x, int k = 3)
  dtypes: [float64]
  layout: () -> (k)
  c: for (int64_t i = 0; i < k; i++) out[i] = pow(*x, i);
  backward: powers_grad

- backward_op: powers_grad
  forward: powers (Tensor x, int k) -> Tensor(out)
  args: (Tensor x, Tensor out_grad, int k)
  output: Tensor(x_grad)
  layout: (), (k) -> ()
  c: |
    *x_grad = 0;
    for (int64_t i = 1; i < k; i++) *x_grad += out_grad[i] * i * pow(*x, i - 1);

- op: weighted
  args: (Tensor x, Tensor w)
  optional: w
  dtypes: [float64]
  layout: (n), (n) -> ()
  c: |
    *out = 0;
    for (int64_t i = 0; i < n; i++) *out += w ? x[i] * w[i] : x[i];
  backward: weighted_grad

- backward_op: weighted_grad
  forward: weighted (Tensor x, Tensor w) -> Tensor(out)
  args: (Tensor x, Tensor w, Tensor out_grad)
  output: Tensor(x_grad), Tensor(w_grad)
  layout: (n), (n), () -> (n), (n)
  c: |
    for (int64_t i = 0; i < n; i++) {
        x_grad[i] = w ? *out_grad * w[i] : *out_grad;
        w_grad[i] = *out_grad * x[i];
    }

- op: capped
  args: (Tensor x, float cap = None)
  dtypes: [float64]
  layout: () -> ()
  c: out[0] = has_cap && x[0] > cap ? cap:x[0];

- op: ramp
  args: (int n, float step = 1)
  dtypes: [float64]
  layout: -> (n)
  c: for (int64_t i = 0; i < n; i++) out[i] = i * step;

- op: library_names
  args: (Tensor y0, Tensor I, float gamma, float exp)
  dtypes: [float64]
  layout: (N), (N) -> (N)
  c: |
    if (N == 0) return;  // an early return leaves only this slice
    for (int64_t i = 0; i < N; i++) out[i] = gamma * y0[i] + exp * I[i];
"""


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(DEFINITIONS)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def leaf(*shape):
    return gs.tensor(normal(*shape), requires_grad=True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("shape", [(5,), (2, 3, 4), (0,), (3, 0), (0, 3)])
def test_a_body_runs_on_each_slice(ops, shape, dtype):
    x = (10 * normal(*shape)).astype(dtype)
    assert_array_equal(ops.running_total(x).numpy(), x.cumsum(-1), strict=True)


def unaligned(x):
    copy = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


@pytest.mark.parametrize(
    "arrange",
    [
        lambda a: a[::-1],
        lambda a: a[:, ::-1],
        lambda a: a[..., ::-1],
        lambda a: a[::2, 1:, :],
        lambda a: a[..., ::2],
        lambda a: a.mT,
        lambda a: a.transpose(1, 0, 2),
        lambda a: np.broadcast_to(a[:1], a.shape),
        lambda a: np.broadcast_to(a[..., :1], a.shape),
        lambda a: a.astype(">f8"),
        np.asfortranarray,
        unaligned,
    ],
)
def test_slices_are_contiguous_whatever_the_strides(ops, arrange):
    a = arrange(normal(4, 5, 6))
    v = normal(2 * a.shape[-1])[::-2]
    assert_allclose(ops.matvec(a, v), a @ v, atol=1e-14)
    assert_array_equal(ops.running_total(a), a.cumsum(-1))


OUTER_AXES = [((), ()), ((4,), ()), ((), (4,)), ((2, 1), (3,)), ((1,), (2, 1, 2)), ((0,), (1,))]


@pytest.mark.parametrize(("of_a", "of_v"), OUTER_AXES)
def test_outer_axes_broadcast_and_gradients_are_summed(ops, of_a, of_v):
    a, v = leaf(*of_a, 2, 3), leaf(*of_v, 3)
    out = ops.matvec(a, v)
    assert_allclose(out.numpy(), np.einsum("...mn,...n->...m", a.numpy(), v.numpy()), strict=True)
    seed = normal(*out.shape)
    expected = gs.grad((a * v[..., None, :]).sum(-1), [a, v], seed)
    for got, wanted in zip(gs.grad(out, [a, v], seed), expected, strict=True):
        assert_allclose(got.numpy(), wanted.numpy(), atol=1e-14, strict=True)


def test_the_stride_0_gradient_of_a_sum_reaches_c_as_whole_slices(ops):
    a, v = leaf(2, 3), leaf(3)
    ops.matvec(a, v).sum().backward()
    assert_allclose(v.grad, a.numpy().sum(0))


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_threads_give_the_same_bits(ops, threads):
    x, before = normal(7, 331, 257)[:, ::-1], gs.get_num_threads()
    gs.set_num_threads(threads)
    try:
        assert_array_equal(ops.running_total(x), x.cumsum(-1))
    finally:
        gs.set_num_threads(before)


@pytest.mark.parametrize(
    ("op", "shapes", "message"),
    [
        ("matvec", [(2, 3), (4,)], r"matvec: v has length 4 where n = 3"),
        ("matvec", [(2, 3), (1,)], r"matvec: v has length 1 where n = 3"),
        ("matvec", [(3,), (3,)], r"matvec: a needs at least 2 axes"),
        ("matvec", [(5, 2, 3), (4, 3)], r"matvec: .*broadcast.*\(5, 2, 3\).*\(4, 3\)"),
        ("cross", [(2,), (3,)], r"cross: a has length 2 where 3"),
        ("running_total", [()], r"running_total: x needs at least 1"),
    ],
)
def test_shapes_are_checked(ops, op, shapes, message):
    with pytest.raises(ValueError, match=message):
        getattr(ops, op)(*map(np.ones, shapes))


def test_a_fixed_length(ops):
    assert_allclose(ops.cross(normal(4, 3), normal(3)), np.cross(normal(4, 3), normal(3)))


def test_mixed_dtypes_are_promoted_and_each_gradient_has_its_inputs(ops):
    a, v = gs.tensor(normal(2, 3), gs.float32, requires_grad=True), leaf(3)
    out = ops.matvec(a, v)
    out.sum().backward()
    assert (out.dtype, a.grad.dtype, v.grad.dtype) == (gs.float64, gs.float32, gs.float64)
    assert_allclose(out.numpy(), a.numpy() @ v.numpy())


def test_fixed_dtypes_in_and_out(ops):
    x = gs.tensor([[1, 9, 4], [7, 8, 2]], gs.float32, requires_grad=True)
    value, place = ops.peak(x, [True, False, True], np.int32([10, 20]))
    assert_array_equal(value.numpy(), np.float32([4, 7]), strict=True)
    assert_array_equal(place.numpy(), np.int64([12, 20]), strict=True)
    assert not place.requires_grad
    value.backward(np.float32([2, 3]))
    assert_array_equal(x.grad, [[0, 0, 2], [3, 0, 0]])


def test_a_fixed_dtype_takes_a_python_number_but_not_a_fraction(ops):
    assert ops.peak([1.0, 2.0], [True, True], 5)[1].item() == 6
    with pytest.raises(TypeError, match=r"peak.*base"):
        ops.peak([1.0, 2.0], [True, True], np.array(0.5))


def test_attributes_of_each_type_reach_c(ops):
    assert_array_equal(ops.echo(0.0), [1, -3, 2**40, 0.5, 1e-300, 2, 2, 2, 5, 0, 0.25, 2, 1])
    given = ops.echo(0.0, False, 7, -(2**50), 3, 4.5, -1.5, "é", 9, [1, 2, 3], [8], [1, 0, 1])
    assert_array_equal(given, [0, 7, -(2**50), 3, 4.5, -1.5, 2, 1, 9, 3, 8, 3, 0])


@pytest.mark.parametrize(
    "bad",
    [{"small": 1.5}, {"flag": "yes"}, {"half": "1"}, {"text": 3}, {"ints": [0.5]}, {"half": None}],
)
def test_an_attribute_of_the_wrong_type_is_refused(ops, bad):
    with pytest.raises(TypeError, match=rf"echo: .*{next(iter(bad))} must be"):
        ops.echo(0.0, **bad)


def test_an_integer_too_large_for_c_is_refused(ops):
    with pytest.raises((OverflowError, ValueError)):
        ops.echo(0.0, big=2**63)


def test_an_int_attribute_gives_a_length(ops):
    assert_array_equal(ops.powers([2.0, 3.0]), [[1, 2, 4], [1, 3, 9]])
    assert ops.powers([2.0, 3.0], k=0).shape == (2, 0)
    assert gs.gradcheck(lambda x: ops.powers(x, 5), leaf(3))
    with pytest.raises(ValueError, match="powers: k is a length"):
        ops.powers(1.0, -1)


def test_an_optional_number_comes_with_a_flag(ops):
    assert [ops.capped(3.0, cap).item() for cap in (None, 0, 2)] == [3, 0, 2]


def test_an_op_without_tensor_arguments(ops):
    assert_array_equal(ops.ramp(3, 0.5), [0, 0.5, 1])


def test_an_absent_optional_tensor_is_a_null_pointer(ops):
    assert_allclose(ops.weighted(normal(2, 3)), normal(2, 3).sum(-1))
    assert_allclose(ops.weighted(normal(2, 3), normal(3)), normal(2, 3) @ normal(3))
    assert gs.gradcheck(ops.weighted, [leaf(2, 3)])
    assert gs.gradcheck(ops.weighted, [leaf(2, 3), leaf(3)])


def test_in_place_a_body_still_reads_the_old_values(ops):
    x = gs.tensor([1.0, 2.0, 3.0])
    assert ops.running_total_(x) is x
    assert_array_equal(x, [1, 3, 6])


def test_arguments_may_have_names_that_the_c_library_uses(ops):
    assert_array_equal(ops.library_names([1.0, 2.0], [10.0, 20.0], 2, 3), [32, 64])


def test_an_array_that_c_saved_is_safe_from_later_edits(ops):
    a, v = np.ones((2, 3)), leaf(3)
    out = ops.matvec(a, v)
    a[...] = 5
    out.sum().backward()
    assert_array_equal(v.grad, [2, 2, 2])
