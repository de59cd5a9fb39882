"""Linear algebra, under the names of the array API standard."""

from gradsmith_ops.ops import cholesky, matmul, solve
from gradsmith_standard.contractions import tensordot, vecdot
from gradsmith_standard.linalg import (
    det,
    eigh,
    eigvalsh,
    inv,
    matrix_norm,
    qr,
    slogdet,
    solve_triangular,
    svd,
    svdvals,
    vector_norm,
)

__all__ = [
    "cholesky",
    "det",
    "eigh",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "vecdot",
    "vector_norm",
]
