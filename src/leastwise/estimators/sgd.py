"""Stochastic gradient descent, with scikit-learn's parameters and safer defaults."""

import functools
import math
import numbers
import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from leastwise.estimators.iterative import IterativeModel, warn_if_short
from leastwise.estimators.sgd_parameters import plan_for
from leastwise.estimators.validation import is_fitted
from leastwise.kernels.arrays import Array
from leastwise.moments.moments import Moments
from leastwise.moments.summarize import summarize
from leastwise.solvers.descent.packed_rows import PackedRows
from leastwise.solvers.descent.progress import Descent, Line
from leastwise.solvers.descent.scales import RunningScales
from leastwise.solvers.descent.sgd import TOLERANCE, Learner, SGDOptions, descend_stochastically
from leastwise.solvers.descent.sgd_scheduled import ScheduledSGD
from leastwise.solvers.descent.sgd_stream import StreamingSGD

_FAR_WORSE = 1000.0  # than predicting zero; a few rows may be fitted badly by chance
_CHEAP_FEATURES, _CHEAP_PRODUCTS = 64, 5e8
_parameters = operator.attrgetter(
    "loss", "penalty", "alpha", "l1_ratio", "fit_intercept", "epsilon", "learning_rate", "eta0",
    "power_t", "early_stopping", "average", "shuffle",
)  # fmt: skip


class SGDRegressor(IterativeModel):
    """Minimise mean(loss) + alpha·penalty(coef) by a step for each row.

    By default it needs no scaler and no tuning, and has no penalty. Given `learning_rate` or
    `eta0`, it takes scikit-learn's steps; divergence then raises a `ValueError` that names a step
    size that works. A parameter that would have no effect gives a warning.

    Parameters
    ----------
    loss : "squared_error" (halved), "huber", "epsilon_insensitive" or
        "squared_epsilon_insensitive". `epsilon` is their threshold, in the units of y.
    penalty : "l2", "l1", "elasticnet" (with `l1_ratio`) or None, on the coefficients in the user's
        units. "auto" is "l2" if `alpha` is given, and else None.
    alpha : The penalty's strength; 0.0001 if only `penalty` is given.
    learning_rate : "constant", "invscaling" (eta0 / t ** power_t), "adaptive", "optimal", "pa1" or
        "pa2". "auto" is "invscaling" if `eta0` is given, and else scales its own steps.
    eta0 : The first step size; 0.01 if only `learning_rate` is given.
    max_iter : The most epochs that `fit` runs.
    tol, n_iter_no_change : `fit` stops after this many epochs in a row that each lower the loss by
        less than `tol` times itself. With `tol=None` it runs every epoch.
    early_stopping, validation_fraction : Hold out this share of the rows, and stop when R² on them
        rises by less than `tol`.
    average : True averages the lines visited; a number starts doing so at that step.
    shuffle, random_state : Whether and how each epoch, or each batch, is shuffled.
    warm_start : True starts `fit` from the last line.
    fit_intercept, record_path, verbose : As for `GradientDescentRegressor`, by epochs.

    Attributes
    ----------
    loss_curve_ : The objective for each epoch, or each call to `partial_fit`.
    n_iter_ : The epochs of the last call.
    n_rows_evaluated_ : Visits to rows, for steps and for full gradients.
    t_ : The steps taken, plus one.
    """

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "auto",
        alpha: float | None = None,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = TOLERANCE,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: str = "auto",
        eta0: float | None = None,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        record_path: bool = False,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.average = average
        self.record_path = record_path

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from these rows alone, for as many epochs as it takes."""
        plan, seed = plan_for(self), self._draw_seed()
        warm = self.warm_start and is_fitted(self)
        rows = self._read(X, y, sample_weight, first=not warm)
        p = rows.X.shape[1]
        start = None
        if warm or coef_init is not None or intercept_init is not None:
            last = self._assigned_line(p) if warm else Line(np.zeros(p), 0.0)
            start = self._start(last, coef_init, intercept_init)
        batch, held_out = self._split(PackedRows(rows.X, rows.y, rows.weights), plan, seed)
        run, learner = descend_stochastically(
            lambda: iter([batch]), p, plan, seed if self.shuffle else None, start=start,
            summary=_cheap_summary(batch, plan), held_out=held_out, keep_path=self.record_path,
            watch=self._watcher("Epoch"),
        )  # fmt: skip
        self._keep(learner, plan, seed)
        self._adopt(run, rows)
        self.intercept_ = np.array([run.line.intercept])
        remedies = ["raise max_iter"] if self.n_iter_ == self.max_iter else []
        if plan.schedule:
            remedies.append("leave out learning_rate and eta0")
        warn_if_short(run, f"To get closer, {', or '.join(remedies) or 'use an exact solver'}.")
        return self

    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Take a step for each of these rows. If this raises, the model is as it was."""
        first = not hasattr(self, "_learner")
        plan = plan_for(self) if first or _parameters(self) != self._planned else self._plan
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit.")
        seed = self._draw_seed() if first else self._seed
        rows = self._read(X, y, sample_weight, first)
        batch = PackedRows(rows.X, rows.y, rows.weights)
        learner = self._resumed(plan, batch.n_features)
        before, steps, order = learner.line, learner.steps, seed if self.shuffle else None
        if isinstance(learner, StreamingSGD):
            loss = learner.learn(batch, order)
        else:
            assert plan.schedule is not None
            batches = (batch,).__iter__
            loss = learner.learn(batches, plan.objective, plan.schedule, plan.average_from, order)
            slack = _FAR_WORSE ** (1 if plan.objective.cap == math.inf else 0.5)  # not squared
            learner.require_stable(batches, plan.objective, plan.schedule, slack)

        if first:
            self._adopt(Descent.starting(before, self.record_path), rows)
        self._keep(learner, plan, seed)
        self.coef_, self.intercept_ = learner.line.coef.copy(), np.array([learner.line.intercept])
        self.n_iter_ = 1
        self.n_rows_evaluated_ += learner.steps - steps
        self.loss_curve_.append(loss)
        if self._path is not None:
            self._path.append(learner.line)
        if self.verbose:
            print(f"Batch {len(self.loss_curve_):,}: loss {loss:.8g}", flush=True)
        return self

    def _keep(self, learner: Learner, plan: SGDOptions, seed: int) -> None:
        self._learner, self._plan, self._seed = learner, plan, seed
        self._planned = _parameters(self)
        self.t_ = learner.steps + 1.0

    def _resumed(self, plan: SGDOptions, n_features: int) -> Learner:
        """The last learner, or a new one if the user has since changed the line or the method."""
        last = getattr(self, "_learner", None)
        if last is None:
            start = self._assigned_line(n_features) if hasattr(self, "coef_") else None
            steps = 0
        elif (
            (plan is self._plan or _same_method(plan, self._plan))
            and _is_same(np.asarray(self.coef_), last.line.coef)
            and np.asarray(self.intercept_).item() == last.line.intercept
        ):
            return last.forked() if isinstance(last, ScheduledSGD) else last
        else:
            start, steps = self._assigned_line(n_features), last.steps
        if plan.schedule:
            return ScheduledSGD(start or Line(np.zeros(n_features), 0.0), steps)
        units = last.units if isinstance(last, StreamingSGD) else RunningScales(n_features)
        return StreamingSGD(plan.objective, plan.average_from, units, start, steps)

    def _assigned_line(self, n_features: int) -> Line:
        intercept = getattr(self, "intercept_", None) if self.fit_intercept else None
        return self._start(Line(np.zeros(n_features), 0.0), self.coef_, intercept)

    def _draw_seed(self) -> int:
        state: Any = self.random_state
        if not (isinstance(state, numbers.Integral) and 0 <= int(state) < 2**32):
            state = check_random_state(state).randint(2**31)
        return int(state) * 0x2545F491  # apart, since each epoch adds its steps to the seed

    def _split(
        self, batch: PackedRows, plan: SGDOptions, seed: int
    ) -> tuple[PackedRows, PackedRows | None]:
        """The rows to step on, and those held out."""
        if batch.weights is not None and (self.early_stopping or not plan.schedule):
            batch = batch.only(np.flatnonzero(batch.weights))
        if not len(batch.rows) or (batch.weights is not None and not batch.weights.any()):
            raise ValueError("Every sample weight is zero. At least one must be non-zero.")
        if not self.early_stopping:
            return batch, None
        n = len(batch.rows)
        held = math.ceil(self.validation_fraction * n)
        if not 0 < held < n:
            raise ValueError(
                f"validation_fraction={self.validation_fraction} of {n} samples leaves none to "
                "learn from or none to hold out. Change it, or turn early_stopping off."
            )
        chosen = np.concatenate(list(batch.runs(seed + 1)))
        return batch.only(np.sort(chosen[held:])), batch.only(np.sort(chosen[:held]))


def _is_same(coef: Array, other: Array) -> bool:
    """Bytes compare sooner, until copying them costs more than a call to NumPy."""
    return coef.tobytes() == other.tobytes() if len(other) < 2000 else np.array_equal(coef, other)


def _same_method(plan: SGDOptions, other: SGDOptions) -> bool:
    """Whether a learner can go on from one to the other. Only a schedule may change midway."""
    if plan.average_from != other.average_from or bool(plan.schedule) != bool(other.schedule):
        return False
    return bool(plan.schedule) or plan.objective == other.objective


def _cheap_summary(batch: PackedRows, plan: SGDOptions) -> Callable[[], Moments] | None:
    """A way to summarise the rows in use, if that costs little beside the run."""
    n, p = batch.X.shape
    # A self-scaling run is the longer, and is trusted to reach the optimum.
    most = _CHEAP_FEATURES * (1 if plan.schedule or batch.entries < 10 * p * p else 4)
    if p > most and (n + 20 * p) * p * p > _CHEAP_PRODUCTS:
        return None
    weights = batch.weights
    if len(batch.rows) < n:
        weights = np.zeros(n)
        weights[batch.rows] = 1.0 if batch.weights is None else batch.weights[batch.rows]
    return functools.partial(summarize, batch.X, batch.y, weights)
