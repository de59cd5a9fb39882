"""Layers beside PyTorch's of the same name and arguments, over a few steps."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import gradsmith as gs


@pytest.mark.filterwarnings("ignore:Using padding")
@pytest.mark.parametrize(
    ("name", "arguments", "shape"),
    [
        ("Conv1d", (4, 6, 3, 2, 1, 2, 2), (3, 4, 21)),
        ("Conv1d", (2, 3, 4, 1, "same"), (2, 9)),
        ("Conv2d", (4, 70, (3, 2), 2, 1), (5, 4, 19, 37)),
        ("Conv2d", (6, 6, 3, 3, 2, 1, 6), (70, 6, 5, 40)),
        ("ConvTranspose2d", (4, 6, (3, 2), (2, 3), 1, (1, 2), 2, True, 2), (3, 4, 5, 11)),
        ("MaxPool2d", (3, 2, 1), (2, 3, 19, 37)),
        ("AvgPool2d", (3, 2, 1, True, False), (2, 3, 8, 38)),
        ("GroupNorm", (2, 6), (3, 6, 5)),
        ("BatchNorm1d", (3,), (5, 3)),
        ("BatchNorm1d", (3, 1e-3, None, False), (2, 3, 4)),
        ("BatchNorm2d", (3, 1e-5, 0.3), (2, 3, 4, 5)),
        ("BatchNorm3d", (2, 1e-5, 0.1, True, False), (2, 2, 3, 2, 2)),
    ],
)
def test_results_gradients_and_state_agree(name, arguments, shape):
    torch.manual_seed(0)
    ours, theirs = getattr(gs.nn, name)(*arguments), getattr(torch.nn, name)(*arguments).double()
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    ours.to(gs.float64).load_state_dict(theirs.state_dict())
    for is_training in (True, True, False):
        x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
        own = gs.tensor(x.detach().numpy(), requires_grad=True)
        out, expected = ours.train(is_training)(own), theirs.train(is_training)(x)
        found = [out, *gs.grad(out.sin().sum(), [own, *ours.parameters()])]
        wanted = [expected, *torch.autograd.grad(expected.sin().sum(), [x, *theirs.parameters()])]
        found += ours.state_dict().values()
        wanted += theirs.state_dict().values()
        for a, b in zip(found, wanted, strict=True):
            assert_allclose(a.numpy(), b.detach().numpy(), 1e-9, 1e-9, strict=True)


@pytest.mark.parametrize("is_joined", [False, True])
def test_ctc_loss_after_log_softmax(is_joined):
    logits = np.random.default_rng(0).standard_normal((6, 4, 5))
    targets = [1, 1, 2, 3, 4, 4, 4] if is_joined else [[1, 1, 2], [0, 0, 0], [3, 0, 0], [4, 4, 4]]
    given = targets, [6, 2, 1, 4], [3, 0, 1, 3]
    found = []
    for library in (gs, torch):
        x = library.tensor(logits, requires_grad=True)
        loss = library.nn.CTCLoss(zero_infinity=True)(
            x.log_softmax(-1), *map(library.tensor, given)
        )
        loss.backward()
        found.append([loss.item(), *x.grad.numpy().ravel()])
    assert_allclose(*found, atol=1e-12)
