"""Swaps our norm, activation and attention into a sentence encoder from Hugging Face.

It is fine-tuned beside the original, in float32 and in bfloat16, and then exported to ONNX.
Needs `pip install transformers onnxscript onnxruntime`.
"""

from __future__ import annotations

import argparse
import copy
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import transformers
from torch import Tensor, nn

import gradsmith as gs

ops = gs.load_ops(Path(__file__).with_name("ops.yaml")).torch

# Each question is trained to lie nearest to its own answer.
PAIRS = [
    ("Why is the loss not a number?", "A logarithm was taken of zero."),
    ("Why is the first call slow?", "Its kernels are being compiled."),
    ("What does backward need?", "Whatever the node has saved."),
    ("Why is the second call fast?", "The binary comes from the cache."),
    ("Where did the memory go?", "Into the matrix of all pairs of tokens."),
    ("Why is this slope zero?", "That branch was not taken."),
    ("Can I use more cores?", "Set the number of threads."),
    ("Why do two runs differ?", "No seed was set."),
]


class Norm(nn.Module):
    def __init__(self, original: nn.LayerNorm) -> None:
        super().__init__()
        self.weight, self.bias, self.eps = original.weight, original.bias, original.eps

    def forward(self, x: Tensor) -> Any:
        return ops.norm(x, self.weight, self.bias, self.eps)


class Activation(nn.Module):
    def forward(self, x: Tensor) -> Any:
        return ops.activation(x)


def attention(_: nn.Module, q: Tensor, k: Tensor, v: Tensor, is_token: Tensor, **given: Any) -> Any:
    return ops.attention(q, k, v, is_token[:, None], given["scaling"]).transpose(1, 2), None


transformers.AttentionInterface.register("gradsmith", attention)
transformers.AttentionMaskInterface.register("gradsmith", lambda **given: given["attention_mask"])


def with_our_ops(original: Any) -> Any:
    model = copy.deepcopy(original)
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.LayerNorm):
            model.set_submodule(name, Norm(module))
        elif name.endswith("intermediate_act_fn"):
            model.set_submodule(name, Activation())
    model.set_attn_implementation("gradsmith")
    return model


class Encoder(nn.Module):
    """The mean over a sentence's tokens, at unit length."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        states = self.model(ids, mask).last_hidden_state
        return nn.functional.normalize((states * mask[..., None]).sum(1))


def fine_tune(encoder: Encoder, ids: Tensor, mask: Tensor, steps: int) -> list[float]:
    """Questions and answers take turns in `ids`. Dropout is off, so that two runs can agree."""
    optimizer, losses = torch.optim.SGD(encoder.eval().parameters(), 0.02), []
    for _ in range(steps):
        vectors = encoder(ids, mask).float()
        scores = 10 * vectors[::2] @ vectors[1::2].T
        loss = nn.functional.cross_entropy(scores, torch.arange(len(scores)))
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    return losses


def in_onnxruntime(
    encoder: Encoder, path: Path, example: Sequence[Tensor], *given: Tensor
) -> Tensor:
    """Exports with any batch and any length, and runs the file on other tokens."""
    axes = {0: "batch", 1: "tokens"}
    torch.onnx.export(encoder, tuple(example), path, dynamic_shapes=(axes, axes), verbose=False)
    inputs = {"ids": given[0].numpy(), "mask": given[1].numpy()}
    return torch.tensor(onnxruntime.InferenceSession(path).run(None, inputs)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--onnx", type=Path, help="where to keep the exported model")
    options = parser.parse_args()
    original = transformers.AutoModel.from_pretrained(options.model, dtype=torch.float32)
    tokenize = transformers.AutoTokenizer.from_pretrained(options.model)
    tokens = tokenize([text for pair in PAIRS for text in pair], padding=True, return_tensors="pt")
    ids, mask = tokens["input_ids"], tokens["attention_mask"]

    for dtype in (torch.bfloat16, torch.float32):
        theirs, ours = (Encoder(make(original)).to(dtype) for make in (copy.deepcopy, with_our_ops))
        curves = torch.tensor([fine_tune(x, ids, mask, options.steps) for x in (theirs, ours)])
        gap = (curves[0] - curves[1]).abs().max()
        print(
            f"{dtype}: loss {curves[1, 0]:.4f} to {curves[1, -1]:.4f}, {gap:.1e} from the original"
        )

    with tempfile.TemporaryDirectory() as folder:
        path = options.onnx or Path(folder, "encoder.onnx")
        exported = in_onnxruntime(ours, path, (ids[:3, :7], mask[:3, :7]), ids, mask)
    print(f"ONNX: vectors {(exported - ours(ids, mask)).abs().max():.1e} from PyTorch's")


if __name__ == "__main__":
    main()
