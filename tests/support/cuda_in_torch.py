"""What must hold for `.torch` on a GPU, real or not. Each function takes the device."""

from functools import partial

import torch
from torch.testing import assert_close

import gradsmith as gs

from .model_cases import PLAIN, operands, package


def with_gradients(function, *inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    out = function(*inputs)
    return out.detach(), *torch.autograd.grad(out, inputs, out.detach().cos())


def inputs_on(device, dtype=torch.float32, shape=(4, 6, 10)):
    return [torch.tensor(x).to(device, dtype) for x in operands(shape)]


def pair(name):
    return getattr(package(cuda=True).torch, name), partial(PLAIN[name], torch)


def check_dtype(device, name, dtype):
    (ours, plain), inputs = pair(name), inputs_on(device, dtype)
    exact = with_gradients(plain, *(x.double() for x in inputs))
    for found, expected in zip(with_gradients(ours, *inputs), exact, strict=True):
        allowed = (4 if dtype.itemsize == 2 else 64) * torch.finfo(dtype).eps
        assert found.dtype == dtype
        assert (found - expected).abs().max() <= allowed * expected.abs().max()


def check_strides_numbers_and_no_elements(device, name):
    (ours, plain), (x, weight) = pair(name), inputs_on(device)
    views = x.mT.contiguous().mT, x.transpose(0, 1), x[::2, 1:], x[:1].expand(3, -1, -1), x[:0]
    for view in views:
        assert_close(with_gradients(ours, view, weight), with_gradients(plain, view, weight))
    if name != "attend":
        assert_close(ours(x, 0.5), plain(x, 0.5))


def check_transforms(device, name):
    def results(function):
        gradient = torch.func.grad(lambda x: function(x, weight).sin().sum())
        leaf = x.clone().requires_grad_()
        (first,) = torch.autograd.grad(function(leaf, weight).sin().sum(), leaf, create_graph=True)
        compiled = torch.compile(lambda *xs: function(*xs), backend="aot_eager", fullgraph=True)
        return (
            torch.vmap(gradient)(x),
            torch.func.jvp(gradient, (x,), (x.cos(),)),
            torch.autograd.grad(first.square().sum(), leaf),
            with_gradients(compiled, x, weight),
        )

    x, weight = inputs_on(device)
    torch.compiler.reset()
    assert_close(*map(results, pair(name)), rtol=1e-3, atol=1e-4)


def check_what_has_no_kernel(device):
    x, _ = inputs_on(device)
    factors = 2.0 * 2 ** torch.arange(10, device=device)
    expected = with_gradients(lambda x: x.sort().values * factors, x)
    assert_close(with_gradients(package(cuda=True).torch.ranked, x), expected)


def sparse_results(device):
    ops = gs.sparse.functors().torch
    rows = torch.tensor([2000, 3, 2000, 0], device=device)
    value = torch.arange(8.0, device=device).reshape(4, 2)
    dense = torch.ones(2001, 2, device=device)
    return lambda: (
        ops.merge_add(*ops.add(rows, value, rows[:1], value[:1]), 2001),
        ops.add_tensor(rows, value, dense),
    )


def check_sparse_results(merged, dense):
    rows, value, count = (x.tolist() for x in merged)
    assert (rows, count) == ([0, 3, 2000, 0, 0], 3)
    assert value == [[6, 7], [2, 3], [4, 7], [0, 0], [0, 0]]
    assert dense[[0, 1, 3, 2000]].tolist() == [[7, 8], [1, 1], [3, 4], [5, 7]]
