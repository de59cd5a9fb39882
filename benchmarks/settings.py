"""Who takes part in a run, and on what terms."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

GRADSMITH = "gradsmith"
EAGER = "eager"
COMPILE = "compile"
JAX = "jax"

TEN_TIMES = "10x table"  # gradsmith again, as a peer of itself
TITLES = {GRADSMITH: "gradsmith", EAGER: "PyTorch eager", COMPILE: "torch.compile", JAX: "jax.jit"}
TITLES[TEN_TIMES] = "gradsmith with ten times the table"
BY_ROWS = "by rows"
TITLES[BY_ROWS] = "gradsmith with a backward pass for each output"
TEN_TIMES_STEPS = "10x steps"
TITLES[TEN_TIMES_STEPS] = "gradsmith with ten times the steps"
COPY = "copy"
TITLES[COPY] = "a plain copy"
CUSTOM_OP = "custom_op"
TITLES[CUSTOM_OP] = "torch.library.custom_op"
HANDWRITTEN = "hand"
TITLES[HANDWRITTEN] = "PyTorch's hand-written kernel"
BASELINE = "baseline"
TITLES[BASELINE] = "another checkout of gradsmith"
PEER_PACKAGES = {EAGER: "torch", COMPILE: "torch", JAX: "jax"}

Shape = tuple[int, int]


@dataclass(frozen=True)
class Settings:
    threads: int
    peers: tuple[str, ...]
    ops: tuple[str, ...]
    indexed_ops: tuple[str, ...]
    shapes: tuple[Shape, ...]
    seconds: float
    more_ops: tuple[str, ...] = ()
    chart: Path | None = None
    baseline: Path | None = None  # a checkout that stands in for all the peers

    @property
    def rounds(self) -> int:
        """How often each framework takes its turn. Two builds differ little, so they need more."""
        return 15 if self.baseline else 3

    def frameworks(self, *peers: str) -> tuple[str, ...]:
        """gradsmith, then those of a suite's peers that were asked for."""
        return GRADSMITH, *(peer for peer in peers if peer in self.peers)


class BenchmarkError(Exception):
    """The run cannot give figures worth trusting."""
