"""Trains a small Mamba block in PyTorch twice: with the compiled scan, and with a plain loop.

The task is to repeat each token from two steps before, which the block must keep in its state.
"""

import argparse
import copy
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

import gradsmith as gs

DEFINITIONS = Path(__file__).parents[1] / "indexed" / "recurrences.yaml"
OTHER_OPS = ["iir", "soft_dtw", "linear_attention", "ctc", "transducer", "heat"]
VOCABULARY, WIDTH, STATE, BATCH, LENGTH, DELAY = 8, 32, 16, 16, 64, 2

Scan = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]


def plain_scan(u: Tensor, dt: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    h, outputs = u.new_zeros(len(u), *a.shape), []
    for u_t, dt_t, b_t, c_t in zip(*(x.unbind(1) for x in (u, dt, b, c)), strict=True):
        h = torch.exp(dt_t[..., None] * a) * h + (dt_t * u_t)[..., None] * b_t[:, None]
        outputs.append((h * c_t[:, None]).sum(-1))
    return torch.stack(outputs, 1)


class Mamba(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        inner = 2 * WIDTH
        self.embed, self.norm = nn.Embedding(VOCABULARY, WIDTH), nn.RMSNorm(WIDTH)
        self.widen = nn.Linear(WIDTH, 2 * inner)
        self.conv = nn.Conv1d(inner, inner, 2, padding=1, groups=inner)
        self.select = nn.Linear(inner, inner + 2 * STATE)
        self.log_decay = nn.Parameter(torch.linspace(-1, 1, STATE).repeat(inner, 1))
        self.narrow, self.head = nn.Linear(inner, WIDTH), nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Tensor, scan: Scan) -> Tensor:
        x = self.embed(tokens)
        u, gate = self.widen(self.norm(x)).chunk(2, -1)
        u = functional.silu(self.conv(u.mT)[..., :-1].mT)
        dt, b, c = self.select(u).split([u.shape[-1], STATE, STATE], -1)
        y = scan(u, functional.softplus(dt), -self.log_decay.exp(), b, c) + u
        logits: Tensor = self.head(x + self.narrow(y * functional.silu(gate)))
        return logits


def train(model: Mamba, scan: Scan, batches: Tensor) -> tuple[list[float], float]:
    """The loss at each step, and the seconds that all took."""
    optimizer, losses = torch.optim.Adam(model.parameters(), 0.01), []
    start = time.perf_counter()
    for tokens in batches:
        logits = model(tokens, scan)[:, DELAY:]
        loss = functional.cross_entropy(logits.mT, tokens[:, :-DELAY])
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    return losses, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    steps = parser.parse_args().steps
    scan = gs.load_ops(DEFINITIONS, skip=OTHER_OPS).torch.selective_scan
    torch.manual_seed(0)
    model, batches = Mamba(), torch.randint(VOCABULARY, (steps, BATCH, LENGTH))
    ours, our_seconds = train(copy.deepcopy(model), scan, batches)
    plain, plain_seconds = train(model, plain_scan, batches)
    print("step  compiled  plain loop")
    for step in [*range(0, steps - 1, 10), steps - 1]:
        print(f"{step:4}  {ours[step]:8.4f}  {plain[step]:10.4f}")
    print(f"time  {our_seconds:7.1f}s  {plain_seconds:9.1f}s")


if __name__ == "__main__":
    main()
