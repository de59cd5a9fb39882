"""Arithmetic on SelectedRows, under the names of PaddlePaddle's functors.

Each function checks its arguments before it changes anything.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from gradsmith_runtime.tensors.operands import as_tensor
from gradsmith_runtime.tensors.selected_rows import (
    UPDATES,
    SelectedRows,
    concatenate,
    replace_contents,
    require_same_shape,
)
from gradsmith_runtime.tensors.standard import ops
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike
from gradsmith_standard.row_updates import Update, in_dtype_of, update_listed_rows

from .defining import load_ops

__all__ = [
    "add",
    "add_tensor",
    "add_to",
    "add_to_tensor",
    "functors",
    "merge_add",
    "merge_average",
    "sum_to",
    "update_to_tensor",
]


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
    joined = concatenate(caller, [in_dtype_of(caller, part, target.value) for part in parts])
    replace_contents(target, joined)
    return target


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
    return update_listed_rows(caller, op, source, target)


@functools.cache
def functors() -> ModuleType:
    """`add`, `add_tensor` and `merge_add` as ops on rows and values, with CUDA kernels."""
    return load_ops(Path(__file__).with_name("selected_rows.yaml"), cuda=True)
