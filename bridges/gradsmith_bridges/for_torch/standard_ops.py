"""PyTorch's versions of the standard ops whose kernels are NumPy, with the ops' parameters."""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from torch import Tensor
from torch.nn import functional

from gradsmith_runtime.launch.native import DType, Shape
from gradsmith_runtime.launch.shapes import reduced_axes
from gradsmith_runtime.tensors.indexing import Index

from ..standard import borders, cuts, fill_key, padded_places, reduction
from .devices import invoke_device, is_writing_onnx, widest_float
from .dtypes import NUMPY_DTYPES, TORCH_DTYPES
from .gathering import as_places, gathered, with_wide_indices

broadcast_to, moveaxis, reshape = Tensor.expand, torch.movedim, torch.reshape
copy, stack, swapaxes, tile = torch.clone, torch.stack, torch.swapaxes, torch.tile
linear, matmul, nextafter = functional.linear, torch.matmul, torch.nextafter
dropout, tril, triu = functional.dropout, torch.tril, torch.triu


def _dtype(dtype: DType | None) -> Any:
    return None if dtype is None else TORCH_DTYPES[dtype]


def _maker(function: Any) -> Callable[..., Tensor]:
    return lambda *given: function(*given[:-1], dtype=_dtype(given[-1]), device=invoke_device.get())


empty, full, ones, zeros = map(_maker, (torch.empty, torch.full, torch.ones, torch.zeros))
rand, randint, randn, randperm = map(
    _maker, (torch.rand, torch.randint, torch.randn, torch.randperm)
)


def _bitwise(function: Any, takes_bools: bool = True) -> Callable[..., Any]:
    def run(*tensors: Tensor) -> Any:
        if builtins.all(x.dtype is torch.bool for x in tensors) and not takes_bools:
            return function(*(x.long() for x in tensors))
        dtypes = [NUMPY_DTYPES[x.dtype] for x in tensors]
        common = np.result_type(*dtypes)
        # PyTorch has few kernels for unsigned integers of more than 8 bits.
        if common.kind in "iu" and builtins.any(d.kind == "u" and d.itemsize > 1 for d in dtypes):
            return function(*(x.long() for x in tensors)).to(TORCH_DTYPES[common])
        return function(*tensors)

    return run


bitwise_and, bitwise_or, bitwise_xor, bitwise_invert = map(
    _bitwise, (torch.bitwise_and, torch.bitwise_or, torch.bitwise_xor, torch.bitwise_not)
)
bitwise_left_shift = _bitwise(torch.bitwise_left_shift, takes_bools=False)
bitwise_right_shift = _bitwise(torch.bitwise_right_shift, takes_bools=False)


def arange(start: float, stop: float | None, step: float, dtype: DType | None) -> Tensor:
    start, stop = (0, start) if stop is None else (start, stop)
    stop = start if (stop - start) * step < 0 else stop
    return torch.arange(start, stop, step, dtype=_dtype(dtype), device=invoke_device.get())


def linspace(start: float, stop: float, num: int, dtype: DType, endpoint: bool) -> Tensor:
    return _maker(torch.linspace)(start, stop, num + (not endpoint), dtype)[:num]


def eye(n_rows: int, n_cols: int | None, k: int, dtype: DType) -> Tensor:
    return ones((n_rows, n_rows if n_cols is None else n_cols), dtype).tril(k).triu(k)


def asarray(x: Tensor, dtype: DType | None, copy: bool | None) -> Tensor:
    return x.to(_dtype(dtype) or x.dtype, copy=bool(copy))


def astype(x: Tensor, dtype: DType) -> Tensor:
    return asarray(x, dtype, True)


def meshgrid(arrays: Sequence[Tensor], indexing: str) -> list[Tensor]:
    return list(torch.meshgrid(*(x.reshape(-1) for x in arrays), indexing=indexing))


def broadcast_arrays(arrays: Sequence[Tensor]) -> list[Tensor]:
    return list(torch.broadcast_tensors(*arrays))


def permute_dims(x: Tensor, axes: Shape | None) -> Tensor:
    return x.permute(tuple(reversed(range(x.ndim))) if axes is None else axes)


def matrix_transpose(x: Tensor) -> Tensor:
    return x.mT


def squeeze(x: Tensor, axis: Shape | None) -> Tensor:
    if axis and builtins.any(x.shape[each] != 1 for each in axis):
        raise ValueError(f"squeeze: the axes {axis} of {tuple(x.shape)} must have length 1")
    return x.squeeze(reduced_axes("squeeze", axis, x.ndim))


def expand_dims(x: Tensor, axis: Shape) -> Tensor:
    for each in sorted(normalize_axis_tuple(axis, x.ndim + len(axis))):
        x = x.unsqueeze(each)
    return x


def unstack(x: Tensor, axis: int) -> list[Tensor]:
    return list(x.unbind(axis))


def concat(arrays: Sequence[Tensor], axis: int | None) -> Tensor:
    return torch.cat([x.reshape(-1) if axis is None else x for x in arrays], axis or 0)


def split(x: Tensor, indices_or_sections: Any, axis: int) -> list[Tensor]:
    return list(x.tensor_split(cuts(x.shape[axis], indices_or_sections), axis))


def flip(x: Tensor, axis: Shape | None) -> Tensor:
    return x.flip(reduced_axes("flip", axis, x.ndim))


def roll(x: Tensor, shift: Shape, axis: Shape | None) -> Tensor:
    if axis is None:
        return x.roll(sum(shift))
    return x.roll(*(part.tolist() for part in np.broadcast_arrays(shift, axis)))


def repeat(x: Tensor, repeats: Any, axis: int | None) -> Tensor:
    counts = repeats if isinstance(repeats, int) else as_places("repeat", "repeats", repeats, x)
    return gathered(x, lambda source: source.repeat_interleave(counts, axis))


def pad(x: Tensor, pad_width: Any, mode: str, constant_values: float) -> Tensor:
    widths = borders(pad_width, x.ndim)
    if mode == "constant":
        return functional.pad(x, [*itertools.chain(*reversed(widths))], value=constant_values)
    for axis, border in enumerate(widths):
        x = take(x, padded_places(x.shape[axis], border, mode), axis)
    return x


all, any, prod = (reduction(f, permute_dims) for f in (torch.all, torch.any, torch.prod))
argmax, argmin = (reduction(f, permute_dims) for f in (torch.argmax, torch.argmin))


def _running(function: Callable[..., Tensor], initial: int) -> Callable[..., Tensor]:
    def run(x: Tensor, axis: int | None, include_initial: bool) -> Tensor:
        if axis is None and x.ndim > 1:
            raise ValueError("a running total of a tensor with several axes needs an axis")
        totals = function(x if x.ndim else x[None], axis or 0)
        after = totals.ndim - 1 - (axis or 0) % totals.ndim
        widths = (0, 0) * after + (1, 0)
        return functional.pad(totals, widths, value=initial) if include_initial else totals

    return run


cumulative_sum, cumulative_prod = _running(torch.cumsum, 0), _running(torch.cumprod, 1)


def take(x: Tensor, indices: Any, axis: int | None) -> Tensor:
    x = x.reshape(-1) if axis is None else x
    places = as_places("take", "indices", indices, x)
    before: Index = (builtins.slice(None),) * normalize_axis_index(axis or 0, x.ndim)
    taken = gathered(x, lambda source: source[(*before, places.reshape(-1))])
    return taken.reshape((*x.shape[: len(before)], *places.shape, *x.shape[len(before) + 1 :]))


def _along(x: Tensor, places: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """x and the indices, broadcast on the other axes, with negative indices counted forward."""
    axis = normalize_axis_index(axis, x.ndim)
    pairs = enumerate(zip(x.shape, places.shape, strict=True))
    shape = [-1 if each == axis else n if m == 1 else m for each, (n, m) in pairs]
    return x.expand(shape), torch.where(places < 0, places + x.shape[axis], places).expand(shape)


def take_along_axis(x: Tensor, indices: Any, axis: int) -> Tensor:
    def gather(source: Tensor) -> Tensor:
        lines, places = _along(source, as_places("take_along_axis", "indices", indices, x), axis)
        return lines.gather(axis, places)

    return gathered(x, gather)


def scatter_add(x: Tensor, indices: Any, values: Tensor, axis: int) -> Tensor:
    if x.is_floating_point() and x.dtype is not (wide := widest_float(x)):
        # PyTorch adds one term at a time.
        return scatter_add(x.to(wide), indices, values.to(x.device, wide), axis).to(x.dtype)
    expanded, places = _along(x, as_places("scatter_add", "indices", indices, x), axis)
    if expanded.shape == x.shape:
        return x.scatter_add(axis, places, values.expand(places.shape))
    added = torch.zeros_like(expanded).scatter_add(axis, places, values.expand(places.shape))
    return x + added.sum_to_size(x.shape)


def _sorted(x: Tensor, axis: int, descending: bool, stable: bool) -> tuple[Tensor, Tensor]:
    if is_writing_onnx():  # its sort is always stable, and the exporter refuses the keyword
        return x.sort(axis, descending)
    return x.sort(dim=axis, descending=descending, stable=stable)


def argsort(x: Tensor, axis: int, descending: bool, stable: bool) -> Tensor:
    return _sorted(x, axis, descending, stable)[1]


def sort(x: Tensor, axis: int, descending: bool, stable: bool) -> Tensor:
    return _sorted(x, axis, descending, stable)[0]


def topk(x: Tensor, k: int, axis: int, largest: bool) -> tuple[Tensor, ...]:
    return tuple(x.topk(k, axis, largest))


def _without_negative_steps(x: Tensor, key: Any) -> tuple[list[int], Index]:
    """The axes to flip, and the key for the flipped tensor. PyTorch has no negative steps."""
    parts = with_wide_indices(key if isinstance(key, tuple) else (key,))
    widths = [
        part.ndim if getattr(part, "dtype", None) is torch.bool else int(part is not None)
        for part in parts
    ]
    flipped, axis = [], 0
    for position, part in enumerate(parts):
        if isinstance(part, builtins.slice) and (part.step or 1) < 0:
            start, stop = (None if end is None else -1 - end for end in (part.start, part.stop))
            parts[position] = builtins.slice(start, stop, -part.step)
            flipped.append(axis)
        axis += x.ndim - sum(widths) + 1 if part is ... else widths[position]
    return flipped, tuple(parts)


def slice(x: Tensor, key: Any) -> Tensor:
    flipped, forward = _without_negative_steps(x, key)
    if not flipped:
        may_repeat = builtins.any(isinstance(part, Tensor | list) for part in forward)
        return gathered(x, lambda source: source[forward]) if may_repeat else x[forward]
    is_whole = builtins.all(
        part is ... or part == builtins.slice(None, None, 1) for part in forward
    )
    return x.flip(flipped) if is_whole else slice(x.flip(flipped), forward)


def index(x: Tensor, indices: Sequence[Tensor], key: Index) -> Tensor:
    return slice(x, fill_key(key, indices))


def index_put(x: Tensor, value: Tensor, indices: Sequence[Tensor], key: Index) -> Tensor:
    flipped, forward = _without_negative_steps(x, fill_key(key, indices))
    # PyTorch's own assignment would give a gradient to a value that a later one overwrites.
    writers = torch.full(x.shape, value.numel(), device=x.device)
    writers[forward] = torch.arange(value.numel(), device=x.device).reshape(value.shape)
    writers = writers.flip(flipped)
    values = functional.pad(value.reshape(-1).to(x), (0, 1))
    return torch.where(writers < value.numel(), values[writers], x)


def solve(a: Tensor, b: Tensor) -> Any:
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    # With as many axes as a, b cannot pass for a stack of vectors.
    return torch.linalg.solve(a, b[(None,) * (a.ndim - b.ndim)])


def cholesky(x: Tensor, upper: bool) -> Any:
    return torch.linalg.cholesky((x + x.mT) / 2, upper=upper)


def embedding(ids: Any, weight: Tensor, padding_idx: int | None, sparse: bool) -> Tensor:
    rows = as_places("embedding", "ids", ids, weight)
    if sparse:
        return functional.embedding(rows, weight, padding_idx, sparse=True)
    return gathered(weight, lambda table: functional.embedding(rows, table, padding_idx))
