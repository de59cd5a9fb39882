"""What modules and optimizers share in restoring their state."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradsmith_runtime.launch.native import Array
from gradsmith_runtime.tensors.operands import require_fits
from gradsmith_runtime.tensors.tensor import Tensor, refuse_masked


class StateError(ValueError, RuntimeError):
    """A state dict does not fit. It is a RuntimeError too, which is what PyTorch raises."""


def fitted_copy(name: str, value: Any, model: Tensor) -> Array:
    """A copy of `value` in the dtype of `model`, whose shape it must have."""
    try:
        refuse_masked(name, value)
        array = value.numpy() if isinstance(value, Tensor) else np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise StateError(f"{name} is not an array: {error}") from error
    if not np.can_cast(array.dtype, model.dtype, "same_kind"):
        raise StateError(f"{name} has dtype {array.dtype}, which does not fit {model.dtype}")
    if array.shape != model.shape:
        raise StateError(f"{name} has shape {array.shape}, not {model.shape}")
    try:
        require_fits("load_state_dict", name, array, model.dtype)
    except OverflowError:
        raise StateError(f"{name} has values that do not fit {model.dtype}") from None
    return array.astype(model.dtype, order="C")
