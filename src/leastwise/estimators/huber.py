"""Regression that far targets cannot steer."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.estimators.inference import solved_attribute
from leastwise.estimators.robust import RobustModel
from leastwise.estimators.validation import check_flag, check_number, is_fitted
from leastwise.kernels.arrays import Array
from leastwise.matrices.columns import EXACT
from leastwise.solvers.method import Method
from leastwise.solvers.robust.huber.newton import STEPS
from leastwise.solvers.robust.huber.solve import outlier_limit
from leastwise.solvers.robust.huber.sums import Run, in_runs
from leastwise.solvers.robust.plane import Plane
from leastwise.solvers.solution import Solution
from leastwise.sources.arrays.dataset import Dataset
from leastwise.sources.arrays.passes import passes_over
from leastwise.storage.estimators import version_3 as stored
from leastwise.storage.estimators.values import required


@dataclass(eq=False, repr=False, kw_only=True)
class HuberRegressor(RobustModel):
    """Least squares near the line, and least absolute errors far from it. It minimises

    Σ w·scale·(1 + H(r / scale)) + alpha·‖coef‖² over the line and the scale, with r the residuals,
    and H(z) = z² up to abs(z) = epsilon, and 2·epsilon·abs(z) − epsilon² beyond.

    Without a penalty, the answer does not depend on any units or offsets. Where columns are
    redundant, it is the one with the least ‖coef‖.

    Parameters
    ----------
    epsilon : 1 or more. The larger it is, the nearer the fit is to least squares.
    alpha : The ridge penalty. Unlike scikit-learn's, it is off unless asked for.
    max_iter, tol : The most steps; and the share of the scale to which predictions are settled.
    warm_start : Begin from the last fit.
    fit_intercept, n_jobs : As for `LinearRegression`. The intercept is not penalised.

    Attributes
    ----------
    scale_ : Of the noise. If most rows lie exactly on the line, it is that of their rounding.
    outliers_ : For each row, whether it is over `epsilon * scale_` from the line, so discounted.
        A model file does not keep it.

    Examples
    --------
    >>> model = HuberRegressor().fit([[1], [2], [3], [4], [5]], [3, 5, 700, 9, 11])
    >>> model.coef_.round(9), model.outliers_
    (array([2.]), array([False, False,  True, False, False]))
    """

    epsilon: float = 1.35
    max_iter: int = STEPS
    alpha: float = 0.0
    warm_start: bool = False
    fit_intercept: bool = True
    tol: float = 1e-8
    n_jobs: int | None = None

    def _method(self) -> Method:
        check_number("epsilon", self.epsilon, 1)
        check_number("max_iter", self.max_iter, whole=True)
        check_number("alpha", self.alpha)
        check_number("tol", self.tol)
        check_flag("warm_start", self.warm_start)
        return Method(
            loss="huber",
            epsilon=float(self.epsilon),
            penalty="ridge" if self.alpha else None,
            alpha=float(self.alpha),
            steps=int(self.max_iter),
            tol=float(self.tol),
            fit_intercept=check_flag("fit_intercept", self.fit_intercept),
        )

    def _start(self, rows: Dataset) -> Solution | None:
        if not (self.warm_start and is_fitted(self) and self.n_features_in_ == rows.X.shape[1]):
            return None
        intercept = np.array([self.intercept_ if self.fit_intercept else 0.0], np.float64)
        return Solution(np.array(self.coef_, np.float64, ndmin=2), intercept)

    def _inspect(self, rows: Dataset) -> None:
        method, moments, solution = self._fit.method, self._fit.require_moments(), self._solution
        limit = outlier_limit(method, moments, solution)
        plane = Plane.of(moments, method.fit_intercept, solution)
        beyond = partial(in_runs, partial(_beyond, limit), plane, self.n_jobs)
        self.outliers_ = np.concatenate(passes_over(rows).reduce(beyond))
        least = EXACT * moments.deviations[-1] or np.finfo(np.float64).tiny
        self.scale_ = np.float64(limit / method.epsilon or least)

    def _store(self, contents: stored.Contents) -> None:
        super()._store(contents)
        contents.scale = float(self.scale_)

    def _restore(self, contents: stored.Contents) -> None:
        super()._restore(contents)
        self.scale_ = np.float64(required(contents.scale, "scale"))

    @solved_attribute
    def n_iter_(self) -> int:
        """The steps that the fit took."""
        return int(self._solution.passes)


def _beyond(limit: float, run: Run) -> list[Array]:
    return [np.abs(run.residuals) > limit]
