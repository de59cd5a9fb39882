"""Reads and edits some rows of a dense tensor."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from gradsmith_runtime.tensors.editing import edit_targets, records
from gradsmith_runtime.tensors.selected_rows import SelectedRows, require_same_shape, update_rows
from gradsmith_runtime.tensors.standard import ops
from gradsmith_runtime.tensors.tensor import Tensor

Update = Literal["assign", "add", "sub", "mul", "div"]

_AS_OPS = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide"}


def in_dtype_of(caller: str, source: SelectedRows, target: Tensor) -> SelectedRows:
    if not np.can_cast(source.dtype, target.dtype, "same_kind"):
        raise TypeError(f"{caller}: {source.dtype} values do not fit a {target.dtype} target")
    return source if source.dtype == target.dtype else source.astype(target.dtype)


def update_listed_rows(caller: str, op: Update, source: SelectedRows, target: Tensor) -> Tensor:
    edit_targets(caller, target)
    require_same_shape(caller, source.shape, target.shape)
    if op == "div" and target.dtype.kind != "f":
        raise TypeError(f"{caller}: cannot divide a {target.dtype} target in place")
    merged = in_dtype_of(caller, source, target).merge()
    update_distinct_rows(op, merged.rows, merged.value, target)
    return target


def edit_in_place(op: str, target: Tensor, source: object) -> Any:
    """`target += source` and `target -= source`, for a source that is no dense operand."""
    if not isinstance(source, SelectedRows):
        return NotImplemented
    if op not in ("add_", "subtract_"):
        raise TypeError(f"{op}: a tensor takes SelectedRows only in += and -=")
    return update_listed_rows(op, "add" if op == "add_" else "sub", source, target)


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
