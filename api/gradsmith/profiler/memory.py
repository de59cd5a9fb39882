"""The bytes held in tensor wrappers over time, and the nodes that held them at the peak."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .recorder import Holding


class Holder(NamedTuple):
    """The nodes of one class."""

    name: str
    nodes: int
    nbytes: int


@dataclass(frozen=True)
class WrapperMemory:
    """A buffer counts once, however many wrappers hold it or views of it."""

    samples: list[tuple[int, int]]  # each change: its time in nanoseconds, and the new total
    at_peak: list[Holder]  # largest first; a shared buffer goes to the oldest node that holds it

    @property
    def peak(self) -> int:
        return max(total for _, total in self.samples)


def wrapper_memory(holdings: Sequence[Holding], started: int, origin: int) -> WrapperMemory:
    claims: dict[int, tuple[int, int]] = {}
    users: Counter[int] = Counter()
    totals = {started - origin: 0}
    total = peak = peak_end = 0
    latest = started
    for count, (time, claim, held) in enumerate(holdings, 1):
        if held:
            buffer, size = claims[claim] = held[2:]
            users[buffer] += 1
            change = size if users[buffer] == 1 else 0
        else:
            buffer, size = claims.pop(claim)
            users[buffer] -= 1
            change = -size if users[buffer] == 0 else 0
        if change:
            total += change
            latest = max(latest, time)  # threads may append a little out of order
            totals[latest - origin] = total
        if total > peak:
            peak, peak_end = total, count
    return WrapperMemory(list(totals.items()), _holders(holdings[:peak_end]))


def _holders(holdings: Sequence[Holding]) -> list[Holder]:
    claims = {claim: held for _, claim, held in holdings}
    sizes: Counter[str] = Counter()
    nodes: defaultdict[str, set[int]] = defaultdict(set)
    counted: set[int] = set()
    for name, order, buffer, size in filter(None, claims.values()):
        nodes[name].add(order)
        sizes[name] += 0 if buffer in counted else size
        counted.add(buffer)
    return [Holder(name, len(nodes[name]), size) for name, size in sizes.most_common()]
