"""The example's encoder, small and with random weights."""

import copy

import pytest
import torch
import transformers
from numpy.testing import assert_allclose

from support.examples import load_example
from support.unoptimised import unoptimised


@pytest.fixture(scope="module")
def minilm():
    with unoptimised():
        return load_example("minilm")


@pytest.fixture
def original():
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
    config = transformers.BertConfig(
        vocab_size=50, initializer_range=0.2, num_hidden_layers=2, **sizes
    )
    return transformers.BertModel(config).eval()


IDS = torch.arange(72).reshape(8, 9) ** 2 % 47
MASK = (torch.arange(9) < torch.tensor([9, 4, 7, 1, 9, 3, 5, 8])[:, None]).long()


@pytest.mark.parametrize(("dtype", "gap"), [(torch.float32, 1e-4), (torch.bfloat16, 0.1)])
def test_fine_tuning_follows_the_original(minilm, original, dtype, gap):
    makers = copy.deepcopy, minilm.with_our_ops
    theirs, ours = (minilm.Encoder(make(original)).to(dtype) for make in makers)
    with torch.profiler.profile() as profile:
        assert ours(IDS, MASK).dtype == dtype
    called = " ".join(event.name for event in profile.events())
    assert not any(name in called for name in ("layer_norm", "gelu", "softmax", "dot_product"))
    losses = minilm.fine_tune(ours, IDS, MASK, 8)
    assert_allclose(losses, minilm.fine_tune(theirs, IDS, MASK, 8), atol=gap)
    assert losses[-1] < losses[0] / 2


def test_the_onnx_file_gives_the_vectors_of_the_original(minilm, original, tmp_path):
    ours, example = minilm.Encoder(minilm.with_our_ops(original)), (IDS[:3, :7], MASK[:3, :7])
    exported = minilm.in_onnxruntime(ours.eval(), tmp_path / "model.onnx", example, IDS, MASK)
    torch.testing.assert_close(exported, minilm.Encoder(original)(IDS, MASK))
