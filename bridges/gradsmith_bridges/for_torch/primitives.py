"""The values of each primitive in PyTorch: by default those of its function of the same name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ..primitives import shared_spellings

_SPELLINGS = shared_spellings(torch, torch.is_floating_point) | {
    "max": torch.amax,
    "min": torch.amin,
}


def spelling(primitive: str) -> Callable[..., Any]:
    return _SPELLINGS.get(primitive) or getattr(torch, primitive)
