"""Each column's mean and spread: a summary without the cross-products, which may skip NaN."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.kernels.arrays import Floats, is_sparse
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.jit import can_skip_numba
from leastwise.matrices.checks import column_label, out_of_range, require_finite
from leastwise.matrices.columns import Columns, resolution_of
from leastwise.moments import column_totals
from leastwise.moments.noise import standard_deviations

_MOST_PASSES = 20  # each brings the shift sixteen digits nearer to the mean


@dataclass(frozen=True, eq=False)
class ColumnStatistics:
    """One value for each column, over its entries that are not NaN.

    The sum of two is the statistics of both sets of rows. Treat the arrays as read-only.
    """

    weight: Floats
    exact_mean: DoubleDouble
    """Zero where there is no weight."""
    scatter: Floats
    """The sum of w·(x − mean)²."""
    resolution: Floats
    """As in `Moments`."""
    peak: Floats
    """Roughly the largest deviation. It tells a constant from values whose squares underflow."""

    def __add__(self, other: ColumnStatistics) -> ColumnStatistics:
        weight = self.weight + other.weight
        share = DoubleDouble.of(other.weight) / np.where(weight > 0, weight, 1.0)
        gap = other.exact_mean - self.exact_mean
        overlap = self.weight * share.hi
        with np.errstate(over="ignore"):
            scatter = self.scatter + other.scatter + overlap * gap.hi * gap.hi
        return ColumnStatistics(
            weight,
            self.exact_mean + gap * share,
            scatter,
            np.maximum(self.resolution, other.resolution),
            np.maximum(np.maximum(self.peak, other.peak), np.abs(gap.hi) * (overlap > 0)),
        )

    @np.errstate(all="ignore")
    def describe(self, names: Sequence[str] | None = None) -> tuple[Floats, Floats, Floats]:
        """The mean, the population variance, and the deviation to divide by.

        That is 1 where rounding could account for all the spread. All are NaN with no values.
        """
        variance = self.scatter / self.weight
        mean = np.where(self.weight > 0, self.exact_mean.hi, np.nan)
        scale = standard_deviations(mean, variance, self.resolution)
        if not (scale.all() and variance.min() > 1e-300):
            for j in np.flatnonzero(np.isinf(variance + mean * mean) & (self.peak > 0))[:1]:
                raise out_of_range(column_label(j, names), too_large=True)
            lost = (variance <= 1e-300) & (self.peak > self.resolution * np.abs(mean))
            for j in np.flatnonzero(lost)[:1]:
                raise out_of_range(column_label(j, names), too_large=False)
            scale = np.where(self.weight > 0, np.where(scale > 0, scale, 1.0), np.nan)
        return mean, variance, scale


def column_statistics(X: Any, weights: Floats | None = None) -> ColumnStatistics:
    """Of a 2-D array, `Columns` or a sparse matrix, with checked weights. Infinity is an error."""
    if is_sparse(X):
        resolution, shift = np.full(X.shape[1], resolution_of(X.dtype)), np.zeros(X.shape[1])
    else:
        X = Columns.of(X)
        resolution, shift = X.resolution(), np.full(X.shape[1], np.nan)
    for _ in range(_MOST_PASSES):
        out, far_off = column_totals.centre(_add_up(X, weights, shift), shift)
        if not far_off or not np.isfinite(out).all():
            break
        shift = out[column_totals.MEAN].copy()  # seldom: the first guess cost too many digits
    weight, _, _, scatter, peak = out
    if far_off and not np.isfinite(out).all():
        require_finite(X, "X", allow_nan=True)
        column = int(np.isfinite(out).all(axis=0).argmin())
        raise out_of_range(column_label(column, getattr(X, "names", None)), too_large=True)
    return ColumnStatistics(weight, DoubleDouble(out[1:3]), scatter, resolution, peak)


def _add_up(X: Any, weights: Floats | None, shift: Floats) -> Floats:
    sparse = is_sparse(X)
    seconds = 4e-5 + (2e-8 * X.nnz if sparse else 3e-9 * X.shape[0] * X.shape[1])
    if can_skip_numba(seconds, "leastwise.moments.column_sums"):
        return (column_totals.of_sparse if sparse else column_totals.of_dense)(X, weights, shift)
    from leastwise.moments import column_sums

    return (column_sums.of_sparse if sparse else column_sums.of_dense)(X, weights, shift)
