"""Reads and writes of a region, with history.

The backward of each is the other, applied to one total in place. So picks and edits in a loop cost
what they touch, at every order.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import GradError
from ..launch.native import Array
from .grad_mode import is_grad_enabled
from .node import Edge, Edges, Gradients, GradNode
from .regions import Region, RegionGradient, Total, last_writes
from .routing import meta_of, sum_to_shape
from .selected_rows import RowGradient, SelectedRows, update_rows
from .standard import ops
from .tensor import Tensor, adopt
from .watching import clock, observer, watchers

_WORTH_ROW_KERNELS = 2048


class _RegionNode(GradNode):
    __slots__ = ("_region", "inputs")

    def __init__(self, region: Region, *inputs: Tensor) -> None:
        self.connect(tuple([tensor._edge for tensor in inputs]))
        self.inputs: Sequence[Any] = [meta_of(tensor) for tensor in inputs]
        self._region: Region | None = region

    def region(self) -> Region:
        if self._region is None:
            raise GradError(
                f"{self.name()} has already cleared 'indices': backward frees what it used. "
                "Pass retain_graph=True to the earlier call to go through the graph again."
            )
        return self._region

    def clear_tensor_wrappers(self) -> None:
        if self._region and self._region.has_arrays:
            self._region = None
        self.is_tensor_wrappers_cleared = True


class GradNodeRead(_RegionNode):
    """The backward of `whole[region]`."""

    __slots__ = ()

    def backward(self, grads: Sequence[Any], wanted: Edges) -> Sequence[Any]:
        return (RegionGradient(grads[0], self.region(), self.inputs[0][0]),)


class GradNodeAddTo(_RegionNode):
    """The backward of `whole[region] += value`, where repeats add up."""

    __slots__ = ()

    takes_totals = True

    def backward(self, grads: Sequence[Any], wanted: Edges) -> Sequence[Any]:
        region = self.region()
        total = _total(grads[0], region)
        return total, _read(total.value, region) if wanted[1] else None


class GradNodeWrite(_RegionNode):
    """The backward of `whole[region] = value`, where the last of repeated writes counts."""

    __slots__ = ()

    takes_totals = True

    def backward(self, grads: Sequence[Any], wanted: Edges) -> Gradients:
        region, value_grad = self.region(), None
        total: Any = _total(grads[0], region)
        whole = total.value
        frame = region.frame(whole._data)
        if wanted[1]:
            value_grad, shape = _read(whole, region), self.inputs[1][0]
            if region.may_repeat:
                value_grad = ops.where(adopt(last_writes(region.key, frame.shape)), value_grad, 0)
            if len(shape) > value_grad.ndim:  # NumPy lets a value have spare leading axes
                spare = (1,) * (len(shape) - value_grad.ndim)
                value_grad = ops.reshape(value_grad, spare + value_grad.shape)
            value_grad = sum_to_shape(value_grad, shape)
        if wanted[0]:
            frame[region.key] = 0
            if whole._edge:
                whole._edge = write_edge(whole, region, ops.zeros((), whole.dtype))
        return total, value_grad


def write_edge(whole: Tensor, region: Region, value: Tensor) -> Edge:
    """The history that `whole` has once `value` is written to the region."""
    return _observed("index_put", GradNodeWrite(region, whole, value), value)


def _observed(op: str, node: GradNode, value: Tensor) -> Edge:
    """The node's edge, after telling whatever watches ops that it has moved `value`."""
    edge = (node, 0)
    if watchers:
        moved = adopt(value._data)
        moved._edge = edge
        observer.op(op, clock(), (value,), (moved,))
    return edge


def _read(whole: Tensor, region: Region) -> Tensor:
    part = adopt(region.read(whole._data))
    if whole._edge:
        part._edge = _observed("index", GradNodeRead(region, whole), part)
    return part


def _total(grad: Tensor | RegionGradient | Total, region: Region) -> Total:
    """`grad` in memory that may be edited, and that the region fits.

    It has a history only in a pass that records.
    """
    if isinstance(grad, RegionGradient):
        grad = _add_to(None, grad)
    if isinstance(grad, Total):
        if region.fits(grad.value._data):
            return grad
        grad = grad.value
    copy = adopt(region.empty(grad.shape, grad.dtype))
    ops.copy_into(copy._data, grad._data)
    copy._edge = grad._edge if is_grad_enabled() else None
    return Total(copy)


def _add_to(grad: Tensor | RegionGradient | Total | None, term: RegionGradient) -> Total:
    region, value = term.region, term.value
    if grad is not None:
        whole = _total(grad, region).value
        add_values(whole._data, term)
    elif (rows := _as_rows(term)) is not None:
        whole = adopt(rows.to_dense()._data)
    else:
        whole = adopt(region.empty(term.shape, value.dtype))
        whole._data.fill(0)
        region.add(whole._data, value._data, is_zero=True)
    if is_grad_enabled() and value._edge:
        whole._edge = _observed("index_add", GradNodeAddTo(region, whole, value), value)
    return Total(whole)


def add_values(whole: Array, term: RegionGradient) -> None:
    """Adds to an array that the term's region fits, with no history."""
    if whole.flags.c_contiguous and (rows := _as_rows(term)) is not None:
        merged = rows.merge()
        update_rows("add", merged.rows, merged.value, adopt(whole))
    else:
        term.region.add(whole, term.value._data)


def _as_rows(term: RegionGradient) -> SelectedRows | None:
    """The term without its history, if it lists whole rows, whose kernels are much faster."""
    region, values = term.region, term.value._data
    if values.size < _WORTH_ROW_KERNELS or region.window or not region.may_repeat:
        return None
    picks, *rest = region.key
    if len(rest) > 1 or picks is ... or values.dtype.char not in "fd":
        return None
    rows = picks.astype(np.int64)
    rows[rows < 0] += term.shape[0]
    return RowGradient(adopt(rows), adopt(values)).fit("index", term.shape, values.dtype)


def as_tensor_gradient(grad: RegionGradient | Total) -> Tensor:
    """A dense gradient that nothing else refers to."""
    return grad.value if isinstance(grad, Total) else _add_to(None, grad).value


def add_gradients(one: Any, other: Any) -> Any:
    """The sum of two gradients of any kinds. A Total among them is used up."""
    if isinstance(one, SelectedRows) and isinstance(other, SelectedRows):
        return one + other
    one, other = (
        RegionGradient.of_rows(grad) if isinstance(grad, SelectedRows) else grad
        for grad in (one, other)
    )
    if isinstance(other, RegionGradient):
        return _add_to(one, other)
    if isinstance(one, RegionGradient):
        return _add_to(other, one)
    one, other = (grad.value if isinstance(grad, Total) else grad for grad in (one, other))
    return one + other
