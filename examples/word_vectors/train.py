"""Learns word vectors from Python's language reference: skip-gram with negative sampling.

A batch touches a small part of each table, so the gradients are sparse and Adam is lazy.
"""

from __future__ import annotations

import argparse
import re
from collections import Counter
from pydoc_data.topics import topics

import numpy as np
from numpy.typing import NDArray

import gradsmith as gs
from gradsmith import nn

Ids = NDArray[np.int64]

WIDTH, WINDOW, NEGATIVES, BATCH, RAREST = 48, 4, 5, 512, 5


def read_corpus(random: np.random.Generator) -> tuple[list[str], Ids]:
    """The vocabulary, and the text as ids with the commonest words thinned out."""
    text = re.findall(r"[a-z]+", " ".join(topics.values()).lower())
    words = [word for word, count in Counter(text).most_common() if count >= RAREST]
    number = {word: index for index, word in enumerate(words)}
    ids = np.array([number[word] for word in text if word in number])
    share = np.bincount(ids) / len(ids)
    return words, ids[random.random(len(ids)) < np.sqrt(1e-3 / share[ids])]


class SkipGram(nn.Module):
    def __init__(self, words: int) -> None:
        self.centres = nn.Embedding(words, WIDTH, sparse=True)
        self.contexts = nn.Embedding(words, WIDTH, sparse=True)
        for table in self.centres, self.contexts:
            nn.init.normal_(table.weight, std=WIDTH**-0.5)

    def forward(self, centre: Ids, candidates: Ids) -> gs.Tensor:
        """The loss, where each row of `candidates` holds a real neighbour and then random words."""
        scores = gs.sum(self.centres(centre[:, None]) * self.contexts(candidates), axis=-1)
        return gs.softplus(-scores[:, 0]).mean() + gs.softplus(scores[:, 1:]).sum(axis=1).mean()


def train(steps: int) -> tuple[list[str], NDArray[np.float32], list[float]]:
    """The vocabulary, a unit vector for each word, and the loss at each step."""
    gs.manual_seed(0)
    random = np.random.default_rng(0)
    words, text = read_corpus(random)
    model = SkipGram(len(words))
    optimizer = gs.optim.Adam(model.parameters(), lr=0.01, lazy_mode=True)
    distances = [distance for distance in range(-WINDOW, WINDOW + 1) if distance]
    losses = []
    for _ in range(steps):
        places = random.integers(WINDOW, len(text) - WINDOW, BATCH)
        neighbours = text[places + random.choice(distances, BATCH)]
        candidates = np.column_stack([neighbours, random.choice(text, (BATCH, NEGATIVES))])
        optimizer.zero_grad()
        loss = model(text[places], candidates)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    vectors = model.centres.weight.numpy()
    return words, vectors / np.linalg.norm(vectors, axis=1, keepdims=True), losses


def nearest(word: str, words: list[str], vectors: NDArray[np.float32], count: int) -> list[str]:
    ranking = np.argsort(-vectors @ vectors[words.index(word)])
    return [words[index] for index in ranking[1 : count + 1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    words, vectors, losses = train(parser.parse_args().steps)
    print(f"{len(words)} words; the loss went from {losses[0]:.2f} to {np.mean(losses[-50:]):.2f}")
    for word in "true", "exception", "integer", "loop", "left":
        print(f"{word:>10}: {', '.join(nearest(word, words, vectors, 5))}")


if __name__ == "__main__":
    main()
