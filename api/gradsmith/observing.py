"""What ops and the engine call while `watchers` is not empty.

A Python call costs a tenth of what recording may add to an op, so the usual cases are written out.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from gradsmith_runtime.launch.native import Shape, bytes_moved
from gradsmith_runtime.tensors.node import Edges, Gradients, GradNode
from gradsmith_runtime.tensors.tensor import Tensor
from gradsmith_runtime.tensors.watching import observer

from .anomaly import Backward, check_op, dense_tensors, is_detecting, on_behalf_of, run_checked
from .profiler import recorder
from .profiler.recorder import BACKWARD, GRAD_NODE, OPERATOR, Range, Recorder, clock

Values = Sequence[Any]
NodeRunner = Callable[[GradNode, Backward, Values, Edges], Gradients]


def observe(op: str, started: int, inputs: Values, outputs: Values) -> None:
    """Ends an op that has a kernel or a grad node."""
    if (active := recorder.active) is not None:
        ended = clock()
        moved = bytes_moved(inputs, outputs)
        if len(outputs) == 1 and type(outputs[0]) is Tensor:
            edge = outputs[0]._edge
        else:
            edge = next(filter(None, [tensor._edge for tensor in dense_tensors(outputs)]), None)
        shapes = _shapes(inputs) if active.record_shapes else None
        order = edge[0].order if edge else 0
        active.spans.extend((OPERATOR, op, started, ended, active.thread.id, moved, order, shapes))
        if active.profile_memory and edge:
            active.claim_wrappers(edge[0], ended)
        active.room -= 1
        if active.room <= 0:
            active.stop()
    if is_detecting():
        check_op(op, inputs, outputs)


def observe_composition(op: str, started: int, inputs: Values, outputs: Values) -> None:
    """Ends an op whose nodes and checks are those of the ops that it called."""
    if (active := recorder.active) is not None:
        _add(active, OPERATOR, op, started, bytes_moved(inputs, outputs), 0, inputs)


def observe_edit(op: str, started: int, inputs: Values, targets: Values) -> None:
    """Ends the in-place form of an op."""
    if (active := recorder.active) is not None:
        _add(active, OPERATOR, op, started, bytes_moved((), (inputs, targets)), 0, inputs)


def node_runner() -> NodeRunner | None:
    """How to run each node of this backward pass, unless nothing watches it."""
    checked, active = is_detecting(), recorder.active
    if active is None:
        return run_checked if checked else None
    add, thread, has_shapes = active.spans.extend, active.thread.id, active.record_shapes

    def run(node: GradNode, backward: Backward, grads: Values, wanted: Edges) -> Gradients:
        started = clock()
        results: Values = (
            run_checked(node, backward, grads, wanted) if checked else backward(grads, wanted)
        )
        if active.ended:
            return results
        ended, moved = clock(), bytes_moved(grads, results, node, node.wrapper_slots)
        shapes = _shapes(grads) if has_shapes else None
        add((GRAD_NODE, type(node).__name__, started, ended, thread, moved, node.order, shapes))
        active.room -= 1
        if active.room <= 0:
            active.stop()
        return results

    return run


def open_node(node: GradNode, grads: Values) -> tuple[Edges, Gradients]:
    started = clock()
    opened = node.open(grads)
    if (active := recorder.active) is not None:
        _add(active, GRAD_NODE, node.name(), started, 0, node.order, grads)
    return opened


def _add(
    active: Recorder, kind: str, name: str, started: int, moved: int, order: int, inputs: Values
) -> None:
    ended, shapes = clock(), _shapes(inputs) if active.record_shapes else None
    active.spans.extend((kind, name, started, ended, active.thread.id, moved, order, shapes))
    active.count_event()


def _shapes(values: Values) -> tuple[Shape, ...]:
    return tuple([tensor._data.shape for tensor in dense_tensors(values)])


vars(observer).update(
    op=observe,
    composition=observe_composition,
    edit=observe_edit,
    is_detecting=is_detecting,
    on_behalf_of=on_behalf_of,
    node_runner=node_runner,
    open_node=open_node,
    begin_backward=lambda: Range(BACKWARD, "backward").begin(),
)
