"""Cross-products in float64 alone, for solvers that correct their own rounding."""

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.jit import can_skip_numba
from leastwise.matrices.columns import Columns
from leastwise.moments.summing import kernel_for, sum_compiled

_MANY_PRODUCTS = 4e6


def plain_products(rows: Floats, weights: Floats | None = None) -> Floats:
    """Σ w·x·xᵀ. On many rows, the summary's kernel takes as little as half the time of BLAS."""
    count = rows.size * rows.shape[1]
    if count < _MANY_PRODUCTS or can_skip_numba(1e-11 * count, kernel_for(rows.shape[1], False)):
        rows = rows if weights is None else rows * np.sqrt(weights)[:, None]
        return rows.T @ rows
    shift = np.zeros(rows.shape[1])
    return sum_compiled(Columns([rows]), weights, shift, False, n_jobs=1).products.hi
