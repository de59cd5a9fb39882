"""The `torch` and `jax` modules of a stored package run, once it is generated again."""

import jax
import numpy as np
import pytest
import torch

from support.releases import RELEASES, regenerated_package


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_both_frameworks_give_the_gradient_of_the_plain_formula(release, tmp_path):
    def loss(ops, x, weight):
        return ops.running_total(ops.ema(ops.scaled_norm(x, weight), 0.5)).sum()

    package, random = regenerated_package(release, tmp_path), np.random.default_rng(0)
    x, weight = random.uniform(-1, 1, (2, 2, 3)).astype(np.float32)
    leaf, factor = torch.tensor(x, requires_grad=True), torch.tensor(weight)
    rows = torch.tanh(leaf * torch.rsqrt(leaf.square().mean(-1, keepdim=True) + 1e-6)) * factor
    [expected] = torch.autograd.grad((0.75 * rows[0] + 0.5 * rows[1]).cumsum(0).sum(), leaf)
    [found] = torch.autograd.grad(loss(package.torch, leaf, factor), leaf)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    found = jax.grad(lambda x: loss(package.jax, x, weight))(x)
    np.testing.assert_allclose(found, expected, atol=1e-5)
