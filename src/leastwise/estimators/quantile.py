"""Quantile regression, solved exactly."""

from dataclasses import dataclass
from typing import Any

from leastwise.estimators.inference import solved_attribute
from leastwise.estimators.robust import RobustModel
from leastwise.estimators.validation import check_choice, check_flag, check_number
from leastwise.solvers.choose import solve_quantile_rows
from leastwise.solvers.method import Method
from leastwise.solvers.solution import Solution
from leastwise.sources.arrays.dataset import Dataset
from leastwise.sources.arrays.passes import passes_over

_SOLVERS = ("highs", "highs-ds", "highs-ipm", "interior-point", "revised simplex")


@dataclass(eq=False, repr=False, kw_only=True)
class QuantileRegressor(RobustModel):
    """The line that leaves a share of the rows below it. It is the exact minimum of

    Σ w·max(quantile·r, (quantile − 1)·r) / Σw + alpha·‖coef‖₁, with r the residuals.

    Where several lines tie, it is the lowest at the mean row. Where columns are redundant, it has
    the least ‖coef‖.

    Parameters
    ----------
    quantile : Above 0 and below 1. The median, 0.5, gives the line of least absolute error.
    alpha : The lasso penalty. Unlike scikit-learn's, it is off unless asked for.
    fit_intercept, n_jobs : As for `LinearRegression`. The intercept is not penalised.
    solver, solver_options : Accepted as in scikit-learn, where they pick an algorithm.

    Examples
    --------
    >>> model = QuantileRegressor().fit([[1], [2], [3], [4], [5]], [3, 5, 700, 9, 11])
    >>> model.coef_, float(model.intercept_)
    (array([2.]), 1.0)
    """

    _shortfall_remedy = "Drop some of them, or add a penalty."

    quantile: float = 0.5
    alpha: float = 0.0
    fit_intercept: bool = True
    solver: str = "highs"
    solver_options: dict[str, Any] | None = None
    n_jobs: int | None = None

    def _method(self) -> Method:
        check_number("quantile", self.quantile, 0, 1)
        if self.quantile in (0, 1):
            raise ValueError(f"quantile must be above 0 and below 1, not {self.quantile!r}.")
        check_number("alpha", self.alpha)
        check_choice("solver", self.solver, _SOLVERS)
        return Method(
            loss="quantile",
            quantile=float(self.quantile),
            penalty="lasso" if self.alpha else None,
            alpha=float(self.alpha),
            fit_intercept=check_flag("fit_intercept", self.fit_intercept),
        )

    def _solve_wide(self, method: Method, rows: Dataset) -> Solution | None:
        whole = passes_over(rows).whole
        return solve_quantile_rows(method, whole, self.n_jobs) if whole else None

    @solved_attribute
    def n_iter_(self) -> int:
        """The solver's passes over rows that are not in memory, or 1."""
        return int(self._solution.passes)
