"""The lasso and the elastic net, for one penalty."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from leastwise.estimators.inference import solved_attribute
from leastwise.estimators.streaming import SummaryModel
from leastwise.estimators.validation import check_choice, check_flag, check_number
from leastwise.kernels.arrays import Floats
from leastwise.solvers.method import Method


@dataclass(eq=False, repr=False)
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

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    fit_intercept: bool = True
    precompute: Any = False
    max_iter: int = 1000
    copy_X: bool = True
    tol: float = 1e-4
    warm_start: bool = False
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"
    n_jobs: int | None = None

    def _method(self, n_targets: int) -> Method:
        check_number("alpha", self.alpha)
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        check_flag("warm_start", self.warm_start)
        return net_method(self, float(self.alpha), float(self.l1_ratio))

    def _start(self) -> Floats | None:
        start = vars(self).get("coef_") if self.warm_start else None
        return None if start is None else np.array(start, dtype=np.float64, ndmin=2)

    @solved_attribute
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix, (targets, features)."""
        return sparse.csr_array(np.atleast_2d(self.coef_))

    @solved_attribute
    def dual_gap_(self) -> Any:
        """The most by which the objective can be above its minimum, for each target."""
        return np.full(len(self._solution.coef), self._solution.dual_gap).squeeze()[()]

    @solved_attribute
    def n_iter_(self) -> Any:
        """The work that was done for each target, in passes over all the columns."""
        return np.full(len(self._solution.coef), self._solution.passes, int).squeeze().tolist()


@dataclass(eq=False, repr=False)
class Lasso(ElasticNet):
    """The lasso: minimise Σ w·residual² / 2Σw + alpha·‖coef‖₁, which sets some coefficients to 0.

    The parameters are those of `ElasticNet`, with `l1_ratio` fixed at 1.

    >>> Lasso(alpha=0.5).fit([[0, 1], [2, 0], [0, 0], [2, 1]], [0, 4, 0, 4]).coef_
    array([1.5, 0. ])
    """

    l1_ratio: float = field(default=1.0, init=False)


def net_method(estimator: Any, alpha: float = 0.0, l1_ratio: float = 1.0) -> Method:
    """Check the parameters that `ElasticNet` shares with `ElasticNetCV`."""
    check_number("tol", estimator.tol)
    check_number("max_iter", estimator.max_iter, 1, whole=True)
    check_choice("selection", estimator.selection, ("cyclic", "random"))
    return Method(
        penalty="lasso", alpha=alpha, l1_ratio=l1_ratio,
        tol=float(estimator.tol), steps=int(estimator.max_iter),
        fit_intercept=check_flag("fit_intercept", estimator.fit_intercept),
        positive=check_flag("positive", estimator.positive),
    )  # fmt: skip
