"""Views and in-place edits.

A recorded edit runs the op out of place and then moves its values and its history to the target.
The target's base and that base's other views get new histories too, so all stay right.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from .errors import GradError
from .grad_mode import enable_grad, is_grad_enabled
from .native import Array
from .node import Edge
from .routing import needs_node
from .standard import ops
from .tensor import Tensor, adopt, borrow


def view_of(source: Tensor, array: Array) -> Tensor:
    """A tensor for `array`, which lies in the memory of `source`."""
    view = adopt(array)
    view._storage = storage = source._storage
    # Under no_grad a view leaves its source's history behind, as detach does.
    if (source._edge is None or is_grad_enabled()) and array.dtype == source._data.dtype:
        view._base = source if source._base is None else source._base
        if storage.views is None:
            storage.views = []
        elif len(storage.views) >= storage.prune_at:
            storage.views = [alive for alive in storage.views if alive() is not None]
            storage.prune_at = 2 * len(storage.views) + 16
        storage.views.append(weakref.ref(view))
    return view


def edit_targets(op: str, *values: Any) -> list[Tensor]:
    """The tensors among `values`, after checking that each may be edited."""
    targets: list[Tensor] = []
    for value in values:
        if isinstance(value, Tensor):
            _check_editable(op, value)
            targets.append(value)
        elif isinstance(value, list | tuple):
            targets += edit_targets(op, *value)
        elif value is not None:
            raise TypeError(f"{op} edits a Tensor in place, not {type(value).__name__}")
    return targets


def _check_editable(op: str, target: Tensor) -> None:
    if not target._data.flags.writeable:
        raise ValueError(f"{op}: the tensor is read-only, as a broadcast view is; edit a copy")
    base = target if target._base is None else target._base
    if base._edge is not None and is_grad_enabled() and base.is_leaf:
        what = "a leaf" if base is target else "a view of a leaf"
        raise GradError(f"{op} would edit {what} that requires a gradient; do it under no_grad()")


def records(*tensors: Tensor | None) -> bool:
    """Whether an op on these tensors gets a node."""
    return is_grad_enabled() and needs_node(*tensors)


def mark_edited(targets: Sequence[Tensor]) -> None:
    for target in targets:
        target._storage.version += 1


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
        result = ops.astype(result, target.dtype)
    np.copyto(target._data, result._data)
    target._storage.version += 1
    if records(target, result, target._base):
        _rewrite_history(target, result)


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


def _set_edge(tensor: Tensor, edge: Edge) -> None:
    """Moves `retain_grad` along with the history."""
    old, tensor._edge = tensor._edge, edge
    hooks = old[0].hooks.get(old[1]) if old and old[0].hooks else None
    if edge and hooks and hooks.keeper is not None and hooks.keeper is tensor._keeper:
        hooks.keeper = None
        tensor.retain_grad()


def _rewrite_history(target: Tensor, result: Tensor) -> None:
    base = target if target._base is None else target._base
    alive = [reference() for reference in base._storage.views or ()]
    views = [view for view in alive if view is not None and view._base is base]
    if base is target and not views:
        _set_edge(target, result._edge)
        return
    with enable_grad():
        if base is target:
            flat = ops.reshape(result, -1)
        else:
            old = ops.reshape(before_edit(base, [base]), -1)
            flat = ops.index_put(old, result, *_locate(target, base))
        _set_edge(base, result._edge if base is target else ops.reshape(flat, base.shape)._edge)
        # Later gradients pass through the base's edge, where its hooks are.
        flat = ops.reshape(before_edit(base, [base]), -1)
        for view in views:
            _set_edge(view, ops.index(flat, *_locate(view, base))._edge)


def _addresses(array: Array) -> Array:
    addresses: Array = np.full(array.shape, array.ctypes.data, np.int64)
    indices: Sequence[Array] = np.indices(array.shape, sparse=True)
    for index, stride in zip(indices, array.strides, strict=True):
        addresses += index * stride
    return addresses


def _locate(view: Tensor, base: Tensor) -> tuple[list[Tensor], tuple[Any, ...]]:
    """The index that picks the view's elements out of the flattened base."""
    from .indexing import Placeholder

    wanted = _addresses(view._data)
    if base._data.flags.c_contiguous:
        positions = (wanted - base._data.ctypes.data) // base._data.itemsize
    else:
        present = _addresses(base._data).ravel()
        ranking = np.argsort(present)
        positions = ranking[np.searchsorted(present, wanted, sorter=ranking)]
    return [adopt(np.asarray(positions))], (Placeholder.ARRAY,)
