"""Stochastic gradient descent, with scikit-learn's parameters and safer defaults."""

import functools
import math
import numbers
import operator
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from leastwise.estimators.iterative import IterativeModel, warn_if_short
from leastwise.estimators.sgd_parameters import options_for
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
from leastwise.splitting import train_test_split
from leastwise.storage.estimators import version_3 as stored
from leastwise.storage.estimators.learners import live_learner, stored_learner
from leastwise.storage.estimators.values import required

_FAR_WORSE = 1000.0  # than predicting zero; a few rows may be fitted badly by chance
_CHEAP_FEATURES, _CHEAP_PRODUCTS = 64, 5e8
_parameters = operator.attrgetter(
    "loss", "penalty", "alpha", "l1_ratio", "fit_intercept", "epsilon", "learning_rate", "eta0",
    "power_t", "early_stopping", "average", "shuffle",
)  # fmt: skip


@dataclass(eq=False, repr=False)
class SGDRegressor(IterativeModel):
    """Minimise mean(loss) + alpha·penalty(coef) by a step for each row.

    By default it needs no scaler and no tuning, and has no penalty. Given `learning_rate` or
    `eta0`, it takes scikit-learn's steps; divergence then raises a `ValueError` that names a step
    size that works. A parameter that would have no effect gives a warning.

    Parameters
    ----------
    loss : "squared_error" (halved), "huber", "epsilon_insensitive" or
        "squared_epsilon_insensitive".
    epsilon : Their threshold, in the units of y. None follows the residuals' robust deviation:
        1.345 times it for "huber", and else 0.1 times. With `learning_rate` or `eta0`, None is 0.1.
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

    loss: str = "squared_error"
    _: KW_ONLY
    penalty: str | None = "auto"
    alpha: float | None = None
    l1_ratio: float | None = 0.15
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float | None = TOLERANCE
    shuffle: bool = True
    verbose: int = 0
    epsilon: float | None = None
    random_state: Any = None
    learning_rate: str = "auto"
    eta0: float | None = None
    power_t: float = 0.25
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    warm_start: bool = False
    average: bool | int = False
    record_path: bool = False

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from these rows alone, for as many epochs as it takes."""
        options, seed = options_for(self), self._draw_seed()
        warm = self.warm_start and is_fitted(self)
        rows = self._read(X, y, sample_weight, first=not warm)
        p = rows.X.shape[1]
        start = None
        if warm or coef_init is not None or intercept_init is not None:
            last = self._assigned_line(p) if warm else Line(np.zeros(p), 0.0)
            start = self._start(last, coef_init, intercept_init)
        batch, held_out = self._split(PackedRows(rows.X, rows.y, rows.weights), options, seed)
        run, learner = descend_stochastically(
            lambda: iter([batch]), p, options, seed if self.shuffle else None, start=start,
            summary=_cheap_summary(batch, options), held_out=held_out, keep_path=self.record_path,
            watch=self._watcher("Epoch"),
        )  # fmt: skip
        self._keep(learner, options, seed, _parameters(self))
        self._adopt(run, rows)
        self.intercept_ = np.array([run.line.intercept])
        remedies = ["raise max_iter"] if self.n_iter_ == self.max_iter else []
        if options.schedule:
            remedies.append("leave out learning_rate and eta0")
        warn_if_short(run, f"To get closer, {', or '.join(remedies) or 'use an exact solver'}.")
        return self

    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Take a step for each of these rows. If this raises, the model is as it was."""
        first, given = not hasattr(self, "_learner"), _parameters(self)
        options = options_for(self) if first or given != self._given else self._options
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit.")
        seed = self._draw_seed() if first else self._seed
        rows = self._read(X, y, sample_weight, first)
        batch = PackedRows(rows.X, rows.y, rows.weights)
        learner = self._resumed(options, batch.n_features)
        before, steps, order = learner.line, learner.steps, seed if self.shuffle else None
        if isinstance(learner, StreamingSGD):
            loss = learner.learn(batch, order)
        else:
            assert options.schedule is not None
            run = (batch,).__iter__, options.objective, options.schedule
            loss = learner.learn(*run, options.average_from, order)
            is_squared = options.objective.cap == math.inf
            learner.require_stable(*run, _FAR_WORSE ** (1 if is_squared else 0.5))

        if first:
            self._adopt(Descent.starting(before, self.record_path), rows)
        self._header = self._header.joined(*rows.labels)
        self._keep(learner, options, seed, given)
        self.coef_, self.intercept_ = learner.line.coef.copy(), np.array([learner.line.intercept])
        self.n_iter_ = 1
        self.n_rows_evaluated_ += learner.steps - steps
        self.loss_curve_.append(loss)
        if self._path is not None:
            self._path.append(learner.line)
        if self.verbose:
            print(f"Batch {len(self.loss_curve_):,}: loss {loss:.8g}", flush=True)
        return self

    def _keep(self, learner: Learner, options: SGDOptions, seed: int, given: Any = None) -> None:
        """The options stand for as long as the parameters are those `given`."""
        self._learner, self._options, self._seed, self._given = learner, options, seed, given
        self.t_ = learner.steps + 1.0

    def _store(self, contents: stored.Contents) -> None:
        super()._store(contents)
        contents.learner = stored_learner(self._learner, self._options, self._seed)

    def _restore(self, contents: stored.Contents) -> None:
        super()._restore(contents)
        saved = required(contents.learner, "learner")
        self._keep(*live_learner(saved, self.n_features_in_), saved.seed)

    def _resumed(self, options: SGDOptions, n_features: int) -> Learner:
        """The last learner, or a new one if the user has since changed the line or the method."""
        last = getattr(self, "_learner", None)
        if last is None:
            start = self._assigned_line(n_features) if hasattr(self, "coef_") else None
            steps = 0
        elif (
            (options is self._options or _same_method(options, self._options))
            and _is_same(np.asarray(self.coef_), last.line.coef)
            and np.asarray(self.intercept_).item() == last.line.intercept
        ):
            return last.forked() if isinstance(last, ScheduledSGD) else last
        else:
            start, steps = self._assigned_line(n_features), last.steps
        if options.schedule:
            return ScheduledSGD(start or Line(np.zeros(n_features), 0.0), steps)
        scales = last.scales if isinstance(last, StreamingSGD) else RunningScales(n_features)
        return StreamingSGD(options.objective, options.average_from, scales, start, steps)

    def _assigned_line(self, n_features: int) -> Line:
        intercept = getattr(self, "intercept_", None) if self.fit_intercept else None
        return self._start(Line(np.zeros(n_features), 0.0), self.coef_, intercept)

    def _draw_seed(self) -> int:
        state: Any = self.random_state
        if not (isinstance(state, numbers.Integral) and 0 <= int(state) < 2**32):
            state = check_random_state(state).randint(2**31)
        return int(state) * 0x2545F491  # apart, since each epoch adds its steps to the seed

    def _split(
        self, batch: PackedRows, options: SGDOptions, seed: int
    ) -> tuple[PackedRows, PackedRows | None]:
        """The rows to step on, and those held out."""
        if batch.weights is not None and (self.early_stopping or not options.schedule):
            batch = batch.only(np.flatnonzero(batch.weights))
        if not len(batch.rows) or (batch.weights is not None and not batch.weights.any()):
            raise ValueError("Every sample weight is zero. At least one must be non-zero.")
        if not self.early_stopping:
            return batch, None
        shuffled = np.concatenate(list(batch.runs(seed + 1)))[::-1]
        share = float(self.validation_fraction)
        try:
            kept, held = train_test_split(shuffled, test_size=share, shuffle=False)
        except ValueError:
            raise ValueError(
                f"validation_fraction={self.validation_fraction} of {len(shuffled)} samples leaves "
                "none to learn from or none to hold out. Change it, or turn early_stopping off."
            ) from None
        return batch.only(np.sort(kept)), batch.only(np.sort(held))


def _is_same(coef: Array, other: Array) -> bool:
    """Bytes compare sooner, until copying them costs more than a call to NumPy."""
    return coef.tobytes() == other.tobytes() if len(other) < 2000 else np.array_equal(coef, other)


def _same_method(options: SGDOptions, other: SGDOptions) -> bool:
    """Whether a learner can go on from one to the other. Only a schedule may change midway."""
    if options.average_from != other.average_from or bool(options.schedule) != bool(other.schedule):
        return False
    return bool(options.schedule) or options.objective == other.objective


def _cheap_summary(batch: PackedRows, options: SGDOptions) -> Callable[[], Moments] | None:
    """A way to summarise the rows in use, if that costs little beside the run."""
    n, p = batch.X.shape
    # A self-scaling run is the longer, and is trusted to reach the optimum.
    most = _CHEAP_FEATURES * (1 if options.schedule or batch.entries < 10 * p * p else 4)
    if p > most and (n + 20 * p) * p * p > _CHEAP_PRODUCTS:
        return None
    weights = batch.weights
    if len(batch.rows) < n:
        weights = np.zeros(n)
        weights[batch.rows] = 1.0 if batch.weights is None else batch.weights[batch.rows]
    return functools.partial(summarize, batch.X, batch.y, weights)
