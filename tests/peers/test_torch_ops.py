"""Generated ops under PyTorch's autograd and transforms, against its own plain ops."""

from functools import partial

import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.testing import assert_close

import gradsmith as gs
from gradsmith_bridges.for_torch import internals
from support.framework_cases import CASES, package

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@pytest.fixture(scope="module")
def ops():
    return package().torch


def tensors(case, requires_grad=False, **options):
    return tuple(torch.tensor(x, requires_grad=requires_grad) for x in case.arrays(**options))


def both(ops, case):
    return partial(case.ours, ops), partial(case.plain, torch)


def loss(function):
    return lambda *inputs: function(*inputs).sin().sum()


def leaf(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


@every_case
def test_values_and_finite_differences(ops, case):
    ours, plain = both(ops, case)
    inputs = tensors(case, requires_grad=True)
    assert_close(ours(*inputs), plain(*inputs))
    assert torch.autograd.gradcheck(ours, inputs, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(ours, inputs, check_fwd_over_rev=True, fast_mode=True)


TRANSFORMS = {
    "grad": lambda f, xs: func.grad(loss(f), tuple(range(len(xs))))(*xs),
    "jvp": lambda f, xs: func.jvp(f, xs, tuple(x.cos() for x in xs)),
    "hessian": lambda f, xs: func.hessian(loss(f), tuple(range(len(xs))))(*xs),
    "reverse twice": lambda f, xs: func.jacrev(func.jacrev(loss(f)))(*xs),
    "forward twice": lambda f, xs: func.jacfwd(func.jacfwd(loss(f)))(*xs),
    "reverse of forward": lambda f, xs: func.jacrev(func.jacfwd(loss(f)))(*xs),
}


@every_case
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_torch_func(ops, case, transform):
    assert_close(*(transform(function, tensors(case)) for function in both(ops, case)))


@every_case
def test_vmap_over_each_argument(ops, case):
    single, batches = tensors(case), tensors(case, batch=(4,))
    every = tuple(range(len(single)))
    for mapped in every:
        inputs = [batches[k].movedim(0, -1) if k == mapped else single[k] for k in every]
        in_dims = tuple(-1 if k == mapped else None for k in every)
        results = [
            (
                func.vmap(function, in_dims)(*inputs),
                func.vmap(func.grad(loss(function), every), in_dims)(*inputs),
                func.grad(loss(func.vmap(function, in_dims)), every)(*inputs),
            )
            for function in both(ops, case)
        ]
        assert_close(*results)


@every_case
def test_strided_inputs(ops, case):
    def spaced(x):
        reverse = tuple(reversed(range(x.ndim)))
        return torch.stack([x.permute(reverse)] * 2, -1)[..., 1].permute(reverse).requires_grad_()

    inputs = [spaced(x) for x in tensors(case)]
    assert not inputs[0].is_contiguous()
    results = [
        (function(*inputs), torch.autograd.grad(loss(function)(*inputs), inputs))
        for function in both(ops, case)
    ]
    assert_close(*results)


def test_nothing_is_copied(ops):
    x = torch.rand(3, 4).T
    with torch.profiler.profile() as profile:
        out = ops.snake(x.requires_grad_(), torch.tensor(2.0))
        torch.autograd.grad(out, x, out)
    assert out.stride() == x.stride()
    assert not {event.name for event in profile.events()} & {"aten::copy_", "aten::clone"}


def test_nothing_changes_once_a_compiled_graph_has_used_forward_mode(ops, monkeypatch):
    monkeypatch.setattr(internals, "_graphs_open_dual_levels", True)
    test_values_and_finite_differences(ops, CASES["c body"])
    test_the_node_is_named_after_the_op(ops)


def test_the_node_is_named_after_the_op(ops):
    assert ops.soft_max(leaf(1, 2)).grad_fn.name() == "SoftMaxBackward"


def test_lazily_negated_and_escaped_tensors(ops):
    x, escaped = leaf(1, 2), []
    func.grad(lambda x: escaped.append(-x) or x.sum())(x)
    for negated in (torch._neg_view(x), *escaped):
        out = ops.shifted(negated, 1)
        assert out.tolist() == [0, -1]
        assert torch.autograd.grad(out.sum(), x)[0].tolist() == [-1, -1]


def test_an_edit_in_place_is_caught(ops):
    for edited in ("input", "output"):
        x = leaf(1, 2, 3) * 1
        out = ops.snake(x, 2) if edited == "input" else ops.soft_max(x)
        (x if edited == "input" else out).mul_(2)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            out.sum().backward()


def test_an_output_that_is_not_saved_can_be_edited(ops):
    x = leaf(1, 2)
    ops.shifted(x, 1).mul_(3).sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_an_authored_gradient_holds_in_every_mode(ops):
    x = leaf(0.3, 1.6)
    assert_close(torch.autograd.grad(ops.round_through(x).sum(), x)[0], 2 * x)
    assert_close(func.jvp(ops.round_through, (x,), (x,))[1], 2 * x * x)
    assert func.hessian(lambda x: ops.round_through(x).sum())(x).tolist() == [[2, 0], [0, 2]]


@pytest.mark.parametrize("modes", ["r", "f", "rr", "rf", "fr", "ff", "rrr", "frf"])
def test_an_untaken_branch_adds_nothing(ops, modes):
    expected = {1: [12, 0, 0.25], 2: [-12, 0, -1 / 32], 3: [6, 6, 3 / 256]}[len(modes)]
    function = ops.safe_root
    for mode in modes:
        function = (func.jacrev if mode == "r" else func.jacfwd)(function)
    assert func.vmap(function)(leaf(-2, 0, 4)).tolist() == pytest.approx(expected)


def test_an_untaken_branch_adds_nothing_under_autograd(ops):
    x = leaf(-2, 0, 4)
    value = ops.safe_root(x)
    for _ in range(3):
        (value,) = torch.autograd.grad(value.sum(), x, create_graph=True)
    assert value.tolist() == pytest.approx([6, 6, 3 / 256])


def dual_tangent(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x.detach(), x))).tangent


def reverse_twice(function, x):
    (slope,) = torch.autograd.grad(function(x).sum(), x, create_graph=True)
    return torch.autograd.grad((slope * x).sum(), x)


FIRST = {
    "backward": lambda f, x: f(x).sum().backward(),
    "dual": dual_tangent,
    "grad": lambda f, x: func.grad(loss(f))(x),
    "jvp": lambda f, x: func.jvp(f, (x,), (x,)),
}
SECOND = {"backward": reverse_twice, "hessian": lambda f, x: func.hessian(loss(f))(x)}


@pytest.mark.parametrize("differentiate", FIRST.values(), ids=FIRST)
def test_a_missing_derivative_is_an_error(ops, differentiate):
    with pytest.raises(gs.GradError, match="bumped has no derivative"):
        differentiate(lambda x: ops.bumped(x, 1), leaf(1, 2))
    with pytest.raises(gs.GradError, match="once_grad gives no gradient for 'y'"):
        differentiate(lambda y: ops.once(2, y), leaf(1, 2))


@pytest.mark.parametrize("differentiate", SECOND.values(), ids=SECOND)
def test_a_missing_second_derivative_is_an_error(ops, differentiate):
    with pytest.raises(gs.GradError, match="once_grad has no derivative"):
        differentiate(lambda x: ops.once(x, 3), leaf(1, 2))
    with pytest.raises(gs.GradError, match="through the output 'slope'"):
        differentiate(ops.sine, leaf(1, 2))


def test_the_first_derivative_needs_no_second(ops):
    x = leaf(1, 2)
    assert func.grad(lambda x: ops.once(x, 3).sum())(x).tolist() == [6, 12]
    assert_close(func.jvp(ops.sine, (x,), (x,))[1], x * x.cos())


def test_c_bodies_with_given_lengths_and_updates(ops):
    ids = torch.tensor([[0, 2, 2], [1, 1, 9]], dtype=torch.int32)
    assert ops.histogram(ids, 3).tolist() == [[1, 0, 2], [0, 2, 0]]
    x = torch.ones(2)
    assert ops.bumped(x, torch.tensor([1.0, 2.0])).tolist() == [[2, 1], [3, 1]]
    assert x.tolist() == [1, 1]


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_autocast_computes_in_float32(ops, half):
    x, w = torch.rand(4, 3, requires_grad=True), torch.rand(3, 3)
    results = []
    for snake in (ops.snake, lambda h, a: CASES["broadcast"].plain(torch, h.float(), a)):
        with torch.autocast("cpu", half):
            hidden = x @ w
            out = snake(hidden, 3.0)
        assert (hidden.dtype, out.dtype) == (half, torch.float32)
        results.append((out, *torch.autograd.grad(out.sum(), x)))
    assert_close(results[0][0], results[1][0])
    assert_close(results[0][1], results[1][1], rtol=0.02, atol=0.02)


def test_dtypes_are_promoted_as_pytorch_does(ops):
    whole, single, double = torch.arange(1, 3), torch.ones(2), torch.ones(2).double()
    for x, y in [(whole, single), (single, double), (single, double[0]), (whole, 2), (whole, 0.5)]:
        assert_close(ops.shifted(x, y), x + y)
    assert ops.snake(whole, 2).dtype == torch.float32


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m, x: m.snake(x, x.to("meta")), ValueError, "x is on cpu, but another"),
        (lambda m, x: m.snake(x, torch.ones(5)), ValueError, r"x \(2, 3\), alpha \(5,\)"),
        (lambda m, x: m.snake(x, "1"), TypeError, "alpha must be a torch.Tensor"),
        (lambda m, x: m.snake(x, gs.tensor(1.0)), TypeError, "alpha must be a torch.Tensor"),
        (lambda m, x: m.snake(x * 1j, 1), TypeError, "not for complex64"),
        (lambda m, x: m.histogram(x, 2), TypeError, "ids must have dtype int64"),
        (lambda m, x: m.normed(x, eps=leaf(1)), gs.GradError, "eps is an attribute"),
        (lambda m, x: m.layer(x[0], x), ValueError, "layer: x must have rows"),
        (lambda m, x: m.around_numpy(x), NotImplementedError, "Python kernel 'numpy:sinc'"),
        (lambda m, x: m.bumped_(x, 1), NotImplementedError, "edits a tensor in place"),
        (lambda m, x: func.vmap(m.bumped)(x[0], x[0]), ValueError, "x needs at least 1 axes"),
    ],
)
def test_bad_calls_say_why(ops, call, error, message):
    with pytest.raises(error, match=message):
        call(ops, torch.ones(2, 3))
