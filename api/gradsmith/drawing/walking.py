"""Reads a backward graph: its nodes, the nodes inside its loops, and the shapes along its edges."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from typing import Any

from gradsmith_runtime.launch.native import Shape
from gradsmith_runtime.tensors.node import Edges, GradNode, GradNodeAccumulation
from gradsmith_runtime.tensors.tensor import Tensor


class Graph:
    def __init__(self, outputs: Sequence[Tensor]) -> None:
        nodes = _reached(tuple(output._edge for output in outputs), (), into_loops=False)
        self.leaves = [node for node in nodes if isinstance(node, GradNodeAccumulation)]
        # Oldest first, so no edge leads forward in this list.
        self.ops = [node for node in nodes if not isinstance(node, GradNodeAccumulation)]
        self.inner_nodes = {
            node: _reached(node.routes(), {edge[0] for edge in node.edges if edge}, into_loops=True)
            for node in self.ops
            if node.has_steps
        }
        # A node keeps the shapes of its inputs, so those of its outputs are known downstream.
        self._shapes = {output._edge: output.shape for output in outputs}
        for node in self.with_inner_nodes(self.ops):
            self._shapes.update(zip(node.edges, _input_shapes(node), strict=False))

    def with_inner_nodes(self, nodes: Sequence[GradNode]) -> list[GradNode]:
        return [*nodes, *(inner for node in nodes for inner in self.inner_nodes.get(node, ()))]

    def output_shapes(self, node: GradNode) -> list[Shape]:
        """Of the outputs that the graph uses."""
        if isinstance(node, GradNodeAccumulation) and (leaf := node.variable) is not None:
            return [leaf.shape]
        outputs = ((node, output) for output in range(node.output_count))
        return [self._shapes[edge] for edge in outputs if edge in self._shapes]


def _reached(roots: Edges, boundary: Container[GradNode], into_loops: bool) -> list[GradNode]:
    seen: set[GradNode] = set()
    stack = [roots]
    while stack:
        for edge in stack.pop():
            if edge and (node := edge[0]) not in seen and node not in boundary:
                seen.add(node)
                stack.append(node.routes() if into_loops else node.edges)
    return sorted(seen, key=lambda node: -node.order)


def _input_shapes(node: GradNode) -> Iterator[Any]:
    """One for each edge. A formula's node has `shapes`, and that of a backward entry `inputs`."""
    yield from getattr(node, "shapes", ())
    for meta in getattr(node, "inputs", ()):
        yield from (item and item[0] for item in (meta if isinstance(meta, list) else [meta]))
