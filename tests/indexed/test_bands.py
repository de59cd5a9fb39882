"""Formulas that share a large matrix product, at sizes that take several bands."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gradsmith as gs
from gradsmith_cli.cli import main
from support.tensors import leaf
from support.unoptimised import unoptimised

DEFINITIONS = """
- op: near_attention
  args: (Tensor q, Tensor k, Tensor v)
  layout: (N, D), (M, D), (M, E) -> (N, E)
  formula: |
    s[i, j] = sum(q[i, d] * k[j, d] for d in range(D))
    z[i] = logsumexp(s[i, j] for j in range(M) if i - 900 <= j <= i)
    out[i, c] = sum(exp(s[i, j] - z[i]) * v[j, c] for j in range(M) if i - 900 <= j <= i)
- op: self_heads
  args: (Tensor x)
  layout: (H, N, D) -> (H, N, D)
  formula: |
    s[h, i, j] = tanh(sum(x[h, i, d] * x[h, j, d] for d in range(D)))
    total[h, i] = sum(1 + s[h, i, j]**2 for j in range(N))
    out[h, i, c] = sum(s[h, i, j] * x[h, j, c] for j in range(N)) / total[h, i]
- op: word_loss
  args: (Tensor h, Tensor w, Tensor<int64> label)
  layout: (N, D), (V, D), (N) -> (N)
  formula: |
    logit[i, v] = sum(h[i, d] * w[v, d] for d in range(D))
    out[i] = logsumexp(logit[i, v] for v in range(V)) - logit[i, label[i]]
- op: both_ways
  args: (Tensor a, Tensor b)
  layout: (N, D), (N, D) -> (N)
  formula: |
    s[i, j] = sum(a[i, d] * b[j, d] for d in range(D))
    out[n] = logsumexp(s[n, j] for j in range(N)) * logsumexp(s[i, n] for i in range(N))
"""


def near_attention(q, k, v):
    i, j = np.ogrid[: q.shape[-2], : k.shape[-2]]
    weights = np.exp(q @ k.mT) * ((i - 900 <= j) & (j <= i))
    return weights @ v / weights.sum(-1, keepdims=True)


def self_heads(x):
    s = np.tanh(x @ x.mT)
    return s @ x / (1 + s**2).sum(-1, keepdims=True)


def word_loss(h, w, label):
    logits = h @ w.T
    return np.log(np.exp(logits).sum(1)) - logits[np.arange(len(h)), label]


def both_ways(a, b):
    powers = np.exp(a @ b.T)
    return np.log(powers.sum(1)) * np.log(powers.sum(0))


# The shapes of the tensors that have gradients, and the other arguments.
CASES = {
    near_attention: ([(2, 1301, 5), (443, 5), (2, 443, 9)], []),
    self_heads: ([(2, 531, 3)], []),
    word_loss: ([(333, 6), (1700, 6)], [np.arange(333) * 5]),
    both_ways: ([(777, 4), (777, 4)], []),
}


@pytest.fixture(scope="module")
def ops():
    with unoptimised():
        return gs.define_ops(DEFINITIONS)


@pytest.mark.parametrize("reference", CASES, ids=lambda function: function.__name__)
def test_values_and_each_subset_of_the_gradients(ops, reference, threads):
    random, (shapes, others) = np.random.default_rng(0), CASES[reference]
    arrays = [random.standard_normal(shape) / 2 for shape in shapes]
    leaves = list(map(leaf, arrays))
    threads(1)
    out = getattr(ops, reference.__name__)(*leaves, *others)
    assert_allclose(out.numpy(), reference(*arrays, *others), rtol=1e-10, atol=1e-13)
    cotangent = random.standard_normal(out.shape)
    together = gs.grad(out, leaves, cotangent, retain_graph=True)
    threads(3)
    for position, gradient in enumerate(together):
        direction = random.standard_normal(gradient.shape)
        moved = [x + 1e-30j * direction if k == position else x for k, x in enumerate(arrays)]
        expected = (reference(*moved, *others).imag * cotangent).sum() * 1e30
        assert (gradient.numpy() * direction).sum() == pytest.approx(expected, rel=1e-9)
        (alone,) = gs.grad(out, leaves[position], cotangent, retain_graph=True)
        assert alone.numpy().tobytes() == gradient.numpy().tobytes()


def test_what_a_query_does_not_see_stays_out_of_its_band(ops):
    q, k, v = np.random.default_rng(0).standard_normal((3, 700, 4), np.float32)
    clean = ops.near_attention(q, k, v).numpy()
    k[500], v[600] = np.nan, np.inf
    out = ops.near_attention(q, k, v).numpy()
    assert_allclose(out[:500], clean[:500], atol=1e-5)
    assert np.isnan(out[500:]).all()


def test_a_running_total_keeps_an_infinity(ops):
    q, k, v = (leaf(np.zeros((length, 2))) for length in (1300, 443, 443))
    cotangent = np.ones((1300, 2))
    cotangent[0, 0] = np.inf
    (v_grad,) = gs.grad(ops.near_attention(q, k, v), v, cotangent)
    assert v_grad.numpy()[0, 0] == np.inf and np.isfinite(v_grad.numpy().ravel()[1:]).all()


@pytest.mark.parametrize(("queries", "keys"), [(0, 3), (3, 0)])
def test_an_empty_side_gives_zero_gradients(ops, queries, keys):
    leaves = [leaf(np.ones((length, 2))) for length in (queries, keys, keys)]
    out = ops.near_attention(*leaves)
    assert out.shape == (queries, 2) and not out.numpy().any()
    assert not any(x.numpy().any() for x in gs.grad(out, leaves, np.ones(out.shape)))


@pytest.mark.parametrize(("op", "products"), [("near_attention", (2, 5)), ("word_loss", (1, 3))])
def test_no_matrix_product_is_computed_twice_in_a_pass(op, products, tmp_path, capsys):
    (tmp_path / "ops.yaml").write_text(DEFINITIONS)
    assert main(["explain", str(tmp_path / "ops.yaml"), op]) == 0
    passes = capsys.readouterr().out.split("Forward loops")[1].split("Backward loops")
    assert tuple(text.count("add the matrix product") for text in passes) == products
