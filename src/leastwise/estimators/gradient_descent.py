"""Batch gradient descent: the textbook's steps, or its own."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from leastwise.estimators.iterative import IterativeModel, check_positive, warn_if_short
from leastwise.estimators.validation import check_choice, check_flag, check_number
from leastwise.solvers.descent.batch import TOLERANCE, descend, descend_rows, from_summary
from leastwise.solvers.descent.objective import Objective
from leastwise.solvers.descent.progress import Line


@dataclass(eq=False, repr=False)
class GradientDescentRegressor(IterativeModel):
    """Minimise MSE / 2 + alpha·‖coef‖² / 2 by steps against the gradient over all the rows.

    Divergence raises a `ValueError` that names a rate that works. Ending short of the optimum
    gives a `ConvergenceWarning` that says how far short.

    Parameters
    ----------
    learning_rate : A number takes exactly the textbook steps, on the columns as they are. "auto"
        standardises them, picks each step's length and momentum, and reaches the optimum.
    max_iter : The most steps to take. 0 takes none.
    tol : Stop once the MSE is within `tol`·var(y) of the least possible. None takes every step.
    gradient : What a numeric rate multiplies: the "mean" of the rows' gradients, or their "sum",
        which is the delta (Widrow-Hoff) rule.
    init : "zeros", or "random" for uniform draws from [0, 1): coefficients, then intercept.
    alpha : The L2 penalty. The optimum is that of `Ridge(alpha * rows)`.
    random_state : Seeds a random start.
    fit_intercept : False forces the fit through the origin.
    record_path : True keeps `coef_path_` and `intercept_path_`.
    verbose : 1 prints the loss as the run goes, and 2 prints it more often.

    Attributes
    ----------
    loss_curve_ : The objective after each step.
    n_iter_ : The steps taken.
    n_rows_evaluated_ : Rows × steps, also where a summary stood in for the rows.

    Examples
    --------
    >>> model = GradientDescentRegressor().fit([[1], [2], [3]], [3, 5, 7])
    >>> model.predict([[10]]).round(6)
    array([21.])
    """

    _needs_rows_in_memory = False

    learning_rate: float | str = "auto"
    max_iter: int = 1000
    tol: float | None = TOLERANCE
    gradient: str = "mean"
    init: str = "zeros"
    alpha: float = 0.0
    random_state: Any = None
    _: KW_ONLY
    fit_intercept: bool = True
    record_path: bool = False
    verbose: int = 0

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
    ) -> Self:
        """Descend from `coef_init` and `intercept_init`, or else from where `init` says."""
        rate = self._checked_rate()
        rows = self._read(X, y, sample_weight)
        p = rows.X.shape[1]
        drawn = np.zeros(p + 1)
        if self.init == "random":
            drawn = check_random_state(self.random_state).rand(p + 1)
        start = self._start(
            Line(drawn[:p], drawn[p] * self.fit_intercept), coef_init, intercept_init
        )
        objective = Objective(0.0, float(self.alpha), bool(self.fit_intercept))
        tol = None if self.tol is None else float(self.tol)
        options: dict[str, Any] = {"tol": tol, "summed": self.gradient == "sum"}
        options |= {"keep_path": self.record_path, "watch": self._watcher("Step")}
        if rows.is_in_memory:
            given = rows.X, rows.y, rows.weights
            run = descend_rows(*given, objective, start, rate, self.max_iter, **options)
        else:
            (moments := rows.summarize()).require_solvable(rows.names)
            summary = from_summary(moments, objective.l2, objective.fit_intercept)
            run = descend(summary, rate, self.max_iter, start=start, **options)
        self._adopt(run, rows)
        remedy = ', standardise the columns, or use learning_rate="auto".' if rate else "."
        warn_if_short(run, f"Raise max_iter{remedy}")
        return self

    def _checked_rate(self) -> float | None:
        check_number("max_iter", self.max_iter, whole=True)
        if self.tol is not None:
            check_number("tol", self.tol)
        check_choice("gradient", self.gradient, ("mean", "sum"))
        check_choice("init", self.init, ("zeros", "random"))
        check_number("alpha", self.alpha)
        check_flag("fit_intercept", self.fit_intercept)
        check_flag("record_path", self.record_path)
        if not isinstance(self.learning_rate, str):
            return check_positive("learning_rate", self.learning_rate)
        if self.learning_rate != "auto":
            raise ValueError(
                f'learning_rate must be "auto" or a number, not {self.learning_rate!r}.'
            )
        if self.gradient == "sum":
            message = "gradient='sum' takes effect only with a number for learning_rate."
            warnings.warn(message, UserWarning, stacklevel=3)
        return None
