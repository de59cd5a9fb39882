"""`draw_graph`, and the picture that it returns."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gradsmith_runtime.tensors.attributes import as_int
from gradsmith_runtime.tensors.tensor import Tensor

from .dot import write_dot
from .folding import fold
from .walking import Graph

_SOURCES, _RENDERED = (".dot", ".gv"), (".svg", ".png", ".pdf")


class GraphPicture(str):
    """Text in Graphviz's DOT language, which a notebook shows as a picture."""

    __slots__ = ()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes .dot or .gv; or, where Graphviz is installed, .svg, .png or .pdf."""
        suffix = Path(path).suffix.lower()
        if suffix not in _SOURCES + _RENDERED:
            endings = ", ".join(_SOURCES + _RENDERED)
            raise ValueError(f"draw_graph: {os.fspath(path)!r} must end in one of {endings}")
        Path(path).write_bytes(self.encode() if suffix in _SOURCES else self._render(suffix[1:]))

    def _render(self, kind: str) -> bytes:
        import subprocess

        if not (program := shutil.which("dot")):
            raise FileNotFoundError(
                f"draw_graph: {kind.upper()} needs Graphviz, whose program `dot` is not on the "
                "PATH. Install it, or save a .dot file."
            )
        done = subprocess.run([program, f"-T{kind}"], input=self.encode(), capture_output=True)
        if done.returncode:
            raise RuntimeError(f"draw_graph: dot failed: {done.stderr.decode(errors='replace')}")
        return done.stdout

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        drawn = {"image/svg+xml": self._render("svg").decode()} if shutil.which("dot") else {}
        return {**drawn, "text/plain": str(self)}


def draw_graph(
    tensor: Tensor | Sequence[Tensor],
    path: str | os.PathLike[str] | None = None,
    *,
    names: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]] = (),
    max_nodes: int | None = 50,
) -> GraphPicture:
    """The backward graph of one tensor or several, as DOT. With `path`, it is saved there too.

    `names` labels leaves and outputs, as `model.named_parameters()` does. A graph of more than
    `max_nodes` is folded into that many boxes or fewer; a loop is always one box.
    """
    outputs = list(tensor) if isinstance(tensor, list | tuple) else [tensor]
    named = dict(names)
    for value in (*outputs, *named.values()):
        if not isinstance(value, Tensor):
            raise TypeError(f"draw_graph: expected a Tensor, not {type(value).__name__}")
    tensors = [output for output in outputs if isinstance(output, Tensor)]
    if not any(output.requires_grad for output in tensors):
        raise ValueError("draw_graph: there is no graph, since no tensor requires a gradient")
    if max_nodes is not None and as_int("draw_graph", "max_nodes", max_nodes) < 2:
        raise ValueError(f"draw_graph: max_nodes must be at least 2, or None, not {max_nodes}")
    labels: dict[object, str] = {
        key: name for name, value in named.items() for key in (value, value._keeper)
    }
    graph = Graph(tensors)
    picture = GraphPicture(write_dot(graph, fold(graph, max_nodes), tensors, labels))
    if path is not None:
        picture.save(path)
    return picture
