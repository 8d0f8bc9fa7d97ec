"""Choose a method for problems where a columns × columns summary is too slow or too large."""

from typing import Any

from leastwise.kernels.arrays import Array, Floats, is_sparse
from leastwise.matrices.columns import Columns
from leastwise.moments.moments import MAX_COLUMNS
from leastwise.solvers.exact.least_squares import Solution
from leastwise.sources.arrays.elsewhere import Elsewhere

_ALWAYS_SUMMARY = 64
SPARSE_SUMMARY_COLUMNS = 1000
WIDEST_LASSO_SUMMARY = 2000  # with more columns, descending on the rows is quicker than summarising
_DENSIFIED_VALUES = 2_000_000
_STEPS = 20_000


def suits_summary(X: Any, widest: int = MAX_COLUMNS) -> bool:
    """Whether many models of X are best solved from its summary, which is then the smaller."""
    if isinstance(X, Elsewhere):
        return True
    n, p = X.shape
    limit = SPARSE_SUMMARY_COLUMNS if is_sparse(X) else MAX_COLUMNS
    return bool(p <= max(_ALWAYS_SUMMARY, min(n, widest, limit)))


def solve_wide(
    X: Any,
    y: Array,
    weights: Floats | None,
    alphas: Floats,
    fit_intercept: bool,
    positive: bool,
    n_jobs: int | None,
) -> tuple[Solution | None, str | None]:
    """The solution, or None where a summary is the better way; and how it falls short, if so."""
    n, p = X.shape
    if p <= (SPARSE_SUMMARY_COLUMNS if is_sparse(X) else _ALWAYS_SUMMARY):
        return None, None
    if is_sparse(X) and n <= p and n * p <= _DENSIFIED_VALUES:
        X = Columns([X.toarray()])
    if not is_sparse(X):
        if n <= p and not positive:
            from leastwise.solvers.exact.row_space import RowSpace

            return RowSpace(X, y, weights, fit_intercept, n_jobs).solve(alphas), None
        if p <= (SPARSE_SUMMARY_COLUMNS if n <= p else MAX_COLUMNS):
            return None, None
        X = X.to_array()

    from leastwise.solvers.exact.iterative import CentredRows, solve_iteratively

    rows = CentredRows(X, weights, fit_intercept, n_jobs)
    # While a summary is possible, step for no longer than factoring one would take.
    steps = _STEPS if p > MAX_COLUMNS else min(_STEPS, 100 + p**3 // (20 * (rows.X.nnz + 10 * p)))
    solution, gradient = solve_iteratively(rows, y, alphas, fit_intercept, positive, steps)
    if not gradient:
        return solution, None
    if p <= MAX_COLUMNS:
        return None, None
    return solution, (
        f"After {steps:,} steps the gradient is still {gradient:.1e} of its first size: the "
        "columns are nearly collinear. A ridge penalty, or a larger one, would help."
    )
