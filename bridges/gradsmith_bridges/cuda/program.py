"""The kernels of one call, as the words that the runtime's csrc/gpu.c reads.

They hold no address, so they serve every call with the same shapes, strides and attributes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gradsmith_runtime.launch.layouts import DTYPES
from gradsmith_runtime.launch.native import DType, Shape

from ..halves import BFLOAT16, FLOAT16

# These follow gs_kernel.h and gs_device.h.
THREADS, MOST_AXES = 256, 8
ABSENT, NARROWED = -1, 8
CODES = {dtype: code for code, dtype in enumerate(DTYPES)} | {FLOAT16: 6, BFLOAT16: 7}
_ALIGNMENT = 256


class Address(NamedTuple):
    buffer: int
    offset: int = 0


class View(NamedTuple):
    """An array of a launch. It has each axis of the launch, and then its core axes."""

    address: Address
    dtype: DType
    shape: Shape
    strides: Shape  # in elements, and 0 along an axis of length 1
    is_narrowed: bool = False  # it stands for int64

    @property
    def code(self) -> int:
        return NARROWED if self.is_narrowed else CODES[self.dtype]

    @property
    def span(self) -> int:
        """How many elements lie between its first and its last."""
        pairs = zip(self.shape, self.strides, strict=True)
        return 0 if 0 in self.shape else 1 + sum((length - 1) * stride for length, stride in pairs)


def dense_strides(shape: Shape, order: Iterable[int] | None = None) -> Shape:
    """`order` has the axes from the slowest in memory to the fastest."""
    strides, stride = [0] * len(shape), 1
    for axis in reversed([*(range(len(shape)) if order is None else order)]):
        strides[axis], stride = 0 if shape[axis] == 1 else stride, stride * max(shape[axis], 1)
    return tuple(strides)


def merged_axes(
    shape: Shape, axes: Iterable[int], strides: Sequence[Shape]
) -> list[tuple[int, int]]:
    """The length of each run of axes that lie end to end in all arrays, and the last of them."""
    runs: list[tuple[int, int]] = []
    for axis in (axis for axis in axes if shape[axis] != 1):
        if runs and all(x[runs[-1][1]] == x[axis] * shape[axis] for x in strides):
            runs[-1] = runs[-1][0] * shape[axis], axis
        else:
            runs.append((shape[axis], axis))
    return runs


def padded(numbers: Sequence[int]) -> list[int]:
    if len(numbers) > MOST_AXES:
        raise ValueError(
            f"a CUDA kernel takes at most {MOST_AXES} axes that do not lie end to end in memory"
        )
    return [*numbers, *[0] * (MOST_AXES - len(numbers))]


def ceil_divide(count: int, size: int) -> int:
    return -(-count // size)


def next_power_of_two(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


class Program:
    """Its buffers are the call's arrays, and then one of scratch memory."""

    def __init__(self, array_count: int, key_of: Callable[[str], int]) -> None:
        self._scratch, self._key_of = array_count, key_of
        self._words: list[int] = []
        self.scratch_bytes = 0

    def reserve(self, size: int) -> Address:
        address = Address(self._scratch, self.scratch_bytes)
        self.scratch_bytes += ceil_divide(size, _ALIGNMENT) * _ALIGNMENT
        return address

    def new_view(self, dtype: DType, shape: Shape, strides: Shape) -> View:
        view = View(Address(0), dtype, shape, strides)
        return view._replace(address=self.reserve(view.span * dtype.itemsize))

    def add(
        self, function: str, blocks: int, shared_bytes: int, argument: Sequence[int | Address]
    ) -> None:
        if not blocks:
            return
        addresses = [(k, x.buffer) for k, x in enumerate(argument) if isinstance(x, Address)]
        self._words += [self._key_of(function), blocks, shared_bytes, len(argument), len(addresses)]
        self._words += [x.offset if isinstance(x, Address) else x for x in argument]
        self._words += [number for pair in addresses for number in pair]

    @property
    def words(self) -> bytes:
        return np.array(self._words, np.int64).tobytes()
