"""Trains a small convolutional network on scikit-learn's 8 x 8 images of digits.

python examples/convnet/train.py [--steps 300] [--checkpoint FILE]
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import gradsmith as gs
from gradsmith import nn

BATCH = 64
HELD_OUT = 360
LEARNING_RATE = 5e-3
REPORT_EVERY = 50

Samples = tuple[NDArray[np.float32], NDArray[np.int64]]


class ConvNet(nn.Module):
    """Images of shape (batch, 1, 8, 8) to a logit for each digit."""

    def __init__(self, dropout: float = 0.1) -> None:
        self.conv1 = nn.Conv2d(1, 16, 3, padding=1)
        self.conv2 = nn.Conv2d(16, 32, 3, padding=1)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(32 * 2 * 2, 10)

    def forward(self, images: gs.TensorLike) -> gs.Tensor:
        x = gs.max_pool2d(gs.relu(self.conv1(images)), 2)
        x = gs.max_pool2d(gs.relu(self.conv2(x)), 2)
        return self.head(self.dropout(x.reshape(len(x), -1)))


def load_data() -> tuple[Samples, Samples]:
    """The images and labels to train on, and those held out."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images = (digits.images[order, None] / 16).astype(np.float32)
    labels = digits.target[order].astype(np.int64)
    return (images[HELD_OUT:], labels[HELD_OUT:]), (images[:HELD_OUT], labels[:HELD_OUT])


def batch_for(step: int, samples: Samples) -> Samples:
    """It depends on the step alone, so a resumed run sees the same batches."""
    images, labels = samples
    chosen = np.random.default_rng(step).choice(len(labels), BATCH, replace=False)
    return images[chosen], labels[chosen]


def train_step(model: ConvNet, optimizer: gs.optim.Optimizer, batch: Samples) -> float:
    images, labels = batch
    optimizer.zero_grad()
    loss = gs.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    return float(loss)


@gs.no_grad()
def accuracy(model: ConvNet, samples: Samples) -> float:
    images, labels = samples
    guesses = model.eval()(images).numpy().argmax(axis=1)
    model.train()
    return float(np.mean(guesses == labels))


def train(steps: int, checkpoint: Path | None = None) -> ConvNet:
    """Trains up to step `steps`, going on from `checkpoint` if that file exists."""
    gs.manual_seed(0)
    training, held_out = load_data()
    model = ConvNet()
    optimizer = gs.optim.Adam(model.parameters(), LEARNING_RATE)
    done = 0
    if checkpoint and checkpoint.exists():
        saved = gs.load(checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        gs.set_rng_state(saved["rng"])
        done = saved["step"]
    for step in range(done + 1, steps + 1):
        loss = train_step(model, optimizer, batch_for(step, training))
        if step % REPORT_EVERY and step < steps:
            continue
        print(f"step {step:4}  loss {loss:.4f}  held-out accuracy {accuracy(model, held_out):.1%}")
        if checkpoint:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            gs.save({**state, "rng": gs.get_rng_state(), "step": step}, checkpoint)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a convolutional network on digits.")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--checkpoint", type=Path, help="a file to save to, and to resume from")
    arguments = parser.parse_args()
    train(arguments.steps, arguments.checkpoint)


if __name__ == "__main__":
    main()
