"""Converts integers to a narrower dtype, as an op, so that it sees the values under any tracer."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .registration import define

_library = torch.library.Library("gradsmith", "DEF")


def _run(tensor: Tensor, dtype: torch.dtype, message: str) -> list[Tensor]:
    values, limits = tensor.numpy(force=True), torch.iinfo(dtype)
    if values.size and (int(values.min()) < limits.min or int(values.max()) > limits.max):
        raise OverflowError(message)
    return _converted(tensor, dtype, message)


def _converted(tensor: Tensor, dtype: torch.dtype, message: str) -> list[Tensor]:
    return [tensor.to(dtype, copy=True)]


def _batched(size: int, in_dims: Any, tensor: Tensor, *others: Any) -> Any:
    return _narrow(tensor.movedim(in_dims[0], 0), *others)


_narrow = define(_library, "narrow", ["Tensor", "ScalarType", "str"], 1, _run, _converted, _batched)


def narrowed(tensor: Tensor, dtype: torch.dtype, message: str) -> Tensor:
    return _narrow(tensor, dtype, message)[0]
