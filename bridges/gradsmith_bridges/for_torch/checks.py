"""Checks of values. Each is an op, so that it sees them under any tracer."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from gradsmith_runtime.errors import GradError

from .devices import is_writing_onnx
from .registration import define

_library = torch.library.Library("gradsmith", "DEF")


def _run(tensor: Tensor, dtype: torch.dtype, message: str) -> list[Tensor]:
    values, limits = tensor.long(), torch.iinfo(dtype)
    if values.numel() and (int(values.min()) < limits.min or int(values.max()) > limits.max):
        raise OverflowError(message)
    return _converted(tensor, dtype, message)


def _converted(tensor: Tensor, dtype: torch.dtype, message: str) -> list[Tensor]:
    return [tensor.to(dtype, copy=True)]


def _batched(size: int, in_dims: Any, tensor: Tensor, *others: Any) -> Any:
    return _narrow(tensor.movedim(in_dims[0], 0), *others)


_narrow = define(_library, "narrow", ["Tensor", "ScalarType", "str"], 1, _run, _converted, _batched)


def narrowed(tensor: Tensor, dtype: torch.dtype, message: str) -> Tensor:
    return tensor.to(dtype) if is_writing_onnx() else _narrow(tensor, dtype, message)[0]


_ERRORS = {kind.__name__: kind for kind in (IndexError, ValueError)}


def _refuse(fails: Tensor, kind: str, message: str) -> list[Tensor]:
    if fails.any():
        raise _ERRORS.get(kind, GradError)(message)
    return [fails.clone()]


def _refuse_batched(size: int, in_dims: Any, fails: Tensor, *others: str) -> Any:
    return _check(fails.movedim(in_dims[0], 0), *others)


_check = define(
    _library,
    "check",
    ["Tensor", "str", "str"],
    1,
    _refuse,
    lambda x, *_: [x.clone()],
    _refuse_batched,
)


def checked(value: Tensor, fails: Tensor, error: Exception) -> Tensor:
    """An ONNX model cannot fail. It gives NaN, or the lowest integer."""
    # The value must depend on the check, or a compiler would drop it.
    failed = fails if is_writing_onnx() else _check(fails, type(error).__name__, str(error))[0]
    if value.is_floating_point():
        return torch.where(failed, torch.nan, value)
    spoilt = ~value if value.dtype is torch.bool else torch.iinfo(value.dtype).min
    return torch.where(failed, spoilt, value)
