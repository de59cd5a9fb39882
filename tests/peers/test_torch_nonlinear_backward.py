"""In PyTorch too, a backward that is not linear has reverse mode alone."""

from pathlib import Path

import pytest
import torch
from torch.autograd import forward_ad
from torch.func import grad, jacfwd, jacrev, jvp, vmap

import gradsmith as gs

X = torch.tensor([1.0, 2.0])


@pytest.fixture(scope="module")
def ops():
    return gs.load_ops(Path(__file__).parents[1] / "support" / "nonlinear_ops.yaml").torch


def with_duals(op):
    with forward_ad.dual_level():
        return op(forward_ad.make_dual(X, X))


@pytest.mark.parametrize("name", ["by_grad", "by_entry"])
@pytest.mark.parametrize(
    "forward",
    [
        with_duals,
        lambda op: jvp(op, (X,), (X,)),
        lambda op: vmap(jacfwd(op))(X),
        lambda op: torch.compile(lambda x: jvp(op, (x,), (x,)), backend="aot_eager")(X),
    ],
)
def test_forward_mode_is_refused(ops, name, forward):
    op = getattr(ops, name)
    assert torch.allclose(jacrev(op)(X), 0.1 * torch.eye(2))
    with pytest.raises(gs.GradError, match=f"{name}, which is not linear"):
        forward(op)


def test_a_linear_one_has_every_mode(ops):
    assert vmap(jacfwd(ops.linear))(X).tolist() == [1, 4]
    assert vmap(jacfwd(jacfwd(ops.linear)))(X).tolist() == [2, 4]
    assert vmap(grad(jacfwd(ops.linear)))(X).tolist() == [2, 4]
