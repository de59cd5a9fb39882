"""Where there is no kernel, a formula runs in its portable form."""

from functools import partial

import jax
import jax.numpy as jnp
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from gradsmith_bridges.for_torch import devices
from gradsmith_ops import torch as standard
from support.model_cases import PLAIN, operands, package

every_op = pytest.mark.parametrize("name", PLAIN)


class OneDevice(TorchDispatchMode):
    """Refuses what a GPU would, and meta lets pass: a tensor with axes that is on the CPU."""

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        leaves = torch.utils._pytree.tree_leaves((arguments, keywords))
        found = {x.device for x in leaves if isinstance(x, torch.Tensor) and x.ndim}
        assert len(found) < 2, function
        return function(*arguments, **keywords or {})


def derivatives(function, *inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    out = function(*inputs)
    first = torch.autograd.grad(out.sin().sum(), inputs, retain_graph=True)
    recorded = torch.autograd.grad(out.sin().sum(), inputs[0], create_graph=True)[0]
    return out, *first, *torch.autograd.grad(recorded.square().sum(), inputs)


@every_op
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_meta_tensors_get_shapes_and_dtypes(name, dtype):
    x, weight = (torch.tensor(x).to("meta", dtype) for x in operands())
    with OneDevice():
        found = derivatives(getattr(package().torch, name), x, weight)
    for ours, like in zip(found, (x, x, weight, x, weight), strict=True):
        assert (ours.shape, ours.dtype, ours.device) == (like.shape, dtype, like.device)


@every_op
def test_values_without_kernels_also_under_autocast(name, monkeypatch):
    inputs = [*map(torch.tensor, operands())]
    expected = derivatives(partial(PLAIN[name], torch), *inputs)
    monkeypatch.setattr(devices, "has_c_kernels", lambda _: False)
    monkeypatch.setattr("gradsmith_bridges.for_torch.arrays.launch", None)
    with OneDevice():
        function = torch.autocast("cpu")(getattr(package().torch, name))
        assert_close(derivatives(function, *inputs), expected, rtol=1e-4, atol=1e-4)


def test_numbers_lists_and_new_tensors_follow_the_device():
    ops, x = package().torch, torch.ones(2, 3, device="meta", requires_grad=True)
    labels = torch.zeros(2, dtype=torch.int64, device="meta")
    made = [ops.scaled_norm(x, 2.0), ops.scaled_norm(x, [1.0, 2.0, 3.0]), ops.picked(x, [0, 1])]
    with OneDevice():
        made += [ops.noisy(x, 7), ops.ramped(x), ops.clipped_slope(x)]
        made += [standard.cross_entropy(x, labels), standard.gelu(x), standard.var(x)]
        for out in made:
            assert out.is_meta and torch.autograd.grad(out.sum(), x)[0].is_meta


def test_two_devices_and_c_bodies_are_errors():
    ops, x = package().torch, torch.ones(2, 3, device="meta")
    with pytest.raises(ValueError, match="weight is on cpu, but another tensor is on meta"):
        ops.scaled_norm(x, torch.ones(3))
    with pytest.raises(ValueError, match="doubled: its body is C, which runs only on the CPU"):
        ops.doubled(x)
    with pytest.raises(ValueError, match="doubled: its body is C"):
        jax.jit(package().jax.doubled).trace(jnp.ones(3)).lower(lowering_platforms=("tpu",))


def test_a_program_exported_on_another_device_keeps_an_authored_gradient():
    model = type("Model", (torch.nn.Module,), {"forward": lambda _, x: package().torch.rounded(x)})
    program = torch.export.export(model(), (torch.ones(3, device="meta"),))
    assert program.module()(torch.ones(3, device="meta")).is_meta
    x = torch.ones(3, requires_grad=True)
    assert torch.autograd.grad(program.module()(x).sum(), x)[0].tolist() == [3, 3, 3]


@every_op
def test_jax_has_kernels_only_for_the_cpu(name):
    function = getattr(package().jax, name)
    traced = jax.jit(jax.value_and_grad(lambda *xs: function(*xs).sum())).trace(*operands())
    for platform, calls in (("cpu", 2), ("tpu", 0), ("cuda", 0)):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert text.count("custom_call @gradsmith") == calls
