"""A `selected_rows` gradient as a sparse tensor."""

import pytest
import torch
from torch.testing import assert_close

import gradsmith as gs

ops = gs.define_ops("""
- op: bag
  args: (Tensor<int64> ids, Tensor weight, bool sparse = false)
  invoke: sum(weight[ids], 0)
  backward: bag_grad

- backward_op: bag_grad
  forward: bag (Tensor ids, Tensor weight, bool sparse) -> Tensor(out)
  args: (Tensor ids, Tensor out_grad)
  output: Tensor(weight_grad)
  selected_rows: (ids -> weight_grad)
  invoke: broadcast_to(out_grad, ids.shape + out_grad.shape)
""").torch
IDS = torch.tensor([5, 2, 5])


def trained(function, steps=3):
    weight = torch.arange(24.0).reshape(8, 3).requires_grad_()
    optimizer = torch.optim.SparseAdam([weight], 0.1)
    for _ in range(steps):
        optimizer.zero_grad()
        function(weight).sin().sum().backward()
        optimizer.step()
    return weight


def test_it_is_that_of_a_sparse_embedding():
    ours = trained(lambda weight: ops.bag(IDS, weight, sparse=True))
    theirs = trained(lambda weight: torch.nn.functional.embedding(IDS, weight, sparse=True).sum(0))
    assert ours.grad.is_sparse and not ours.grad.is_coalesced()
    assert ours.grad._indices().tolist() == [[5, 2, 5]]
    assert_close((ours, ours.grad.to_dense()), (theirs, theirs.grad.to_dense()))


@pytest.mark.parametrize("sparse", [False, True])
def test_it_is_dense_by_default_and_under_transforms(sparse):
    def loss(weight):
        return ops.bag(torch.tensor([5, -1, 5]), weight, sparse).sum()

    weight = torch.ones(8, 1, requires_grad=True)
    expected = torch.tensor([0.0, 0, 0, 0, 0, 2, 0, 1])[:, None]
    (gradient,) = torch.autograd.grad(loss(weight), weight)
    assert gradient.is_sparse == sparse
    assert_close(gradient.to_dense(), expected)
    assert_close(torch.func.grad(loss)(weight), expected)
    assert_close(torch.func.jacfwd(loss)(weight), expected)
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True)
    assert_close(torch.autograd.grad(compiled(weight), weight)[0], expected)
