"""Each column's total weight, sum and squares about a shift, skipping NaN: what they mean, and how
NumPy finds them. `column_sums` has the kernels.

Totals have shape (parts, 7, columns): the three sums as (hi, lo) pairs, and then the peaks.
"""

from typing import Any

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Floats
from leastwise.kernels.jit import across, optional_kernel
from leastwise.kernels.lanes import how_many
from leastwise.matrices.columns import Columns, canonical

WEIGHT, SUM, SQUARES, PEAK = 0, 2, 4, 6
MEAN = 1
"""`centre` gives the weight, the mean's two parts, the scatter and the peak."""
_WORST_CANCELLATION = 256


@np.errstate(all="ignore")
def of_dense(X: Columns, weights: Floats | None, shift: Floats) -> Floats:
    """Where the shift is NaN, it is set to a value from the column."""
    if np.isnan(shift).any():
        early = np.sort(X[:3].to_array(), axis=0)
        middle = early[len(early) // 2] if len(early) else 0.0
        shift[:] = np.where(np.isfinite(middle), middle, 0.0)
    runs = [*X.blocks()]
    totals = np.zeros((len(runs), 7, len(shift)))
    for run, into in zip(runs, totals, strict=True):
        z = np.subtract(X[run].to_array().T, shift[:, None], order="C")  # so sums are pairwise
        absent, w = np.isnan(z), None if weights is None else weights[run]
        if absent.any():
            z[absent], w = 0.0, ~absent * (1.0 if w is None else w)
        weighted = z if w is None else z * w
        into[WEIGHT] = z.shape[1] if w is None else w.sum(axis=-1)
        into[SUM], into[SQUARES] = weighted.sum(axis=1), (weighted * z).sum(axis=1)
        into[PEAK] = np.abs(z if w is None else z * (w != 0)).max(axis=1)
    return totals


@np.errstate(all="ignore")
def of_sparse(X: Any, weights: Floats | None, shift: Floats) -> Floats:
    weights, by_rows = np.ones(X.shape[0]) if weights is None else weights, X.format != "csc"
    X = canonical(X if by_rows else X.T)
    outer = np.arange(X.shape[0]).repeat(np.diff(X.indptr))
    rows, columns = (outer, X.indices) if by_rows else (X.indices, outer)
    w, z = weights[rows], X.data - shift[columns]
    absent = np.isnan(z)
    z[absent] = 0.0
    stored, missing, total, squares = (
        np.bincount(columns, values, len(shift)) for values in (w, w * absent, w * z, w * z * z)
    )
    weight = weights.cumsum()[-1:].sum()  # in the order of a full column, which then has no zeros
    zeros, totals = weight - stored, np.zeros((7, len(shift)))
    totals[WEIGHT], totals[PEAK] = weight - missing, np.abs(shift) * (zeros != 0)
    totals[SUM], totals[SQUARES] = total - zeros * shift, squares + zeros * shift * shift
    np.maximum.at(totals[PEAK], columns, np.abs(z) * (w != 0))
    return totals[None]


@optional_kernel(lambda totals, shift: 2e-5 + 2e-9 * totals.size)
def centre(totals: Floats, shift: Floats) -> tuple[Floats, bool]:
    """Add up the parts. Also says whether any shift lay too far from its mean."""
    out, far_off = np.zeros((5, len(shift))), 0
    for part in range(len(totals)):
        for j in across(0, len(shift)):
            out[0, j] += totals[part, WEIGHT, j]
            out[1, j] += totals[part, SUM, j]
            out[3, j] += totals[part, SQUARES, j]
            out[4, j] = np.maximum(out[4, j], totals[part, PEAK, j])
    for j in across(0, len(shift)):
        weight, total, squares = out[0, j], out[1, j], out[3, j]
        offset = total / (weight + (weight == 0))
        scatter = squares - total * offset
        far_off += how_many(np.logical_not(squares <= _WORST_CANCELLATION * scatter))
        out[MEAN, j], out[MEAN + 1, j] = rounding.add(shift[j] * (weight != 0), 0.0, offset, 0.0)
        out[3, j] = np.maximum(scatter, 0.0)
    return out, far_off > 0
