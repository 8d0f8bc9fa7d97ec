"""Least squares and ridge regression, solved exactly."""

import functools
import numbers
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from leastwise.estimators.inference import solved_attribute
from leastwise.estimators.streaming import SummaryModel
from leastwise.estimators.validation import check_choice, check_flag, feature_names
from leastwise.kernels.arrays import Floats
from leastwise.moments.factor import singular_values
from leastwise.solvers.exact.least_squares import solve
from leastwise.solvers.method import Method
from leastwise.solvers.solution import Solution

_SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


@functools.lru_cache(maxsize=16)  # a stream asks again for every batch
def _ridge(alphas: tuple[float, ...], centred: bool, positive: bool) -> Method:
    penalty: Literal["ridge"] | None = "ridge" if any(alphas) else None
    return Method(penalty=penalty, target_alphas=alphas, fit_intercept=centred, positive=positive)


class _ExactModel(SummaryModel):
    fit_intercept: bool
    positive: bool
    half_life: float | None

    def _half_life(self) -> float | None:
        given: object = self.half_life
        if given is None:
            return None
        if isinstance(given, bool) or not (isinstance(given, numbers.Real) and float(given) > 0):
            raise ValueError(f"half_life must be None or a number of rows above 0, not {given!r}.")
        return float(given) if float(given) < np.inf else None

    def _learns_row_by_row(self) -> bool:
        alpha = getattr(self, "alpha", 0.0)  # a list could change unseen
        return not self.positive and isinstance(alpha, numbers.Real)

    def _method(self, n_targets: int) -> Method:
        centred = check_flag("fit_intercept", self.fit_intercept)
        return _ridge(self._alphas(n_targets), centred, check_flag("positive", self.positive))

    def _alphas(self, n_targets: int) -> tuple[float, ...]:
        return ()

    @solved_attribute
    def rank_(self) -> int | None:
        """How many of the features are independent, not counting the intercept.

        None if there were too many columns to keep a summary, and the solve was iterative.
        """
        return self._unpenalised().rank

    @solved_attribute
    def redundant_features_(self) -> list[str] | None:
        """The features that are constant or part of an exact dependency, as named at `fit` or as
        x0, x1, ... The data cannot tell their effects apart. None where `rank_` is."""
        names, solution = feature_names(self), self._unpenalised()
        return None if solution.rank is None else [names[j] for j in solution.redundant]

    def _unpenalised(self) -> Solution:
        fit, solution = self._fit, self._solution
        if solution.rank is not None and not fit.method.penalty:
            return solution
        if fit.moments is None:
            return replace(solution, rank=None)
        return solve(fit.moments, fit_intercept=fit.method.fit_intercept)


@dataclass(eq=False, repr=False, kw_only=True)
class LinearRegression(_ExactModel):
    """Ordinary least squares: minimise Σ w·(y − X·coef − intercept)².

    The answer does not depend on the columns' units or offsets. Where columns are redundant, it
    is the one with the least ‖coef‖.

    Parameters
    ----------
    fit_intercept : False forces the fit through the origin.
    positive : True keeps every coefficient at zero or above.
    half_life : Forget old rows: each one's weight halves with every so many that follow it.
    n_jobs : The most threads to use. None is all cores, within threadpoolctl's and joblib's limits.
    copy_X, tol : Accepted as in scikit-learn. X is never changed, and no column is ever cut off.

    Examples
    --------
    >>> model = LinearRegression().fit([[1], [2], [3]], [3, 5, 7])
    >>> model.coef_, float(model.intercept_)
    (array([2.]), 1.0)
    """

    _squeezes_coef = False

    fit_intercept: bool = True
    copy_X: bool = True
    tol: float = 1e-6
    n_jobs: int | None = None
    positive: bool = False
    half_life: float | None = None

    @solved_attribute
    def singular_(self) -> Floats:
        """The singular values of the weighted, centred X, largest first."""
        if (moments := self._fit.moments) is None:
            raise AttributeError("singular_ is not worked out for this many columns.")
        return singular_values(moments, self._fit.method.fit_intercept)


@dataclass(eq=False, repr=False)
class Ridge(_ExactModel):
    """Ridge regression: minimise Σ w·(y − X·coef − intercept)² + alpha·‖coef‖².

    Parameters
    ----------
    alpha : The penalty, zero or more: one number, or one for each target.
    fit_intercept, positive, n_jobs : As for `LinearRegression`. The intercept is not penalised.
    half_life : As for `LinearRegression`. The rows fade, and the penalty does not.
    copy_X, max_iter, tol, solver, random_state : Accepted as in scikit-learn, where they pick an
        algorithm. The answer here is always the exact one.
    """

    alpha: ArrayLike = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None
    n_jobs: int | None = None
    half_life: float | None = None

    def _alphas(self, n_targets: int) -> tuple[float, ...]:
        check_choice("solver", self.solver, _SOLVERS)
        if type(self.alpha) is float and 0 <= self.alpha < np.inf:
            return (self.alpha,) * n_targets
        alpha = np.asarray(self.alpha)
        if alpha.dtype.kind not in "fiu" or not all(0 <= a < np.inf for a in alpha.flat):
            raise ValueError(f"alpha must be finite and zero or more, not {self.alpha!r}.")
        if alpha.size not in (1, n_targets):
            raise ValueError(f"alpha has {alpha.size} values, but y has {n_targets} targets.")
        return tuple(np.full(n_targets, alpha.ravel(), dtype=np.float64).tolist())

    @solved_attribute
    def n_iter_(self) -> int:
        """1, for the one solve."""
        return 1

    @solved_attribute
    def solver_(self) -> str:
        """The nearest of scikit-learn's names for the method that ran."""
        return "sparse_cg" if self._solution.rank is None else "cholesky"
