"""What generated nodes share: tying outputs to a node, and fitting gradients to inputs.

A value here is a tensor, a list of tensors, or None. Edges and gradients are flat: a list takes
one place for each of its tensors, and None takes one place. What takes a backend serves PyTorch and
JAX too.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

from ..errors import GradError, MissingDerivativeError
from ..launch.native import DType, Shape
from ..launch.shapes import broadcast_shapes
from .backend import TENSORS, Backend
from .node import Edges, Gradients, GradNode
from .operands import BOOL
from .regions import RegionGradient
from .selected_rows import RowGradient, SelectedRows
from .tensor import Tensor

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


class MissingDerivative(GradNode):
    """Stands where an op has no derivative, so that a gradient there is an error and not zero."""

    __slots__ = ("_op", "output_count")

    def __init__(self, op: str, edges: Edges, outputs: int) -> None:
        self.connect(edges)
        self._op, self.output_count = op, outputs

    def backward(self, grads: Sequence[Any], wanted: Edges) -> Gradients:
        raise no_derivative(self._op)


def attach_missing(op: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    attach(MissingDerivative(op, edges_of(*inputs), count_of(*outputs)), *outputs)


def regroup(values: Sequence[Any], flat: Sequence[Any]) -> list[Any]:
    """Flat items, grouped as the values or their metas are."""
    items = iter(flat)
    return [
        list(itertools.islice(items, len(value))) if type(value) is list else next(items)
        for value in values
    ]


def has_any(group: Any) -> bool:
    return any(item is not None for item in flatten(group))


def or_zeros(grad: Any, meta: Meta, backend: Backend = TENSORS, like: Any = None) -> Any:
    """The gradient of an output, or zeros if it got none."""
    if isinstance(meta, list):
        return [or_zeros(*pair, backend, like) for pair in zip(grad, meta, strict=True)]
    return backend.zeros(*meta, like) if grad is None and meta is not None else grad


def no_derivative(op: str) -> MissingDerivativeError:
    return MissingDerivativeError(
        f"{op} has no derivative. Add `backward: {op}_grad` to its definition, with a "
        f"`backward_op: {op}_grad` entry; or detach its inputs if it should count as a constant."
    )


def untaken_gradient(entry: str, output: str) -> MissingDerivativeError:
    return MissingDerivativeError(
        f"a derivative is needed through the output {output!r}, but {entry} does not take its "
        f"gradient. Add `Tensor {output}_grad` to its args, or detach that output."
    )


def refuse_gradient(entry: str, output: str, grad: Any) -> None:
    if has_any(grad):
        raise untaken_gradient(entry, output)


def fit_gradients(
    entry: str,
    names: Sequence[str],
    metas: Sequence[Meta],
    wanted: Sequence[Any],
    *grads: Any,
    backend: Backend = TENSORS,
) -> Gradients:
    """The flat gradients of the wanted inputs, each in its input's shape and dtype."""
    fitted: list[Any] = []
    for position, meta in enumerate(metas):
        name, grad = names[position], grads[position]
        if type(meta) is not list:
            edge = wanted[len(fitted)]
            fitted.append(_fit(backend, entry, name, meta, grad, edge) if edge else None)
            continue
        items = grad if isinstance(grad, list | tuple) else [grad] * len(meta)
        if isinstance(grad, backend.tensor_type) or len(items) != len(meta):
            raise GradError(f"{entry} must give a list of {len(meta)} gradients for {name}")
        for item_meta, item in zip(meta, items, strict=True):
            edge = wanted[len(fitted)]
            fitted.append(_fit(backend, entry, name, item_meta, item, edge) if edge else None)
    return fitted


def _fit(backend: Backend, entry: str, name: str, meta: Any, grad: Any, edge: Any) -> Any:
    if not isinstance(grad, backend.tensor_type):
        if not isinstance(grad, (RegionGradient, RowGradient, SelectedRows)):
            raise MissingDerivativeError(
                f"{entry} gives no gradient for {name!r}, which needs one. "
                f"Add `Tensor({name}_grad)` to its outputs and return it, or detach that input."
            )
        grad = backend.fit_sparse(entry, grad, meta, edge)
        if not isinstance(grad, backend.tensor_type):
            return grad
    found = backend.meta_of(grad)
    if found == meta:
        return grad
    given, shape = tuple(found[0]), tuple(meta[0])
    if broadcast_shapes((shape, given)) != given:
        raise GradError(f"{entry} gave a gradient of shape {given} for {name!r}, which has {shape}")
    return backend.converted(sum_to_shape(grad, shape), meta[1])


def fit_picked(entry: str, name: str, meta: Any, grad: RegionGradient) -> Any:
    """Fits a user's `picked_by` gradient to the picked elements, as a dense one to its input."""
    if grad.value is None:
        return None
    region, (shape, dtype) = grad.region, meta
    picked = region.frame(region.empty(shape, BOOL))[region.key].shape
    grad.value = _fit(TENSORS, entry, f"{name}[picked]", (picked, dtype), grad.value, None)
    return grad


def pass_on(grad: Tensor, shape: Shape) -> Any:
    """`sum_to_shape`, at the least cost for our tensors."""
    return grad if grad._data.shape == shape else sum_to_shape(grad, shape)


def sum_to_shape(grad: Any, shape: Shape) -> Any:
    """Undoes broadcasting."""
    given = grad.shape
    added = len(given) - len(shape)
    # Lengths are compared only at equal rank, since a tracer records each comparison.
    if not added and given == shape:
        return grad
    if given[added:] == shape:
        return grad.sum(tuple(range(added)))
    axes = tuple([k for k in range(len(given)) if k < added or shape[k - added] == 1])
    return grad.sum(axes, keepdims=True).reshape(shape)
