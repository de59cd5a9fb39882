"""With NumPy kernels bound, Paddle's definitions give right gradients."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from gradsmith.derivatives.gradcheck import gradient_function


def zero_if_absent(*values):
    return [0.0 if value is None else value for value in values]


def cuts(lengths):
    return np.cumsum(lengths)[:-1]


def layer_norm(x, scale, bias, epsilon, first_axis):
    axes = tuple(range(first_axis, x.ndim))
    mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    out = (x - mean) / np.sqrt(variance + epsilon) * (1 if scale is None else scale)
    return out + (0 if bias is None else bias), mean, variance


def layer_norm_grad(x, scale, bias, mean, variance, g, epsilon, first_axis):
    axes, outer = tuple(range(first_axis, x.ndim)), tuple(range(first_axis))
    spread = np.sqrt(variance + epsilon)
    unit, h = (x - mean) / spread, g * (1 if scale is None else scale)
    dx = (h - h.mean(axes, keepdims=True) - unit * (h * unit).mean(axes, keepdims=True)) / spread
    d_scale = None if scale is None else (g * unit).sum(outer)
    return dx, d_scale, None if bias is None else g.sum(outer)


def huber_loss(x, label, delta):
    r = label - x
    return np.where(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2)), r


def huber_loss_grad(residual, g, delta):
    slope = g * np.clip(residual, -delta, delta)
    return -slope, slope


def tanh_triple_grad(y, g, h, a, b):
    a, b = zero_if_absent(a, b)
    return -2 * h * (a * g + b * y), -2 * a * y * h, b * (1 - y * y) - 2 * a * y * g


def sin_triple_grad(x, g, h, a, b):
    (b,) = zero_if_absent(b)
    sin, cos = np.sin(x), np.cos(x)
    return -h * (a * g * cos + b * sin), -a * h * sin, b * cos - a * g * sin


def multiply_double_grad(x, y, g, hx, hy, axis):
    hx, hy = zero_if_absent(hx, hy)
    return g * hy, g * hx, hx * y + hy * x


def multiply_triple_grad(x, y, g, hx, hy, a, b, c, axis):
    hx, hy, a, b, c = zero_if_absent(hx, hy, a, b, c)
    zero = np.zeros_like(g)
    return zero + c * hy, zero + c * hx, zero + a * hy + b * hx, b * g + c * y, a * g + c * x


def topk(x, k, axis, largest, is_sorted):
    indices = np.argsort(-x if largest else x, axis).take(range(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def topk_grad(x, indices, g, k, axis, largest, is_sorted):
    dx = np.zeros_like(x)
    np.put_along_axis(dx, indices, g, axis)
    return dx


def pad3d(x, paddings, mode, value, data_format):
    assert (mode, data_format) == ("constant", "NCDHW")
    return np.pad(x, [(0, 0), (0, 0), *np.reshape(paddings, (3, 2))[::-1]], constant_values=value)


def pad3d_grad(x, g, paddings, mode, value, data_format):
    starts = paddings[::2][::-1]
    return g[(..., *(slice(at, at + n) for at, n in zip(starts, x.shape[2:], strict=True)))]


def nearest_interp(x, size, sizes, scale_tensor, data_format, d, h, w, scale, *unused):
    factor = int(scale[0]) if sizes is None else int(sizes[0][0]) // x.shape[-1]
    return x.repeat(factor, -1)


def nearest_interp_grad(x, size, sizes, scale_tensor, g, *unused):
    return g.reshape(*x.shape, -1).sum(-1)


def kldiv_loss(x, label, reduction, log_target):
    return {"sum": np.sum, "mean": np.mean}[reduction](label * (np.log(label) - x))


def kldiv_loss_grad(x, label, g, reduction, log_target):
    return -g * label / (x.size if reduction == "mean" else 1)


KERNELS = {
    function.__name__: function
    for function in (
        *(layer_norm, layer_norm_grad, huber_loss, huber_loss_grad, topk, topk_grad),
        *(tanh_triple_grad, sin_triple_grad, multiply_double_grad, multiply_triple_grad),
        *(pad3d, pad3d_grad, nearest_interp, nearest_interp_grad, kldiv_loss, kldiv_loss_grad),
    )
} | {
    "tanh": np.tanh,
    "tanh_grad": lambda y, g: g * (1 - y * y),
    "tanh_double_grad": lambda y, g, h: (-2 * y * g * h, h * (1 - y * y)),
    "sin": np.sin,
    "sin_grad": lambda x, g: g * np.cos(x),
    "sin_double_grad": lambda x, g, h: (-g * h * np.sin(x), h * np.cos(x)),
    "multiply": np.multiply,
    "multiply_grad": lambda x, y, g, axis: (g * y, g * x),
    "concat": np.concatenate,
    "concat_grad": lambda xs, g, axis: np.split(g, cuts([x.shape[axis] for x in xs]), axis),
    "split": lambda x, sections, axis: np.split(x, cuts(sections), axis),
    "stack": np.stack,
    "stack_grad": lambda g, axis: list(np.moveaxis(g, axis, 0)),
    "unbind": lambda x, axis: list(np.moveaxis(x, axis, 0)),
    "meshgrid": lambda xs: list(np.meshgrid(*xs, indexing="ij")),
    "meshgrid_grad": lambda xs, gs_: [gs_[0].sum(1), gs_[1].sum(0)],
    "reshape": np.reshape,
    "reshape_grad": lambda x, g: g.reshape(x.shape),
    "reshape_double_grad": lambda g, h: h.reshape(g.shape),
    "scale": lambda x, scale, bias, after: x * scale + bias if after else (x + bias) * scale,
    "cast": lambda x, dtype: x.astype(dtype),
    "flip": np.flip,
    "assign": lambda x: x,
    "leaky_relu": lambda x, slope: np.where(x > 0, x, slope * x),
    "leaky_relu_grad": lambda x, g, slope: np.where(x > 0, g, slope * g),
    "leaky_relu_double_grad": lambda x, h, slope: np.where(x > 0, h, slope * h),
    "full": lambda shape, value, dtype: np.full(shape, value, dtype),
    "full_like": lambda x, value, dtype: np.full_like(x, value, dtype),
}

LABEL = np.array([[0.2, 0.3, 0.5], [0.6, 0.1, 0.3]])


def twice_in_place(p, x):
    y = p.assign(x)
    assert p.sin_(p.scale_(y, 2.0, 1.0)) is y
    return y


# name: (function of the package and the tensors, their shapes, the highest order defined)
CASES = {
    "saved output": (lambda p, x: p.tanh(x), [(3,)], 3),
    "saved input": (lambda p, x: p.sin(x), [(3,)], 3),
    "broadcast": (lambda p, x, y: p.multiply(x, y), [(2, 2), (2,)], 3),
    "one constant factor": (lambda p, x: p.multiply(p.sin(x), LABEL), [(2, 3)], 3),
    "list input": (lambda p, x, y: p.concat([x, y, x], 1), [(2, 1), (2, 2)], 3),
    "list input with a constant": (lambda p, x: p.sin(p.concat([LABEL, x])), [(1, 3)], 2),
    "list input, kernel.param": (lambda p, x, y: p.stack([x, y], 1), [(2,), (2,)], 2),
    "list output": (lambda p, x: p.split(x, [1, 2], 1), [(2, 3)], 2),
    "list output, zero fill": (lambda p, x: p.sin(p.split(x, [1, 2, 1], 0)[1]), [(4,)], 3),
    "unnamed list output": (lambda p, x: p.unbind(x, -1)[::2], [(2, 3)], 2),
    "lists in and out": (lambda p, x, y: p.meshgrid([x, y]), [(2,), (3,)], 1),
    "optional, given": (lambda p, *xs: p.layer_norm(*xs), [(2, 4), (4,), (4,)], 1),
    "optional, one absent": (lambda p, x, b: p.layer_norm(x, None, b, 0.1), [(2, 4), (4,)], 1),
    "optional, all absent": (lambda p, x: p.layer_norm(x, begin_norm_axis=2), [(2, 2, 3)], 1),
    "optional list, absent": (lambda p, x: p.nearest_interp(x, scale=[2.0]), [(2, 2)], 1),
    "optional list, given": (lambda p, x: p.nearest_interp(x, None, [[6]]), [(2, 2)], 1),
    "intermediate": (lambda p, x, y: p.huber_loss(x, y, 0.7), [(5,), (5,)], 1),
    "view": (lambda p, x: p.sin(p.reshape(x, [3, -1])), [(2, 3)], 2),
    "invoke, Scalar, bool": (lambda p, x: p.tanh(p.scale(x, 1.5, 0.25, False)), [(3,)], 3),
    "DataType": (lambda p, x: p.sin(p.cast(x, "float64")), [(3,)], 2),
    "int[]": (lambda p, x: p.flip(x, [0, 1]), [(2, 3)], 2),
    "float": (lambda p, x: p.leaky_relu(x), [(6,)], 1),
    "integer output": (lambda p, x: p.topk(x, 2, largest=False), [(2, 4)], 1),
    "IntArray, str": (lambda p, x: p.pad3d(x, [1, 0, 0, 2, 0, 0]), [(1, 1, 1, 2, 2)], 2),
    "str": (lambda p, x: p.kldiv_loss(x, LABEL, "sum"), [(2, 3)], 1),
    "inplace": (twice_in_place, [(3,)], 3),
}


@pytest.fixture(scope="module")
def p(paddle_ops):
    for name, function in KERNELS.items():
        paddle_ops.bind_kernel(name, function)
    return paddle_ops


def leaves(*shapes):
    random = np.random.default_rng(0)
    return [gs.tensor(random.normal(size=shape), requires_grad=True) for shape in shapes]


@pytest.mark.parametrize(
    ("case", "order"),
    [(name, order) for name, (_, _, top) in CASES.items() for order in range(1, top + 1)],
)
def test_gradients_match_finite_differences(p, case, order):
    function, shapes, _ = CASES[case]

    def f(*xs):
        return function(p, *xs)

    inputs, tight = leaves(*shapes), {"atol": 1e-7, "rtol": 1e-6}
    if order == 1:
        assert gs.gradcheck(f, inputs, **tight)
    elif order == 2:
        assert gs.gradgradcheck(f, inputs, **tight)
    else:
        seeds = leaves(f(*inputs).shape)
        assert gs.gradgradcheck(gradient_function(f, len(inputs)), inputs + seeds, **tight)


def test_each_order_has_its_own_node_until_the_chain_ends(p):
    (x,) = leaves(())
    derivatives = [p.sin(x)]
    for _ in range(3):
        derivatives += gs.grad(derivatives[-1], x, create_graph=True)
    assert [d.grad_fn.name() for d in derivatives[:3]] == [
        "GradNodeSinMid",
        "GradNodeSinGradMid",
        "GradNodeSinDoubleGradMid",
    ]
    assert_allclose(derivatives[3].item(), -np.cos(x.item()))
    with pytest.raises(gs.GradError, match="sin_triple_grad has no derivative"):
        gs.grad(derivatives[3], x)


def test_intermediate_outputs_are_wrapped_but_not_returned(p):
    out = p.layer_norm(*leaves((2, 4)))
    assert isinstance(out, gs.Tensor)
    assert set(out.grad_fn.tensor_wrappers) == {"x", "mean", "variance"}


def test_no_need_buffer_lets_the_input_go(p):
    (x,) = leaves((3,))
    middle = p.scale(x, 2.0)
    memory = weakref.ref(middle._data)
    out = p.concat([middle, middle])
    del middle
    gc.collect()
    assert memory() is None
    out.sum().backward()
    assert_array_equal(x.grad, [4, 4, 4])


def test_a_view_shares_storage_and_version(p):
    (x,) = leaves((2, 3))
    base = p.assign(x)
    view = p.reshape(base, [6])
    assert np.shares_memory(view.numpy(), base.numpy())
    out = p.sin(view)
    p.scale_(base, 2.0)
    assert_array_equal(view.numpy(), 2 * x.numpy().ravel())
    with pytest.raises(gs.GradError, match="GradNodeSinMid"):
        out.sum().backward()


def test_an_inplace_view_op_changes_the_shape(p):
    (x,) = leaves((2, 3))
    y = p.assign(x)
    assert p.reshape_(y, [3, 2]) is y
    assert y.shape == (3, 2)
    y.backward(np.arange(6.0).reshape(3, 2))
    assert_array_equal(x.grad, np.arange(6.0).reshape(2, 3))


def test_a_cast_sends_the_gradient_back_in_the_inputs_dtype(p):
    x = gs.tensor([1, 2], gs.float32, requires_grad=True)
    p.cast(x, gs.float64).backward(np.array([3.0, 4.0]))
    assert_array_equal(x.grad.numpy(), np.float32([3, 4]), strict=True)


def test_full_stands_beside_full_in_place(p):
    made = p.full([2], 1.5, place="cpu")
    assert_array_equal(made.numpy(), np.float32([1.5, 1.5]), strict=True)
    assert p.full_(made, [2], 4) is made
    assert_array_equal(made, [4, 4])
    assert_array_equal(p.ones_like(np.int32([7, 8])).numpy(), np.int32([1, 1]), strict=True)


def test_an_input_that_the_entry_gives_no_gradient_is_an_error_and_not_zero(p):
    (x,) = leaves((2, 3))
    label = gs.tensor(LABEL, requires_grad=True)
    assert_allclose(gs.grad(p.kldiv_loss(x, label), x)[0], -LABEL / 6)
    with pytest.raises(gs.GradError, match="kldiv_loss_grad gives no gradient for 'label'"):
        p.kldiv_loss(x, label).backward()
