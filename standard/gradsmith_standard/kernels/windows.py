"""Checks the geometry of convolution and pooling, and tabulates their windows.

A table has shape (rows, columns, taps). It holds positions in one flattened plane of the input,
and -1 where a tap falls on padding.
"""

from __future__ import annotations

import functools

import numpy as np

from gradsmith_runtime.launch.native import Array, Shape


def conv2d_windows(
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    groups: int,
) -> Array:
    _check_image(x)
    if weight.ndim != 4 or not weight.size:
        raise ValueError("weight must have shape (filters, channels / groups, height, width)")
    filters, channels = weight.shape[:2]
    if groups < 1 or filters % groups:
        raise ValueError(f"{filters} filters cannot be split into {groups} groups")
    if x.shape[-3] != channels * groups:
        raise ValueError(f"x must have {channels * groups} channels, not {x.shape[-3]}")
    if bias is not None and bias.shape != (filters,):
        raise ValueError(f"bias must have shape ({filters},)")
    if len(padding) != 4:
        vertical, horizontal = _pair("padding", padding, 0)
        padding = (vertical, vertical, horizontal, horizontal)
    elif min(padding) < 0:
        raise ValueError(f"padding must be at least 0, not {padding}")
    stride, dilation = _pair("stride", stride, 1), _pair("dilation", dilation, 1)
    return _table(x.shape[-2:], weight.shape[2:], stride, padding, dilation, False)


def max_pool2d_windows(
    x: Array,
    kernel_size: Shape,
    stride: Shape | None,
    padding: Shape,
    dilation: Shape,
    ceil_mode: bool,
) -> Array:
    _check_image(x)
    kernel_size = _pair("kernel_size", kernel_size, 1)
    stride, dilation = _pair("stride", stride or kernel_size, 1), _pair("dilation", dilation, 1)
    vertical, horizontal = _pair("padding", padding, 0)
    if 2 * vertical > kernel_size[0] or 2 * horizontal > kernel_size[1]:
        raise ValueError(f"padding {padding} is more than half of kernel_size {kernel_size}")
    padding = (vertical, vertical, horizontal, horizontal)
    return _table(x.shape[-2:], kernel_size, stride, padding, dilation, ceil_mode)


def _check_image(x: Array) -> None:
    if x.ndim not in (3, 4):
        raise ValueError("x must have shape (batch, channels, height, width), or lack the batch")


def _pair(name: str, values: Shape, least: int) -> Shape:
    if len(values) not in (1, 2) or min(values) < least:
        raise ValueError(f"{name} must be one or two integers of at least {least}, not {values}")
    return values[0], values[-1]


@functools.lru_cache(maxsize=32)
def _table(
    plane: Shape, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape, ceil_mode: bool
) -> Array:
    rows = _taps(plane[0], kernel[0], stride[0], padding[:2], dilation[0], ceil_mode)
    columns = _taps(plane[1], kernel[1], stride[1], padding[2:], dilation[1], ceil_mode)
    rows, columns = rows[:, None, :, None], columns[None, :, None, :]
    positions = np.where((rows < 0) | (columns < 0), -1, rows * plane[1] + columns)
    return positions.reshape(*positions.shape[:2], -1)


def _taps(
    length: int, kernel: int, stride: int, padding: Shape, dilation: int, ceil_mode: bool
) -> Array:
    """Along one axis, the coordinate of each tap of each window."""
    before, after = padding
    padded, span = before + length + after, dilation * (kernel - 1) + 1
    count = (padded - span + (stride - 1 if ceil_mode else 0)) // stride + 1
    if ceil_mode and (count - 1) * stride >= before + length:
        count -= 1  # no window starts in the padding at the end
    if count < 1:
        raise ValueError(f"a window of length {span} does not fit a padded length of {padded}")
    coordinates = np.arange(count)[:, None] * stride + np.arange(kernel) * dilation - before
    return np.where((coordinates >= 0) & (coordinates < length), coordinates, -1)
