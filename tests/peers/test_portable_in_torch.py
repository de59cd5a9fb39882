"""The portable form of every standard formula agrees with its kernel in PyTorch, and calls none."""

from pathlib import Path

import pytest
import torch

import gradsmith as gs
from gradsmith_bridges.for_torch import runtime
from gradsmith_bridges.kernel_ops import bind_portable
from gradsmith_bridges.package_files import rules_of
from support.portable_cases import cases, scaled_cases

CASES = cases("float64", "float32", "int64", "int32", "bool") + scaled_cases()


def portable(case):
    op = bind_portable(runtime, case.rule, case.package.torch.__name__)
    return lambda *tensors: op.call(tensors, case.attributes)


def vjp(function, primals, weights):
    outputs, pull_back = torch.func.vjp(function, *primals)
    return pull_back(weights(outputs))


def jvp(*given):
    return torch.func.jvp(*given)[1]


def derivatives(case, device):
    def make(array):
        return torch.tensor(array, device=device)

    return case.derivatives(portable(case), case.tensors(make), make, vjp, jvp)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_it_agrees_with_the_kernel(case):
    case.check(derivatives(case, "cpu"))


@pytest.mark.parametrize("case", cases("float32"), ids=str)
def test_it_runs_where_there_are_no_values(case):
    for what, values in derivatives(case, "meta").items():
        assert [(x.device.type, x.shape) for x in values] == [
            ("meta", x.shape) for x in case.expected[what]
        ]


def named(name):
    return next(case for case in CASES if case.view.name == name)


def test_it_refuses_what_the_kernel_refuses():
    with pytest.raises(ValueError, match="max: an axis of length 0 has no largest"):
        portable(named("max"))(torch.ones(2, 0))
    with pytest.raises(ValueError, match=r"add: operands could not be broadcast"):
        portable(named("add"))(torch.ones(2), torch.ones(3))
    counted = named("counted")
    op = bind_portable(runtime, counted.rule, counted.package.torch.__name__)
    with pytest.raises(TypeError, match=r"counted: cannot compute with 2\.5 on integer tensors"):
        op.call((torch.arange(3),), (2.5,))


def test_an_output_is_never_an_input():
    x = torch.ones(3)
    portable(named("positive"))(x)[0].zero_()
    assert x.tolist() == [1, 1, 1]


def test_no_time_steps_and_broadcast_inputs(monkeypatch):
    ops = gs.load_ops(Path(__file__).parents[2] / "examples/recurrences/ops.yaml").torch
    rule = rules_of(ops.__name__)[0].ema_forward
    monkeypatch.setattr(
        ops._kernels, "ema_forward", bind_portable(runtime, rule, ops.__name__).call
    )
    for steps, slope in (0, 0), (2, -3):
        decay = torch.tensor(0.25, requires_grad=True)
        out = ops.ema(torch.ones(2, steps), decay)
        assert out.shape == (2, steps)
        assert torch.autograd.grad(out.sum(), decay)[0].item() == slope


@pytest.mark.parametrize("name", ["sinh", "cosh"])
def test_just_short_of_an_overflow(name):
    x = torch.tensor([-89.0, 89.0] * 16)
    torch.testing.assert_close(portable(named(name))(x)[0], getattr(x.double(), name)().float())


def test_vmap_of_the_gradient():
    case = named("layer_norm")
    x, *others = case.tensors(torch.tensor)
    gradient = torch.func.grad(lambda x: portable(case)(x, *others)[0].square().sum())
    expected = torch.stack([gradient(x), gradient(-x)])
    torch.testing.assert_close(torch.vmap(gradient)(torch.stack([x, -x])), expected, equal_nan=True)


def test_a_product_of_attributes_may_pass_int64():
    ops = gs.define_ops("- {op: f, args: '(Tensor x, int k)', formula: x * x / (k * k * k)}")
    x = torch.tensor(1.0, dtype=torch.float64)
    assert torch.func.hessian(lambda x: ops.torch.f(x, 2**22))(x).item() == 2.0**-65
