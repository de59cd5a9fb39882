"""Matrix factorizations, on NumPy's LAPACK."""

from __future__ import annotations

import numpy as np

from gradsmith_runtime.launch.native import Array

# Relative to a matrix's size: far above rounding, and above the steps of finite differences.
_MOST_SKEW = 1e-2


def _require_square(x: Array) -> None:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ValueError("x must be a square matrix, or a stack of them")


def _symmetric(x: Array, size: Array) -> Array:
    """LAPACK reads one triangle. Reading both makes the symmetric gradient the true one."""
    skew = (x.mT - x) / 2
    if (abs(skew) > _MOST_SKEW * size).any():
        raise ValueError("x must be symmetric; both of its triangles are read")
    mean: Array = x + skew
    return mean


def cholesky(x: Array, upper: bool) -> Array:
    _require_square(x)
    roots = np.sqrt(abs(np.diagonal(x, axis1=-2, axis2=-1)))
    return np.linalg.cholesky(_symmetric(x, roots[..., None] * roots[..., None, :]), upper=upper)


def eigh(x: Array) -> tuple[Array, ...]:
    _require_square(x)
    size = abs(x).max((-2, -1), keepdims=True, initial=0)
    return tuple(np.linalg.eigh(_symmetric(x, size)))


def svd(x: Array) -> tuple[Array, ...]:
    u, s, vh = np.linalg.svd(x, full_matrices=False)
    return u, s, vh.mT


def qr(x: Array) -> tuple[Array, ...]:
    return tuple(np.linalg.qr(x))


def slogdet(x: Array) -> tuple[Array, ...]:
    return tuple(np.linalg.slogdet(x))


def complement(x: Array) -> Array:
    basis: Array = np.linalg.qr(x, "complete").Q
    return basis[..., x.shape[-1] :]


def ties(values: Array, size: int) -> tuple[Array, Array]:
    """NumPy factors in float64 whatever the dtype, and then rounds each value by itself."""
    noise = 4 * size * np.finfo(np.float64).eps * abs(values).max(-1, keepdims=True, initial=0)
    rounding = noise / 2 + 2 * np.finfo(values.dtype).eps * abs(values)
    gaps = abs(values[..., None] - values[..., None, :])
    return gaps <= rounding[..., None] + rounding[..., None, :], abs(values) <= noise


def _products_of_others(x: Array) -> Array:
    """For each element, the product of the rest of its row."""
    before, after = (
        np.cumulative_prod(row, axis=-1, include_initial=True)[..., :-1]
        for row in (x, x[..., ::-1])
    )
    products: Array = before * after[..., ::-1]
    return products


def _rotations(x: Array) -> tuple[Array, Array, Array, Array]:
    """The singular value decomposition, and the sign of its vectors' determinants."""
    is_finite = np.isfinite(x).all((-2, -1), keepdims=True)
    u, s, vh = np.linalg.svd(np.where(is_finite, x, 0))
    sign = np.sign(np.linalg.det(u) * np.linalg.det(vh))[..., None, None]
    return u, s, vh, np.where(is_finite, sign, np.nan)


def cofactors(x: Array) -> Array:
    u, s, vh, sign = _rotations(x)
    found: Array = sign * u * _products_of_others(s)[..., None, :] @ vh
    return found


def cofactor_slopes(x: Array, direction: Array) -> Array:
    """The derivative of the cofactors in a direction, which is simple for a diagonal matrix."""
    u, s, vh, sign = _rotations(x)
    is_own, turned = np.eye(x.shape[-1], dtype=bool), u.mT @ direction @ vh.mT
    without_both = np.where(is_own, 0, _products_of_others(np.where(is_own, 1, s[..., None, :])))
    own = without_both @ np.diagonal(turned, axis1=-2, axis2=-1)[..., None]
    found: Array = sign * u @ np.where(is_own, own, -without_both * turned.mT) @ vh
    return found
