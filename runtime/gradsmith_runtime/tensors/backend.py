"""What the rules of autograd need of a kind of tensor: ours here, others in the bridges.

All kinds have `shape`, `ndim`, `reshape`, `sum` and the operators.
"""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..launch.native import DType, Shape
from .authored import PullBack, with_gradient
from .regions import RegionGradient
from .selected_rows import RowGradient, SelectedRows
from .standard import ops
from .tensor import Tensor, adopt
from .wrappers import zero_gradient


class Backend(abc.ABC):
    """A parameter `like` is a tensor on whose device a new one is made."""

    tensor_type: type
    traces_subscript_checks = True  # else traced code reads NaN out of range
    ops: Any  # the standard ops that only move elements, such as `stack`

    @abc.abstractmethod
    def meta_of(self, tensor: Any) -> tuple[Shape, DType]: ...

    @abc.abstractmethod
    def converted(self, value: Any, dtype: DType, like: Any = None) -> Any:
        """A tensor or a number, as a tensor of `dtype`."""

    @abc.abstractmethod
    def zeros(self, shape: Shape, dtype: DType, like: Any = None) -> Any: ...

    @abc.abstractmethod
    def arange(self, count: int, like: Any) -> Any: ...

    @abc.abstractmethod
    def primitive(self, name: str) -> Callable[..., Any]:
        """A function of the formula language, with the slopes that the language gives it."""

    @abc.abstractmethod
    def fit_sparse(self, entry: str, grad: Any, meta: Any, edge: Any) -> Any:
        """A sparse gradient, in a form that the input behind `edge` can take."""

    @abc.abstractmethod
    def with_gradient(
        self, op: str | None, pull_back: PullBack, value: Any, inputs: Sequence[Any]
    ) -> Any:
        """`value`, which has no history, as a function of `inputs` with that gradient.

        `op` names the op whose author wrote it, if one did.
        """

    @abc.abstractmethod
    def largest(self, tensor: Any) -> int | None:
        """The largest of some integers or bools, unless a tracer hides them."""

    @abc.abstractmethod
    def max_rows(self, table: Any, rows: Any, values: Any) -> Any:
        """As `add_rows`, with maxima for sums and with no gradient."""

    def add_rows(self, table: Any, rows: Any, values: Any) -> Any:
        """A matrix, with each row of `values` added to the row that `rows` names for it."""
        return self.ops.scatter_add(table, rows.reshape((-1, 1)), values, 0)

    def matmul(self, left: Any, right: Any) -> Any:
        """With all the digits of their dtype."""
        return left @ right

    def longer(self, length: Any, other: Any) -> Any:
        """Of two lengths, which a tracer may have left open."""
        return max(length, other)

    def take_rows(self, table: Any, rows: Any) -> Any:
        return self.ops.take(table, rows, 0)

    def checked(self, value: Any, fails: Any, error: Exception) -> Any:
        """`value`, unless any of `fails` is true. Traced code fails when it runs."""
        if self.largest(fails):
            raise error
        return value

    def stored_as(self, dtype: DType) -> DType:
        return dtype

    def materialize(self, tensor: Any) -> Any:
        """Keeps a compiler from computing the tensor twice, or folding it into a constant."""
        return tensor

    def shift_left(self, integers: Any, counts: Any) -> Any:
        return integers << counts

    def unvectorized(self, tensor: Any) -> Any:
        """A tensor on which a function takes the same path for every element."""
        return tensor

    def loop(
        self, step: Callable[..., Any], carried: Any, count: int, reverse: bool, like: Any
    ) -> Sequence[Any]:
        """What `carried, rows = step(carried, number)` gives, stacked in order of number."""
        order, found = -1 if reverse else 1, []
        for number in range(count)[::order]:
            carried, rows = step(carried, number)
            found.append(rows)
        return [self.ops.stack(column, 0) for column in zip(*found[::order], strict=True)]


class _Tensors(Backend):
    tensor_type, ops = Tensor, ops
    with_gradient = staticmethod(with_gradient)

    def meta_of(self, tensor: Any) -> tuple[Shape, DType]:
        return tensor._data.shape, tensor._data.dtype

    def converted(self, value: Any, dtype: DType, like: Any = None) -> Any:
        if not isinstance(value, Tensor):
            with np.errstate(over="ignore"):
                return adopt(np.asarray(value, dtype))
        return value if value._data.dtype == dtype else ops.astype(value, dtype)

    def zeros(self, shape: Shape, dtype: DType, like: Any = None) -> Any:
        return zero_gradient(shape, dtype)

    def arange(self, count: int, like: Any) -> Any:
        return np.arange(count)  # kernels take arrays

    def largest(self, tensor: Any) -> int:
        return int(tensor._data.max())

    def max_rows(self, table: Any, rows: Any, values: Any) -> Any:
        result = table._data.copy()
        with np.errstate(invalid="ignore"):
            np.maximum.at(result, rows._data, values._data)
        return adopt(result)

    def primitive(self, name: str) -> Callable[..., Any]:
        if name == "detach":
            return Tensor.detach
        return ops.private(name) if name.startswith("_") else getattr(ops, name)

    def fit_sparse(self, entry: str, grad: Any, meta: Any, edge: Any) -> Any:
        if isinstance(grad, RowGradient):
            rows = grad.fit(entry, *meta)
            stays_sparse = grad.may_stay_sparse and edge[0].takes_sparse_gradients
            return rows if stays_sparse else RegionGradient.of_rows(rows)
        if isinstance(grad, SelectedRows):
            stays_sparse = edge[0].takes_sparse_gradients and (grad.shape, grad.dtype) == meta
            return grad if stays_sparse else grad.to_dense()
        return grad


TENSORS: Backend = _Tensors()
