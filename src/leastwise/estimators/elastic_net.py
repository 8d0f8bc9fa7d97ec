"""The lasso and the elastic net, for one penalty."""

import functools
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from leastwise.estimators.learned import Solver
from leastwise.estimators.linear import Ridge
from leastwise.estimators.streaming import SummaryModel, solved_attribute
from leastwise.estimators.validation import Rows, check_choice, check_flag, check_number
from leastwise.kernels.arrays import is_sparse
from leastwise.moments.moments import Moments
from leastwise.solvers.centred import CentredTable
from leastwise.solvers.exact.least_squares import Solution
from leastwise.solvers.exact.wide import WIDEST_LASSO_SUMMARY, suits_summary
from leastwise.solvers.lasso.elastic_net import (
    NetOptions,
    RowNetSolver,
    solve_elastic_net,
    without_l1,
)
from leastwise.sources.arrays.inputs import as_matrix

# With more columns than this and few rows for each, some passes cost less than a summary.
_FEW_COLUMNS, _TRIAL_PASSES = 200, 80


class ElasticNet(SummaryModel):
    """Least squares with both penalties. It minimises

        Σ w·residual² / 2Σw + alpha·l1_ratio·‖coef‖₁ + alpha·(1 − l1_ratio)·‖coef‖² / 2

    Parameters
    ----------
    alpha : The strength of the penalty, zero or more.
    l1_ratio : From 0, which is ridge regression, to 1, which is the lasso.
    fit_intercept, positive, n_jobs : As for `LinearRegression`. The intercept is not penalised.
    tol : Stop once the duality gap shows the objective to be within this share of its minimum.
    max_iter : The most work to do, in passes over all the columns.
    warm_start : Start from the coefficients of the last `fit`.
    precompute, copy_X, selection, random_state : Accepted as in scikit-learn, where they pick an
        algorithm. They change nothing here.
    """

    _learns_from_csc = True

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.n_jobs = n_jobs

    def _solver(self, n_targets: int) -> Solver:
        check_number("alpha", self.alpha)
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        start = vars(self).get("coef_") if check_flag("warm_start", self.warm_start) else None
        return functools.partial(
            _solve_summary,
            alpha=float(self.alpha),
            l1_ratio=float(self.l1_ratio),
            fit_intercept=check_flag("fit_intercept", self.fit_intercept),
            settings=read_settings(self),
            start=None if start is None else np.array(start, dtype=np.float64, ndmin=2),
        )

    def _solve_rows(self, rows: Rows) -> Solution | None:
        n, p = rows.X.shape
        could_summarize = suits_summary(rows.X, WIDEST_LASSO_SUMMARY)
        nearly_square = not is_sparse(rows.X) and p > _FEW_COLUMNS and n <= 2 * p
        if could_summarize and not (nearly_square and self.alpha * self.l1_ratio):
            return None
        y = as_matrix(rows.y)
        given = self._solver(y.shape[1]).keywords
        if self.alpha * self.l1_ratio == 0:
            weight = len(y) if rows.weights is None else rows.weights.sum()
            ridge = Ridge(self.alpha * weight, n_jobs=self.n_jobs)
            ridge.set_params(fit_intercept=self.fit_intercept, positive=self.positive)
            exact = ridge._solve_rows(rows)
            return exact and without_l1(exact)
        source = RowNetSolver(CentredTable(rows.X, y, rows.weights, given["fit_intercept"]))
        settings = given["settings"]
        if could_summarize:  # which is the slower to start, but the better on hard problems
            settings = settings._replace(max_iter=min(settings.max_iter, _TRIAL_PASSES))
        solution = source.solve(given["alpha"], given["l1_ratio"], settings, given["start"])
        if could_summarize and not solution.converged:
            return None
        warn_unless(solution.converged, settings)
        return solution

    @solved_attribute
    def coef_(self) -> Any:
        """(features,) for one target, however y was shaped, or else (targets, features)."""
        return self._for_each_target("coef")

    @solved_attribute
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix, (targets, features)."""
        return sparse.csr_array(np.atleast_2d(self.coef_))

    @solved_attribute
    def dual_gap_(self) -> Any:
        """The most by which the objective can be above its minimum, for each target."""
        return self._for_each_target("dual_gap")

    @solved_attribute
    def n_iter_(self) -> Any:
        """The work that was done for each target, in passes over all the columns."""
        return self._for_each_target("n_iter")

    def _for_each_target(self, name: str) -> Any:
        values = getattr(self._learned.solution, name)
        return values[0] if len(values) == 1 else values


class Lasso(ElasticNet):
    """The lasso: minimise Σ w·residual² / 2Σw + alpha·‖coef‖₁, which sets some coefficients to 0.

    The parameters are those of `ElasticNet`, with `l1_ratio` fixed at 1.

    >>> Lasso(alpha=0.5).fit([[0, 1], [2, 0], [0, 0], [2, 1]], [0, 4, 0, 4]).coef_
    array([1.5, 0. ])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            alpha, l1_ratio=1.0, fit_intercept=fit_intercept, precompute=precompute,
            max_iter=max_iter, copy_X=copy_X, tol=tol, warm_start=warm_start, positive=positive,
            random_state=random_state, selection=selection, n_jobs=n_jobs,
        )  # fmt: skip


def read_settings(estimator: Any) -> NetOptions:
    check_number("tol", estimator.tol)
    check_number("max_iter", estimator.max_iter, 1, whole=True)
    check_choice("selection", estimator.selection, ("cyclic", "random"))
    return NetOptions(check_flag("positive", estimator.positive), estimator.tol, estimator.max_iter)


def warn_unless(converged: bool, settings: NetOptions, what: str = "Coordinate descent") -> None:
    if not converged:
        warnings.warn(
            f"{what} did not converge: after max_iter={settings.max_iter} passes the duality gap "
            f"is still above tol={settings.tol:g} of the objective. Raise max_iter or alpha.",
            ConvergenceWarning,
            stacklevel=4,
        )


def _solve_summary(moments: Moments, **options: Any) -> Solution:
    solution = solve_elastic_net(moments, **options)
    warn_unless(solution.converged, options["settings"])
    return solution
