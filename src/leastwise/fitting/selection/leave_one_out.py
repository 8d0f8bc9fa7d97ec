"""Ridge's exact leave-one-out residuals for many alphas, in one more pass over summarised rows.

Leaving a row out divides its residual by one less its leverage.
"""

from typing import Any

import numpy as np

from leastwise.fitting.selection.folds import Fold
from leastwise.fitting.selection.held_out import contrasts
from leastwise.kernels.arrays import Array, Floats, Indices, is_sparse
from leastwise.kernels.threads import blas_threads, in_parallel, split_rows
from leastwise.moments.moments import Moments
from leastwise.solvers.exact.least_squares import solve
from leastwise.solvers.exact.ridge_path import (
    Band,
    band_coefficients,
    feature_bands,
)
from leastwise.sources.arrays.dataset import Dataset

_BLOCK_VALUES = 1 << 17
_LEAST_FREEDOM = 5e-7  # a leverage nearer than this to 1 has too few digits left to divide by
_MOST_INFLATION = 1e6  # float64 may lose this many times its rounding error


def leave_one_out(
    rows: Dataset,
    moments: Moments,
    alphas: Floats,
    fit_intercept: bool,
    keep: bool,
    n_jobs: int | None,
) -> tuple[Floats, Floats | None]:
    """`moments` summarises these rows. Every alpha is above zero.

    Returns the weighted sums of squares, (alphas, targets), and if they are to `keep`, the
    residuals, (alphas, targets, rows).
    """
    X, y, weights = rows.arrays()
    (n, p), k = X.shape, y.shape[1]
    squares = np.empty((len(alphas), k))
    residuals = np.empty((len(alphas), k, n)) if keep else None
    for band in feature_bands(moments, alphas, fit_intercept):
        job = _Pass(X, y, weights, moments, band, fit_intercept, residuals)
        runs = split_rows(n, n * (p + 40) * (p + (k + 1) * len(band.at)) * 2e-11 - 2e-4, n_jobs)
        if len(runs) == 1:
            results = [job.run(runs[0])]
        else:
            with blas_threads(1):
                results = in_parallel(job.run, runs)
        squares[band.at] = sum(total for total, _ in results)
        if len(lone := np.concatenate([found for _, found in results])):
            others = next(rows.summarize_each([Fold(lone).training_rows(n)], n_jobs))
            rank = band.basis.shape[1]
            exact = _predict_apart(rows[lone], others, alphas[band.at], fit_intercept, rank)
            squares[band.at] += exact**2 @ (
                np.ones(len(lone)) if weights is None else weights[lone]
            )
            if residuals is not None:
                residuals[np.ix_(band.at, np.arange(k), lone)] = exact
    return squares, residuals


class _Pass:
    def __init__(
        self,
        X: Any,
        y: Array,
        weights: Floats | None,
        moments: Moments,
        band: Band,
        fit_intercept: bool,
        residuals: Floats | None,
    ) -> None:
        self._X, self._y, self._weights = X, y, weights
        self._band, self._residuals = band, residuals
        p = X.shape[1]
        self._mean, low = moments.exact_mean.parts * fit_intercept
        spread = moments.scatter.diagonal() / moments.weight
        self._low = low if (low**2 > 1e-26 * spread).any() else None
        self._share = fit_intercept / moments.weight
        coef = band_coefficients(band, moments.products(fit_intercept).hi[p:, :p])
        self._contrast = contrasts(coef)
        self._stays_sparse = (
            is_sparse(X)
            and X.nnz < 0.05 * X.shape[0] * p
            and (self._mean**2 <= 1e4 * spread)[:p].all()
        )

    def run(self, share: slice) -> tuple[Floats, Indices]:
        """The sums of squares over these rows, less the rows of full leverage; and those rows."""
        (count, directions), k = self._band.shrink.shape, self._y.shape[1]
        squares, lone = np.zeros((count, k)), [np.empty(0, np.intp)]
        step = max(256, _BLOCK_VALUES // (2 * directions + count * (k + 1)))
        for start in range(share.start, share.stop, step):
            run = slice(start, min(start + step, share.stop))
            whitened, residuals = self._project(run)
            weights = None if self._weights is None else self._weights[run]
            freedom = self._band.shrink @ np.square(whitened, out=whitened)
            if weights is None:
                np.subtract(1 - self._share, freedom, out=freedom)
            else:
                freedom *= weights
                np.subtract(1 - self._share * weights, freedom, out=freedom)
            # The band's first alpha is its smallest, and gives the largest leverage.
            if len(rows := np.flatnonzero(freedom[0] < _LEAST_FREEDOM)):
                freedom[:, rows] = np.inf
                lone.append(rows + start)
            residuals = residuals.reshape(count, k, -1)
            residuals /= freedom[:, None]
            squares += np.vecdot(residuals, residuals if weights is None else residuals * weights)
            if self._residuals is not None:
                self._residuals[self._band.at, :, run] = residuals
        return squares, np.concatenate(lone)

    def _project(self, run: slice) -> tuple[Floats, Floats]:
        """The centred rows along the band's directions, and their residuals: a column a row."""
        X, p, basis = self._X[run], self._X.shape[1], self._band.basis
        if self._stays_sparse:
            residuals = self._contrast[:, p:] @ (self._y[run] - self._mean[p:]).T
            residuals += (X @ self._contrast[:, :p].T - self._contrast[:, :p] @ self._mean[:p]).T
            return (X @ basis - self._mean[:p] @ basis).T, residuals
        rows, at = np.empty((len(self._mean), X.shape[0]), order="F" if p > 32 else "C"), 0
        for part in (*([X.toarray()] if is_sparse(X) else X.parts), self._y[run]):
            these = slice(at, at := at + part.shape[1])
            np.subtract(part.T, self._mean[these, None], out=rows[these])
        if self._low is not None:
            rows -= self._low[:, None]
        return basis.T @ rows[:p], self._contrast @ rows


def _predict_apart(
    lone: Dataset, others: Moments, alphas: Floats, centred: bool, rank: int
) -> Floats:
    """The leave-one-out residuals of rows that some direction depends on alone.

    They are found together where that is accurate, and otherwise by halves, down to single rows.
    """
    if others.count and (residuals := _together(lone, others, alphas, centred, rank)) is not None:
        return residuals
    first, second = lone[: len(lone) // 2], lone[len(lone) // 2 :]
    halves = [
        _predict_apart(half, others + rest.summarize(), alphas, centred, rank)
        for half, rest in ((first, second), (second, first))
    ]
    return np.concatenate(halves, axis=-1)


def _together(
    lone: Dataset, others: Moments, alphas: Floats, centred: bool, rank: int
) -> Floats | None:
    """Under the model of the other rows, let r be these rows' residuals and S their covariance.
    Given the rest of them, row i's residual is (S⁻¹·r)ᵢ / S⁻¹ᵢᵢ, in which no leverage cancels
    (Rasmussen and Williams, Gaussian Processes for Machine Learning, 2006, section 5.4.2)."""
    bands = list(feature_bands(others, alphas, centred)) if len(lone) > 1 else []
    if any(band.basis.shape[1] < rank for band in bands):
        return None  # a direction that only these rows have was set aside
    (X, y, weights), p = lone.arrays(), others.n_features
    high, low = others.exact_mean.parts * centred
    rows = np.hstack([X.toarray() if is_sparse(X) else X.to_array(), y]) - high - low
    noise = np.diag(1 / (np.ones(len(y)) if weights is None else weights)) + centred / others.weight
    # A band's coefficients are rough in the very directions that only these rows have.
    coef = np.array([solve(others, alpha, fit_intercept=centred).coef for alpha in alphas])
    residuals: Floats = rows[:, p:].T - coef @ rows[:, :p].T
    for band in bands:
        whitened = rows[:, :p] @ band.basis
        for at, shrink in zip(band.at, band.shrink, strict=True):
            covariance = noise + (whitened * shrink) @ whitened.T
            deviations = np.sqrt(covariance.diagonal())
            try:
                precision = np.linalg.inv(covariance / deviations / deviations[:, None])
            except np.linalg.LinAlgError:
                return None
            inflation = precision.diagonal()
            if not ((inflation > 0) & (inflation < _MOST_INFLATION)).all():
                return None
            residuals[at] = (residuals[at] / deviations) @ precision * (deviations / inflation)
    return residuals
