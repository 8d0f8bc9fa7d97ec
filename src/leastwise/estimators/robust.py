"""The base of the estimators whose loss takes several passes over the rows."""

import warnings
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from leastwise.estimators.inference import InferringModel
from leastwise.estimators.kept_rows import KeptRows
from leastwise.estimators.scored_rows import scored_rows
from leastwise.estimators.validation import (
    Header,
    check_n_jobs,
    is_fitted,
    read_rows,
    require_fitted,
    with_one_target,
)
from leastwise.fitting.evidence import OTHER_ROWS, are_same_rows
from leastwise.fitting.fit import Fit
from leastwise.inference.covariance.choice import SANDWICH, Cov
from leastwise.inference.summary_table import Summary
from leastwise.moments.moments import MAX_COLUMNS
from leastwise.solvers.choose import solve_robust
from leastwise.solvers.method import Method
from leastwise.solvers.solution import Solution
from leastwise.sources.arrays.dataset import Dataset
from leastwise.sources.arrays.passes import passes_over
from leastwise.storage.estimators import version_3 as stored


class RobustModel(InferringModel):
    _shortfall_remedy = "Raise max_iter."

    _unmeasured: KeptRows | None = None

    def _method(self) -> Method:
        """Check the parameters, and say what they ask for."""
        raise NotImplementedError

    def _start(self, rows: Dataset) -> Solution | None:
        """The line from which `fit` searches."""
        return None

    def _solve_wide(self, method: Method, rows: Dataset) -> Solution | None:
        """The solution, if the columns are too many for a summary to be the way to it."""
        return None

    def _inspect(self, rows: Dataset) -> None:
        """Set the attributes that take the rows, once the line is known."""

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """X is (rows, features): an array, a frame, a sparse matrix or a Dask collection. y is
        (rows,). A row of weight 2 pulls on the fit as two rows would."""
        check_n_jobs(self.n_jobs)
        method = self._method()
        rows = with_one_target(read_rows(self, X, y, sample_weight, first=True))
        moments, solution = None, self._solve_wide(method, rows)
        if solution is None:
            if (width := rows.X.shape[1]) > MAX_COLUMNS:
                raise ValueError(
                    f"{type(self).__name__} takes at most {MAX_COLUMNS:,} features, and X has "
                    f"{width:,}. SGDRegressor takes any number."
                )
            moments = rows.summarize(None, self.n_jobs)
            moments.require_solvable(rows.names)
            solution = solve_robust(
                method, moments, passes_over(rows), start=self._start(rows), n_jobs=self.n_jobs
            )
        if solution.shortfall:
            message = f"{solution.shortfall} {self._shortfall_remedy}"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self._adopt([Fit(method, moments, solution)], Header.of(rows))
        self.coef_, self.intercept_ = self.coef_, self.intercept_
        self._unmeasured = None
        if not self._fit.why_no_errors:
            if rows.is_in_memory:
                self._unmeasured = KeptRows(rows)
            else:  # their cluster or files may be gone by the time that errors are wanted
                self._measure_on(rows)
        self._inspect(rows)
        return self

    def summary(
        self,
        X: Any = None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        cov: str = SANDWICH,
        groups: Any = None,
        order: ArrayLike | None = None,
        level: float = 0.95,
        target: int | None = None,
    ) -> Summary:
        """The coefficients, with sandwich errors, which allow the noise to differ from row to row.

        The default kind is measured on the arrays that `fit` was given, the first time that it is
        asked for or the model is saved. Any other kind needs the rows again, as in
        `LinearRegression.summary`.
        """
        require_fitted(self)
        if (kind := Cov.parse(cov)).is_classical:
            raise ValueError("Classical errors hold only for least squares. Leave out cov.")
        if X is None and groups is None and kind == Cov(SANDWICH):
            if not (self._measure() or self._fit.why_no_errors):
                raise ValueError(
                    "X has changed since the fit, and errors need the rows that it "
                    "learned. Give them again, as in summary(X, y)."
                )
            return super().summary(level=level, target=target)
        if X is not None and not self._fit.why_no_errors:
            rows = with_one_target(read_rows(self, X, y, sample_weight, first=False))
            if not self._has_learned(rows):
                raise ValueError(f"{OTHER_ROWS} Errors need those very rows.")
        how: Any = {"cov": cov, "groups": groups, "order": order, "level": level, "target": target}
        return super().summary(X, y, sample_weight, **how)

    def _has_learned(self, rows: Dataset) -> bool:
        try:
            return are_same_rows(self._fit.require_moments(), rows.summarize(None, self.n_jobs))
        except ValueError:  # they have gaps, which the learned rows had not
            return False

    def _measure(self) -> bool:
        """Find the default errors unless that is done, and let go of the rows. It is left until
        now so that a fit does not pay for it. Returns whether there are any."""
        if (kept := self._unmeasured) and kept.looks_unchanged() and self._has_learned(kept.rows):
            self._measure_on(kept.rows)
        self._unmeasured = None
        return self._fit.robust is not None

    def _measure_on(self, rows: Dataset) -> None:
        cov, read = scored_rows(Cov(SANDWICH), rows, 0, None, None)
        self._fits = [
            self._fit.with_errors(self._fit.measure_errors(cov, read, n_jobs=self.n_jobs))
        ]

    def _store(self, contents: stored.Contents) -> None:
        self._measure()
        super()._store(contents)

    def __getstate__(self) -> Any:
        """A pickle holds the errors, and no rows."""
        if is_fitted(self):
            self._measure()
        return super().__getstate__()
