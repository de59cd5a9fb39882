"""Attention against NumPy, in the kernels for short sequences and in those for long ones."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs

attend = gs.scaled_dot_product_attention
LENGTHS = pytest.mark.parametrize(("queries", "keys"), [(5, 7), (1030, 1040)])


def operands(queries, keys):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape) for shape in [(queries, 3), (keys, 3), (keys, 2)]]


def results(arrays, *args, **options):
    leaves = [gs.tensor(x, requires_grad=True) for x in arrays]
    out = attend(*leaves, *args, **options)
    return [out.numpy(), *(x.numpy() for x in gs.grad((out * out).sum() / 2, leaves))]


def reference(q, k, v, offsets):
    scores = q @ k.T / np.sqrt(3) + offsets
    weights = np.exp(scores - scores.max(1, keepdims=True))
    weights /= weights.sum(1, keepdims=True)
    out = weights @ v
    slopes = weights * (out @ v.T - (out * out).sum(1, keepdims=True))
    return [out, slopes @ k / np.sqrt(3), slopes.T @ q / np.sqrt(3), weights.T @ out, slopes]


@LENGTHS
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("has_rows", [False, True])
def test_values_and_gradients(queries, keys, is_causal, has_rows):
    arrays = operands(queries, keys)
    mask = np.random.default_rng(1).standard_normal((queries, keys) if has_rows else keys)
    mask[..., 2] = -np.inf
    hidden = np.where(np.tri(queries, keys, dtype=bool) | (not is_causal), 0, -np.inf)
    expected = reference(*arrays, mask + hidden)
    expected[-1] = expected[-1] if has_rows else expected[-1].sum(0)
    for ours, theirs in zip(results([*arrays, mask], is_causal=is_causal), expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-12)


@LENGTHS
@pytest.mark.parametrize("kind", ["causal", "bools", "floats"])
def test_what_a_mask_hides_reaches_nothing(queries, keys, kind):
    arrays, is_seen = operands(queries, keys), np.arange(keys) < queries
    mask = {"causal": None, "bools": is_seen, "floats": np.where(is_seen, 0, -np.inf)}[kind]
    clean = results(arrays, mask, is_causal=mask is None)
    arrays[1][-1], arrays[2][-2:] = np.nan, [[np.inf], [np.nan]]
    for ours, theirs in zip(results(arrays, mask, is_causal=mask is None), clean, strict=True):
        assert_allclose(ours, theirs, atol=1e-12)


@LENGTHS
def test_a_row_of_huge_offsets_gives_the_mean(queries, keys):
    q, k, v = (x.astype(np.float32) for x in operands(queries, keys))
    out = attend(q, k, v, np.full(keys, np.finfo(np.float32).min))
    assert_allclose(out.numpy(), np.tile(v.mean(0), (queries, 1)), atol=1e-6)


@LENGTHS
def test_dropout_follows_the_seed_and_backward_draws_the_same(queries, keys):
    q, k, _ = operands(queries, keys)
    value = gs.tensor(np.eye(keys)[:, :7], requires_grad=True)
    gs.manual_seed(0)
    weights = attend(q, k, value, dropout_p=0.25)
    plain, is_kept = attend(q, k, value).numpy(), weights.numpy() != 0
    assert is_kept.mean() == pytest.approx(0.75, abs=1.5 / is_kept.size**0.5)
    assert_allclose(weights.numpy(), plain * is_kept / 0.75)
    weights[:, 0].sum().backward()
    assert_allclose(value.grad.numpy()[:7, 0], weights.numpy().sum(0))
    assert (attend(q, k, value, dropout_p=0.25).numpy() != weights.numpy()).any()
    gs.manual_seed(0)
    assert_array_equal(attend(q, k, value, dropout_p=0.25).numpy(), weights.numpy())


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_causal_attention_on_16384_tokens_peaks_under_150_mb():
    program = """
import gradsmith as gs
q, k, v = (gs.randn((16384, 64), gs.float32, requires_grad=True) for _ in "qkv")
gs.scaled_dot_product_attention(q, k, v, is_causal=True).sum().backward()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) * 1024 < 150e6
