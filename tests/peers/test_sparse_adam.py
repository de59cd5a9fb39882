import numpy as np
import torch
from numpy.testing import assert_allclose

import gradsmith as gs


def test_lazy_adam_follows_sparse_adam():
    random = np.random.default_rng(0)
    start = random.normal(size=(50, 4))
    ours = gs.nn.Parameter(start)
    theirs = torch.nn.Embedding.from_pretrained(torch.tensor(start), freeze=False, sparse=True)
    # The two add epsilon on either side of the bias correction, so it is kept out of the way.
    our_adam = gs.optim.Adam([ours], lr=0.05, eps=1e-14, lazy_mode=True)
    their_adam = torch.optim.SparseAdam(theirs.parameters(), lr=0.05, eps=1e-14)
    for _ in range(100):
        ids, target = random.integers(0, 50, (3, 4)), random.normal(size=(3, 4, 4))
        our_adam.zero_grad()
        their_adam.zero_grad()
        ((gs.embedding(ids, ours, sparse=True) - target) ** 2).sum().backward()
        ((theirs(torch.tensor(ids)) - torch.tensor(target)) ** 2).sum().backward()
        our_adam.step()
        their_adam.step()
    assert abs(ours.numpy() - start).mean() > 0.1
    assert_allclose(ours.numpy(), theirs.weight.detach().numpy(), rtol=0, atol=1e-9)
