"""What a model that works from a summary has learned."""

import functools
from typing import Any

from leastwise.estimators.validation import Rows
from leastwise.inference.uncertainty import Uncertainty
from leastwise.moments.moments import MAX_COLUMNS, Moments
from leastwise.moments.summarize import summarize
from leastwise.solvers.exact.least_squares import Solution

_SAVED_SUMMARY_COLUMNS = 1000  # 16 MB

Solver = functools.partial[Solution]


class Learned:
    """What a model knows. It is solved on demand, so that a stream pays for one solve, and it
    holds the answer itself, because `predict` may not change the estimator's own attributes."""

    def __init__(
        self,
        source: Moments | Rows | None,
        solver: Solver,
        flat: bool,
        solution: Solution | None = None,
    ) -> None:
        self._source = source
        self.solver = solver
        self.flat = flat
        """Whether y had one dimension."""
        self._solution = solution

    def __getstate__(self) -> dict[str, Any]:
        """A saved model holds no rows: their summary if that is small, and otherwise nothing."""
        source = self._source
        if isinstance(source, Rows):
            source = self.moments if source.X.shape[1] <= _SAVED_SUMMARY_COLUMNS else None
        kept = {"solver": self.solver, "flat": self.flat, "_solution": self._solution}
        return {"_source": source, **kept}

    @property
    def fit_intercept(self) -> bool:
        return bool(self.solver.keywords["fit_intercept"])

    @property
    def has_summary(self) -> bool:
        return self._source is not None

    @property
    def moments(self) -> Moments:
        source = self._source
        if source is None:
            raise ValueError(
                "This model was fitted on too many columns for fit to keep a summary of the rows. "
                f"Up to {MAX_COLUMNS:,} columns, learn from the start with partial_fit to keep one."
            )
        if isinstance(source, Rows):
            source = self._source = summarize(source.X, source.y, source.weights)
        return source

    @property
    def solution(self) -> Solution:
        if self._solution is None:
            self._solution = self.solver(self.moments)
        return self._solution

    @functools.cached_property
    def uncertainty(self) -> Uncertainty:
        return Uncertainty(self.moments, self.fit_intercept)
