"""Hessians through reductions, against PyTorch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gradsmith as gs

torch = pytest.importorskip("torch")
F = torch.nn.functional


def over(function, x, axes):
    return function(x, dim=axes, keepdim=True)


def length(x, axes):
    return torch.linalg.vector_norm(x, dim=axes)


def layer_norm(x, w, axes):
    variance = torch.var(x, axes, correction=0, keepdim=True)
    return (x - over(torch.mean, x, axes)) / (variance + 1e-5).sqrt() * w


def masked_mean(x, w, axes):
    kept = x > 0
    roots = torch.where(kept, x, 1).sqrt() * w * kept
    return roots.sum(axes) / kept.sum(axes).clamp(min=1)


# name: (formula, the same in PyTorch)
CASES = {
    "softmax": (
        "p = exp(x * w - max(x * w)); out = p / sum(p)",
        lambda x, w, axes: (x * w - over(torch.logsumexp, x * w, axes)).exp(),
    ),
    "logsumexp": (
        "top = detach(max(x + w)); out = top + log(sum(exp(x + w - top)))",
        lambda x, w, axes: torch.logsumexp(x + w, axes),
    ),
    "layer_norm": ("c = x - mean(x); out = c * rsqrt(mean(c * c) + 1e-5) * w", layer_norm),
    "rms_norm": (
        "x * rsqrt(mean(x * x) + 1e-6) * w",
        lambda x, w, axes: x / (over(torch.mean, x * x, axes) + 1e-6).sqrt() * w,
    ),
    "cosine": (
        "sum(x * w) / sqrt(sum(x * x) * sum(w * w))",
        lambda x, w, axes: (x * w).sum(axes) / length(x, axes) / length(w, axes),
    ),
    "spread": (
        "(max(x * w) - min(sin(x))) ** 3",
        lambda x, w, axes: ((x * w).amax(axes) - x.sin().amin(axes)) ** 3,
    ),
    "reduced_row_value": (
        "sum(softplus(mean(x) * sum(w)))",
        lambda x, w, axes: (
            F.softplus(over(torch.mean, x, axes) * over(torch.sum, w, axes)).expand_as(x).sum(axes)
        ),
    ),
    "masked_mean": (
        "sum(sqrt(x) * w if x > 0 else 0) / maximum(sum(1 if x > 0 else 0), 1)",
        masked_mean,
    ),
}
ENTRY = """
- op: {}
  args: (Tensor x, Tensor w, int[] axis = None, bool keepdims = false)
  dtypes: [float64]
  formula: |
    {}
"""
SHAPE = (2, 2, 3)


@pytest.fixture(scope="module")
def ops():
    entries = [ENTRY.format(name, case[0].replace("; ", "\n    ")) for name, case in CASES.items()]
    return gs.define_ops("".join(entries))


@pytest.mark.parametrize(
    ("axis", "w_shape", "keepdims"),
    [(-1, (3,), False), (0, (2, 1), False), ((0, 2), (2, 1, 1), True), (None, (), False)],
)
@pytest.mark.parametrize("name", CASES)
def test_hessians_through_reductions(ops, name, axis, w_shape, keepdims):
    random = np.random.default_rng(3)
    point, weights = random.normal(size=12 + int(np.prod(w_shape))), random.normal(size=12)
    axes = (0, 1, 2) if axis is None else axis

    def ours(p):
        out = getattr(ops, name)(p[:12].reshape(SHAPE), p[12:].reshape(w_shape), axis, keepdims)
        return (gs.sin(out).flatten() * weights[: out.size]).sum()

    def theirs(p):
        out = CASES[name][1](p[:12].reshape(SHAPE), p[12:].reshape(w_shape).expand(SHAPE), axes)
        return out.sin().flatten() @ torch.tensor(weights[: out.numel()])

    expected = torch.autograd.functional.hessian(theirs, torch.tensor(point)).numpy()
    assert_allclose(gs.hessian(ours)(point), expected, rtol=1e-10, atol=1e-11)
