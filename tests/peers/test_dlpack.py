"""Tensors pass to PyTorch and back through DLPack."""

import gc

import numpy as np
import pytest
import torch

import gradsmith as gs
from support.op_checks import DTYPES, assert_same, values

VIEWS = {
    "whole": lambda x: x,
    "reversed": lambda x: x[::-1],
    "flipped": gs.flip,
    "transposed": lambda x: x.T,
    "strided": lambda x: x[1:, ::2],
    "broadcast": lambda x: x.broadcast_to(2, 3, 4),
    "0-d": lambda x: x[1, 2],
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("view", VIEWS)
def test_there_and_back_gives_the_same_values(view, dtype):
    x = VIEWS[view](gs.tensor(values(3, 4, dtype=dtype)))
    exported = torch.from_dlpack(x)
    assert_same(x, exported.numpy())
    assert_same(gs.from_dlpack(exported), x.numpy())


def test_memory_is_shared_both_ways():
    ours, theirs = gs.zeros(2), torch.zeros(2)
    torch.from_dlpack(ours)[0] = 1
    gs.from_dlpack(theirs)[1] = 2
    assert (ours.tolist(), theirs.tolist()) == ([1, 0], [0, 2])


def test_memory_outlives_its_first_owner():
    exported = torch.from_dlpack(gs.ones(100_000) * 2)
    imported = gs.from_dlpack(torch.full((100_000,), 3.0))
    gc.collect()
    reused = [gs.ones(100_000) * 9, torch.zeros(100_000)]
    assert (exported == 2).all()
    assert (imported == 3).all()
    del reused


@pytest.mark.parametrize("is_imported", [False, True])
def test_an_edit_by_pytorch_does_not_reach_a_saved_tensor(is_imported):
    if is_imported:
        theirs = torch.tensor([3.0])
        x = gs.from_dlpack(theirs).requires_grad_()
    else:
        x = gs.tensor([3.0], requires_grad=True)
        theirs = torch.from_dlpack(x.detach())
    y = (x * x).sum()
    theirs[0] = 5
    y.backward()
    assert x.grad.tolist() == [6]


def test_an_edit_by_pytorch_after_the_forward_pass_is_refused():
    x = gs.tensor([1.0, 2.0], requires_grad=True)
    y = (x * x).sum()
    with pytest.raises(gs.GradError, match=r"\.detach\(\)"):
        torch.from_dlpack(x)
    torch.from_dlpack(x.detach()).mul_(100)
    with pytest.raises(gs.GradError, match="changed in place"):
        y.backward()


@pytest.mark.parametrize("convert", [gs.from_dlpack, gs.exp])
def test_a_sign_that_is_a_flag_is_not_lost(convert):
    flagged = torch.tensor([1 + 2j]).conj().imag
    with pytest.raises((BufferError, RuntimeError), match="resolve_neg"):
        convert(flagged)
    assert gs.from_dlpack(flagged.resolve_neg()).tolist() == [-2]


def test_an_expanded_tensor_is_not_edited():
    zero = torch.zeros(1)
    with pytest.raises(ValueError, match="share memory"):
        gs.from_dlpack(zero.expand(4)).add_(gs.arange(4))
    assert zero.item() == 0


def test_a_reversed_view_is_not_copied_against_the_callers_will():
    with pytest.raises(BufferError, match="without a copy"):
        np.from_dlpack(gs.arange(3)[::-1], copy=False)


def test_complex_numbers_are_refused():
    with pytest.raises(TypeError, match="from_dlpack"):
        gs.from_dlpack(torch.ones(2, dtype=torch.complex64))
