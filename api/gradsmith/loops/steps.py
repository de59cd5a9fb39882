"""The nodes that a run of steps recorded: those newer than the order at which it began."""

from __future__ import annotations

from collections.abc import Sequence

from gradsmith_runtime.tensors.node import Edge, GradNode, GradNodeAccumulation


def is_outside(node: GradNode, start: int) -> bool:
    """Whether `node` is a leaf's, or older than the order `start`."""
    return node.order > start or type(node) is GradNodeAccumulation


def edges_leaving(exits: Sequence[Edge], start: int) -> dict[tuple[GradNode, int], None]:
    """Where the nodes behind `exits` hand gradients outside, as an ordered set."""
    leaving: dict[tuple[GradNode, int], None] = {}
    seen: set[GradNode] = set()
    stack: list[GradNode] = []
    edges = exits
    while True:
        for edge in edges:
            if edge is None or (node := edge[0]) in seen:
                continue
            if is_outside(node, start):
                leaving[edge] = None
            else:
                seen.add(node)
                stack.append(node)
        if not stack:
            return leaving
        edges = stack.pop().edges
