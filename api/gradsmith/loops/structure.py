"""Loop variables: tensors, numbers, None and TensorArrays, nested in tuples, lists and dicts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gradsmith_runtime.launch.native import DType
from gradsmith_runtime.tensors.operands import as_tensor
from gradsmith_runtime.tensors.standard import ops
from gradsmith_runtime.tensors.tensor import Tensor

from .tensor_array import TensorArray

_NUMBER, _NONE, _ARRAY, _OTHER = "a number", "None", "a TensorArray", "something else"
_KINDS = {int: _NUMBER, float: _NUMBER, bool: _NUMBER, type(None): _NONE}

Change = Callable[[Tensor], Tensor]


def like(model: Any, items: list[Any]) -> Any:
    """`items` in the kind of sequence that `model` is."""
    if isinstance(model, list):
        return items
    return model._make(items) if hasattr(model, "_make") else tuple(items)


def outline(value: Any) -> Any:
    """What a step must keep. A tensor's outline is its dtype's letter, quick to compare."""
    if isinstance(value, Tensor):
        return value._data.dtype.char
    if kind := _KINDS.get(type(value)):
        return kind
    if isinstance(value, tuple | list):
        return [outline(item) for item in value]
    if isinstance(value, dict):
        return {key: outline(item) for key, item in value.items()}
    if isinstance(value, TensorArray):
        return _ARRAY if value._dtype is None else _array_of(value._dtype)
    return _OTHER


@functools.cache
def _array_of(dtype: DType) -> str:
    return f"{_ARRAY} of {dtype}"


def nesting(value: Any) -> Any:
    """An outline in which all leaves but None are alike."""
    if isinstance(value, tuple | list):
        return [nesting(item) for item in value]
    if isinstance(value, dict):
        return {key: nesting(item) for key, item in value.items()}
    return _NONE if value is None else "a tensor"


def _describe(shape: Any) -> str:
    if isinstance(shape, list):
        return f"a sequence of {len(shape)}"
    if isinstance(shape, dict):
        return f"a dict with keys {list(shape)}"
    return f"a tensor of {np.dtype(shape)}" if len(shape) == 1 else str(shape)


def accepted(caller: str, name: str, value: Any) -> Any:
    """`value` with its arrays as tensors, if a loop can carry it."""
    if isinstance(value, np.ndarray | np.generic):
        return as_tensor(caller, name, value)
    if isinstance(value, tuple | list):
        return like(value, [accepted(caller, f"{name}[{i}]", x) for i, x in enumerate(value)])
    if isinstance(value, dict):
        return {key: accepted(caller, f"{name}[{key!r}]", x) for key, x in value.items()}
    if outline(value) == _OTHER:
        raise TypeError(
            f"{caller}: {name} is a {type(value).__name__}; a loop carries tensors, numbers, None "
            "and TensorArrays, in tuples, lists and dicts"
        )
    return value


def require_kept(caller: str, name: str, before: Any, after: Any) -> None:
    """Raises unless the outline `after` may follow `before`."""
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            require_kept(caller, f"{name}[{index}]", *pair)
        return
    if isinstance(before, dict) and isinstance(after, dict) and before.keys() == after.keys():
        for key in before:
            require_kept(caller, f"{name}[{key!r}]", before[key], after[key])
        return
    was, now = _describe(before), _describe(after)
    was_tensor, is_tensor = (isinstance(x, str) and len(x) == 1 for x in (before, after))
    are_arrays = was.startswith(_ARRAY) and now.startswith(_ARRAY)
    # A Python number or an empty array has no dtype, so it takes the first that a step gives it.
    if was == now or (before == _NUMBER and is_tensor) or (are_arrays and _ARRAY in (was, now)):
        return
    is_alike = are_arrays or (was_tensor and is_tensor)
    error, what = (TypeError, "dtype") if is_alike else (ValueError, "structure")
    raise error(f"{caller}: a step changed the {what} of {name}, from {was} to {now}")


def mapped(value: Any, change: Change, change_slot: Change | None = None, since: int = 0) -> Any:
    """New containers, with `change` applied to each tensor and `change_slot` to each slot.

    Slots that were written before the order `since` may be skipped.
    """
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, tuple | list):
        return like(value, [mapped(item, change, change_slot, since) for item in value])
    if isinstance(value, dict):
        return {key: mapped(item, change, change_slot, since) for key, item in value.items()}
    if isinstance(value, TensorArray):
        array = TensorArray()
        array._slots = value._slots.mapped(change_slot, since) if change_slot else value._slots
        return array
    return value


def copied(value: Any) -> Any:
    """A copy with history, which a step may edit in place."""
    return mapped(value, ops.copy)


def unshared(value: Any, given: list[Any], start: int) -> Any:
    """What a step returned, with copies of the parts that something else may refer to.

    The step began at the order `start`. What it passed on from `given`, or recorded itself, needs
    no copy, unless it returned that twice.
    """
    return _unshared(value, set(map(id, _editable_in(given))), set(), start)


def _unshared(value: Any, passed: set[int], seen: set[int], start: int) -> Any:
    if isinstance(value, tuple | list):
        return like(value, [_unshared(item, passed, seen, start) for item in value])
    if isinstance(value, dict):
        return {key: _unshared(item, passed, seen, start) for key, item in value.items()}
    if not isinstance(value, Tensor | TensorArray):
        return value
    if id(value) in seen or not (id(value) in passed or _is_recorded_since(value, start)):
        return copied(value)
    seen.add(id(value))
    return value


def _is_recorded_since(part: Tensor | TensorArray, start: int) -> bool:
    node = part.grad_fn if isinstance(part, Tensor) and part._base is None else None
    return node is not None and node.order < start


def _editable_in(value: Any) -> list[Tensor | TensorArray]:
    if isinstance(value, tuple | list | dict):
        items = value.values() if isinstance(value, dict) else value
        return [part for item in items for part in _editable_in(item)]
    return [value] if isinstance(value, Tensor | TensorArray) else []


def tensors_in(value: Any, since: int = 0) -> list[Tensor]:
    """In the order in which `mapped` meets them."""
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, TensorArray):
        return list(value._slots.tensors(since))
    if isinstance(value, tuple | list | dict):
        items = value.values() if isinstance(value, dict) else value
        return [tensor for item in items for tensor in tensors_in(item, since)]
    return []


def zipped(join: Callable[..., Any], *values: Any) -> Any:
    """The structure that all `values` have, with `join` applied to corresponding leaves."""
    first = values[0]
    if isinstance(first, tuple | list):
        return like(first, [zipped(join, *parts) for parts in zip(*values, strict=True)])
    if isinstance(first, dict):
        return {key: zipped(join, *[value[key] for value in values]) for key in first}
    return None if first is None else join(*values)
