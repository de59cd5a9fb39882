"""What planning a formula asks of the machine that will run it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from .ir import Expr


@dataclass(frozen=True)
class Target:
    # What a kernel computes for a node whose operands are lowered already.
    lower: Callable[[Expr], Expr]
    # About how many cycles the nodes take, without their operands.
    cost_of: Callable[[Iterable[Expr]], int]
