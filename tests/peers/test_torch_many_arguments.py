"""PyTorch's dispatcher takes 64 arguments, and the backward of a wide formula has more."""

import pytest
import torch

import gradsmith as gs


def test_a_wide_formula_runs_on_plain_tensors_and_spoils_no_other_op():
    names = [f"x{k}" for k in range(32)]
    ops = gs.define_ops(
        f"- op: wide\n  args: ({', '.join(f'Tensor {name}' for name in names)})\n"
        f"  dtypes: [float32]\n  formula: {' + '.join(f'{name} * {name}' for name in names)}\n"
        "- {op: twice, args: (Tensor x), dtypes: [float32], formula: 2 * x}\n"
    ).torch
    xs = [torch.tensor(float(k), requires_grad=True) for k in range(32)]
    assert [x.item() for x in torch.autograd.grad(ops.wide(*xs), xs)] == list(range(0, 64, 2))
    assert torch.vmap(torch.func.grad(ops.twice))(torch.ones(2)).tolist() == [2, 2]
    with pytest.raises(NotImplementedError, match=r"wide_backward has \d+ arguments"):
        torch.vmap(torch.func.grad(ops.wide))(*torch.ones(32, 2))
