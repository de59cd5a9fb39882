"""`tensor[key]` and `tensor[key] = value`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .editing import edit_targets, overwrite
from .operands import INT64, as_fixed, as_tensor, require_fits, require_real
from .regions import Index, Placeholder
from .shortcuts import note_placement
from .standard import ops
from .tensor import Tensor, TensorLike

__all__ = ["Index", "Placeholder", "as_index", "get_item", "set_item"]


def as_index(op: str, name: str, key: Any) -> Index:
    """A tuple of ints, slices, None, `...` and placeholders."""
    parts, arrays = _split(key)
    if arrays:
        raise IndexError(f"{op}: {name} may hold only integers, slices, None and ...")
    return parts


def _split(key: Any) -> tuple[Index, list[Tensor]]:
    parts: list[Any] = []
    arrays = []
    for part in key if isinstance(key, tuple) else (key,):
        if type(part) is int or part is None or part is ... or part is Placeholder.ARRAY:
            parts.append(part)
        elif isinstance(part, slice):
            bounds = (part.start, part.stop, part.step)
            parts.append(slice(*[None if end is None else operator.index(end) for end in bounds]))
        elif isinstance(part, np.integer):
            parts.append(int(part))
        else:
            parts.append(Placeholder.ARRAY)
            arrays.append(_index_array(part))
    return tuple(parts), arrays


def _index_array(part: Any) -> Tensor:
    if isinstance(part, Tensor | np.ndarray | np.bool_ | bool | list | tuple | range):
        array = as_tensor("index", "the index", part)
        if array.dtype == np.uint64:  # NumPy would read a huge one as negative
            return as_fixed("index", "the index", array, INT64)
        if array.dtype.kind in "biu":
            return array
        if array.size == 0:
            return ops.astype(array, np.int64)
    raise IndexError(
        "only integers, slices, None, ... and integer or boolean arrays can index a tensor, "
        f"not {getattr(part, 'dtype', type(part).__name__)}"
    )


def get_item(tensor: Tensor, key: Any) -> Tensor:
    parts, arrays = _split(key)
    if tensor._base is not None:
        note_placement(tensor, tensor._base)
    return ops.index(tensor, arrays, parts) if arrays else ops.slice(tensor, parts)


def set_item(tensor: Tensor, key: Any, value: TensorLike) -> None:
    edit_targets("item assignment", tensor)
    parts, arrays = _split(key)
    value = as_tensor("item assignment", "the value", value)
    require_real(value._data, tensor.dtype)
    require_fits("item assignment", "the value", value._data, tensor.dtype)
    overwrite("item assignment", tensor, parts, [array._data for array in arrays], value)
