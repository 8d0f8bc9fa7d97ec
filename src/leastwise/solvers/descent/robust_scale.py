"""Sigma: the residuals' median absolute deviation from their median, scaled to match a normal's."""

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.jit import across, inlined, optional_reordering_kernel
from leastwise.moments.medians import NORMAL_MEDIAN, median_of
from leastwise.solvers.descent.packed_rows import PackedRows, RowArrays
from leastwise.solvers.descent.row_products import product_seconds, row_product, vectors_of

_SAMPLE_ROWS = 4096  # they give sigma to about 2%
_GOLDEN_RATIO = 0.6180339887498949  # its multiples spread evenly, and follow no cycle in the rows


def robust_scale(batch: PackedRows, coef: Floats, despite_ties: bool = False) -> float:
    """It is zero if most residuals tie. `despite_ties` then gives their mean deviation, or size."""
    rows = batch.rows if batch.weights is None else batch.rows[batch.weights[batch.rows] > 0]
    if len(rows) > _SAMPLE_ROWS:
        rows = rows[(np.arange(_SAMPLE_ROWS) * _GOLDEN_RATIO % 1 * len(rows)).astype(np.intp)]
    weights = None if batch.weights is None else batch.weights[rows]
    residuals = np.empty(len(rows))
    _residuals(batch.arrays, rows, coef, residuals)
    deviations = np.abs(residuals - median_of(residuals, weights))
    sigma = median_of(deviations, weights) / NORMAL_MEDIAN
    return sigma if sigma or not despite_ties else float(deviations.mean() or abs(residuals[0]))


@inlined
def track_scale(median: float, sigma: float, residual: float, rate: float) -> tuple[float, float]:
    """Move the residuals' median and sigma towards one more of them (Robbins and Monro, 1951).
    Only signs count, so an outlier moves them no more than any other row."""
    deviation = residual - median
    if not sigma:
        return median, abs(deviation)
    growth = 1 + rate if abs(deviation) > NORMAL_MEDIAN * sigma else 1 / (1 + rate)
    return median + np.sign(deviation) * rate * sigma, sigma * growth


@optional_reordering_kernel(product_seconds)
def _residuals(arrays: RowArrays, rows: Indices, coef: Floats, out: Floats) -> None:
    data, indices, starts, y, _ = arrays
    p = len(coef)
    vectors = vectors_of(np.zeros(p), coef, p)
    for i in across(0, len(rows)):
        out[i] = y[rows[i]] - row_product(data, indices, starts, rows[i], p, vectors)
