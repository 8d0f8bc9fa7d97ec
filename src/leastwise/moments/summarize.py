"""Read rows once into a summary, by the quickest way that is accurate enough for them."""

import functools
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastwise.kernels.arrays import Array, Floats, is_sparse
from leastwise.kernels.double_double import DoubleDouble
from leastwise.matrices.checks import check_weights, count_weighted_rows, require_finite
from leastwise.matrices.columns import EXACT, Columns, dense_rows
from leastwise.matrices.predict import residual_squares
from leastwise.moments.moments import Moments, check_width
from leastwise.moments.noise import measure_resolution
from leastwise.moments.stiff_weights import heaviest_weights
from leastwise.moments.summing import sum_products
from leastwise.moments.sums import Sums, exact_shift, sum_of_logs
from leastwise.moments.trust import is_accurate, keep_limits, unchecked_squares

SAMPLE_ROWS = 31
SMALL_BATCH = 4_000_000  # products: so few that summing precisely is quicker than checking
_FEW_ROWS = 10_000  # more are worth checking, however few their columns
_DENSIFIED_VALUES = 1 << 22


def summarize(
    X: Any,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    onto: Moments | None = None,
    n_jobs: int | None = None,
) -> Moments:
    """Summarise X (a 2-D array, `Columns` or sparse) and y, of shape (n,) or (n, k).

    With `onto`, the result is that summary plus these rows, and comes sooner than by adding them.
    """
    y = np.asarray(y)
    y = y[:, None] if y.ndim == 1 else y
    n, p = X.shape
    check_width(p)
    if onto:
        onto.require_shape(p, y.shape[1])
    count = n
    if weights is not None:
        weights = np.require(weights, np.float64, ["C", "A"])
        count = count_weighted_rows(weights)
    if len(y) != n or (weights is not None and weights.shape != (n,)):
        raise ValueError(f"X has {n} rows, so y and the weights need a value for each.")

    with np.errstate(all="ignore"):  # bad values spread to the result, and are named below
        if not count:
            moments = Moments.empty(p, y.shape[1])
        else:
            moments = _from_rows(X, y, weights, count, onto, n_jobs)
            if weights is not None and moments.has_uneven_weights() and moments.is_in_range():
                moments = _with_heavy_rows_apart(moments, X, y, weights, n_jobs)
    if not count or not moments.is_in_range():
        require_finite(X, "X")
        require_finite(y, "y")
        if weights is not None:
            check_weights(weights)
        moments.require_in_range(getattr(X, "names", None))
    if onto:
        moments = onto + moments
        keep_limits(onto, moments)
    return moments


def _from_rows(
    X: Any,
    y: Array,
    weights: Floats | None,
    count: int,
    earlier: Moments | None,
    n_jobs: int | None,
) -> Moments:
    if is_sparse(X):
        return _from_sparse(X.tocsr(), y, weights, count, n_jobs)
    return _from_dense(Columns.of(X), y, weights, count, earlier, n_jobs)


def _with_heavy_rows_apart(
    moments: Moments, X: Any, y: Array, weights: Floats, n_jobs: int | None
) -> Moments:
    """Sum the rows again if their weights are stiff, or the heavy would swamp the light."""
    heaviest = heaviest_weights(weights, min(moments.n_features or 1, moments.count - 1))
    if heaviest is None:
        return moments
    heavy = np.flatnonzero(weights > heaviest[-1])
    heavy = heavy[np.argsort(-weights[heavy])]
    light = weights.copy()
    light[heavy] = 0
    values = np.column_stack([dense_rows(X, heavy), y[heavy], np.ones(len(heavy))])
    shift = np.append(values[0, :-1], 0.0)
    z = DoubleDouble.of(values) - shift
    total, peaks = (z * weights[heavy, None]).T @ z, np.abs(z.hi).max(axis=0)[:-1]
    sums = Sums(shift[:-1], total[:-1, :-1], total[-1], peaks, sum_of_logs(weights[heavy]))
    merged = sums.centre(len(heavy), moments.n_targets, moments.resolution) + _from_rows(
        X, y, light, moments.count - len(heavy), None, n_jobs
    )
    return replace(merged, heaviest=heaviest)


def _from_dense(
    X: Columns,
    y: Array,
    weights: Floats | None,
    count: int,
    earlier: Moments | None,
    n_jobs: int | None,
) -> Moments:
    rows = X.beside(y)
    n, m = rows.shape

    large = n * m * m > SMALL_BATCH or n > _FEW_ROWS
    allowed = unchecked_squares(earlier) if large and earlier else None
    if large and (count > 1.25 * m or allowed is not None):
        shift = earlier.mean if earlier and allowed is not None else median(rows, weights, count)
        sums = sum_products(rows, weights, shift, False, n_jobs)
        if moments := trusted(sums, rows, count, y.shape[1], lambda: weights, allowed, n_jobs):
            return moments
        if not np.isfinite(sums.squares).all():
            require_finite(X, "X")

    shift, may_round, resolution = precise_shift(rows, sorted_sample(rows, weights, count))
    sums = sum_products(rows, weights, shift, True, n_jobs)
    if count > SAMPLE_ROWS and np.count_nonzero(may_round):
        rounded = may_round & (sums.peaks >= np.abs(shift) / 2)
        if rounded.any():
            sums = sum_products(rows, weights, np.where(rounded, 0.0, shift), True, n_jobs)
    return sums.centre(count, y.shape[1], resolution)


def trusted(
    sums: Sums, rows: Columns, count: int, n_targets: int, weights: Callable[[], Floats | None],
    allowed: Floats | None = None, n_jobs: int | None = None,
) -> Moments | None:  # fmt: skip
    """The summary from fast sums, if they are accurate enough or within the `allowed` squares."""
    moments = sums.centre(count, n_targets, rows.resolution())
    if not (allowed is not None and (sums.squares <= allowed).all()) and not is_accurate(
        sums.squares,
        moments,
        lambda coef: residual_squares(rows, weights(), coef, moments.mean, n_jobs),
    ):
        return None
    # These rows' noise is too small to hide their own spread, unless that is tiny too.
    narrow = moments.scatter.diagonal() < 1e-8 * moments.squares()
    if np.count_nonzero(narrow):
        resolution = measure_resolution(rows, moments.magnitude * narrow)
        if (resolution != moments.resolution).any():
            return replace(moments, resolution=resolution)
    return moments


def precise_shift(rows: Columns, ordered: Floats) -> tuple[Floats, Array, Floats]:
    """From a sorted sample: the shift, the columns in which a value unlike the sample's would
    round when it is subtracted, and each column's resolution."""
    low, high = ordered[0], ordered[-1]
    shift, resolution = exact_shift(low, high), measure_resolution(rows, np.maximum(high, -low))
    may_round = shift != 0
    if np.count_nonzero(whole := resolution <= EXACT):  # their differences are exact
        shift[whole], may_round[whole] = ordered[len(ordered) // 2, whole], False
    return shift, may_round, resolution


def sorted_sample(rows: Columns, weights: Floats | None, count: int) -> Floats:
    """A few of the `count` rows that have weight, evenly spaced, with each column sorted."""
    spaced = slice(0, count, -(-count // SAMPLE_ROWS))
    everywhere = weights is None or count == len(rows)
    sample = rows[spaced if everywhere else np.flatnonzero(weights != 0)[spaced]]
    return np.sort(sample.to_array(), axis=0)


def median(rows: Columns, weights: Floats | None, count: int) -> Floats:
    """It is near the mean despite outliers, and turns a constant column into exact zeros."""
    ordered = sorted_sample(rows, weights, count)
    return np.asarray(ordered[len(ordered) // 2])


def _from_sparse(
    X: Any, y: Array, weights: Floats | None, count: int, n_jobs: int | None
) -> Moments:
    from leastwise.moments import sparse_products

    n, p = X.shape
    if sparse_products.is_quicker(X):
        sums, resolution = sparse_products.sum_products(X, y, weights, n_jobs)
        return sums.centre(count, y.shape[1], resolution)
    if not np.isfinite(X.data).all() or not np.isfinite(y).all():
        require_finite(X, "X")  # now, while the rows still have their own numbers
        require_finite(y, "y")
    step = max(_DENSIFIED_VALUES // max(p, 1), 4 * p)
    runs = (slice(start, start + step) for start in range(0, n, step))
    parts = (
        summarize(
            X[run].toarray(), y[run], None if weights is None else weights[run], n_jobs=n_jobs
        )
        for run in runs
    )
    return functools.reduce(operator.add, parts)
