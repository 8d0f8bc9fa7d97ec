"""Cross-products of a dense array in float64, and their Cholesky factor."""

from contextlib import AbstractContextManager

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.jit import can_skip_numba
from leastwise.kernels.threads import blas_threads, thread_count
from leastwise.matrices.columns import Columns, row_blocks
from leastwise.moments.factors.lapack import FloatFactor

_KERNEL_COLUMNS = 1500  # with more, BLAS is the quicker
_FEW_COLUMNS = 600  # BLAS then gains less from its own threads than they cost


def blas_threads_for(size: int, n_jobs: int | None) -> AbstractContextManager[None]:
    """For work on square matrices of this size."""
    return blas_threads(1 if size <= _FEW_COLUMNS else thread_count(n_jobs))


def gram(A: Floats, n_jobs: int | None) -> Floats:
    """AᵀA."""
    n, m = A.shape
    if m > _KERNEL_COLUMNS or can_skip_numba(n * m * m * 8e-12, "leastwise.moments.products"):
        with blas_threads_for(m, n_jobs):
            return A.T @ A
    from leastwise.moments.products import sum_products

    return sum_products(Columns([A]), None, np.zeros(m), False, n_jobs).products.hi


def subtract_outer(matrix: Floats, a: Floats, b: Floats) -> None:
    """`matrix -= outer(a, b)`, with no temporary that outgrows the cache."""
    for rows in row_blocks(*matrix.shape):
        matrix[rows] -= a[rows, None] * b


def cholesky(products: Floats, alpha: float, least_eigenvalue: float) -> FloatFactor | None:
    """The factor of `products + alpha·I`, unless its correlations have a smaller eigenvalue."""
    varies, diagonal = np.ones(len(products), bool), products.diagonal() + alpha
    noise = np.zeros(len(products))
    return FloatFactor.in_place(products.copy(), varies, diagonal, noise, least_eigenvalue)
