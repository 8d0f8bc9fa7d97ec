"""Least squares and ridge regression, solved exactly."""

import functools
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from leastwise.estimators.inference import PENALISED
from leastwise.estimators.learned import Solver
from leastwise.estimators.streaming import SummaryModel, solved_attribute
from leastwise.estimators.validation import Rows, check_choice, check_flag, feature_names
from leastwise.kernels.arrays import Floats
from leastwise.moments.factor import singular_values
from leastwise.solvers.exact.least_squares import Solution, solve
from leastwise.solvers.exact.wide import solve_wide
from leastwise.sources.arrays.inputs import as_matrix

_SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


class _ExactModel(SummaryModel):
    fit_intercept: bool
    positive: bool
    n_jobs: int | None

    def _alphas(self, n_targets: int) -> Floats:
        return np.zeros(n_targets)

    def _solver(self, n_targets: int) -> Solver:
        return functools.partial(
            solve,
            alpha=self._alphas(n_targets),
            fit_intercept=check_flag("fit_intercept", self.fit_intercept),
            positive=check_flag("positive", self.positive),
        )

    def _why_no_inference(self) -> str | None:
        settings = self._learned.solver.keywords
        if settings["positive"]:
            return (
                "Keeping the coefficients positive changes their distribution, so the usual "
                "errors, intervals and p-values would be invalid."
            )
        return PENALISED if settings["alpha"].any() else None

    def _solve_rows(self, rows: Rows) -> Solution | None:
        y = as_matrix(rows.y)
        solution, shortfall = solve_wide(
            rows.X, y, rows.weights, self._alphas(y.shape[1]),
            bool(self.fit_intercept), bool(self.positive), self.n_jobs,
        )  # fmt: skip
        if shortfall:
            warnings.warn(shortfall, ConvergenceWarning, stacklevel=3)
        return solution

    @solved_attribute
    def rank_(self) -> int | None:
        """How many of the features are independent, not counting the intercept.

        None after an iterative solve, which does not find it.
        """
        return self._unpenalised().rank

    @solved_attribute
    def redundant_features_(self) -> list[str] | None:
        """The features that are constant or part of an exact dependency, as named at `fit` or as
        x0, x1, ... The data cannot tell their effects apart. None where `rank_` is."""
        names, solution = feature_names(self), self._unpenalised()
        return None if solution.rank is None else [names[j] for j in solution.redundant]

    def _unpenalised(self) -> Solution:
        return self._learned.solution


class LinearRegression(_ExactModel):
    """Ordinary least squares: minimise Σ w·(y − X·coef − intercept)².

    The answer does not depend on the columns' units or offsets. Where columns are redundant, it
    is the one with the least ‖coef‖.

    Parameters
    ----------
    fit_intercept : False forces the fit through the origin.
    positive : True keeps every coefficient at zero or above.
    n_jobs : The most threads to use. None is all cores, within threadpoolctl's and joblib's limits.
    copy_X, tol : Accepted as in scikit-learn. X is never changed, and no column is ever cut off.

    Examples
    --------
    >>> model = LinearRegression().fit([[1], [2], [3]], [3, 5, 7])
    >>> model.coef_, float(model.intercept_)
    (array([2.]), 1.0)
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    @solved_attribute
    def singular_(self) -> Floats:
        """The singular values of the weighted, centred X, largest first."""
        if not self._learned.has_summary:
            raise AttributeError("singular_ is not worked out for this many columns.")
        return singular_values(self._learned.moments, self._learned.fit_intercept)


class Ridge(_ExactModel):
    """Ridge regression: minimise Σ w·(y − X·coef − intercept)² + alpha·‖coef‖².

    Parameters
    ----------
    alpha : The penalty, zero or more: one number, or one for each target.
    fit_intercept, positive, n_jobs : As for `LinearRegression`. The intercept is not penalised.
    copy_X, max_iter, tol, solver, random_state : Accepted as in scikit-learn, where they pick an
        algorithm. The answer here is always the exact one.
    """

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _alphas(self, n_targets: int) -> Floats:
        check_choice("solver", self.solver, _SOLVERS)
        alpha = np.asarray(self.alpha)
        if alpha.dtype.kind not in "fiu" or not all(0 <= a < np.inf for a in alpha.flat):
            raise ValueError(f"alpha must be finite and zero or more, not {self.alpha!r}.")
        if alpha.size not in (1, n_targets):
            raise ValueError(f"alpha has {alpha.size} values, but y has {n_targets} targets.")
        return np.full(n_targets, alpha.ravel(), dtype=np.float64)

    @solved_attribute
    def coef_(self) -> Any:
        """(features,) for one target, however y was shaped, or else (targets, features)."""
        coef = self._learned.solution.coef
        return coef[0] if len(coef) == 1 else coef

    @solved_attribute
    def n_iter_(self) -> int:
        """1, for the one solve."""
        return 1

    @solved_attribute
    def solver_(self) -> str:
        """The nearest of scikit-learn's names for the method that ran."""
        return "sparse_cg" if self._learned.solution.rank is None else "cholesky"

    def _unpenalised(self) -> Solution:
        if not self._learned.has_summary:
            return replace(self._learned.solution, rank=None)
        return solve(self._learned.moments, fit_intercept=self._learned.fit_intercept)
