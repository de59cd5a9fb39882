"""Launches CUDA kernels on PyTorch's current stream, with memory from its allocator."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from gradsmith_runtime.launch.native import DType

from ..cuda.driver import gpu
from ..cuda.kernels import GpuKernel, Layout
from ..differentiation import Values
from ..layouts import layout_of
from .arrays import PLAIN_TYPES
from .dtypes import NUMPY_DTYPES, TORCH_DTYPES
from .internals import has_storage, is_watched, is_zeros


def are_on_cuda(tensors: Values) -> bool:
    """PyTorch's builds for AMD also call their devices "cuda"."""
    return torch.version.hip is None and all(x is None or x.is_cuda for x in tensors)


def are_plain(tensors: Values) -> bool:
    """Whether a call may go round the dispatcher."""
    return not is_watched() and all(
        x is None or (type(x) in PLAIN_TYPES and has_storage(x)) for x in tensors
    )


def _readable(tensor: Tensor, core_rank: int) -> Tensor:
    """A kernel takes any strides along the outer axes, and dense slices."""
    if tensor.is_neg() or is_zeros(tensor):
        tensor = tensor.clone()
    if not core_rank or tensor.is_contiguous():
        return tensor
    first = tensor.as_strided(tensor.shape[-core_rank:], tensor.stride()[-core_rank:])
    return tensor if first.is_contiguous() else tensor.contiguous()


def launch(
    kernel: GpuKernel, dtype: DType, tensors: Values, scalars: Values, settings: dict[str, Any]
) -> list[Any]:
    """Takes what the C kernel takes."""
    slots = zip(tensors, layout_of(kernel.of_cpu).inputs, strict=True)
    inputs = [None if x is None else _readable(x, len(slot.core)) for x, slot in slots]
    layouts = [
        None if x is None else Layout(NUMPY_DTYPES[x.dtype], tuple(x.shape), x.stride())
        for x in inputs
    ]
    first = next(x for x in inputs if x is not None)
    device, own = first.device, gpu(first.get_device())
    expected, call = kernel.solve(dtype, layouts, scalars, settings)
    results = [
        x and torch.empty_permuted(x.shape, x.order, dtype=TORCH_DTYPES[x.dtype], device=device)
        for x in expected
    ]
    with own.current():
        prepared = kernel.prepare(own.driver, call)
        # Once freed, it is reused only by later work on the same stream.
        scratch = torch.empty(prepared.scratch_bytes, dtype=torch.uint8, device=device)
        addresses = [x.data_ptr() for x in (*inputs, *results, scratch) if x is not None]
        prepared.run(addresses, torch.cuda.current_stream(device).cuda_stream)
    return results
