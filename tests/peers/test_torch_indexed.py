"""Indexed formulas in PyTorch, against its own plain ops."""

import io
from functools import partial

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from gradsmith_bridges.for_torch import runtime
from gradsmith_bridges.kernel_ops import bind_portable
from gradsmith_bridges.package_files import rules_of
from support.indexed_cases import CASES, package

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@pytest.fixture(scope="module")
def ops():
    return package().torch


class KernelCalls(TorchDispatchMode):
    """Records one call of each of our registered ops."""

    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace != "aten":
            self.calls[op] = args
        return op(*args, **(kwargs or {}))


def leaves(case, batch=()):
    return tuple(torch.from_numpy(x).requires_grad_() for x in case.arrays(batch))


def compare(ops, case, transform, inputs):
    functions = partial(case.ours, ops), partial(case.plain, torch)
    assert_close(*(transform(function, inputs) for function in functions))


def loss(function):
    return lambda *inputs: function(*inputs).sin().sum()


def first_order(function, inputs):
    out = function(*inputs)
    return out, torch.autograd.grad(out.sin().sum(), inputs)


def orders(count, function, inputs):
    found, value = [], loss(function)(*inputs)
    for order in range(count, 0, -1):
        found.append(torch.autograd.grad(value, inputs, create_graph=order > 1))
        value = sum(grad.sin().sum() for grad in found[-1])
    return found


@every_case
@pytest.mark.parametrize("count", [1, 2, 3])
def test_autograd(ops, case, count):
    compare(ops, case, partial(orders, count), leaves(case))


@every_case
def test_forward_mode(ops, case):
    def tangent(function, inputs):
        with torch.autograd.forward_ad.dual_level():
            duals = [
                torch.autograd.forward_ad.make_dual(x.detach(), x.detach().cos()) for x in inputs
            ]
            return tuple(torch.autograd.forward_ad.unpack_dual(function(*duals)))

    compare(ops, case, tangent, leaves(case))


@every_case
def test_torch_func(ops, case):
    def hessians(function, inputs):
        every, func = tuple(range(len(inputs))), torch.func
        twice = func.jacrev(func.grad(loss(function), every), every)
        return func.hessian(loss(function), every)(*inputs), twice(*inputs)

    compare(ops, case, hessians, leaves(case))


@every_case
def test_vmap_over_each_argument(ops, case):
    for k, batched in enumerate(leaves(case, (3,))):
        inputs = [*leaves(case)]
        inputs[k], axes = (
            batched.movedim(0, -1),
            tuple(-1 if j == k else None for j in range(len(inputs))),
        )

        def mapped(function, inputs, axes=axes):
            gradient = torch.func.grad(loss(function), tuple(range(len(inputs))))
            return [torch.vmap(f, axes)(*inputs) for f in (function, gradient)]

        compare(ops, case, mapped, inputs)


def test_vmap_measures_one_example(ops):
    with pytest.raises(ValueError, match=r"product: x needs at least 2 axes; got x \(4,\)"):
        torch.vmap(ops.product, (0, None))(torch.ones(3, 4), torch.ones(4, 2))


@every_case
def test_compile(ops, case):
    torch.compiler.reset()
    ours = partial(case.ours, ops)
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    expected = first_order(partial(case.plain, torch), leaves(case))
    assert_close(first_order(compiled, leaves(case)), expected)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_one_graph_serves_every_length(ops, backend):
    def function(x, w, v):
        windows = ops.windows(ops.product(x, w), v, 2)
        bins = torch.arange(windows.shape[-1]) // 2
        return ops.noisy(ops.binned(windows, bins, w.shape[1]), bins[0])

    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=backend)
    for (m, k, n, taps), stance in (
        ((5, 4, 9, 3), "default"),
        ((3, 3, 12, 2), "fail_on_recompile"),
    ):
        shapes = (m, k), (k, n), (taps,)
        inputs = [torch.rand(x, dtype=torch.float64, requires_grad=True) for x in shapes]
        with torch.compiler.set_stance(stance):
            assert_close(first_order(compiled, inputs), first_order(function, inputs))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_runs_and_trains(ops, strict):
    class Model(torch.nn.Module):
        def forward(self, x, w, label):
            return ops.label_loss(ops.product(x, w), label)

    def inputs(rows, depth, classes):
        x, w = (torch.randn(s, requires_grad=True) for s in ((rows, depth), (depth, classes)))
        return x, w, torch.arange(rows) % classes

    free, file = torch.export.Dim.DYNAMIC, io.BytesIO()
    shapes = (free, free), (free, free), (free,)
    program = torch.export.export(Model(), inputs(3, 4, 5), dynamic_shapes=shapes, strict=strict)
    torch.export.save(program, file)
    file.seek(0)
    loaded, (x, w, label) = torch.export.load(file).module(), inputs(6, 2, 3)
    assert "label_loss_forward" in str(loaded.graph)
    results = [orders(2, lambda x, w, f=f: f(x, w, label), (x, w)) for f in (loaded, Model())]
    assert_close(*results)


@pytest.mark.parametrize("name", ["broadcast", "statistic", "outputs", "random"])
def test_opcheck(ops, name):
    with KernelCalls() as mode:
        orders(2, partial(CASES[name].ours, ops), leaves(CASES[name]))
    assert mode.calls
    for op, arguments in mode.calls.items():
        is_forward = op.name().endswith("_forward")
        fresh = [
            x.detach().requires_grad_(is_forward and x.is_floating_point())
            if isinstance(x, torch.Tensor)
            else x
            for x in arguments
        ]
        assert set(torch.library.opcheck(op, tuple(fresh)).values()) == {"SUCCESS"}


def test_a_second_derivative_is_three_kernels(ops):
    with KernelCalls() as mode:
        orders(2, partial(CASES["statistic"].ours, ops), leaves(CASES["statistic"]))
    names = {op.name().partition("::label_loss_")[2] for op in mode.calls}
    assert names == {"forward", "backward", "double_backward"}


@pytest.mark.parametrize(
    "transform", [lambda f: f, torch.vmap, partial(torch.compile, backend="aot_eager")]
)
def test_bad_values_are_errors(ops, transform):
    torch.compiler.reset()
    x = torch.ones(2, 3, dtype=torch.float64)
    with pytest.raises(IndexError, match=r"label_loss: .*\b7\b"):
        transform(ops.label_loss)(x, torch.tensor([0, 7]))
    with pytest.raises(ValueError, match="binned: each bin must exist"):
        transform(partial(ops.binned, count=2))(x, torch.tensor([[0, 1, 1], [0, 2, 0]]))


def test_integer_and_bool_outputs(ops):
    x = torch.tensor([[1.0, 3, -2], [4, -1, 0]], dtype=torch.float64, requires_grad=True)
    *_, best, positive = ops.moments(x, x)
    assert_close((best, positive), (x.argmax(-1), x > 0))
    assert ops.label_loss(x.float(), best.int()).dtype == torch.float32


@pytest.mark.parametrize("name", ["broadcast", "statistic", "outputs", "random"])
def test_the_portable_form_alone(ops, name, monkeypatch):
    (rules,) = rules_of(ops.__name__)
    for function in vars(ops._kernels):
        if function.endswith("_forward"):
            op = bind_portable(runtime, getattr(rules, function), ops.__name__)
            monkeypatch.setattr(ops._kernels, function, op.call)
    with KernelCalls() as mode:
        compare(ops, CASES[name], partial(orders, 2), leaves(CASES[name]))
    assert not [op for op in mode.calls if op.name().endswith("ward")]
