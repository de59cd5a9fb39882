"""The portable form of indexed formulas in PyTorch and JAX, against NumPy and differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from gradsmith_bridges import for_jax, for_torch
from gradsmith_runtime.tensors.backend import TENSORS
from support.indexed_portable import portable_op
from support.indexed_portable_cases import CASES, normal

nan, inf = np.nan, np.inf


def jit(function):
    def run(*arrays):
        lowered = jax.jit(function).lower(*arrays)
        return lowered.compile({"xla_backend_optimization_level": 0})(*arrays)

    return run


def compiled(function):
    """As in a generated function, Dynamo passes over it, and the tracer behind Dynamo does not."""
    return torch.compile(
        for_torch.runtime.entry_point(function), backend="aot_eager", fullgraph=True
    )


class Torch:
    backend, make, transforms, trace = for_torch.runtime, torch.tensor, torch.func, compiled


class Jax:
    backend, make, transforms, trace = for_jax.runtime, jnp.asarray, jax, jit


each_framework = pytest.mark.parametrize("fw", [Torch, Jax], ids=["torch", "jax"])


@pytest.fixture(autouse=True)
def _x64():
    with jax.enable_x64(True):
        yield


def values(fw, name, *arrays, **attributes):
    tensors = [fw.make(np.asarray(x)) if isinstance(x, list | np.ndarray) else x for x in arrays]
    return portable_op(name).values(*tensors, backend=fw.backend, **attributes)


def inner(tensors, others):
    return sum((x * w).sum() for x, w in zip(tensors, others, strict=True))


def results(fw, case, *tensors):
    """The values, and derivatives along the case's directions in both modes."""
    adjoints, directions = ([*map(fw.make, xs)] for xs in (case.adjoints, case.directions))
    varied, settings = [tensors[k] for k in case.varied], {"backend": fw.backend, **case.attributes}

    def given(varied):
        return [*(dict(enumerate(tensors)) | dict(zip(case.varied, varied, strict=True))).values()]

    def loss(varied):
        outputs = case.op.values(*given(varied), **settings)
        return inner([x for x in outputs if fw.backend.is_float(x)], adjoints)

    def slope(varied):
        found = case.op.gradients(given(varied), adjoints, **settings)
        return inner([found[k] for k in case.varied], directions)

    grad, jvp = fw.transforms.grad, fw.transforms.jvp
    first, second = jvp(slope, (varied,), (directions,))
    firsts = first, inner(grad(loss)(varied), directions)
    return (
        case.op.values(*tensors, **settings),
        firsts,
        (second, inner(grad(slope)(varied), directions)),
    )


def check(case, found):
    outputs, firsts, seconds = found
    for output, expected in zip(outputs, case.expected(case.arrays), strict=True):
        assert_allclose(np.asarray(output), expected, 1e-12, 1e-12, strict=True)
    assert_allclose(firsts, case.slopes[0], 1e-8, 1e-8)
    assert_allclose(seconds, case.slopes[1], 1e-6, 1e-6)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_in_torch(case):
    check(case, results(Torch, case, *[x if x is None else torch.tensor(x) for x in case.arrays]))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_under_jit(case):
    check(case, jit(lambda *tensors: results(Jax, case, *tensors))(*case.arrays))


@pytest.mark.parametrize("name", ["causal_attention", "conv", "scattered", "segments", "windows"])
def test_under_torch_compile(name):
    (case,) = (case for case in CASES if case.name == name)
    tensors = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in case.arrays]
    outputs = compiled(lambda *xs: values(Torch, name, *xs, **case.attributes))(*tensors)
    for output, expected in zip(outputs, case.expected(case.arrays), strict=True):
        assert_allclose(output.detach(), expected, 1e-12, 1e-12)
    inner([x for x in outputs if x.requires_grad], map(torch.tensor, case.adjoints)).backward()
    slope = inner([tensors[k].grad for k in case.varied], map(torch.tensor, case.directions))
    assert slope.item() == pytest.approx(case.slopes[0])


@each_framework
@pytest.mark.parametrize("name", ["causal_attention", "propagate", "scattered", "segments"])
def test_vmap_is_as_an_outer_axis(fw, name):
    (case,) = (case for case in CASES if case.name == name)
    ranks = [len(x.shape) for x in case.op.orders[0].portable.inputs]
    arrays = [
        np.broadcast_to(x, (2, *x.shape[-n:])).copy()
        for x, n in zip(case.arrays, ranks, strict=True)
    ]
    found = fw.transforms.vmap(lambda *xs: values(fw, name, *xs))(*map(fw.make, arrays))
    for output, expected in zip(found, case.expected(arrays), strict=True):
        assert_allclose(output, expected, 1e-12, 1e-12)


@each_framework
def test_a_later_nan_leaves_earlier_rows_of_attention_untouched(fw):
    q, k, v = normal(4, 3), normal(4, 3), normal(4, 2)
    k[3], v[3] = nan, inf

    def hessian(count):
        def loss(q):
            return values(fw, "causal_attention", q, k[:count], v[:count])[0].sum()

        transform = jit if fw is Jax else lambda function: function
        return np.asarray(transform(fw.transforms.hessian(loss))(fw.make(q[:count])))[:3, :, :3]

    assert_allclose(hessian(4), hessian(3), atol=1e-12, equal_nan=False)


@each_framework
def test_extremes_of_a_scatter(fw):
    top, soft, _, first = values(fw, "scattered", [0.0, nan, 0.0, 0.0], [0, 0, 2, 2])
    assert_array_equal(top, [nan, -inf, 0, -inf])
    assert_allclose(soft, [nan, -inf, np.log(2), -inf])
    assert first.tolist() == [1, -1, 2, -1]


@each_framework
def test_integers_are_as_ours(fw):
    a, b = np.c_[[-(2**63), -7, 0, 2**62 + 1]], np.array([-3, -1, 0, 2, 63, 64, 200])
    ours = portable_op("integers").values(gs.tensor(a), gs.tensor(b))
    for found, expected in zip(values(fw, "integers", a, b), ours, strict=True):
        assert_array_equal(found, expected.numpy())
    assert_array_equal(values(fw, "nearest", [1.0, 2.0], [1e30, -inf, nan])[0], [2, 1, nan])


def test_32_bits_are_right_or_an_error():
    with jax.enable_x64(False):
        found = values(Jax, "integers", [-7, 0, 9], [2, 40, -1])
        assert [x.tolist() for x in found[:4]] == [[-4, 0, -9], [1, 0, 0], [-28, 0, 0], [-2, 0, 0]]
        for a, b in (5000, 1), (1, 31), (1, 40):
            with pytest.raises(OverflowError, match="Set jax_enable_x64"):
                values(Jax, "integers", [a], [b])
        with pytest.raises(jax.errors.JaxRuntimeError, match="Set jax_enable_x64"):
            jax.block_until_ready(jit(lambda a: values(Jax, "integers", a, [1]))(np.int32([5000])))
        with pytest.raises(OverflowError, match="Set jax_enable_x64"):
            values(Jax, "nearest", [1.0, 2.0], [1e30])
        assert_array_equal(values(Jax, "nearest", [1.0, 2.0], [1e9, -1e9, nan])[0], [2, 1, nan])


@each_framework
def test_checks(fw):
    x = fw.make(np.arange(8.0))
    with pytest.raises(IndexError, match="picked: subscript -1 is out of range"):
        values(fw, "picked", x, [0, -1])
    traced = fw.trace(lambda x, at: values(fw, "picked", x, at))
    with pytest.raises(jax.errors.JaxRuntimeError if fw is Jax else ValueError, match="hold 7"):
        jax.block_until_ready(traced(x, fw.make([0, 7])))
    if fw is Jax:
        assert_array_equal(traced(x, fw.make([2, -1]))[0], [2, nan])
    else:
        with pytest.raises(IndexError, match=r"picked: subscript .* out of range"):
            traced(x, fw.make([2, -1]))


def test_a_traced_range_that_leaves_its_axis_gives_nan():
    top, _ = jit(lambda *xs: values(Jax, "segments", *xs))(np.ones((3, 1)), np.array([0, 0, 99]))
    assert_array_equal(top, [[-inf], [nan]])


def test_a_traced_range_may_skip_terms_that_lie_before_its_axis():
    traced = jit(lambda *xs: values(Jax, "every_tenth", *xs))
    assert traced(np.array([5.0, 7.0]), np.array([-8, 10]))[0] == 7


@each_framework
def test_a_range_without_an_axis_cannot_be_traced(fw):
    x, count = fw.make(np.array(2.0)), fw.make(np.array(4))
    assert fw.transforms.grad(lambda x: values(fw, "counted", x, count)[0])(x) == 17
    with pytest.raises(Exception, match="no axis bounds it, so it cannot be traced"):
        fw.trace(lambda *xs: values(fw, "counted", *xs))(x, count)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_it_runs_where_there_are_no_values(case):
    tensors = [x if x is None else torch.tensor(x, device="meta") for x in case.arrays]
    found = values(Torch, case.name, *tensors, **case.attributes)
    assert [(x.is_meta, x.shape) for x in found] == [
        (True, x.shape) for x in case.expected(case.arrays)
    ]


@each_framework
def test_a_recomputed_extreme_is_found_again(fw):
    """Its terms are computed twice, in different places of their tensors."""

    def gradient(x, backend):
        return portable_op("gated_pool").gradients([x], [x * 0 + 1], backend=backend)[0]

    transform = jax.jit if fw is Jax else lambda function: function
    theirs = transform(lambda x: gradient(x, fw.backend))
    for x in np.random.default_rng(0).normal(size=(40, 12)).astype(np.float32):
        assert_allclose(theirs(fw.make(x)), gradient(gs.tensor(x), TENSORS).numpy(), atol=1e-5)


@each_framework
def test_draws_are_ours(fw):
    x, position = normal(2, 5), np.arange(2)
    (ours,) = portable_op("drawn").values(gs.tensor(x), gs.tensor(position))
    assert_allclose(values(fw, "drawn", x, position)[0], ours.numpy())
