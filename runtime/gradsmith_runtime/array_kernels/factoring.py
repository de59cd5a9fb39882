"""Matrix factorizations, on NumPy's LAPACK."""

from __future__ import annotations

import numpy as np

from ..native import Array


def cholesky(x: Array, upper: bool) -> Array:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ValueError("x must be a square matrix, or a stack of them")
    # LAPACK reads one triangle. Reading both makes the symmetric gradient the true one.
    return np.linalg.cholesky(x + (x.mT - x) / 2, upper=upper)
