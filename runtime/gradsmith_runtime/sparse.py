"""Arithmetic on SelectedRows. Each function checks its arguments before it changes anything."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from .editing import edit_targets, records
from .operands import as_tensor
from .selected_rows import (
    UPDATES,
    SelectedRows,
    concatenate,
    replace_contents,
    require_same_shape,
    update_rows,
)
from .standard import ops
from .tensor import Tensor, TensorLike

Update = Literal["assign", "add", "sub", "mul", "div"]

_AS_OPS = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide"}


def _sparse(caller: str, given: SelectedRows | Sequence[SelectedRows]) -> list[SelectedRows]:
    parts = list(given) if isinstance(given, list | tuple) else [given]
    checked = [part for part in parts if isinstance(part, SelectedRows)]
    for part in parts:
        if not isinstance(part, SelectedRows):
            raise TypeError(f"{caller}: expected SelectedRows, not {type(part).__name__}")
    return checked


def add(x: SelectedRows, y: SelectedRows) -> SelectedRows:
    """The sum of two, which lists the rows of both."""
    return concatenate("add", _sparse("add", [x, y]))


def add_tensor(x: SelectedRows, dense: TensorLike) -> Tensor:
    """A new dense tensor: `dense` plus `x`."""
    _sparse("add_tensor", [x])
    dense = as_tensor("add_tensor", "dense", dense)
    require_same_shape("add_tensor", x.shape, dense.shape)
    return ops.add(dense, x.to_dense())


def add_to(source: SelectedRows, target: SelectedRows) -> SelectedRows:
    """Appends the rows of `source` to `target`, and returns that."""
    return _append("add_to", [source], target)


def sum_to(sources: Sequence[SelectedRows], target: SelectedRows) -> SelectedRows:
    """Appends the rows of each source to `target`, and returns that."""
    return _append("sum_to", _sparse("sum_to", sources), target)


def _append(caller: str, sources: Sequence[SelectedRows], target: SelectedRows) -> SelectedRows:
    parts = _sparse(caller, [target, *sources])
    joined = concatenate(caller, [_in_dtype_of(caller, part, target.value) for part in parts])
    replace_contents(target, joined)
    return target


def _in_dtype_of(caller: str, source: SelectedRows, target: Tensor) -> SelectedRows:
    if not np.can_cast(source.dtype, target.dtype, "same_kind"):
        raise TypeError(f"{caller}: {source.dtype} values do not fit a {target.dtype} target")
    return source if source.dtype == target.dtype else source.astype(target.dtype)


def merge_add(inputs: SelectedRows | Sequence[SelectedRows]) -> SelectedRows:
    """The sum of one or several, with sorted, unique rows."""
    return _merged("merge_add", _sparse("merge_add", inputs))


def merge_average(inputs: SelectedRows | Sequence[SelectedRows]) -> SelectedRows:
    """`merge_add`, divided by the number of inputs."""
    parts = _sparse("merge_average", inputs)
    return _merged("merge_average", parts) / len(parts)


def _merged(caller: str, parts: Sequence[SelectedRows]) -> SelectedRows:
    if not parts:
        raise ValueError(f"{caller}: expected at least one SelectedRows")
    return (parts[0] if len(parts) == 1 else concatenate(caller, parts)).merge()


def add_to_tensor(source: SelectedRows, target: Tensor) -> Tensor:
    """Adds `source` into the dense `target`, and returns that."""
    return _update("add_to_tensor", "add", source, target)


def update_to_tensor(op: Update, source: SelectedRows, target: Tensor) -> Tensor:
    """Applies `op` to the listed rows of the dense `target`, and returns that.

    Repeats add up first, so each listed row is changed once.
    """
    if op not in UPDATES:
        raise ValueError(f"update_to_tensor: op must be one of {', '.join(UPDATES)}, not {op!r}")
    return _update("update_to_tensor", op, source, target)


def _update(caller: str, op: Update, source: SelectedRows, target: Tensor) -> Tensor:
    _sparse(caller, [source])
    if not isinstance(target, Tensor):
        raise TypeError(f"{caller} edits a Tensor in place, not {type(target).__name__}")
    edit_targets(caller, target)
    require_same_shape(caller, source.shape, target.shape)
    if op == "div" and target.dtype.kind != "f":
        raise TypeError(f"{caller}: cannot divide a {target.dtype} target in place")
    merged = _in_dtype_of(caller, source, target).merge()
    update_distinct_rows(op, merged.rows, merged.value, target)
    return target


def update_distinct_rows(op: Update, rows: Tensor, value: Tensor, target: Tensor) -> None:
    """`update_to_tensor` for rows that are known to be in range and not repeated."""
    if target._data.flags.c_contiguous and not records(target, value):
        update_rows(op, rows, value, target)
    else:  # indexing takes any strides, and keeps the history
        target[rows] = value if op == "assign" else getattr(ops, _AS_OPS[op])(target[rows], value)


def take_rows(source: Tensor, rows: Tensor) -> Tensor:
    if source.ndim != 2 or not source._data.flags.c_contiguous:
        return source[rows]
    taken: Tensor = ops.private("_take_rows")(rows, source)
    return taken
