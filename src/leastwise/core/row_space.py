"""Least squares with more columns than rows, in matrices of rows × rows."""

import numpy as np
from scipy import linalg

from leastwise.core.arrays import Array, Floats
from leastwise.core.checks import column_label, out_of_range, require_finite
from leastwise.core.columns import Columns
from leastwise.core.double_double import DoubleDouble
from leastwise.core.factor import FloatFactor, noise_level
from leastwise.core.least_squares import Solution


def solve_in_row_space(
    X: Columns, y: Array, weights: Floats | None, alphas: Floats, fit_intercept: bool
) -> Solution:
    """The minimum-norm solution. y is (rows, targets), with an alpha for each target."""
    require_finite(X, "X")
    require_finite(y, "y")
    with np.errstate(all="ignore"):
        A, x_mean = centre_rows(X.to_array(), weights, fit_intercept)
        b, y_mean = centre_rows(y.astype(np.float64), weights, fit_intercept)
        spread = np.einsum("np,np->p", A, A)
        squares = spread + (len(X) if weights is None else weights.sum()) * x_mean**2
        if not np.isfinite(squares.sum() + np.vdot(b, b)):
            worst = column_label(int(squares.argmax()), X.names)
            raise out_of_range(worst if np.isfinite(np.vdot(b, b)) else "y", too_large=True)
    for column in np.flatnonzero(squares < 1e-302):
        if A[:, column].any():
            raise out_of_range(column_label(column, X.names), too_large=False)
    noise = noise_level(squares, spread, X.resolution())
    A[:, spread <= noise] = 0

    kernel = A @ A.T
    if fit_intercept:
        # Centring left the kernel singular along the root weights. b has no part along them, so
        # filling that direction in changes no solution.
        shares = np.ones(len(A)) if weights is None else weights[weights != 0]
        root = np.sqrt(shares / shares.sum())
        kernel += np.outer(root, root * (kernel.trace() / len(A)))

    coef = np.empty((y.shape[1], X.shape[1]))
    for alpha in np.unique(alphas)[::-1]:
        targets = alphas == alpha
        factor = FloatFactor.attempt(kernel, np.zeros(len(A)), alpha)
        if factor and not len(factor.dependent):
            coef[targets] = factor.solve(DoubleDouble.of(b.T[targets])).hi @ A
            rank = X.shape[1] if alpha else len(A) - fit_intercept
        else:
            coef[targets], rank = _solve_stably(A, b[:, targets], noise, alpha)
    redundant = np.arange(0 if alphas.all() else X.shape[1])
    return Solution(coef, y_mean - coef @ x_mean, rank, redundant)


def centre_rows(values: Floats, weights: Floats | None, centre: bool) -> tuple[Floats, Floats]:
    """A copy of the rows that have weight, centred and times the root weights; and the mean."""
    if weights is not None:
        values, weights = values[weights != 0], weights[weights != 0]
    mean = np.zeros(values.shape[1])
    if centre:
        # From one of the rows first, so that a vast mean costs no digits.
        origin = values[0 if weights is None else weights.argmax()]
        values = values - origin
        mean = np.average(values, axis=0, weights=weights)
        values -= mean
        mean += origin
    elif weights is None:
        values = values.copy()
    if weights is not None:
        values *= np.sqrt(weights)[:, None]
    return values, mean


def _solve_stably(A: Floats, b: Floats, noise: Floats, alpha: float) -> tuple[Floats, int]:
    """For dependent rows or very unequal units, where the kernel matrix loses too much."""
    p = A.shape[1]
    scaled = A / np.sqrt(np.where(noise > 0, noise, 1))
    left, singular, _ = linalg.svd(linalg.qr(scaled.T, mode="r")[0][: len(A)].T)
    # In these units each column's noise has norm 1, spread over all the rows.
    floor = max(1 + np.sqrt(p / len(A)), singular[0] * 1e-14)
    span = left[:, singular > floor]
    rank = span.shape[1]
    if not rank:
        return np.zeros((b.shape[1], p)), 0
    # Ridge is the least-norm solution once each row has a column of √alpha to itself.
    system = np.vstack([A.T @ span, np.sqrt(alpha) * np.eye(rank)])
    # Householder QR with pivoting keeps small rows accurate if the large ones come first.
    order = np.argsort(-np.abs(system).max(axis=1))
    q, r, pivots = linalg.qr(system[order], mode="economic", pivoting=True)
    solution = np.empty((len(system), b.shape[1]))
    solution[order] = q @ linalg.solve_triangular(r, (span.T @ b)[pivots], trans="T")
    return solution[:p].T, p if alpha else rank
