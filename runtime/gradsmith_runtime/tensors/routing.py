"""What generated nodes share: tying outputs to a node, and fitting gradients to inputs.

A value here is a tensor, a list of tensors, or None. Edges and gradients are flat: a list takes
one place for each of its tensors, and None takes one place.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

from ..errors import GradError, MissingDerivativeError
from ..launch.native import DType, Shape
from .node import Edge, Edges, Gradient, Gradients, GradNode, MissingDerivative
from .regions import RegionGradient
from .selected_rows import RowGradient, SelectedRows
from .standard import ops
from .tensor import Tensor
from .wrappers import zero_gradient

Meta: TypeAlias = "tuple[Shape, DType] | list[Meta] | None"


def flatten(*values: Any) -> list[Any]:
    flat: list[Any] = []
    for value in values:
        if type(value) is list:
            flat += value
        else:
            flat.append(value)
    return flat


def edges_of(*values: Any) -> Edges:
    return tuple([None if tensor is None else tensor._edge for tensor in flatten(*values)])


def needs_node(*values: Any) -> bool:
    for tensor in flatten(*values):  # noqa: SIM110  (a generator would double the time)
        if tensor is not None and tensor._edge:
            return True
    return False


def meta_of(value: Any) -> Meta:
    if value is None:
        return None
    if type(value) is list:
        return [meta_of(item) for item in value]
    return value._data.shape, value._data.dtype


def count_of(*values: Any) -> int:
    return len(flatten(*values))


def attach(node: GradNode, *outputs: Any) -> None:
    """Makes `node` the history of those outputs that can have a gradient."""
    index = 0
    for output in outputs:
        for tensor in output if type(output) is list else (output,):
            if tensor is not None and tensor._data.dtype.kind == "f":
                tensor._edge = (node, index)
            index += 1


def require_grad(*outputs: Any) -> None:
    for tensor in flatten(*outputs):
        if tensor is not None:
            tensor.requires_grad = True


def attach_missing(op: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    attach(MissingDerivative(op, edges_of(*inputs), count_of(*outputs)), *outputs)


def regroup(metas: Sequence[Meta], flat: Sequence[Any]) -> list[Any]:
    """Flat items, grouped as the values were."""
    items = iter(flat)
    return [
        list(itertools.islice(items, len(meta))) if type(meta) is list else next(items)
        for meta in metas
    ]


def has_any(group: Any) -> bool:
    return any(item is not None for item in flatten(group))


def or_zeros(grad: Any, meta: Meta) -> Any:
    """The gradient of an output, or zeros if it got none."""
    if isinstance(meta, list):
        return [or_zeros(item, item_meta) for item, item_meta in zip(grad, meta, strict=True)]
    return zero_gradient(*meta) if grad is None and meta is not None else grad


def refuse_gradient(node: GradNode, entry: str, output: str, grad: Any) -> None:
    if has_any(grad):
        raise MissingDerivativeError(
            f"{node.name()} got a gradient for its output {output!r}, but {entry} does not take "
            f"one. Add `Tensor {output}_grad` to its args, or detach that output."
        )


def fit_gradients(
    entry: str, names: Sequence[str], metas: Sequence[Meta], wanted: Edges, *grads: Any
) -> Gradients:
    """The flat gradients of the wanted inputs, each in its input's shape and dtype."""
    fitted: list[Gradient | None] = []
    for position, meta in enumerate(metas):
        name, grad = names[position], grads[position]
        if type(meta) is not list:
            fitted.append(_fit(entry, name, meta, grad, wanted[len(fitted)]))
            continue
        items = grad if isinstance(grad, list | tuple) else [grad] * len(meta)
        if isinstance(grad, Tensor) or len(items) != len(meta):
            raise GradError(f"{entry} must give a list of {len(meta)} gradients for {name}")
        for item_meta, item in zip(meta, items, strict=True):
            fitted.append(_fit(entry, name, item_meta, item, wanted[len(fitted)]))
    return fitted


def _fit(entry: str, name: str, meta: Any, grad: Any, edge: Edge) -> Any:
    if edge is None:
        return None
    if not isinstance(grad, Tensor):
        if isinstance(grad, RegionGradient):
            return grad
        if isinstance(grad, RowGradient):
            rows = grad.fit(entry, *meta)
            stays_sparse = grad.may_stay_sparse and edge[0].takes_sparse_gradients
            return rows if stays_sparse else RegionGradient.of_rows(rows)
        if isinstance(grad, SelectedRows):
            if edge[0].takes_sparse_gradients and (grad.shape, grad.dtype) == meta:
                return grad
            return _fit(entry, name, meta, grad.to_dense(), edge)
        raise MissingDerivativeError(
            f"{entry} gives no gradient for {name!r}, which needs one. "
            f"Add `Tensor({name}_grad)` to its outputs and return it, or detach that input."
        )
    shape, dtype = meta
    if grad._data.shape != shape:
        if not _broadcasts(shape, grad.shape):
            raise GradError(
                f"{entry} gave a gradient of shape {grad.shape} for {name!r}, which has {shape}"
            )
        grad = sum_to_shape(grad, shape)
    return grad if grad._data.dtype == dtype else ops.astype(grad, dtype)


def _broadcasts(small: Shape, large: Shape) -> bool:
    pairs = zip(reversed(small), reversed(large), strict=False)
    return len(small) <= len(large) and all(own in (1, other) for own, other in pairs)


def sum_to_shape(grad: Tensor, shape: Shape) -> Tensor:
    """Undoes broadcasting."""
    given = grad._data.shape
    if given == shape:
        return grad
    added = len(given) - len(shape)
    if given[added:] == shape:
        return ops.sum(grad, tuple(range(added)))
    axes = tuple(axis for axis in range(len(given)) if axis < added or shape[axis - added] == 1)
    return ops.reshape(ops.sum(grad, axes, True), shape)
