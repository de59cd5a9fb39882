"""Linear algebra on NumPy's LAPACK. Each function takes a matrix or a stack of them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gradsmith_runtime.tensors.operands import as_tensor
from gradsmith_runtime.tensors.standard import ops
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def _matrices(caller: str, x: TensorLike, is_square: bool = False) -> Tensor:
    tensor = as_tensor(caller, "x", x)
    if tensor.ndim < 2 or (is_square and tensor.shape[-1] != tensor.shape[-2]):
        kind = "a square matrix" if is_square else "a matrix"
        raise ValueError(f"{caller}: expected {kind} or a stack of them, not shape {tensor.shape}")
    return tensor


def inv(x: TensorLike, /) -> Tensor:
    """The inverse."""
    x = _matrices("inv", x, is_square=True)
    return ops.solve(x, np.eye(x.shape[-1], dtype=x.dtype))


def det(x: TensorLike, /) -> Tensor:
    """The determinant. Its first two derivatives are right at a singular matrix too."""
    out: Tensor = ops.private("_det")(_matrices("det", x, is_square=True))
    return out


def slogdet(x: TensorLike, /) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its size."""
    sign, logarithm = ops.private("_slogdet")(_matrices("slogdet", x, is_square=True))
    return SlogdetResult(sign.detach(), logarithm)


def solve_triangular(
    a: TensorLike, b: TensorLike, /, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """The solution of `a @ out = b`, or without `left` of `out @ a = b`. It reads one triangle."""
    a = _matrices("solve_triangular", a, is_square=True)
    b = as_tensor("solve_triangular", "b", b)
    if b.ndim == 1:
        column = b[:, None] if left else b[None]
        out = solve_triangular(a, column, upper=upper, left=left, unitriangular=unitriangular)
        return out[..., 0] if left else out[..., 0, :]
    if not left:
        return solve_triangular(a.mT, b.mT, upper=not upper, unitriangular=unitriangular).mT
    if not upper:  # LAPACK then swaps no rows
        a, b = a[..., ::-1, ::-1], b[..., ::-1, :]
    a = a.triu(1) + np.eye(a.shape[-1], dtype=a.dtype) if unitriangular else a.triu()
    return ops.solve(a, b) if upper else ops.solve(a, b)[..., ::-1, :]


def eigh(x: TensorLike, /) -> EighResult:
    """The eigenvalues of a symmetric matrix, rising, and its eigenvectors as columns."""
    return EighResult(*ops.private("_eigh")(_matrices("eigh", x, is_square=True)))


def eigvalsh(x: TensorLike, /) -> Tensor:
    """The eigenvalues of a symmetric matrix, rising."""
    return eigh(x).eigenvalues


def _completed(columns: Tensor) -> Tensor:
    if columns.shape[-1] == columns.shape[-2]:
        return columns
    return ops.concat([columns, ops.private("_complement")(columns)], -1)


def qr(x: TensorLike, /, *, mode: str = "reduced") -> QRResult:
    """Orthonormal columns and an upper triangle. With the mode "complete", Q is square."""
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr: mode must be 'reduced' or 'complete', not {mode!r}")
    x = _matrices("qr", x)
    rows, columns = x.shape[-2:]
    q, r = ops.private("_qr")(x[..., :rows])
    if rows < columns:
        r = ops.concat([r, q.mT @ x[..., rows:]], -1)
    elif mode == "complete":
        below = np.zeros((*x.shape[:-2], rows - columns, columns), r.dtype)
        q, r = _completed(q), ops.concat([r, below], -2)
    return QRResult(q, r)


def svd(x: TensorLike, /, *, full_matrices: bool = True) -> SVDResult:
    """The singular values, falling, and their vectors. `full_matrices` makes U and Vh square."""
    u, s, v = ops.private("_svd")(_matrices("svd", x))
    return SVDResult(_completed(u), s, _completed(v).mT) if full_matrices else SVDResult(u, s, v.mT)


def svdvals(x: TensorLike, /) -> Tensor:
    """The singular values, falling."""
    return svd(x, full_matrices=False).S


def vector_norm(
    x: TensorLike, /, *, axis: Any = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """The norm of the elements along the axes."""
    return ops.norm(x, ord, axis, keepdims)


def matrix_norm(x: TensorLike, /, *, keepdims: bool = False, ord: float | str = "fro") -> Tensor:
    """`ord` is "fro", "nuc", or plus or minus 1, 2 or inf."""
    x = _matrices("matrix_norm", x)
    if ord == "fro":
        norm = ops.norm(x, 2, (-2, -1))
    elif ord == "nuc":
        norm = svdvals(x).sum(-1)
    elif isinstance(ord, str) or abs(ord) not in (1, 2, math.inf):
        raise ValueError(f"matrix_norm: there is no norm of the order {ord!r}")
    else:
        sizes = svdvals(x) if abs(ord) == 2 else ops.norm(x, 1, -2 if abs(ord) == 1 else -1)
        norm = sizes.min(-1) if ord < 0 else sizes.max(-1) if sizes.shape[-1] else sizes.sum(-1)
    return norm[..., None, None] if keepdims else norm
