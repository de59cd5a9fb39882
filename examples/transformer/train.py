"""Trains a two-layer transformer to predict the next character of Python's own help topics.

python examples/transformer/train.py [--steps 500] [--checkpoint FILE]
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import gradsmith as gs
from gradsmith import nn

BATCH = 16
CONTEXT = 64
VOCABULARY = 128  # ASCII
LEARNING_RATE = 3e-3
REPORT_EVERY = 50

Ids = NDArray[np.int64]


class Block(nn.Module):
    """Causal self-attention and a feed-forward network, each normalised first and added on."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.feed_norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 4 * width)
        self.contract = nn.Linear(4 * width, width)
        self.dropout = nn.Dropout(dropout)

    def attend(self, x: gs.Tensor) -> gs.Tensor:
        batch, length, _ = x.shape
        parts = gs.unstack(self.qkv(x).reshape(batch, length, 3, self.heads, -1), axis=2)
        query, key, value = (part.transpose(0, 2, 1, 3) for part in parts)
        attended = gs.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self.mix(attended.transpose(0, 2, 1, 3).reshape(x.shape))

    def forward(self, x: gs.Tensor) -> gs.Tensor:
        x = x + self.dropout(self.attend(self.attention_norm(x)))
        return x + self.dropout(self.contract(gs.gelu(self.expand(self.feed_norm(x)))))


class Transformer(nn.Module):
    """Ids of shape (batch, length) to the logits of the id that follows each."""

    def __init__(
        self, width: int = 128, heads: int = 4, layers: int = 2, dropout: float = 0.05
    ) -> None:
        self.tokens = nn.Embedding(VOCABULARY, width)
        self.positions = nn.Embedding(CONTEXT, width)
        self.blocks = nn.ModuleList(Block(width, heads, dropout) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, VOCABULARY)

    def forward(self, ids: Ids) -> gs.Tensor:
        x = self.tokens(ids) + self.positions(np.arange(ids.shape[1]))
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))


def encode(text: str) -> Ids:
    return np.frombuffer(text.encode("ascii", "ignore"), np.uint8).astype(np.int64)


def load_text() -> Ids:
    """The language reference that `help()` shows, with runs of white space closed up."""
    from pydoc_data.topics import topics

    return encode(" ".join(word for name in sorted(topics) for word in topics[name].split()))


def batch_for(step: int, text: Ids) -> tuple[Ids, Ids]:
    """It depends on the step alone, so a resumed run sees the same batches."""
    starts = np.random.default_rng(step).integers(len(text) - CONTEXT, size=(BATCH, 1))
    windows = text[starts + np.arange(CONTEXT + 1)]
    return windows[:, :-1], windows[:, 1:]


def train_step(model: Transformer, optimizer: gs.optim.Optimizer, batch: tuple[Ids, Ids]) -> float:
    ids, following = batch
    optimizer.zero_grad()
    loss = gs.cross_entropy(model(ids).reshape(-1, VOCABULARY), following.reshape(-1))
    loss.backward()
    optimizer.step()
    return float(loss)


@gs.no_grad()
def continue_text(model: Transformer, text: str, length: int, temperature: float = 0.6) -> str:
    choices = np.random.default_rng(0)
    model.eval()
    for _ in range(length):
        logits = model(encode(text[-CONTEXT:])[None])[0, -1].astype(gs.float64)
        text += chr(choices.choice(VOCABULARY, p=gs.softmax(logits / temperature).numpy()))
    model.train()
    return text


def train(steps: int, checkpoint: Path | None = None) -> Transformer:
    """Trains up to step `steps`, going on from `checkpoint` if that file exists."""
    gs.manual_seed(0)
    text = load_text()
    model = Transformer()
    optimizer = gs.optim.Adam(model.parameters(), LEARNING_RATE)
    done = 0
    if checkpoint and checkpoint.exists():
        saved = gs.load(checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        gs.set_rng_state(saved["rng"])
        done = saved["step"]
    for step in range(done + 1, steps + 1):
        loss = train_step(model, optimizer, batch_for(step, text))
        if step % REPORT_EVERY and step < steps:
            continue
        print(f"step {step:4}  loss {loss:.4f}")
        if checkpoint:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            gs.save({**state, "rng": gs.get_rng_state(), "step": step}, checkpoint)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a transformer on Python's help topics.")
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--checkpoint", type=Path, help="a file to save to, and to resume from")
    arguments = parser.parse_args()
    print(continue_text(train(arguments.steps, arguments.checkpoint), "The statement ", 200))


if __name__ == "__main__":
    main()
