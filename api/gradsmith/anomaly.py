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
from gradsmith_runtime.tensors.tensor import Tensor
from gradsmith_runtime.tensors.watching import watchers

_OWN_PACKAGES = ("gradsmith", "gradsmith_runtime", "gradsmith_standard")
_UNKNOWN_SITE = "  (a line that ran outside detect_anomaly; run the forward pass inside it too)"


@dataclass
class _Detection:
    running: GradNode | None = None
    # The steps of a derivative may hold NaN in a branch that is masked later. It counts only if
    # it gets out, and then this is the report.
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
        if package not in _OWN_PACKAGES and "__gradsmith_generated__" not in frame.f_globals:
            path, line = frame.f_code.co_filename, frame.f_lineno
            text = linecache.getline(path, line).strip()
            return f'  File "{path}", line {line}, in {frame.f_code.co_name}\n    {text}'.rstrip()
        frame = frame.f_back
    return _UNKNOWN_SITE


def _tensors(values: Sequence[Any]) -> list[Any]:
    nested = (value if isinstance(value, list) else [value] for value in values)
    return [tensor for tensors in nested for tensor in tensors if tensor is not None]


def _severity(tensors: Sequence[Any]) -> int:
    """0 for finite values, 1 with an infinity, 2 with a NaN."""
    arrays = [(x if isinstance(x, Tensor) else x.value)._data for x in tensors]
    unusual = [data for data in arrays if not np.isfinite(data).all()]
    return 2 if any(np.isnan(data).any() for data in unusual) else int(bool(unusual))


def _describe(severity: int) -> str:
    return "NaN" if severity == 2 else "an infinity"


def check_op(op: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    detection = _detection.get()
    assert detection is not None
    results = _tensors(outputs)
    node = next((tensor._edge[0] for tensor in results if tensor._edge), None)
    if detection.running is not None:
        if node is not None:
            node.site = _InnerSite(_site_of(detection.running))
        return
    site = _users_line()
    if node is not None:
        node.site = site
    # Values that came in, such as the -inf of a mask, were not made here.
    operands, made = _tensors(inputs), _severity(results)
    if operands and made > _severity(operands):
        culprit = f"{op} ({node.name()})" if node else op
        raise GradError(f"{culprit} made {_describe(made)} in the forward pass, at\n{site}")


def _site_of(node: GradNode) -> str:
    return getattr(node, "site", None) or _UNKNOWN_SITE


def on_behalf_of(node: GradNode, work: Callable[..., Any], *arguments: Any) -> Any:
    """Runs `work`, whose ops count as inner steps of the node's backward."""
    detection = _detection.get()
    if detection is None:
        return work(*arguments)
    outer, detection.running = detection.running, node
    try:
        return work(*arguments)
    finally:
        detection.running = outer


def run_checked(
    node: GradNode,
    step: Callable[[Sequence[Any], Edges], Gradients],
    grads: Sequence[Any],
    wanted: Edges,
) -> Gradients:
    results: Gradients = on_behalf_of(node, step, grads, wanted)
    detection = _detection.get()
    assert detection is not None
    is_inner = isinstance(_site_of(node), _InnerSite)
    for index, (edge, result) in enumerate(zip(wanted, results, strict=False)):
        if edge is None or result is None or not (made := _severity([result])):
            continue
        if not (is_inner and detection.suspect and _severity(_tensors(grads))):
            detection.suspect = (
                f"{node.name()} made {_describe(made)} in the gradient of its input {index}. "
                f"The op was called at\n{_site_of(node)}"
            )
        if not isinstance(_site_of(edge[0]), _InnerSite):
            raise GradError(detection.suspect)
    return results
