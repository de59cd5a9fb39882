"""The values of each primitive in PyTorch: by default those of its function of the same name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..primitives import shared_spellings
from ..special import special_spellings


def _large_cosh(x: Tensor) -> Tensor:
    """PyTorch's sinh and cosh overflow where exp does, which is a little too soon."""
    root = torch.exp(0.5 * x.abs())
    return 0.5 * root * root


_SPELLINGS: dict[str, Callable[..., Any]] = shared_spellings(torch, torch.is_floating_point) | {
    "sinh": lambda x: torch.where(x.abs() > 80, _large_cosh(x).copysign(x), torch.sinh(x)),
    "cosh": lambda x: torch.where(x.abs() > 80, _large_cosh(x), torch.cosh(x)),
    "max": torch.amax,
    "min": torch.amin,
}
_SPELLINGS |= special_spellings(torch, torch.special)


def spelling(primitive: str) -> Callable[..., Any]:
    return _SPELLINGS.get(primitive) or getattr(torch, primitive)
