"""Which device a call is on, and whether that has kernels."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar

import torch
from torch import Tensor

from ..differentiation import Values
from ..rules import Compiled
from .internals import has_storage, has_tangent, is_watched

# Inside an `invoke`, where a new tensor is made. None leaves that to PyTorch.
invoke_device: ContextVar[torch.device | None] = ContextVar("invoke_device", default=None)


def is_writing_onnx() -> bool:
    return "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export()


def has_c_kernels(tensors: Values) -> bool:
    return all(x is None or x.is_cpu for x in tensors) and not is_writing_onnx()


def device_of(values: Values) -> torch.device | None:
    """As in PyTorch, a tensor on the CPU counts only if all are there."""
    devices = [x.device for x in values if isinstance(x, Tensor)]
    return next((x for x in devices if x.type != "cpu"), devices[0] if devices else None)


def on_one_device(rule: Compiled, tensors: Values) -> Values:
    """Numbers and indices follow the other tensors from the CPU."""
    device = device_of(tensors)
    if device is None or device.type == "cpu":
        return tensors
    for name, x in zip(rule.tensors, tensors, strict=True):
        may_move = x is None or (x.is_cpu and (not x.ndim or name in rule.fixed))
        if not may_move and x.device != device:
            raise ValueError(
                f"{rule.op}: {name} is on {x.device}, but another tensor is on {device}"
            )
    return [_moved(x, device) if x is not None and x.is_cpu else x for x in tensors]


def _moved(tensor: Tensor, device: torch.device) -> Tensor:
    is_number = type(tensor) is Tensor and not (tensor.ndim or tensor.requires_grad)
    if is_number and has_storage(tensor) and not (is_watched() or has_tangent(tensor)):
        # A copy from the host would wait for the stream, and a CUDA graph cannot hold one.
        return torch.full((), tensor.item(), dtype=tensor.dtype, device=device)
    return tensor.to(device)


@contextlib.contextmanager
def with_invoke_device(values: Values) -> Iterator[None]:
    token = invoke_device.set(device_of(values) or invoke_device.get())
    try:
        yield
    finally:
        invoke_device.reset(token)


def widest_float(tensor: Tensor) -> torch.dtype:
    """What to add float32 terms in. Apple's GPUs lack float64, and so do some ONNX runtimes."""
    return torch.float32 if tensor.is_mps or is_writing_onnx() else torch.float64
