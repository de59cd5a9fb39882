"""One call of the portable form of an indexed formula, where it is named `xp`."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from gradsmith_runtime.launch.native import DType, Shape
from gradsmith_runtime.launch.shapes import broadcast_shapes, with_rank
from gradsmith_runtime.tensors.backend import TENSORS, Backend

from .arithmetic import Arithmetic
from .fields import Axis, Field, Value, Variable, axes_of, is_empty, lengths, without
from .reductions import Terms
from .scans import State, scan
from .subscripts import read


class IndexedDomain(Arithmetic):
    """`shapes` are the outer ones of the tensors; None for an absent one."""

    def __init__(
        self, dtype: DType, shapes: Sequence[Any], backend: Backend = TENSORS, like: Any = None
    ) -> None:
        super().__init__(dtype, backend, like)
        self.shapes = shapes
        self.shape: Shape = broadcast_shapes(shapes) or ()
        self._outer = [Axis(length) for length in self.shape]
        self._failures: list[tuple[Field, Exception]] = []

    def _outer_axes(self, shape: Shape) -> list[Axis]:
        """Those along which a tensor of this outer shape is not broadcast."""
        pairs = zip(self._outer[len(self._outer) - len(shape) :], shape, strict=True)
        return [axis for axis, length in pairs if length != 1]

    # Indices

    def range(self, *bounds: Value) -> Variable:
        start, stop = (0, *map(self.widest, bounds))[-2:]
        return Variable(self, Axis(self.backend.longer(stop - start, 0)), start)

    def widest(self, widths: Value, limit: Value = None) -> Value:
        """The longest of some ranges. Where a tracer hides them, `limit` stands in."""
        if not isinstance(widths, Field):
            return widths
        known = 0 if is_empty(widths.axes) else self.backend.largest(widths.tensor)
        if known is None and limit is None:
            raise ValueError(
                "a range depends on tensor elements and no axis bounds it, so it cannot be "
                "traced. Bound it by a length, as in range(min(count, N))"
            )
        return limit if known is None else known

    def batch(self, tensor: builtins.int) -> Any:
        """As one loop, the outer axes along which a tensor was broadcast."""
        return SimpleNamespace(axes=without(self._outer, self._outer_axes(self.shapes[tensor])))

    def terms(
        self, *over: Value, where: Sequence[Value] = (), at: Any = (), is_ordered: bool = False
    ) -> Terms:
        return Terms(self, over, where, at, is_ordered)

    # Arrays

    def read(self, tensor: Any, *subscripts: Value, fill: Value = math.nan) -> Value:
        if tensor is None:
            return 0
        rank = tensor.ndim - len(subscripts)
        outer = self._outer_axes(tensor.shape[:rank])
        if len(outer) < rank:
            tensor = tensor.reshape((*lengths(outer), *tensor.shape[rank:]))
        return read(self, tensor, outer, subscripts, fill)

    def table(self, value: Value, *indices: Variable) -> Any:
        """A tensor that `read` can take."""
        value = self.field(value)
        outer = tuple([axis.length if axis in value.axes else 1 for axis in self._outer])
        return self._tensor(value, outer, indices, self.backend.meta_of(value.tensor)[1])

    def output(self, value: Value, *indices: Variable, dtype: DType | None = None) -> Any:
        tensor = self._tensor(value, self.shape, indices, dtype)
        for fails, error in self._failures:
            tensor = self.backend.checked(tensor, fails.tensor.any(), error)
        return tensor

    def gradient(
        self, tensor: builtins.int, value: Value, *indices: Variable, dtype: DType | None = None
    ) -> Any:
        return self._tensor(value, self.shapes[tensor], indices, dtype)

    def _tensor(
        self, value: Value, outer: Shape, indices: Sequence[Variable], dtype: DType | None
    ) -> Any:
        inner = [index.axis for index in indices]
        axes = [*self._outer_axes(outer), *inner]
        # An empty array gives no gradient, not even a zero that could meet a NaN.
        value = 0 if is_empty(axes) else value
        field = self.reals(value) if dtype is None else self.field(value)
        tensor = self.backend.converted(field.tensor, self.dtype if dtype is None else dtype)
        tensor = Field(self, tensor, field.axes).arranged(axes)
        return (
            tensor
            if len(axes) == len(outer) + len(inner)
            else tensor.reshape((*outer, *lengths(inner)))
        )

    # Scans

    def state(self, shape: Shape, depth: builtins.int, dtype: DType | None = None) -> State:
        return State(shape, depth, self.dtype if dtype is None else dtype)

    def row(self, value: Value, *indices: Variable, dtype: DType | None = None) -> Any:
        return self._tensor(value, self.shape, indices, dtype)

    def scan(
        self,
        step: Callable[..., Any],
        axis: builtins.int,
        is_reversed: bool,
        states: Sequence[State],
        *tables: Any,
    ) -> list[Any]:
        """`step` takes its number, the last rows of each state and the tables, and gives rows."""

        def advance(number: Any, *recent: Any) -> Any:
            return step(number if type(number) is int else Field(self, number), *recent, *tables)

        return scan(self.backend, self.like, self.shape, advance, axis, is_reversed, states)

    def along(self, count: builtins.int, axis: builtins.int, is_reversed: Any) -> SteppedDomain:
        return SteppedDomain(self, count, axis, is_reversed)

    # Checks

    def check(self, message: str, fails: Value, subscript: Value = None, length: Value = 0) -> None:
        """With a subscript, the message is a format for it and the length."""
        fails = self.condition(fails)
        has_failed = (
            0 if is_empty([*self._outer, *axes_of(fails)]) else self.backend.largest(fails.tensor)
        )
        if has_failed == 0:
            return
        error: Exception = ValueError(message)
        if subscript is not None:
            worst = self.widest(self.where(fails, subscript, self.lowest), "(traced)")
            error = IndexError(message.format(worst, length))
        if has_failed:
            raise error
        if subscript is None or self.backend.traces_subscript_checks:
            self._failures.append((fails, error))


class SteppedDomain(IndexedDomain):
    """That of a recurrence without a layout. Its formula has time last, and running forward."""

    def __init__(self, xp: IndexedDomain, count: int, axis: int, is_reversed: Any) -> None:
        self._given, self._count, self._is_reversed = xp.shapes, count, is_reversed
        self._rank, self._axis = len(xp.shape), len(xp.shape) + axis
        outer = [None if shape is None else self._without_time(shape) for shape in xp.shapes]
        super().__init__(xp.dtype, outer, xp.backend, xp.like)

    def _without_time(self, shape: Shape) -> Shape:
        shape = with_rank(shape, self._rank)
        return *shape[: self._axis], *shape[self._axis + 1 :]

    def by_steps(self, tensor: Any) -> Any:
        if tensor is None:
            return None
        ops, outer = self.backend.ops, self._without_time(tensor.shape)
        tensor = ops.moveaxis(
            tensor.reshape(with_rank(tensor.shape, self._rank)), (self._axis,), (-1,)
        )
        tensor = ops.broadcast_to(tensor, (*outer, self._count))
        return ops.flip(tensor, (-1,)) if self._is_reversed else tensor

    def _as_given(self, tensor: Any) -> Any:
        tensor = self.backend.ops.flip(tensor, (-1,)) if self._is_reversed else tensor
        return self.backend.ops.moveaxis(tensor, (-1,), (self._axis,))

    def output(self, value: Value, *indices: Variable, dtype: DType | None = None) -> Any:
        return self._as_given(super().output(value, *indices, dtype=dtype))

    def gradient(
        self, tensor: int, value: Value, *indices: Variable, dtype: DType | None = None
    ) -> Any:
        found, shape = super().gradient(tensor, value, *indices, dtype=dtype), self._given[tensor]
        if with_rank(shape, self._rank)[self._axis] == 1:
            return self.backend.primitive("sum")(found, (-1,), False).reshape(shape)
        return self._as_given(found).reshape(shape)
