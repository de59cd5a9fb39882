"""Boxes and their labels, in Graphviz's language."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from gradsmith_runtime.tensors.node import GradNode, GradNodeAccumulation
from gradsmith_runtime.tensors.sharing import owner_of
from gradsmith_runtime.tensors.tensor import Tensor

from ..text import byte_size, counted, on_one_line
from .folding import Box
from .walking import Graph

_DEFAULTS = (
    "ranksep=0.3",
    'node [shape=box, style="filled,rounded", margin="0.15,0.09"]',
    'node [fontname="Helvetica", fontsize=11]',
)
_MOST_LINES = 5
_LEAF, _OUTPUT, _HOLDING, _EMPTY, _CLEARED = "#d7e9fb", "#d6f0d6", "#ffe9c2", "#ffffff", "#e6e6e6"
# Graphviz reads escapes and entities even in a plain label.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def write_dot(
    graph: Graph, boxes: Sequence[Box], outputs: Sequence[Tensor], names: Mapping[object, str]
) -> str:
    """`names` has a leaf's name under its node, and an output's under the tensor."""
    ids = {node: f"n{number}" for number, box in enumerate(boxes) for node in box.nodes}
    lines = list(_DEFAULTS)
    arrows = []
    for number, output in enumerate(outputs):
        label = [names.get(output) or output.name or "output", f"{list(output.shape)}"]
        lines.append(f"out{number} [{_look(label, _OUTPUT)}]")
        arrows += [f"out{number} -> {ids[output._edge[0]]}"] if output._edge else []
    for box in boxes:
        name = ids[box.nodes[0]]
        is_folded = len(box.nodes) > 1 or box.nodes[0].has_steps
        look = _look(*_describe(graph, box, names))
        lines.append(f"{name} [{look}{', shape=box3d, style=filled' if is_folded else ''}]")
        targets = (ids[edge[0]] for node in box.nodes for edge in node.edges if edge)
        arrows += [f"{name} -> {target}" for target in dict.fromkeys(targets) if target != name]
    body = "".join(f"  {line}\n" for line in lines + arrows)
    return f"digraph backward {{\n{body}}}\n"


def _look(label: Sequence[str], colour: str) -> str:
    text = "\\n".join(on_one_line(str(line)).translate(_ESCAPES) for line in label)
    return f'label="{text}", fillcolor="{colour}"'


def _describe(graph: Graph, box: Box, names: Mapping[object, str]) -> tuple[list[str], str]:
    first = box.nodes[0]
    if isinstance(first, GradNodeAccumulation):
        title = first.name() if len(box.nodes) == 1 else f"{len(box.nodes):,} leaves"
        return [title, *_few([_leaf(graph, leaf, names) for leaf in box.nodes])], _LEAF
    nodes = graph.with_inner_nodes(box.nodes)
    if len(box.nodes) > 1:
        title = counted(len(nodes), "node")
        if box.repeats:
            period = counted(len(box.nodes) // box.repeats, "node")
            title = f"{counted(box.repeats, 'more run')} of the {period} below"
        label = [title, *_kinds(nodes)]
    else:
        label = [first.name(), *_few([f"{list(shape)}" for shape in graph.output_shapes(first)])]
        if (trips := getattr(first, "trips", None)) is not None:
            label += [counted(trips, "trip"), *_kinds(nodes[1:])]
    held, colour = _held(nodes)
    return label + held, colour


def _leaf(graph: Graph, node: GradNode, names: Mapping[object, str]) -> str:
    leaf = node.variable if isinstance(node, GradNodeAccumulation) else None
    name = names.get(node) or (None if leaf is None else leaf.name)
    shapes = [f"{list(shape)}" for shape in graph.output_shapes(node)]
    return " ".join([str(name), *shapes] if name else shapes)


def _kinds(nodes: Sequence[GradNode]) -> list[str]:
    counts = Counter(node.name() for node in nodes).most_common()
    return _few([f"{count:,} x {name}" for name, count in counts])


def _held(nodes: Sequence[GradNode]) -> tuple[list[str], str]:
    cleared = sum(node.is_tensor_wrappers_cleared for node in nodes)
    if cleared == len(nodes):
        return ["cleared"], _CLEARED
    wrappers = [wrapper for node in nodes for wrapper in node.data_wrappers()]
    if len(nodes) == 1:
        lines = _few([f"wraps {each.name}: {byte_size(each.nbytes)}" for each in wrappers])
    else:
        owners = [owner_of(each.data) for each in wrappers if each.data is not None]
        total = sum({id(owner): owner.nbytes for owner in owners}.values())
        lines = [f"wraps {byte_size(total)}"] if wrappers else []
        lines += [f"{cleared:,} cleared"] if cleared else []
    return lines, _HOLDING if wrappers else _EMPTY


def _few(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_LINES:
        return lines
    return [*lines[: _MOST_LINES - 1], f"and {len(lines) - _MOST_LINES + 1:,} more"]
