"""The base of the estimators whose loss takes several passes over the rows."""

import warnings
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from leastwise.estimators.inference import InferringModel
from leastwise.estimators.validation import Header, check_n_jobs, read_rows, with_one_target
from leastwise.fitting.fit import Fit
from leastwise.solvers.choose import solve_robust
from leastwise.solvers.method import Method
from leastwise.solvers.solution import Solution
from leastwise.sources.arrays.dataset import Dataset
from leastwise.sources.arrays.passes import passes_over


class RobustModel(InferringModel):
    _shortfall_remedy = "Raise max_iter."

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
        self._inspect(rows)
        return self
