"""The values of each primitive in PyTorch: by default those of its function of the same name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..primitives import shared_spellings
from ..special import special_spellings
from .devices import is_writing_onnx


def _copysign(size: Tensor, sign: Tensor) -> Tensor:
    if not is_writing_onnx():
        return torch.copysign(size, sign)
    return torch.where((sign < 0) | (1 / sign < 0), -size.abs(), size.abs())


def _hypot(x: Tensor, y: Tensor) -> Tensor:
    if not is_writing_onnx():
        return torch.hypot(x, y)
    unit = torch.maximum(x.abs(), y.abs())
    length = unit * torch.sqrt((x / unit) ** 2 + (y / unit) ** 2)
    return torch.where((unit == 0) | unit.isinf(), unit, length)


def _logaddexp(x: Tensor, y: Tensor) -> Tensor:
    if not is_writing_onnx():
        return torch.logaddexp(x, y)
    # The exporter writes the logarithm of a sum of exponentials, which overflows.
    gap = torch.where(x == y, 0, (x - y).abs())
    return torch.maximum(x, y) + torch.log1p(torch.exp(-gap))


def _large_cosh(x: Tensor) -> Tensor:
    """PyTorch's sinh and cosh overflow where exp does, which is a little too soon."""
    root = torch.exp(0.5 * x.abs())
    return 0.5 * root * root


_SPELLINGS: dict[str, Callable[..., Any]] = shared_spellings(
    torch, torch.is_floating_point, _copysign
) | {
    "hypot": _hypot,
    "logaddexp": _logaddexp,
    "softplus": lambda x: _logaddexp(x, torch.zeros_like(x)),
    "sinh": lambda x: torch.where(x.abs() > 80, _large_cosh(x) * x.sign(), torch.sinh(x)),
    "cosh": lambda x: torch.where(x.abs() > 80, _large_cosh(x), torch.cosh(x)),
    "max": torch.amax,
    "min": torch.amin,
}
_SPELLINGS |= special_spellings(torch, torch.special)


def spelling(primitive: str) -> Callable[..., Any]:
    return _SPELLINGS.get(primitive) or getattr(torch, primitive)
