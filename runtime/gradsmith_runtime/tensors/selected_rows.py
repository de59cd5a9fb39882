"""A tensor that is zero except in some rows."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..launch.native import Array, DType, Shape
from .grad_mode import enable_grad, is_grad_enabled
from .operands import as_tensor
from .standard import ops
from .tensor import Tensor, TensorLike, adopt

# In the order in which the kernel numbers them.
UPDATES = ("assign", "add", "sub", "mul", "div")


class _Part(NamedTuple):
    rows: Tensor
    value: Tensor

    @property
    def has_history(self) -> bool:
        return self.value.requires_grad


class _Sum(NamedTuple):
    """Terms that are joined only when they are read, so that a running sum takes linear time."""

    terms: list[_Part | _Sum]
    has_history: bool


class SelectedRows:
    """Stands for a dense tensor of `height` rows, whose row `rows[i]` is `value[i]`.

    Rows come in any order, and repeats add up. Arrays are copied; a tensor `value` is shared.
    """

    __slots__ = ("_dtype", "_parts", "_shape")

    # Makes `array + rows` ask this class.
    __array_ufunc__ = None

    def __init__(self, rows: TensorLike, value: TensorLike, height: int) -> None:
        try:
            height = operator.index(height)
        except TypeError:
            raise TypeError(f"SelectedRows: height must be an integer, not {height!r}") from None
        listed = _checked_rows("SelectedRows", as_tensor("SelectedRows", "rows", rows), height)
        given = as_tensor("SelectedRows", "value", value)
        if given.shape[:1] != listed.shape:
            raise ValueError(
                f"SelectedRows: value must have a row for each of the {len(listed)} rows, "
                f"but its shape is {given.shape}"
            )
        self._fill(listed, given if isinstance(value, Tensor) else ops.copy(given), height)

    def _fill(self, rows: Tensor, value: Tensor, height: int) -> None:
        self._parts: _Part | _Sum = _Part(rows, value)
        self._shape, self._dtype = (height, *value.shape[1:]), value.dtype

    def _joined(self) -> _Part:
        parts = self._parts
        if not isinstance(parts, _Part):
            parts = self._parts = _join(parts)
        return parts

    @property
    def rows(self) -> Tensor:
        """The row numbers: int64, and read-only, so that they stay in range."""
        return self._joined().rows

    @property
    def value(self) -> Tensor:
        return self._joined().value

    @property
    def height(self) -> int:
        return self._shape[0]

    @property
    def shape(self) -> Shape:
        """That of the dense tensor."""
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    def with_value(self, value: Tensor) -> SelectedRows:
        """The same rows, not copied, with other values."""
        if value.shape[:1] != self.rows.shape:
            raise ValueError(f"expected values for {len(self.rows)} rows, got {value.shape}")
        return _trusted(self.rows, value, self._shape[0])

    def copy(self) -> SelectedRows:
        return self.with_value(ops.copy(self.value))

    def detach(self) -> SelectedRows:
        return self.with_value(self.value.detach())

    def astype(self, dtype: Any) -> SelectedRows:
        return self.with_value(ops.astype(self.value, dtype))

    def to_dense(self) -> Tensor:
        *_, order = ops.private("_rank_rows")(self.rows)
        return _summed_into(self.rows, order, self.value, self._shape[0])

    def merge(self) -> SelectedRows:
        """The same tensor with sorted, unique rows."""
        ranks, distinct, count, order = ops.private("_rank_rows")(self.rows)
        rows = _frozen(distinct._data[: count.item()].copy())
        return _trusted(rows, _summed_into(ranks, order, self.value, len(rows)), self._shape[0])

    def __add__(self, other: SelectedRows | TensorLike) -> Any:
        """Sparse with another SelectedRows, and dense with a tensor."""
        if isinstance(other, SelectedRows):
            return concatenate("add", [self, other])
        if not isinstance(other, Tensor | np.ndarray):
            return NotImplemented
        require_same_shape("add", self.shape, other.shape)
        return ops.add(other, self.to_dense())

    __radd__ = __add__

    def __sub__(self, other: SelectedRows | Tensor | Array) -> Any:
        return self + -other

    def __rsub__(self, other: Tensor | Array) -> Any:
        return -self + other

    def __array__(self, *options: Any, **named: Any) -> NoReturn:
        raise TypeError("expected a dense tensor, not SelectedRows; to_dense() makes one")

    def __mul__(self, factor: float | np.generic | Tensor) -> SelectedRows:
        if not _is_one_number(factor):
            return NotImplemented
        return self.with_value(ops.multiply(self.value, factor))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float | np.generic | Tensor) -> SelectedRows:
        if not _is_one_number(divisor):
            return NotImplemented
        return self.with_value(ops.divide(self.value, divisor))

    def __neg__(self) -> SelectedRows:
        return self.with_value(ops.negative(self.value))

    def __repr__(self) -> str:
        rows = np.array2string(self.rows._data, separator=", ", prefix="    rows=")
        value = np.array2string(self.value._data, separator=", ", prefix="    value=")
        return (
            f"SelectedRows(\n    rows={rows},\n    value={value},\n"
            f"    height={self.height}, dtype={self.dtype})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return SelectedRows, (self.rows._data, self.value, self._shape[0])


def as_dense(value: Any) -> Any:
    return value.to_dense() if isinstance(value, SelectedRows) else value


def _is_one_number(value: object) -> bool:
    return isinstance(value, int | float | np.generic) or (
        isinstance(value, Tensor) and value.ndim == 0
    )


def _trusted(rows: Tensor, value: Tensor, height: int) -> SelectedRows:
    made = object.__new__(SelectedRows)
    made._fill(rows, value, height)
    return made


def _frozen(rows: Any) -> Tensor:
    rows.flags.writeable = False
    return adopt(rows)


def _checked_rows(caller: str, rows: Tensor, height: int) -> Tensor:
    data = rows._data
    if height < 0:
        raise ValueError(f"{caller}: height cannot be {height}")
    if data.size and data.dtype.kind not in "iu":
        raise TypeError(f"{caller}: rows must be integers, not {data.dtype}")
    if data.ndim != 1:
        raise ValueError(f"{caller}: rows must have one axis, not shape {data.shape}")
    if data.size and not (data.min() >= 0 and data.max() < height):
        wrong = data[(data < 0) | (data >= height)][0]
        raise IndexError(f"{caller}: row {wrong} is out of range for height {height}")
    is_frozen = data.flags.owndata and not data.flags.writeable and not rows._storage.borrowed
    return rows if is_frozen and data.dtype == np.int64 else _frozen(data.astype(np.int64))


def as_matrix(value: Tensor) -> Tensor:
    """Each row flattened, as the kernels take it."""
    shape = value._data.shape
    return value if len(shape) == 2 else ops.reshape(value, (shape[0], math.prod(shape[1:])))


def _summed_into(rows: Tensor, order: Tensor, value: Tensor, height: int) -> Tensor:
    total: Tensor = ops.private("_add_rows")(rows, order, as_matrix(value), height)
    return total if value.ndim == 2 else ops.reshape(total, (height, *value.shape[1:]))


def update_rows(op: str, rows: Tensor, value: Tensor, target: Tensor) -> None:
    """Edits distinct rows of a contiguous target, with no history."""
    ops.private("_update_rows_")(as_matrix(target), rows, as_matrix(value), UPDATES.index(op))


def require_same_shape(caller: str, one: Shape, other: Shape) -> None:
    if one != other:
        what = "heights" if one[:1] != other[:1] else "widths"
        raise ValueError(f"{caller}: the {what} differ: shapes {one} and {other}")


def concatenate(caller: str, parts: Sequence[SelectedRows]) -> SelectedRows:
    """The sum of `parts`, which needs no arithmetic: repeated rows add up."""
    for part in parts[1:]:
        require_same_shape(caller, parts[0].shape, part.shape)
    made = object.__new__(SelectedRows)
    made._shape, made._dtype = parts[0].shape, np.result_type(*{part.dtype for part in parts})
    terms = [_term(part, made._dtype) for part in parts]
    made._parts = _Sum(terms, any(term.has_history for term in terms))
    return made


def _term(part: SelectedRows, dtype: DType) -> _Part | _Sum:
    """`part` as it is now: safe from later edits, and with its history only while recording."""
    held = part._parts
    is_in_mode = is_grad_enabled() or not held.has_history
    if isinstance(held, _Sum) and part.dtype == dtype and is_in_mode:
        return held
    return _Part(part.rows, ops.astype(part.value, dtype))


def _join(total: _Sum) -> _Part:
    parts, stack = [], total.terms[::-1]
    while stack:
        term = stack.pop()
        if isinstance(term, _Part):
            parts.append(term)
        else:
            stack += term.terms[::-1]
    rows = _frozen(np.concatenate([part.rows._data for part in parts]))
    with enable_grad():
        return _Part(rows, ops.concat([part.value for part in parts]))


def replace_contents(target: SelectedRows, source: SelectedRows) -> None:
    target._parts = source._parts


@dataclass(frozen=True)
class RowGradient:
    """What a backward entry with `selected_rows` gives for one input."""

    rows: Tensor
    value: Tensor
    may_stay_sparse: bool = True

    def fit(self, entry: str, shape: Shape, dtype: DType) -> SelectedRows:
        rows, value = self.rows, self.value
        if not shape or value.shape != rows.shape + shape[1:]:
            raise ValueError(
                f"{entry}: rows of shape {rows.shape} and values of shape {value.shape} do not "
                f"make a gradient of shape {shape}"
            )
        if rows.ndim != 1:
            rows, value = ops.reshape(rows, -1), ops.reshape(value, (rows.size, *shape[1:]))
        value = value if value.dtype == dtype else ops.astype(value, dtype)
        return _trusted(_checked_rows(entry, rows, shape[0]), value, shape[0])
