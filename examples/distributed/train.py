"""Trains a PyTorch model that has a gradsmith op, on two processes and on one, and compares."""

import os
import sys
import tempfile
from pathlib import Path

import torch
from torch import Tensor, distributed, nn
from torch.multiprocessing.spawn import spawn

import gradsmith as gs

snake = gs.load_ops(Path(__file__).with_name("ops.yaml")).torch.snake

PROCESSES, STEPS, BATCH, WIDTH = 2, 150, 64, 32


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(1, WIDTH), nn.Linear(WIDTH, 1)
        self.alpha = nn.Parameter(torch.linspace(0.5, 3, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.last(snake(self.first(x), self.alpha))
        return out


def new_network() -> Network:
    torch.manual_seed(0)
    return Network().double()


def loss_of(model: nn.Module, x: Tensor) -> Tensor:
    return nn.functional.mse_loss(model(x), torch.sin(3 * x))


def train(model: nn.Module, rank: int = 0, processes: int = 1) -> None:
    """Every process draws the same batches, and takes its own part of each."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    generator = torch.Generator().manual_seed(1)
    for _ in range(STEPS):
        batch = 4 * torch.rand(BATCH, 1, dtype=torch.float64, generator=generator) - 2
        optimizer.zero_grad()
        torch.autograd.backward(loss_of(model, batch.chunk(processes)[rank]))
        optimizer.step()


def work(rank: int, folder: Path) -> None:
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    meeting_point = (folder / "store").as_uri()
    distributed.init_process_group("gloo", meeting_point, rank=rank, world_size=PROCESSES)
    network = new_network()
    train(nn.parallel.DistributedDataParallel(network), rank, PROCESSES)
    torch.save(network.state_dict(), folder / f"{rank}.pt")
    distributed.barrier()
    distributed.destroy_process_group()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        spawn(work, (Path(folder),), PROCESSES)  # type: ignore[no-untyped-call]
        trained = [torch.load(Path(folder, f"{rank}.pt")) for rank in range(PROCESSES)]
    alone, points = new_network(), torch.linspace(-2, 2, 200, dtype=torch.float64)[:, None]
    print(f"loss before: {loss_of(alone, points).item():.4f}")
    train(alone)
    print(f"loss after: {loss_of(alone, points).item():.4f}")
    gaps = [
        (w[name] - value).abs().max() for w in trained for name, value in alone.state_dict().items()
    ]
    print(f"largest difference from the weights of one process: {torch.stack(gaps).max():.1e}")


if __name__ == "__main__":
    main()
