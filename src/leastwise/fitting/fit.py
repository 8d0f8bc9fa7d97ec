"""What was learned from some rows. `Model` and the estimators both wrap it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.errors import InputError
from leastwise.fitting.unsummarised import Unsummarised
from leastwise.inference.adjustments import Adjustments
from leastwise.inference.coefficient_errors import CoefficientErrors
from leastwise.inference.covariance.choice import SANDWICH, Cov
from leastwise.inference.covariance.robust import RobustCovariance
from leastwise.inference.covariance.scores import Read
from leastwise.inference.summary_table import Summary
from leastwise.inference.tabulate import ReportedTerms, describe, tabulate
from leastwise.inference.uncertainty import Uncertainty
from leastwise.kernels.arrays import Floats
from leastwise.kernels.caching import cached_property
from leastwise.moments.moments import MAX_COLUMNS, Moments
from leastwise.solvers.choose import solve
from leastwise.solvers.method import Method
from leastwise.solvers.solution import Solution
from leastwise.solvers.standardise import Standard
from leastwise.wording import option, spelled

if TYPE_CHECKING:
    from leastwise.design.design import Design
    from leastwise.fitting.effects import Effects

_SAVED_SUMMARY_COLUMNS = 1000  # 16 MB
_MOST_CANCELLATION = 1e6  # a prediction may lose this many times the rounding error of float64


class Fit:
    """A method, the summary of the rows, and the solution.

    The summary may be a function, to be called if it is needed, or None if the columns are too
    many. With no `solution`, the summary is solved on demand, so that a stream pays for one solve.
    Arrays have no `design`: their columns are the terms.
    """

    robust: RobustCovariance | None = None
    """The errors that the method asks for, if they are not classical and the rows were at hand."""
    adjustments: Adjustments | None = None
    effects: Effects | None = None

    fades = False

    def __init__(
        self,
        method: Method,
        moments: Moments | Callable[[], Moments | None] | None,
        solution: Solution | None = None,
        design: Design | None = None,
    ) -> None:
        self.method, self.design = method, design
        self._moments, self._solution = moments, solution

    def __getstate__(self) -> dict[str, Any]:
        kept = Fit(self.method, self.saved_moments(), self._solution, self.design)
        return vars(kept) | {k: getattr(self, k) for k in ("robust", "adjustments", "effects")}

    def saved_moments(self) -> Moments | None:
        """A saved fit holds no rows, which a summary that is still to be made would."""
        later = self._moments
        if not callable(later):
            return later
        p = self.solution.coef.shape[1]
        # Least squares on more rows than columns always has one, however it was solved.
        is_due = isinstance(later, Unsummarised) and len(later.rows) > p and not self.method.l1
        return self.moments if is_due or p <= _SAVED_SUMMARY_COLUMNS else None

    @property
    def moments(self) -> Moments | None:
        moments = self._moments  # once, as another thread may be making it
        if callable(moments):
            self._moments = moments = moments()
        return moments

    def require_moments(self) -> Moments:
        if (moments := self.moments) is None:
            raise InputError(self._why_no_summary())
        return moments

    @property
    def is_solved(self) -> bool:
        return self._solution is not None

    @property
    def solution(self) -> Solution:
        return self._solution or self.solve()

    def solve(self, start: Floats | None = None) -> Solution:
        """Solve unless that is done. The lasso begins at the coefficients `start`."""
        self._solution = self._solution or solve(
            self.method, self.require_moments(), start, fades=self.fades
        )
        return self._solution

    @cached_property
    def is_far_from_zero(self) -> bool:
        """Whether `X @ coef + intercept` loses digits, as its terms dwarf the target's spread."""
        moments = self._moments
        if not (self.method.fit_intercept and isinstance(moments, Moments)):
            return False
        p, most = moments.n_features, _MOST_CANCELLATION / math.sqrt(moments.weight)
        sizes = np.abs(self.solution.coef).dot(np.abs(moments.mean[:p])).tolist()
        spreads = moments.scatter.diagonal()[p:].tolist()
        return any(a > most * math.sqrt(abs(b)) for a, b in zip(sizes, spreads, strict=True))

    @property
    def penalty_scales(self) -> Floats:
        """A table's penalty acts on its terms times these."""
        assert self.design
        standard = Standard.of(self.require_moments(), self.method.fit_intercept)
        return standard.floored(self.design.indicators, self.method.least_deviation).scales

    @property
    def why_no_inference(self) -> str | None:
        """None only if the coefficients are those of plain least squares, with their summary."""
        if self.method.is_robust and not self.why_no_errors:
            return "Such an interval holds for least squares, and this fit has another loss."
        return self.why_no_errors

    @property
    def why_no_errors(self) -> str | None:
        """None if the coefficients have standard errors. Those of a robust loss are a sandwich."""
        invalid = "so the usual errors, intervals and p-values would be invalid."
        if self.design and self.design.schema.searched_from:
            return f"The terms were chosen by looking at these rows, {invalid}"
        if self.method.positive:
            return f"Keeping the coefficients positive changes their distribution, {invalid}"
        if self.method.penalty:
            plain = "alpha=0" if self.method.is_robust else "LinearRegression"
            remedy = "" if self.design else f" {plain} gives them."
            return f"A penalty pulls the coefficients toward zero, {invalid}{remedy}"
        if self.method.solver != "exact":
            exact = option("solver", "exact")
            return spelled(
                f"Errors and intervals hold for the exact solution, which {exact} gives."
            )
        return self._why_no_summary() if self.moments is None else None

    @cached_property
    def uncertainty(self) -> Uncertainty | None:
        """What errors and intervals follow from, or None if there is a `why_no_inference`."""
        return None if self.why_no_inference else self.whitening

    @cached_property
    def whitening(self) -> Uncertainty:
        """Least squares on the summary, in whose coordinates any loss's covariance is held."""
        absorbed = self.adjustments.absorbed if self.adjustments else 0
        return Uncertainty(self.require_moments(), self.method.fit_intercept, absorbed)

    def require_uncertainty(self) -> Uncertainty:
        if self.uncertainty is None:
            raise InputError(self.why_no_inference)
        return self.uncertainty

    @property
    def df_residual(self) -> int | None:
        return self.uncertainty.df_residual if self.uncertainty else None

    def errors(self, target: int = 0) -> CoefficientErrors:
        cov = Cov.parse(self.method.cov)
        if self.method.is_robust and not self.why_no_errors:
            from leastwise.inference.covariance.other_losses import AnyLine

            cov = Cov(SANDWICH) if cov.is_classical else cov
            return CoefficientErrors(AnyLine.of(self.whitening, self.solution), 0, cov, self.robust)
        return CoefficientErrors(self.require_uncertainty(), target, cov, self.robust)

    def measure_errors(self, cov: Cov, read: Read, target: int = 0, **how: Any) -> RobustCovariance:
        """From a pass over the rows that were learned."""
        from leastwise.inference.covariance.other_losses import sandwich_of_loss
        from leastwise.inference.covariance.sandwich import sandwich

        if self.method.is_robust:
            n_jobs = how.get("n_jobs")
            return sandwich_of_loss(cov, self.whitening, self.method, self.solution, read, n_jobs)
        return sandwich(cov, self.require_uncertainty(), read, target=target, **how)

    def with_errors(self, robust: RobustCovariance) -> Fit:
        same = Fit.__new__(Fit)
        vars(same).update(
            vars(self), method=replace(self.method, cov=str(robust.cov)), robust=robust
        )
        return same

    def summary(self, names: Sequence[str], level: float = 0.95, target: int = 0) -> Summary:
        """The coefficients and the fit, with errors, tests and intervals where they are valid."""
        moments, reason = self.require_moments(), self.why_no_errors
        schema = self.design and self.design.schema
        about_zero = bool(schema and (schema.formula or schema.absorbed))  # as R has it
        shown: Any = {"reported": self.reported, "about_zero": about_zero}
        shown["adjustments"] = self.adjustments
        if reason is None:
            summary = tabulate(self.errors(target), names, level, **shown)
        else:
            intercept = self.solution.intercept if self.method.fit_intercept else None
            summary = describe(
                moments, names, self.solution.coef, intercept, reason, target=target, **shown
            )
        is_quantile = self.method.loss == "quantile"
        return replace(summary, quantile=self.method.quantile) if is_quantile else summary

    @cached_property
    def reported(self) -> ReportedTerms | None:
        """The design's terms measured from zero, if they were fitted about other origins."""
        if not (self.design and (origins := self.design.origins)):
            return None
        start, products = (
            1 - self.method.fit_intercept,
            self.require_moments().products(self.method.fit_intercept).hi,
        )
        squares = products.diagonal()[:-1].copy()
        for position, gain in self.design.gains(origins).items():
            parts = {j - 1: float(value) for j, value in (gain | {position: 1}).items() if j}
            factors = np.array([*parts.values()])
            squares[position - 1] = factors @ products[np.ix_([*parts], [*parts])] @ factors
        to_zero = self.design.shift_matrix({name: -origin for name, origin in origins.items()})
        return ReportedTerms(to_zero[start:, start:], squares)

    def margins(
        self, X: Any, level: float, kind: str = "observation", weights: Floats | float | None = None
    ) -> Floats:
        """Half the width of each row's interval: (rows, targets), NaN where the data bounds none.

        It holds the "mean" at that row, or a new "observation" of this weight, which by default is
        the mean weight of those learned.
        """
        self.require_uncertainty()
        uncertainty = self.errors().require_present().fit
        if not uncertainty.df_residual:
            raise InputError(
                "The model has as many terms as rows, so nothing is left to measure noise by. "
                "An interval needs more rows or fewer features."
            )
        if weights is None:
            weights = uncertainty.moments.weight / uncertainty.moments.count
        return uncertainty.margins(X, level, None if kind == "mean" else weights, self.robust)

    def _why_no_summary(self) -> str:
        if self.design:
            return "This model has too many terms for a summary; see .coefficients."
        return (
            "This model was fitted on too many columns for fit to keep a summary of the rows. "
            f"Up to {MAX_COLUMNS:,} columns, learn from the start with partial_fit to keep one."
        )
