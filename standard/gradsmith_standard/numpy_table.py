"""NumPy's ufuncs and functions, written in standard ops.

Each rule has NumPy's parameters, with NumPy's names, order and defaults. Ops of the same name often
mean something else by theirs. A rule names `out` only to hold its place: `numpy_dispatch` refuses
one that is given, and any argument that a rule does not name.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gradsmith_runtime.tensors.operands import as_tensor
from gradsmith_runtime.tensors.standard import ops
from gradsmith_runtime.tensors.tensor import Tensor

from . import linalg
from .contractions import diagonal, einsum, tensordot, trace, vecdot
from .numpy_dispatch import UnsupportedError
from .sequences import diff, interp

Rule = Callable[..., Any]

# Their results do not vary smoothly with the values of any argument.
WITHOUT_GRADIENT = frozenset({
    np.shape, np.size, np.ndim, np.result_type, np.can_cast, np.common_type,
    np.iscomplexobj, np.isrealobj, np.iscomplex, np.isreal, np.shares_memory, np.may_share_memory,
    np.zeros_like, np.ones_like, np.empty_like,
    np.tril_indices_from, np.triu_indices_from, np.diag_indices_from,
    np.argmax, np.argmin, np.nanargmax, np.nanargmin, np.argsort, np.argpartition, np.lexsort,
    np.nonzero, np.flatnonzero, np.argwhere, np.count_nonzero, np.searchsorted, np.digitize,
    np.isfinite, np.isinf, np.isnan, np.isneginf, np.isposinf, np.signbit, np.isin,
    np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal,
    np.logical_and, np.logical_or, np.logical_xor, np.logical_not, np.any, np.all,
    np.allclose, np.isclose, np.array_equal, np.array_equiv, np.linalg.matrix_rank,
    np.array2string, np.array_str, np.array_repr,
})  # fmt: skip


def _tensor(value: Any, dtype: Any = None) -> Tensor:
    tensor = as_tensor("numpy", "an operand", value)
    if dtype is None or tensor.dtype == dtype:
        return tensor
    if np.dtype(dtype).char not in "fd":
        raise UnsupportedError(f"dtype={np.dtype(dtype)}")
    return ops.astype(tensor, dtype)


def _only(name: str, value: Any, *supported: Any) -> None:
    if value not in supported:
        raise UnsupportedError(f"{name}={value!r}")


def _flat_if_no_axis(a: Any, axis: int | None, dtype: Any = None) -> tuple[Tensor, int]:
    tensor = _tensor(a, dtype)
    return (tensor.flatten(), 0) if axis is None else (tensor, axis)


def _at_least(rank: int, a: Any) -> Tensor:
    tensor = _tensor(a)
    return tensor if tensor.ndim >= rank else tensor[(None,) * (rank - tensor.ndim)]


def _each_at_least(rank: int) -> Rule:
    def rule(*arys: Any) -> Any:
        results = tuple(_at_least(rank, a) for a in arys)
        return results[0] if len(results) == 1 else results

    return rule


def _total(op: Rule) -> Rule:
    return lambda a, axis=None, dtype=None, out=None, keepdims=False: op(
        _tensor(a, dtype), axis, keepdims
    )


def _extreme(op: Rule) -> Rule:
    return lambda a, axis=None, out=None, keepdims=False: op(a, axis, keepdims)


def _dispersion(op: Rule) -> Rule:
    return lambda a, axis=None, dtype=None, out=None, ddof=0, keepdims=False, *, correction=0: op(
        _tensor(a, dtype), axis, ddof or correction, keepdims
    )


def _running(op: Rule) -> Rule:
    return lambda a, axis=None, dtype=None, out=None: op(*_flat_if_no_axis(a, axis, dtype))


def _cumulative(op: Rule) -> Rule:
    return lambda x, *, axis=None, dtype=None, out=None, include_initial=False: op(
        _at_least(1, _tensor(x, dtype)), axis, include_initial
    )


def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Tensor:
    if weights is None:
        return ops.mean(a, axis, keepdims)
    a, weights = _tensor(a), _tensor(weights)
    if weights.shape != a.shape:
        axes = () if axis is None else normalize_axis_tuple(axis, a.ndim)
        if weights.shape != tuple(a.shape[each] for each in axes):
            raise ValueError(f"average: weights of shape {weights.shape} do not fit {a.shape}")
        padded = weights[(..., *[None] * (a.ndim - len(axes)))]
        weights = padded.moveaxis(tuple(range(len(axes))), axes)
    return ops.sum(a * weights, axis, keepdims) / ops.sum(weights, axis, keepdims)


def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: None = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Tensor:
    return ops.clip(a, min if a_min is None else a_min, max if a_max is None else a_max)


def _round(a: Tensor, decimals: int = 0, out: None = None) -> Tensor:
    scale = 10.0 ** abs(decimals)
    return ops.round(a * scale) / scale if decimals >= 0 else ops.round(a / scale) * scale


def _reshape(a: Tensor, shape: Any, order: str = "C") -> Tensor:
    _only("order", order, "C")
    return ops.reshape(a, shape)


def _astype(x: Tensor, dtype: Any, *, copy: bool = True) -> Tensor:
    return ops.astype(x, dtype) if copy or x.dtype != dtype else x


def _concatenate(arrays: Any, axis: int | None = 0, out: None = None, *, dtype: Any = None) -> Any:
    return ops.concat([_flat_if_no_axis(a, axis, dtype)[0] for a in arrays], axis or 0)


def _hstack(tup: Any, *, dtype: Any = None) -> Any:
    parts = [_at_least(1, a) for a in tup]
    return _concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype)


def _column_stack(tup: Any) -> Tensor:
    return ops.concat([a if a.ndim > 1 else a.reshape(-1, 1) for a in map(_tensor, tup)], 1)


def _array_split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    if np.ndim(indices_or_sections):
        return ary.split(indices_or_sections, axis)
    pieces = np.array_split(np.arange(ary.shape[axis]), indices_or_sections)
    return ary.split(np.cumsum([len(piece) for piece in pieces])[:-1].tolist(), axis)


def _take(a: Any, indices: Any, axis: Any = None, out: None = None, mode: str = "raise") -> Tensor:
    _only("mode", mode, "raise")
    return ops.take(a, indices, axis)


def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Tensor:
    tensor, axis = _flat_if_no_axis(arr, axis)
    return ops.take_along_axis(tensor, indices, axis)


def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Tensor:
    _only("mode", mode, "constant", "edge", "reflect", "symmetric", "wrap")
    if np.ndim(constant_values):
        raise UnsupportedError("several constant_values")
    return ops.pad(array, pad_width, mode, constant_values)


def _diag(v: Tensor, k: int = 0) -> Tensor:
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"diag: v must have one or two axes, not shape {v.shape}")
    columns = ops.pad(v, (max(k, 0), max(-k, 0)))
    return ops.where(np.eye(len(columns), k=k, dtype=bool), columns, 0)


def _dot(a: Any, b: Any, out: None = None) -> Tensor:
    a, b = _tensor(a), _tensor(b)
    if not (a.ndim and b.ndim):
        return ops.multiply(a, b)
    return ops.matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


def _inner(a: Any, b: Any) -> Tensor:
    return tensordot(a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0)


def _norm(x: Tensor, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return ops.norm(x, 2 if ord is None else ord, axis, keepdims)
    if len(axes) != 2:
        raise ValueError(f"norm: expected one axis or two, not {len(axes)}")
    norm = linalg.matrix_norm(x.moveaxis(axes, (-2, -1)), ord="fro" if ord is None else ord)
    return ops.expand_dims(norm, axes) if keepdims else norm


def _mirrored(a: Tensor, upper: bool) -> Tensor:
    """NumPy reads one triangle, so the other gets no gradient."""
    lower = a.mT if upper else a
    return lower.tril() + lower.tril(-1).mT


def _qr(a: Tensor, mode: str = "reduced") -> Any:
    _only("mode", mode, "reduced", "complete")
    return linalg.qr(a, mode=mode)


def _svd(a: Tensor, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    return linalg.svd(a, full_matrices=full_matrices) if compute_uv else linalg.svdvals(a)


def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Tensor:
    if not isinstance(subscripts, str):
        raise UnsupportedError("lists of subscripts")
    return einsum(subscripts, *operands)


FUNCTIONS: dict[Any, Rule] = {
    np.sum: _total(ops.sum),
    np.prod: _total(ops.prod),
    np.mean: _total(ops.mean),
    np.max: _extreme(ops.max),
    np.amax: _extreme(ops.max),
    np.min: _extreme(ops.min),
    np.amin: _extreme(ops.min),
    np.ptp: _extreme(lambda a, *how: ops.max(a, *how) - ops.min(a, *how)),
    np.average: _average,
    np.var: _dispersion(ops.var),
    np.std: _dispersion(ops.std),
    np.cumsum: _running(ops.cumulative_sum),
    np.cumprod: _running(ops.cumulative_prod),
    np.cumulative_sum: _cumulative(ops.cumulative_sum),
    np.cumulative_prod: _cumulative(ops.cumulative_prod),
    np.diff: diff,
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.where: lambda condition, x, y: ops.where(_tensor(condition).numpy() != 0, x, y),
    np.copy: lambda a: ops.copy(a),
    np.astype: _astype,
    np.real: lambda val: val,
    np.reshape: _reshape,
    np.ravel: lambda a, order="C": _reshape(a, -1, order),
    np.transpose: lambda a, axes=None: ops.permute_dims(a, axes),
    np.matrix_transpose: lambda x: x.mT,
    np.squeeze: lambda a, axis=None: ops.squeeze(a, axis),
    np.expand_dims: lambda a, axis: ops.expand_dims(a, axis),
    np.moveaxis: lambda a, source, destination: ops.moveaxis(a, source, destination),
    np.swapaxes: lambda a, axis1, axis2: ops.swapaxes(a, axis1, axis2),
    np.broadcast_to: lambda array, shape: ops.broadcast_to(array, shape),
    np.broadcast_arrays: lambda *args: tuple(ops.broadcast_arrays(args)),
    np.meshgrid: lambda *xi, indexing="xy": tuple(ops.meshgrid(xi, indexing)),
    np.atleast_1d: _each_at_least(1),
    np.atleast_2d: _each_at_least(2),
    np.concatenate: _concatenate,
    np.append: lambda arr, values, axis=None: _concatenate([arr, values], axis),
    np.stack: lambda arrays, axis=0, out=None, *, dtype=None: ops.stack(
        [_tensor(a, dtype) for a in arrays], axis
    ),
    np.hstack: _hstack,
    np.vstack: lambda tup, *, dtype=None: _concatenate([_at_least(2, a) for a in tup], dtype=dtype),
    np.column_stack: _column_stack,
    np.split: lambda ary, indices_or_sections, axis=0: ary.split(indices_or_sections, axis),
    np.array_split: _array_split,
    np.unstack: lambda x, *, axis=0: tuple(ops.unstack(x, axis)),
    np.flip: lambda m, axis=None: ops.flip(m, axis),
    np.flipud: lambda m: ops.flip(m, 0),
    np.fliplr: lambda m: ops.flip(m, 1),
    np.roll: lambda a, shift, axis=None: ops.roll(a, shift, axis),
    np.tile: lambda A, reps: ops.tile(A, reps),  # noqa: N803
    np.repeat: lambda a, repeats, axis=None: ops.repeat(a, repeats, axis),
    np.pad: _pad,
    np.tril: lambda m, k=0: ops.tril(m, k),
    np.triu: lambda m, k=0: ops.triu(m, k),
    np.diag: _diag,
    np.diagonal: diagonal,
    np.trace: trace,
    np.einsum: _einsum,
    np.interp: interp,
    np.take: _take,
    np.take_along_axis: _take_along_axis,
    np.sort: lambda a, axis=-1, kind=None, *, stable=None: ops.sort(*_flat_if_no_axis(a, axis)),
    np.dot: _dot,
    np.inner: _inner,
    np.vdot: lambda a, b: ops.reshape(a, -1) @ ops.reshape(b, -1),
    np.outer: lambda a, b, out=None: ops.reshape(a, (-1, 1)) * ops.reshape(b, -1),
    np.tensordot: tensordot,
    np.linalg.tensordot: lambda x1, x2, *, axes=2: tensordot(x1, x2, axes),
    np.linalg.matmul: lambda x1, x2: ops.matmul(x1, x2),
    np.linalg.matrix_transpose: lambda x: x.mT,
    np.linalg.vecdot: vecdot,
    np.linalg.norm: _norm,
    np.linalg.vector_norm: linalg.vector_norm,
    np.linalg.matrix_norm: linalg.matrix_norm,
    np.linalg.solve: lambda a, b: ops.solve(a, b),
    np.linalg.inv: linalg.inv,
    np.linalg.det: linalg.det,
    np.linalg.slogdet: linalg.slogdet,
    np.linalg.cholesky: lambda a, *, upper=False: ops.cholesky(_mirrored(a, upper), upper),
    np.linalg.eigh: lambda a, UPLO="L": linalg.eigh(_mirrored(a, UPLO.upper() == "U")),  # noqa: N803
    np.linalg.qr: _qr,
    np.linalg.svd: _svd,
    np.linalg.svdvals: linalg.svdvals,
}

UFUNCS: dict[Any, Rule] = {
    np.add: ops.add,
    np.subtract: ops.subtract,
    np.multiply: ops.multiply,
    np.divide: ops.divide,
    np.floor_divide: ops.floor_divide,
    np.remainder: ops.remainder,
    np.divmod: lambda x, y: (ops.floor_divide(x, y), ops.remainder(x, y)),
    np.power: ops.pow,
    np.float_power: lambda x, y: ops.pow(_tensor(x, np.float64), y),
    np.maximum: ops.maximum,
    np.minimum: ops.minimum,
    np.hypot: ops.hypot,
    np.logaddexp: ops.logaddexp,
    np.copysign: ops.copysign,
    np.nextafter: ops.nextafter,
    np.arctan2: ops.atan2,
    np.matmul: ops.matmul,
    np.negative: ops.negative,
    np.positive: ops.positive,
    np.conjugate: ops.positive,
    np.absolute: ops.abs,
    np.fabs: ops.abs,
    np.sign: ops.sign,
    np.floor: ops.floor,
    np.ceil: ops.ceil,
    np.trunc: ops.trunc,
    np.rint: ops.round,
    np.reciprocal: ops.reciprocal,
    np.square: ops.square,
    np.sqrt: ops.sqrt,
    np.exp: ops.exp,
    np.exp2: lambda x: ops.pow(2, x),
    np.expm1: ops.expm1,
    np.log: ops.log,
    np.log2: ops.log2,
    np.log10: ops.log10,
    np.log1p: ops.log1p,
    np.sin: ops.sin,
    np.cos: ops.cos,
    np.tan: ops.tan,
    np.arcsin: ops.asin,
    np.arccos: ops.acos,
    np.arctan: ops.atan,
    np.sinh: ops.sinh,
    np.cosh: ops.cosh,
    np.tanh: ops.tanh,
    np.arcsinh: ops.asinh,
    np.arccosh: ops.acosh,
    np.arctanh: ops.atanh,
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.radians: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.degrees: lambda x: x * (180 / math.pi),
}
_REDUCTIONS: dict[Any, Rule] = {
    np.add: ops.sum,
    np.multiply: ops.prod,
    np.maximum: ops.max,
    np.minimum: ops.min,
    np.logaddexp: ops.logsumexp,
}
_ACCUMULATIONS: dict[Any, Rule] = {np.add: ops.cumulative_sum, np.multiply: ops.cumulative_prod}


@functools.cache
def for_ufunc(ufunc: Any, method: str) -> Rule | None:
    """The rule for a call of a ufunc, or of one of its methods."""
    if method == "reduce" and ufunc in _REDUCTIONS:
        return lambda array, axis=0, dtype=None, keepdims=False: _REDUCTIONS[ufunc](
            _tensor(array, dtype), axis, keepdims
        )
    if method == "accumulate" and ufunc in _ACCUMULATIONS:
        return lambda array, axis=0, dtype=None: _ACCUMULATIONS[ufunc](_tensor(array, dtype), axis)
    if method == "outer" and ufunc in UFUNCS:
        return lambda a, b: UFUNCS[ufunc](_tensor(a)[(..., *[None] * np.ndim(b))], _tensor(b))
    if method == "__call__" and ufunc in UFUNCS:
        return lambda *inputs, dtype=None: UFUNCS[ufunc](
            *(inputs if dtype is None else [_tensor(x, dtype) for x in inputs])
        )
    return vecdot if method == "__call__" and ufunc is np.vecdot else None
