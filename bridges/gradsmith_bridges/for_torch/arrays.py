"""Runs kernels on the memory of PyTorch's tensors."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import torch
from torch import Tensor, to_dlpack  # type: ignore[attr-defined]

from gradsmith_runtime.launch.native import (
    Array,
    DType,
    Kernel,
    core,
    get_num_threads,
    set_num_threads,
)

from ..differentiation import Values
from ..halves import BFLOAT16
from .internals import LIBRARY_PATH, is_watched

PLAIN_TYPES = (Tensor, torch.nn.Parameter)
core.find_openmp(os.fsencode(LIBRARY_PATH))
# `call(kernel, *arguments)`, on PyTorch's OpenMP threads if it has any.
_on_torchs_threads = core.call_on_openmp
_view_capsule = core.view_capsule


def as_array(tensor: Tensor) -> Array:
    """`tensor.numpy()` would keep its storage from ever being resized, which FSDP does."""
    array: Array = _view_capsule(to_dlpack(tensor.resolve_neg() if tensor.is_neg() else tensor))
    return array


def as_tensor(array: Array) -> Tensor:
    if array.dtype is BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def plain_arrays(tensors: Values) -> list[Array | None] | None:
    """The tensors as arrays; None if the call must go through the dispatcher."""
    if is_watched():
        return None
    arrays: list[Array | None] = []
    try:
        for tensor in tensors:
            if tensor is None:
                arrays.append(None)
            elif type(tensor) in PLAIN_TYPES and tensor.is_cpu:
                arrays.append(as_array(tensor))
            else:
                return None
    except RuntimeError:  # it has no storage, as under is_grads_batched
        return None
    return arrays


def launch(
    kernel: Kernel, dtype: DType, arrays: Values, scalars: Values, settings: dict[str, Any]
) -> list[Any]:
    """Runs a kernel on PyTorch's threads. `settings` are its keywords."""
    ours, theirs = get_num_threads(), torch.get_num_threads()
    if ours == theirs:
        made = _on_torchs_threads(kernel, dtype, *arrays, *scalars, **settings)
    else:
        set_num_threads(theirs)
        try:
            made = _on_torchs_threads(kernel, dtype, *arrays, *scalars, **settings)
        finally:
            set_num_threads(ours)
    if type(made) is np.ndarray:
        return [as_tensor(made)]
    if made is None:
        return [None]
    return [None if array is None else as_tensor(array) for array in made]
