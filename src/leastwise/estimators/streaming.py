"""The base of every estimator that learns from a summary, and so can stream and merge."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from leastwise.estimators.inference import InferringModel
from leastwise.estimators.learned import Learned, Solver
from leastwise.estimators.validation import (
    Rows,
    check_n_jobs,
    fitted_names,
    is_fitted,
    read_rows,
    remember_columns,
    require_fitted,
)
from leastwise.matrices.checks import no_rows
from leastwise.matrices.columns import Columns
from leastwise.moments.moments import MAX_COLUMNS, Moments
from leastwise.moments.summarize import summarize
from leastwise.solvers.exact.least_squares import Solution
from leastwise.solvers.exact.wide import WIDEST_LASSO_SUMMARY
from leastwise.sources.arrays.elsewhere import Elsewhere
from leastwise.sources.arrays.inputs import as_matrix

_locks: WeakKeyDictionary[SummaryModel, threading.Lock] = WeakKeyDictionary()


class solved_attribute:
    """A fitted attribute that is worked out when read. Assigning to it overrides it."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read
        self.__doc__ = read.__doc__

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        require_fitted(estimator)  # its error is also an AttributeError
        return self._read(estimator)


class SummaryModel(InferringModel):
    """Subclasses give `_solver`, and `_solve_rows` for rows that a summary does not suit."""

    _learns_elsewhere = True

    def _solver(self, n_targets: int) -> Solver:
        """Check the parameters, and bind them (`fit_intercept` too) to a function of a summary."""
        raise NotImplementedError

    def _solve_rows(self, rows: Rows) -> Solution | None:
        """Solve straight from the rows if they are too wide for a summary, or return None."""
        return None

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from these rows alone.

        X is (rows, features): an array, a pandas or Polars frame, or a sparse matrix. y is (rows,)
        or (rows, targets). A row of weight 2 pulls on the fit as two rows would, and a row of
        weight 0 is dropped.
        """
        rows, solver = self._read(X, y, sample_weight, first=True)
        solution = None if isinstance(rows.X, Elsewhere) else self._solve_rows(rows)
        source = self._summarize(rows) if solution is None else kept_for_later(rows)
        if isinstance(source, Moments):
            source.require_solvable(rows.names)
            solution = solver(source)
        self._adopt(
            Learned(source, solver, rows.y.ndim == 1, solution), rows.X.shape[1], rows.names
        )
        self.coef_, self.intercept_ = self.coef_, self.intercept_
        return self

    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows. The model is then the one that `fit` gives on all the rows so far, however
        they were ordered or cut. If this raises, the model is as it was."""
        with _lock_of(self):
            first = not is_fitted(self)
            rows, solver = self._read(X, y, sample_weight, first=first)
            moments = self._summarize(rows, None if first else self._learned.moments)
            if not moments.count:
                raise no_rows()
            flat = rows.y.ndim == 1 if first else self._learned.flat
            self._adopt(Learned(moments, solver, flat), moments.n_features, rows.names)
        return self

    def merge(self, other: SummaryModel) -> Self:
        """Add the rows that another model has learned, and return this model.

        This model's parameters apply, and the other is left as it is.
        """
        if not isinstance(other, SummaryModel):
            raise TypeError(f"Cannot merge a {type(other).__name__}: it keeps no summary of rows.")
        require_fitted(other)
        moments, names, flat = other._learned.moments, fitted_names(other), other._learned.flat
        with _lock_of(self):
            if is_fitted(self):
                if (own := fitted_names(self)) != names:
                    raise ValueError(f"Cannot merge different feature names: {own} and {names}.")
                moments, flat = self._learned.moments + moments, self._learned.flat
            learned = Learned(moments, self._solver(moments.n_targets), flat)
            self._adopt(learned, moments.n_features, names)
        return self

    @solved_attribute
    def coef_(self) -> Any:
        """(features,), or (targets, features) if y had two dimensions."""
        coef = self._learned.solution.coef
        return coef[0] if self._learned.flat else coef

    @solved_attribute
    def intercept_(self) -> Any:
        """A number, or (targets,) if y had two dimensions. It is 0.0 if none was fitted."""
        if not self._learned.fit_intercept:
            return 0.0
        intercept = self._learned.solution.intercept
        return intercept[0] if self._learned.flat else intercept

    def _read(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None, *, first: bool
    ) -> tuple[Rows, Solver]:
        check_n_jobs(getattr(self, "n_jobs", None))
        rows = read_rows(self, X, y, sample_weight, first=first)
        return rows, self._solver(as_matrix(rows.y).shape[1])

    def _summarize(self, rows: Rows, onto: Moments | None = None) -> Moments:
        n_jobs = getattr(self, "n_jobs", None)
        return summarize(rows.X, rows.y, rows.weights, onto=onto, n_jobs=n_jobs)

    def _adopt(self, learned: Learned, n_features: int, names: list[str] | None) -> None:
        self.__dict__.pop("coef_", None)
        self.__dict__.pop("intercept_", None)
        self._learned = learned
        remember_columns(self, n_features, names)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _lock_of(model: SummaryModel) -> threading.Lock:
    """Threads that feed one model take turns. The lock is kept outside it, as it cannot pickle."""
    return _locks.setdefault(model, threading.Lock())


def kept_for_later(rows: Rows) -> Rows | None:
    """A copy of rows that are smaller than their summary would be, in case one is needed."""
    n, p = rows.X.shape
    small = n <= p <= MAX_COLUMNS or (n <= 2 * p and p <= WIDEST_LASSO_SUMMARY)
    if not (isinstance(rows.X, Columns) and small):
        return None
    X = Columns([part.copy() for part in rows.X.parts], rows.names)
    return Rows(
        X, rows.y.copy(), None if rows.weights is None else np.copy(rows.weights), rows.names
    )
