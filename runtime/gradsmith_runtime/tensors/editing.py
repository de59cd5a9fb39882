"""Views and in-place edits.

A recorded edit runs the op out of place and then moves its values to the target. The history of the
target's base gets a node that stands for the edited region. The base's views get theirs anew, each
when it is next used, so an edit costs what it changes, however many views there are.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import GradError
from ..launch.native import Array, next_order
from .grad_mode import is_grad_enabled, replay_journal
from .node import Edge, Edges, Gradients, GradNode
from .operands import require_fits
from .region_nodes import GradNodeRead, write_edge
from .regions import Index, Region, join
from .routing import needs_node
from .standard import ops
from .strides import Window, has_overlap, is_same_memory
from .tensor import Tensor, adopt, borrow
from .watching import observer, watchers


class _OutdatedView(Tensor):
    """A view whose base was edited since its history was last read. A read makes it a Tensor again.

    It is a class, and not a flag, so that no other tensor pays for a test.
    """

    __slots__ = ()

    @property
    def _edge(self) -> Edge:
        base = self._base
        assert base is not None
        if base._storage is not self._storage:
            raise GradError(
                "this view has lost its history: its base was edited, and then moved to other "
                "memory by an in-place reshape. Copy the view before that."
            )
        edge = None
        if base._edge is not None:
            node = GradNodeRead(Region(window=Window.of(self._data, base._data)), base)
            # As if made at the edit, and so outside any loop that has begun since.
            node.order = base._edge[0].order - 1
            edge = (node, 0)
        self._edge = edge
        if edge and self._keeper is not None:
            self.retain_grad()
        return edge

    @_edge.setter
    def _edge(self, edge: Edge) -> None:
        _EDGE_SLOT.__set__(self, edge)
        self.__class__ = Tensor  # type: ignore[assignment]
        _list_view(self)


_EDGE_SLOT = vars(Tensor)["_edge"]


class _OutdatedHistory(GradNode):
    """The history of a tensor whose values came to depend on others through a detached alias."""

    __slots__ = ()

    def backward(self, grads: Sequence[Any], wanted: Edges) -> Gradients:
        raise GradError(
            "a tensor was edited through its detach() with a value that requires a gradient, so "
            "its history no longer gives its values. Edit the tensor itself, or do it under "
            "no_grad() to keep the old history."
        )


def view_of(source: Tensor, array: Array) -> Tensor:
    """A tensor for `array`, which lies in the memory of `source`."""
    view = adopt(array)
    view._storage = source._storage
    # Under no_grad a view leaves its source's history behind, as detach does.
    if (source._edge is None or is_grad_enabled()) and array.dtype == source._data.dtype:
        view._base = source if source._base is None else source._base
        _list_view(view)
    else:
        view._note_source(source, is_detached=False)
    return view


def _list_view(view: Tensor) -> None:
    storage = view._storage
    if storage.views is None:
        storage.views = []
    elif len(storage.views) >= storage.prune_at:
        storage.views = [alive for alive in storage.views if alive() is not None]
        storage.prune_at = 2 * len(storage.views) + 16
    storage.views.append(weakref.ref(view))


def edit_targets(op: str, *values: Any) -> list[Tensor]:
    """The tensors among `values`, after checking that each may be edited."""
    targets: list[Tensor] = []
    for value in values:
        if isinstance(value, Tensor):
            _check_editable(op, value)
            if (journal := replay_journal.get()) is not None:
                journal.before_edit(value)
            targets.append(value)
        elif isinstance(value, list | tuple):
            targets += edit_targets(op, *value)
        elif value is not None:
            raise TypeError(f"{op} edits a Tensor in place, not {type(value).__name__}")
    return targets


def _check_editable(op: str, target: Tensor) -> None:
    flags = target._data.flags
    if not flags.writeable:
        raise ValueError(f"{op}: the tensor is read-only, as a broadcast view is; edit a copy")
    base = target if target._base is None else target._base
    if (base is not target and has_overlap(base._data)) or (
        not flags.forc and has_overlap(target._data)
    ):
        raise ValueError(
            f"{op}: several elements of the tensor share memory, as after expand or as_strided, so "
            "an edit of one would change the others; edit a copy"
        )
    if base._edge is not None and is_grad_enabled() and base.is_leaf:
        what = "a leaf" if base is target else "a view of a leaf"
        raise GradError(f"{op} would edit {what} that requires a gradient; do it under no_grad()")
    if is_grad_enabled() and hasattr(base, "_source"):
        _check_source(op, base, None)


def _check_source(op: str, base: Tensor, edge: Edge) -> None:
    """Before an edit with the history `edge`, refuses or outdates the one that `base` left."""
    reference, is_detached = getattr(base, "_source", None) or (None, False)
    source = reference() if reference else None
    if source is None or source._edge is None or source._storage is not base._storage:
        return
    if not is_detached and (edge or not source.is_leaf):
        raise GradError(
            f"{op} would edit a view that was made under no_grad(), which the history of its base "
            "would miss. Make the view and edit it both with recording on, or both under no_grad()."
        )
    if edge and not source.is_leaf:
        node = _OutdatedHistory()
        node.connect((source._edge, edge))
        _move_history(source, (node, 0))


def records(*tensors: Tensor | None) -> bool:
    """Whether an op on these tensors gets a node."""
    return is_grad_enabled() and needs_node(*tensors)


def may_overwrite(*tensors: Tensor | None) -> bool:
    """Whether an edit can skip the out-of-place op, which a node or an anomaly check needs."""
    return not (records(*tensors) or (watchers and observer.is_detecting()))


def mark_edited(targets: Sequence[Tensor]) -> None:
    for target in targets:
        target._storage.version += 1


def edit_directly(targets: Sequence[Tensor], into: Callable[..., Any], *arguments: Any) -> Any:
    """Runs a kernel's `into` on the targets. Returns its results, or None if it has declined."""
    try:
        results = into(*arguments)
        if results is not None:
            mark_edited(targets)
    except (MemoryError, OverflowError, TypeError, ValueError):  # refused before it wrote
        raise
    except BaseException:
        mark_edited(targets)  # Ctrl-C lets the kernel finish, and is raised as it returns
        raise
    return results


def before_edit(value: Any, targets: Sequence[Tensor]) -> Any:
    """`value`, in a form that wrappers copy if the edit is about to overwrite it."""
    if isinstance(value, list | tuple):
        return [before_edit(item, targets) for item in value]
    if not isinstance(value, Tensor) or all(value._storage is not t._storage for t in targets):
        return value
    alias = borrow(value._data)
    alias._edge = value._edge
    return alias


def assign(op: str, target: Any, result: Any) -> None:
    """Gives `target` the values and the history of `result`. Both may be lists, or None."""
    if target is None or result is None:
        return
    if not isinstance(target, Tensor):
        for one_target, one_result in zip(target, result, strict=True):
            assign(op, one_target, one_result)
        return
    if result.shape != target.shape:
        raise ValueError(
            f"{op}: a result of shape {result.shape} does not fit a target of shape {target.shape}"
        )
    if result.dtype != target.dtype:
        if not np.can_cast(result.dtype, target.dtype, "same_kind"):
            raise TypeError(f"{op}: a {result.dtype} result does not fit a {target.dtype} target")
        require_fits(op, "the result", result._data, target.dtype)
        result = ops.astype(result, target.dtype)
    if target._base is not None:
        overwrite(op, target, (), (), result)
        return
    is_recorded = records(target, result)
    _write(op, target, target._data, ..., result._data, result._edge if is_recorded else None)
    if is_recorded and result._edge is None:
        _move_history(target, None)


def overwrite(op: str, target: Tensor, key: Index, indices: Sequence[Array], value: Tensor) -> None:
    """`target[key] = value`, for a target that may be edited."""
    base = target if target._base is None else target._base
    where = join(key, indices)
    # `x[key] += y` ends by assigning the edited view to itself.
    is_its_view = type(value) is _OutdatedView and value._base is base and not indices
    if is_its_view and is_same_memory(target._data[where], value._data):
        return
    if target.dtype.kind != "f" or not records(base, value):
        _write(op, base, target._data, where, value._data, None)
        return
    region = Region(key, indices, None if base is target else Window.of(target._data, base._data))
    if value.dtype != target.dtype:
        value = ops.astype(value, target.dtype)
    edge = write_edge(base, region, value)
    is_shared = indices and np.may_share_memory(target._data, value._data)
    values = value._data.copy() if is_shared else value._data
    _write(op, base, target._data, region.key, values, edge)


def _write(op: str, base: Tensor, data: Array, key: Any, values: Array, edge: Edge) -> None:
    """Writes to the memory of `base`, whose history becomes `edge` unless that is None."""
    if edge and hasattr(base, "_source"):
        _check_source(op, base, edge)
    # Python raises Ctrl-C at a call, so none comes between the write and the `try`.
    data[key] = values
    base._storage.version += 1
    if edge:
        try:
            _move_history(base, edge)
        except BaseException:
            _move_history(base, edge)
            raise


def reassign_view(target: Tensor, result: Tensor) -> None:
    """The in-place form of a view op: `target` becomes the view."""
    if result.shape != target.shape and target._edge and target.is_leaf:
        raise GradError("a leaf that requires a gradient cannot change its shape in place")
    if not np.may_share_memory(target._data, result._data):
        target._storage, target._base = result._storage, None
        recorded = is_grad_enabled()
    else:
        recorded = records(target)
    target._data = result._data
    if recorded or not target.is_leaf:
        _set_edge(target, result._edge)


def _stop_retaining(tensor: Tensor) -> bool:
    """Undoes `retain_grad`, and returns whether it was on."""
    edge = tensor._edge
    hooks = edge[0].hooks.get(edge[1]) if edge and edge[0].hooks else None
    if hooks is None or hooks.keeper is None or hooks.keeper is not tensor._keeper:
        return False
    hooks.keeper = None
    return True


def _set_edge(tensor: Tensor, edge: Edge) -> None:
    """Moves `retain_grad` along with the history."""
    retains = edge and _stop_retaining(tensor)
    tensor._edge = edge
    if retains:
        tensor.retain_grad()


def _move_history(base: Tensor, edge: Edge) -> None:
    _set_edge(base, edge)
    next_order()  # kept free for the nodes of its views
    others = []
    for reference in base._storage.views or ():
        if (view := reference()) is None or view._base is None or type(view) is _OutdatedView:
            continue
        if view._base is base:
            _stop_retaining(view)
            view.__class__ = _OutdatedView
            _EDGE_SLOT.__delete__(view)
        else:
            others.append(reference)
    base._storage.views = others
