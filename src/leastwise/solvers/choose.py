"""The one place that chooses a solver. With n rows and p columns:

- A summary is the rule. `solve` gives least squares and ridge from it exactly, the lasso by
  coordinate descent, and batch gradient descent if that was asked for.
- A summary takes p² memory and p³ time, so `solve_rows` takes wide arrays instead. Ridge and least
  squares use the n × n kernel where dense n ≤ p, and else conjugate gradients. The lasso descends
  on the columns. Each hands back to the summary if that is possible and it has not converged.
- It also takes sparse or nearly square arrays, whose summary costs far more than a solve in
  float64. That stands only if it proves as accurate, and the rows are kept for a later summary.
- Huber's loss and a quantile's need the rows as well, so `solve_robust` makes passes over them.
  A quantile of wide rows takes in columns only as it needs them.
- Many targets are summarised and solved in `target_groups`, so that memory grows only in step.
- A table of too many terms for a summary is fitted by SGD, or as an array if its rows are few.

SciPy and Numba load only once a solver needs them.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.kernels.arrays import Array, Floats, is_sparse
from leastwise.matrices.checks import require_finite
from leastwise.matrices.columns import Columns
from leastwise.matrices.predict import predict
from leastwise.moments.factor import require_light_rows
from leastwise.moments.moments import MAX_COLUMNS, Moments
from leastwise.moments.stiff_weights import heaviest_weights, require_seen_weights
from leastwise.moments.summarize import summarize
from leastwise.solvers.centred import CentredTable
from leastwise.solvers.exact import least_squares
from leastwise.solvers.method import Method
from leastwise.solvers.robust.problem import Chunk, Passes, Problem
from leastwise.solvers.solution import Solution
from leastwise.solvers.standardise import Standard

AUTO_EXACT_TERMS = 2_000  # a table with more gets SGD, unless another solver is asked for
MOST_EXACT_TERMS = 5_000
MOST_SUMMARY_CELLS = 100_000_000  # a table's summaries × terms², at 16 bytes each
WIDEST_LASSO_SUMMARY = 2000  # with more columns, descending on the rows is quicker than summarising

_ALWAYS_SUMMARY = 64  # columns
_SPARSE_SUMMARY_COLUMNS = 1000
_SPARSE_KERNEL_ROWS = 1000  # with more, an iterative solve for each alpha is quicker
_TABLE_VALUES = 25_000_000
_DENSIFIED_VALUES = 2_000_000
# With more columns than this and few rows for each, some passes cost less than a summary.
_FEW_COLUMNS, _TRIAL_PASSES = 200, 200
_NEARLY_SQUARE = 1.25  # rows for each column
_THIN = 0.03  # with a larger share of entries, products are quicker on a dense copy
_ITERATED_TARGETS = 2  # each takes steps of its own, where one factor would serve them all
_KEPT_ENTRIES = 10_000_000  # 120 MB
_MANY_TARGETS, _GROUPED_TARGETS = 512, 64
_INTERPOLATED = 1e-10  # of the target's range
_GRADIENT_STEPS, _CONJUGATE_STEPS = 1000, 20_000


def solve(
    method: Method, moments: Moments, start: Floats | None = None,
    indicators: Mapping[int, int] | None = None, fades: bool = False,
) -> Solution:  # fmt: skip
    """Solve from a summary. SGD needs rows, so here it gets the optimum that it aims at.

    The lasso begins at the coefficients `start`. Gradient descent may raise `DivergenceError`.
    A table's design has `indicators`, which `Standard.floored` takes. If it `fades`, rows
    whose weights are too small to see are meant to be forgotten.
    """
    assert not method.is_robust
    if not moments.n_features:
        return Solution(np.zeros((moments.n_targets, 0)), moments.mean * method.fit_intercept, 0)
    if not fades:
        require_light_rows(moments, method.fit_intercept)
    if method.standardise and (method.penalty or method.solver == "gd"):
        standard = Standard.of(moments, method.fit_intercept)
        standard = standard.floored(indicators or {}, method.least_deviation)
        solution = solve(replace(method, standardise=False), standard.apply(moments))
        coef, intercept = standard.undo(solution.coef, solution.intercept)
        return replace(solution, coef=coef, intercept=intercept)
    if method.solver == "gd":
        from leastwise.solvers.descent.batch import descend, from_summary

        landscape = from_summary(moments, method.alpha / moments.weight, method.fit_intercept)
        run = descend(landscape, method.learning_rate, method.steps or _GRADIENT_STEPS)
        coef, intercept = run.line.coef[None], np.array([run.line.intercept])
        return Solution(coef, intercept, shortfall=run.shortfall, losses=run.losses)
    if method.l1:
        from leastwise.solvers.lasso.elastic_net import SummaryNetSolver

        return SummaryNetSolver(moments, method.fit_intercept).solve(method, start)
    alpha = method.ridge_alpha(moments.weight)
    return least_squares.solve(
        moments, alpha, fit_intercept=method.fit_intercept, positive=method.positive
    )


def solve_robust(
    method: Method, moments: Moments, passes: Passes, indicators: Mapping[int, int] | None = None,
    start: Solution | None = None, n_jobs: int | None = None,
) -> Solution:  # fmt: skip
    """Solve from the summary of some rows and passes over them. There may be no columns."""
    scales = np.ones(moments.n_features)
    if method.standardise and method.penalty:
        standard = Standard.of(moments, method.fit_intercept)
        inverses = standard.floored(indicators or {}, method.least_deviation).scales
        np.divide(1, inverses, out=scales, where=inverses > 0)
    require_seen_weights(moments.heaviest)
    problem = Problem(method, moments, passes, scales, start, n_jobs)
    if method.loss == "huber":
        from leastwise.solvers.robust.huber.solve import solve_huber

        return solve_huber(problem)
    if method.l1 and passes.whole and moments.n_features > _ALWAYS_SUMMARY:
        from leastwise.solvers.robust.quantile.wide import solve_wide

        return solve_wide(method, passes.whole, scales, n_jobs)
    from leastwise.solvers.robust.quantile.solve import solve_quantile

    return solve_quantile(problem)


def solve_quantile_rows(method: Method, rows: Chunk, n_jobs: int | None) -> Solution | None:
    """Solve with no summary, or return None where the columns are few enough for one."""
    X, y, weights = rows
    widest = min(len(y), WIDEST_LASSO_SUMMARY) if method.l1 else len(y)
    if X.shape[1] <= max(_FEW_COLUMNS, widest):
        return None
    from leastwise.solvers.robust.quantile.wide import solve_wide

    require_finite(X, "X")
    require_finite(y, "y")
    if method.l1:
        return solve_wide(method, rows, np.ones(X.shape[1]), n_jobs)
    plain = Method(fit_intercept=method.fit_intercept)

    def shortest_for(target: Floats) -> Solution:
        found = solve_rows(plain, X, target[:, None], weights, n_jobs)
        return found or solve(plain, summarize(X, target, weights, n_jobs=n_jobs))

    def fitted(solution: Solution) -> Floats:
        return predict(X, solution.coef, solution.intercept)[:, 0]

    through_all = shortest_for(y)  # which every quantile is, if the rows are independent
    if np.abs(y - fitted(through_all)).max() <= _INTERPOLATED * np.ptp(y):
        return through_all
    return shortest_for(fitted(solve_wide(method, rows, np.ones(X.shape[1]), n_jobs)))


def solve_rows(
    method: Method, X: Any, y: Array, weights: Floats | None,
    n_jobs: int | None = None, start: Floats | None = None,
) -> Solution | None:  # fmt: skip
    """Solve from `Columns` or a sparse matrix, or return None where a summary is the better way.

    y is (rows, targets). The columns are taken as they are, never standardised.
    """
    n, p = X.shape
    if p <= _ALWAYS_SUMMARY:
        return None
    if not method.l1:
        alpha = method.ridge_alpha(n if weights is None else float(weights.sum()))
        return _solve_ridge_rows(method, X, y, weights, np.full(y.shape[1], alpha), n_jobs)

    could_summarize = suits_summary(X, WIDEST_LASSO_SUMMARY)
    if could_summarize:  # which is the slower to start, but the better on hard problems
        if is_sparse(X) or p <= _FEW_COLUMNS or n > 2 * p:
            return None
        passes = max(_TRIAL_PASSES, p // 2)
        method = replace(method, steps=min(method.steps or passes, passes))
    from leastwise.solvers.lasso.elastic_net import RowNetSolver

    solution = RowNetSolver(CentredTable(X, y, weights, method.fit_intercept)).solve(method, start)
    return None if could_summarize and solution.shortfall else solution


def _solve_ridge_rows(
    method: Method, X: Any, y: Array, weights: Floats | None, alphas: Floats, n_jobs: int | None
) -> Solution | None:
    (n, p), centred = X.shape, method.fit_intercept
    is_small = not is_sparse(X) or (p > _FEW_COLUMNS and n * p <= _DENSIFIED_VALUES)
    if n <= p and is_small and not method.positive:
        return _solve_in_row_space(X, y, weights, alphas, centred, n_jobs)
    if p <= (_SPARSE_SUMMARY_COLUMNS if is_sparse(X) or n <= p else MAX_COLUMNS):
        if method.positive or not _suits_shortcut(X, len(alphas)):
            return None
        return _shortcut(X, y, weights, alphas, centred, n_jobs)

    from scipy.sparse import csr_array

    from leastwise.solvers.exact.iterative import solve_iteratively

    X = X if is_sparse(X) else csr_array(X.to_array())
    rows = CentredTable(X, y, weights, centred, by_rows=True, n_jobs=n_jobs)
    steps = _CONJUGATE_STEPS
    if p <= MAX_COLUMNS:  # step for no longer than factoring a summary would take
        steps = min(steps, 100 + p**3 // (20 * (rows.X.nnz + 10 * p)))
    solution, gradient = solve_iteratively(rows, alphas, method.positive, steps, n_jobs)
    if not gradient:
        return solution
    shortfall = (
        f"After {steps:,} steps the gradient is still {gradient:.1e} of its first size: the "
        "columns are nearly collinear."
        if gradient < np.inf
        else "Some columns are collinear to about their rounding, and were fitted as redundant."
    )
    return None if p <= MAX_COLUMNS else replace(solution, shortfall=shortfall)


def _solve_in_row_space(
    X: Any, y: Array, weights: Floats | None, alphas: Floats, centred: bool, n_jobs: int | None
) -> Solution | None:
    from leastwise.solvers.exact.row_space import RowSpace
    from leastwise.solvers.exact.shortcuts import solve_wide

    def space(densify: bool) -> RowSpace:
        return RowSpace(Columns([X.toarray()]) if densify else X, y, weights, centred, n_jobs)

    if not is_sparse(X):
        return space(densify=False).solve(alphas)
    is_thin = X.nnz < _THIN * X.shape[0] * X.shape[1]
    can_iterate = is_thin and alphas.all() and len(alphas) <= _ITERATED_TARGETS
    if can_iterate and (found := _shortcut(X, y, weights, alphas, centred, n_jobs)):
        return found
    if X.shape[1] <= _SPARSE_SUMMARY_COLUMNS:  # a summary, unlike QR, is exact on hard problems
        return solve_wide(space(densify=not is_thin), alphas, n_jobs)
    found = space(densify=False).solve(alphas) if is_thin else None
    return found or space(densify=True).solve(alphas)


def _shortcut(
    X: Any, y: Array, weights: Floats | None, alphas: Floats, centred: bool, n_jobs: int | None
) -> Solution | None:
    if weights is not None and heaviest_weights(weights, min(len(y) - 1, X.shape[1])) is not None:
        return None
    from leastwise.solvers.exact.shortcuts import solve_dense, solve_sparse

    table = CentredTable(X, y, weights, centred, by_rows=True, n_jobs=n_jobs)
    return (solve_sparse if is_sparse(X) else solve_dense)(table, alphas, n_jobs)


def _suits_shortcut(X: Any, n_targets: int) -> bool:
    n, p = X.shape
    if is_sparse(X):
        is_quicker = n_targets <= _ITERATED_TARGETS and X.nnz + p * p > _FEW_COLUMNS**2 / 2
    else:  # with so few rows, a summary goes straight to its slow, precise kernel
        is_quicker = p > _FEW_COLUMNS and n <= _NEARLY_SQUARE * p and n_targets <= _GROUPED_TARGETS
    return bool(is_quicker and n > p and can_keep_rows(X))


def suits_summary(X: Any, widest: int = MAX_COLUMNS) -> bool:
    """Whether many models of X are best solved from its summary, which is then the smaller."""
    if not (is_sparse(X) or isinstance(X, Columns)):
        return True
    n, p = X.shape
    limit = _SPARSE_SUMMARY_COLUMNS if is_sparse(X) else MAX_COLUMNS
    return bool(p <= max(_ALWAYS_SUMMARY, min(n, widest, limit)))


def target_groups(n_features: int, n_targets: int) -> list[slice]:
    """The targets that share each summary. Every group repeats the work on the features."""
    if n_targets <= _MANY_TARGETS:
        return [slice(0, n_targets)]
    count = -(-n_targets // max(_GROUPED_TARGETS, 2 * n_features))
    return [slice(i * n_targets // count, (i + 1) * n_targets // count) for i in range(count)]


def suits_kernel(X: Any) -> bool:
    """Whether many ridge models of wide rows are best solved from their `RowSpace`."""
    return bool(X.shape[0] <= (_SPARSE_KERNEL_ROWS if is_sparse(X) else MAX_COLUMNS))


def can_keep_rows(X: Any) -> bool:
    """Whether a fit that made no summary keeps these rows, in case it is asked for one."""
    n, p = X.shape
    if is_sparse(X):
        return bool(p <= _SPARSE_SUMMARY_COLUMNS and max(X.nnz, n) <= _KEPT_ENTRIES)
    most_rows = 2 * p if p <= WIDEST_LASSO_SUMMARY else _NEARLY_SQUARE * p
    return isinstance(X, Columns) and bool(n <= most_rows and p <= MAX_COLUMNS)


def for_table(method: Method, rows: int, terms: int, most: int) -> Method:
    """The method for a table of over `most` terms, which has no summary."""
    if rows <= terms and rows * terms <= _TABLE_VALUES:
        return replace(method, why="from the rows, since they are fewer than the terms")
    why = f"since {terms:,} terms are more than the {most:,} that are solved exactly"
    return replace(method, solver="sgd", why=why)
