"""Trains an LSTM to predict the next character of Python's own help topics.

python examples/char_lstm/train.py [--steps 1000]
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

import gradsmith as gs
from gradsmith import nn

BATCH = 32
WINDOW = 48  # the steps through which gradients flow
VOCABULARY = 128  # ASCII
LEARNING_RATE = 1e-2
REPORT_EVERY = 100

Ids = NDArray[np.int64]
State = tuple[gs.Tensor, gs.Tensor]


class CharLSTM(nn.Module):
    """Ids of shape (time, batch) to the logits of the id that follows each."""

    def __init__(self, hidden: int, width: int = 32) -> None:
        self.characters = nn.Embedding(VOCABULARY, width)
        self.lstm = nn.LSTM(width, hidden)
        self.head = nn.Linear(hidden, VOCABULARY)

    def forward(self, ids: Ids, state: State | None = None) -> tuple[gs.Tensor, State]:
        outputs, (h, c) = self.lstm(self.characters(ids), state)
        return self.head(outputs), (h.detach(), c.detach())


def encode(text: str) -> Ids:
    return np.frombuffer(text.encode("ascii", "ignore"), np.uint8).astype(np.int64)


def load_text() -> Ids:
    """The language reference that `help()` shows, without the paragraphs that it repeats."""
    from pydoc_data.topics import topics

    paragraphs = (part for name in sorted(topics) for part in topics[name].split("\n\n"))
    return encode(" ".join(dict.fromkeys(" ".join(part.split()) for part in paragraphs)))


def split(text: Ids) -> tuple[Ids, Ids]:
    """The text to train on, and the last twentieth to test on."""
    cut = len(text) * 19 // 20
    return text[:cut], text[cut:]


def losses(model: CharLSTM, text: Ids) -> Iterator[gs.Tensor]:
    """Reads BATCH parts of the text side by side, carrying the state from window to window."""
    columns = text[: len(text) // BATCH * BATCH].reshape(BATCH, -1).T
    state = None
    for start in range(0, len(columns) - WINDOW, WINDOW):
        window = columns[start : start + WINDOW + 1]
        logits, state = model(window[:-1], state)
        yield gs.cross_entropy(logits.reshape(-1, VOCABULARY), window[1:].reshape(-1))


@gs.no_grad()
def evaluate(model: CharLSTM, text: Ids) -> float:
    return float(np.mean([float(loss) for loss in losses(model, text)]))


@gs.no_grad()
def continue_text(model: CharLSTM, text: str, length: int, temperature: float = 0.6) -> str:
    choices = np.random.default_rng(0)
    unread, state = text, None
    for _ in range(length):
        logits, state = model(encode(unread)[:, None], state)
        shares = gs.softmax(logits[-1, 0].astype(gs.float64) / temperature)
        unread = chr(choices.choice(VOCABULARY, p=shares.numpy()))
        text += unread
    return text


def train(steps: int, hidden: int = 128) -> CharLSTM:
    gs.manual_seed(0)
    text, held_out = split(load_text())
    model = CharLSTM(hidden)
    optimizer = gs.optim.Adam(model.parameters(), LEARNING_RATE)
    endless = (loss for _ in range(steps) for loss in losses(model, text))
    for step, loss in zip(range(1, steps + 1), endless, strict=False):
        optimizer.zero_grad()
        loss.backward()
        gs.optim.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if step % REPORT_EVERY == 0 or step == steps:
            print(f"step {step:4}  loss {loss:.4f}  held out {evaluate(model, held_out):.4f}")
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains an LSTM on Python's help topics.")
    parser.add_argument("--steps", type=int, default=1000)
    print(continue_text(train(parser.parse_args().steps), "The statement ", 200))


if __name__ == "__main__":
    main()
