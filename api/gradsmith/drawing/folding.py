"""Groups a graph's nodes into few enough boxes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gradsmith_runtime.tensors.node import GradNode

from .walking import Graph

_LONGEST_PERIOD = 200
_FEWEST_FOLDED = 4


@dataclass(frozen=True, eq=False)
class Box:
    """Leaves, or nodes that were recorded one after another, so that boxes form no cycle."""

    nodes: Sequence[GradNode]
    repeats: int = 0  # how often they repeat the run of nodes just before them


def fold(graph: Graph, most: int | None) -> list[Box]:
    if most is None or len(graph.ops) + len(graph.leaves) <= most:
        return [Box([node]) for node in (*graph.ops, *graph.leaves)]
    runs = list(_fold_repeats(graph.ops))
    if len(runs) + len(graph.leaves) <= most:
        return runs + [Box([leaf]) for leaf in graph.leaves]
    boxes, size = runs, 1
    while len(boxes) + len(leaves := _leaf_boxes(graph, boxes)) > most and len(boxes) > 1:
        size = max(size + 1, size * 5 // 4, len(runs) // most)
        groups = (runs[start : start + size] for start in range(0, len(runs), size))
        boxes = [Box([node for box in group for node in box.nodes]) for group in groups]
    return boxes + leaves


def _fold_repeats(ops: Sequence[GradNode]) -> Iterator[Box]:
    """Of a run that repeats, as a Python loop or a stack of layers does, the first stays open."""
    kinds = [type(node) for node in ops]
    start = 0
    while start < len(ops):
        period, repeats = _longest_repeat(kinds, start)
        if period * repeats < _FEWEST_FOLDED:
            period, repeats = 1, 0
        yield from _fold_repeats(ops[start : start + period]) if period > 1 else [Box([ops[start]])]
        start += period
        if repeats:
            yield Box(ops[start : start + period * repeats], repeats)
            start += period * repeats


def _longest_repeat(kinds: list[type[GradNode]], start: int) -> tuple[int, int]:
    best = 1, 0
    for period in range(1, min(_LONGEST_PERIOD, (len(kinds) - start) // 2) + 1):
        if kinds[start + period] is kinds[start]:
            pattern, end = kinds[start : start + period], start + period
            while kinds[end : end + period] == pattern:
                end += period
            if end - start - period > best[0] * best[1]:
                best = period, (end - start) // period - 1
    return best


def _leaf_boxes(graph: Graph, boxes: Sequence[Box]) -> list[Box]:
    """Leaves that the same boxes use go together."""
    users: defaultdict[GradNode, set[Box]] = defaultdict(set)
    for box in boxes:
        for edge in (edge for node in box.nodes for edge in node.edges if edge):
            users[edge[0]].add(box)
    groups: defaultdict[frozenset[Box], list[GradNode]] = defaultdict(list)
    for leaf in graph.leaves:
        groups[frozenset(users[leaf])].append(leaf)
    return [Box(leaves) for leaves in groups.values()]
