"""detect_anomaly: stop at the first NaN or infinity, and say which line made it."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np

from gradsmith_runtime.errors import GradError
from gradsmith_runtime.launch.settings import Setting
from gradsmith_runtime.tensors.node import Edges, Gradients, GradNode
from gradsmith_runtime.tensors.regions import RegionGradient, Total
from gradsmith_runtime.tensors.selected_rows import SelectedRows
from gradsmith_runtime.tensors.tensor import Tensor
from gradsmith_runtime.tensors.watching import watchers

_LIBRARY_PACKAGES = ("gradsmith", "gradsmith_runtime", "gradsmith_standard")
_UNKNOWN_SITE = "  (a line that ran outside detect_anomaly; run the forward pass inside it too)"
_PROBLEMS = {1: "an infinity", 2: "NaN"}  # by severity

Backward = Callable[[Sequence[Any], Edges], Gradients]


@dataclass
class _Detection:
    running: GradNode | None = None
    # The ops inside a backward may make NaN in a branch that is masked later. This message is
    # raised only if the NaN reaches the gradient of one of the user's ops.
    suspect: str | None = None


class _InnerSite(str):
    """The site of a node that another node's backward recorded."""

    __slots__ = ()


_detection: Setting[_Detection | None] = Setting("gradsmith_anomaly", None)
# True inside detect_anomaly.
is_detecting: Callable[[], object] = _detection.get


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raises GradError where an op or a node first makes a NaN or an infinity. It is slow."""
    token = _detection.set(_Detection())
    watchers.append(token)
    try:
        yield
    finally:
        watchers.remove(token)
        _detection.reset(token)


def _users_line() -> str:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in _LIBRARY_PACKAGES and "__gradsmith_generated__" not in frame.f_globals:
            path, line = frame.f_code.co_filename, frame.f_lineno
            text = linecache.getline(path, line).strip()
            return f'  File "{path}", line {line}, in {frame.f_code.co_name}\n    {text}'.rstrip()
        frame = frame.f_back
    return _UNKNOWN_SITE


def dense_tensors(values: Sequence[Any]) -> list[Tensor]:
    """The tensors in an op's inputs or outputs, or that hold the values of gradients."""
    tensors = []
    for value in values:
        if isinstance(value, Tensor):
            tensors.append(value)
        elif isinstance(value, SelectedRows | RegionGradient | Total):
            tensors.append(value.value)
        elif isinstance(value, list | tuple):
            tensors += dense_tensors(value)
    return tensors


def _severity(values: Sequence[Any]) -> int:
    """0 for finite values, 1 with an infinity, 2 with a NaN."""
    unusual = [x._data for x in dense_tensors(values) if not np.isfinite(x._data).all()]
    return 2 if any(np.isnan(data).any() for data in unusual) else int(bool(unusual))


def check_op(op: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    detection = _detection.get()
    assert detection is not None
    node = next((tensor._edge[0] for tensor in dense_tensors(outputs) if tensor._edge), None)
    if detection.running is not None:
        if node is not None:
            node.site = _InnerSite(_site_of(detection.running))
        return
    site = _users_line()
    if node is not None:
        node.site = site
    # Values that came in, such as the -inf of a mask, were not made here.
    operands, made = dense_tensors(inputs), _severity(outputs)
    if operands and made > _severity(operands):
        culprit = f"{op} ({node.name()})" if node else op
        raise GradError(f"{culprit} made {_PROBLEMS[made]} in the forward pass, at\n{site}")


def _site_of(node: GradNode) -> str:
    return getattr(node, "site", None) or _UNKNOWN_SITE


def on_behalf_of(node: GradNode, work: Callable[..., Any], *arguments: Any) -> Any:
    """Runs `work`, whose ops count as part of the node's backward."""
    detection = _detection.get()
    if detection is None:
        return work(*arguments)
    outer, detection.running = detection.running, node
    try:
        return work(*arguments)
    finally:
        detection.running = outer


def run_checked(
    node: GradNode, backward: Backward, grads: Sequence[Any], wanted: Edges
) -> Gradients:
    results: Gradients = on_behalf_of(node, backward, grads, wanted)
    detection = _detection.get()
    assert detection is not None
    is_inner = isinstance(_site_of(node), _InnerSite)
    for index, (edge, result) in enumerate(zip(wanted, results, strict=False)):
        if edge is None or not (made := _severity([result])):
            continue
        if not (is_inner and detection.suspect and _severity(grads)):
            detection.suspect = (
                f"{node.name()} made {_PROBLEMS[made]} in the gradient of its input {index}. "
                f"The op was called at\n{_site_of(node)}"
            )
        if not isinstance(_site_of(edge[0]), _InnerSite):
            raise GradError(detection.suspect)
    return results
