"""Matrix factorizations, on NumPy's LAPACK."""

from __future__ import annotations

import numpy as np

from gradsmith_runtime.launch.native import Array

# Relative to the diagonal: far above rounding, and above the steps of finite differences.
_MOST_SKEW = 1e-2


def cholesky(x: Array, upper: bool) -> Array:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ValueError("x must be a square matrix, or a stack of them")
    # LAPACK reads one triangle. Reading both makes the symmetric gradient the true one.
    skew = (x.mT - x) / 2
    roots = np.sqrt(abs(np.diagonal(x, axis1=-2, axis2=-1)))
    if (abs(skew) > _MOST_SKEW * roots[..., None] * roots[..., None, :]).any():
        raise ValueError("x must be symmetric; both of its triangles are read")
    return np.linalg.cholesky(x + skew, upper=upper)
