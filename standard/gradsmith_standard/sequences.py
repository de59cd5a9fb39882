"""Differences, searching, interpolation and distinct values."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gradsmith_runtime.launch.native import Array
from gradsmith_runtime.tensors.operands import as_tensor
from gradsmith_runtime.tensors.standard import ops
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike


def _values(caller: str, x: TensorLike) -> Array:
    return as_tensor(caller, "an operand", x).numpy()


def diff(
    x: TensorLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> Tensor:
    """The n-th differences along an axis, after the ends are joined on."""
    if n < 0:
        raise ValueError(f"diff: n cannot be {n}")
    x = as_tensor("diff", "x", x)
    axis = normalize_axis_index(axis, x.ndim)
    edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    parts = [as_tensor("diff", "an end", own) for own in (prepend, x, append) if own is not None]
    if n and len(parts) > 1:
        x = ops.concat([own if own.ndim else ops.broadcast_to(own, edge) for own in parts], axis)
    for _ in range(n):
        later, earlier = (x[(*[slice(None)] * axis, k)] for k in (slice(1, None), slice(-1)))
        x = later != earlier if x.dtype == bool else later - earlier
    return x


def searchsorted(
    x1: TensorLike,
    x2: TensorLike,
    /,
    side: Literal["left", "right"] = "left",
    sorter: TensorLike | None = None,
) -> Tensor:
    """Where each of x2 would go in the sorted vector x1."""
    order = None if sorter is None else _values("searchsorted", sorter)
    known, sought = (_values("searchsorted", x) for x in (x1, x2))
    return Tensor(np.searchsorted(known, sought, side, order))


def interp(
    x: TensorLike,
    xp: TensorLike,
    fp: TensorLike,
    left: TensorLike | None = None,
    right: TensorLike | None = None,
) -> Tensor:
    """The polygon through the points (xp, fp), at x. At a point, its slope is that to the right."""
    xp, fp = as_tensor("interp", "xp", xp), as_tensor("interp", "fp", fp)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(
            f"interp: xp and fp must be vectors of one length, not {xp.shape} and {fp.shape}"
        )
    knots = xp.numpy()
    if not (knots[1:] >= knots[:-1]).all():
        raise ValueError("interp: xp must be sorted")
    after = np.searchsorted(knots, _values("interp", x), "right")
    low, high = np.maximum(after - 1, 0), np.minimum(after, xp.size - 1)
    is_inside = low != high
    start = ops.take(xp, low)
    width = ops.where(is_inside, ops.take(xp, high) - start, 1)
    share = (ops.where(is_inside | np.isnan(_values("interp", x)), x, start) - start) / width
    first, last = ops.take(fp, low), ops.take(fp, high)
    # Beside an infinite value the polygon is flat between the points, where their sum gives it.
    is_sloped = is_inside & ops.isfinite(first) & ops.isfinite(last)
    rise = ops.where(is_sloped, last, 0) - ops.where(is_sloped, first, 0)
    out = first + share * rise + ops.where(is_inside & ~is_sloped & (share != 0), last, 0)
    out = out if left is None else ops.where(after == 0, left, out)
    return out if right is None else ops.where(_values("interp", x) > knots[-1], right, out)


def nonzero(x: TensorLike, /) -> tuple[Tensor, ...]:
    """For each axis, the indices of the elements that are not zero."""
    return tuple(map(Tensor, np.nonzero(_values("nonzero", x))))


def count_nonzero(x: TensorLike, /, axis: Any = None, keepdims: bool = False) -> Tensor:
    """How many elements along the axes are not zero."""
    return ops.sum(ops.not_equal(x, 0), axis, keepdims)


class UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def unique_all(x: TensorLike, /) -> UniqueAllResult:
    """The distinct values in order. The first of each gets its gradient."""
    _, indices, inverse, counts = np.unique_all(_values("unique_all", x))
    return UniqueAllResult(ops.take(x, indices), *map(Tensor, (indices, inverse, counts)))


def unique_counts(x: TensorLike, /) -> UniqueCountsResult:
    found = unique_all(x)
    return UniqueCountsResult(found.values, found.counts)


def unique_inverse(x: TensorLike, /) -> UniqueInverseResult:
    found = unique_all(x)
    return UniqueInverseResult(found.values, found.inverse_indices)


def unique_values(x: TensorLike, /) -> Tensor:
    return unique_all(x).values
