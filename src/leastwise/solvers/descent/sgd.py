"""Run stochastic gradient descent for many epochs, and decide when it is done."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.moments.moments import Moments
from leastwise.solvers.descent.evaluators import RowEvaluator, mean_loss
from leastwise.solvers.descent.objective import Objective
from leastwise.solvers.descent.optimum import NEARLY_ZERO, Optimum
from leastwise.solvers.descent.packed_rows import PackedBatches, PackedRows
from leastwise.solvers.descent.progress import Descent, Line, Watcher
from leastwise.solvers.descent.sgd_scheduled import Schedule, ScheduledSGD
from leastwise.solvers.descent.sgd_stream import StreamingSGD
from leastwise.solvers.descent.sgd_svrg import SVRG
from leastwise.wording import counted

Learner = ScheduledSGD | StreamingSGD

TOLERANCE = 1e-4
_WORTH_A_WARNING = 0.01  # of the least loss
_GOOD_FIT = 0.01  # of the variance of y
_QUICK_GAIN = 0.02  # of the loss, in one epoch
_RETRIES = 20
_FAR_WORSE = 4.0  # than predicting zero


@dataclass(frozen=True)
class SGDOptions:
    objective: Objective = Objective()  # noqa: RUF009  (it is immutable)
    schedule: Schedule | None = None
    """None scales the columns, reduces the variance and picks the steps."""
    max_epochs: int = 1000
    tol: float | None = TOLERANCE
    """Stop after `patience` epochs in a row that lower the loss by less than this share of it."""
    patience: int = 5
    average_from: int = 0
    """The step, counted from 1, at which averaging starts; 0 for never."""


@np.errstate(all="ignore")
def descend_stochastically(
    batches: PackedBatches,
    n_features: int,
    options: SGDOptions,
    seed: int | None,
    *,
    start: Line | None = None,
    summary: Callable[[], Moments] | None = None,
    held_out: PackedRows | None = None,
    keep_path: bool = False,
    watch: Watcher | None = None,
) -> tuple[Descent, Learner]:
    """Returns the run, and a learner that can go on with further rows. Memory ignores their number.

    A `seed` shuffles each batch. With `summary`, a run is checked against least squares. With
    `held_out`, it stops when R² on those rows rises by less than `tol`.
    """
    objective, stopping = options.objective, _StoppingRule(options, held_out, watch)
    optimum = Optimum(summary, batches, objective) if summary else None
    learner: Learner
    if options.schedule:
        learner = ScheduledSGD(start or Line(np.zeros(n_features), 0.0))
        run = Descent.starting(learner.line, keep_path)
        settled = _follow_schedule(learner, batches, options, seed, run, stopping)
        if optimum:
            optimum.divide_by_rows(learner.rows_an_epoch)
    else:
        svrg = SVRG(RowEvaluator(batches, n_features, objective), start)
        run = Descent.starting(svrg.line, keep_path)
        known = None if held_out else optimum
        settled = _reduce_variance(svrg, options, seed, run, stopping, known)
        scales, objective = svrg.evaluator.scales, svrg.evaluator.objective
        learner = StreamingSGD(
            options.objective, options.average_from, scales, run.line, svrg.steps, svrg.sigma
        )

    ending = f"SGD stopped short of the optimum after {counted(len(run.losses), 'epoch')}"
    checked = None if held_out and settled else optimum
    share = max(options.tol or 0.0, _WORTH_A_WARNING)
    if checked and (gap := checked.gap(run, objective, share)):
        run.shortfall = f"{ending}: {gap}."
    elif not (checked and objective.is_ridge):
        if isinstance(learner, ScheduledSGD) and run.losses[-1] > 2 * learner.null_loss > 0:
            run.shortfall = f"{ending}: its loss is worse than that of always predicting zero."
        elif options.tol is not None and not settled:
            run.shortfall = f"{ending}: the loss had not yet settled."
    return run, learner


class _StoppingRule:
    """Records each epoch, and counts those in a row that gained too little."""

    def __init__(
        self, options: SGDOptions, held_out: PackedRows | None, watch: Watcher | None
    ) -> None:
        self._options, self._watch = options, watch
        self._held_out_error = None if held_out is None else _share_unexplained(held_out)
        self._best, self._stalls = math.inf, 0

    def shift(self, change: float) -> None:
        """Allow for a change in the objective itself."""
        if not self._held_out_error:
            self._best += change

    def has_stalled(
        self, run: Descent, line: Line, value: float, size: float, overshoot: float = 0.0
    ) -> bool:
        """Gains are measured against `size`. An epoch that overshot has not shown a stall."""
        run.record(line, value)
        if self._watch:
            self._watch(len(run.losses), value)
        if self._options.tol is None:
            return False
        enough = self._options.tol * size
        if self._held_out_error:
            value, enough, overshoot = self._held_out_error(line), self._options.tol, 0.0
        if value < self._best - enough:
            self._stalls = 0
        elif overshoot <= enough:
            self._stalls += 1
        self._best = min(self._best, value)
        stalled = self._stalls == self._options.patience
        self._stalls %= self._options.patience
        return stalled


def _follow_schedule(
    learner: ScheduledSGD,
    batches: PackedBatches,
    options: SGDOptions,
    seed: int | None,
    run: Descent,
    stopping: _StoppingRule,
) -> bool:
    """Returns whether the loss settled before the epochs ran out."""
    assert options.schedule is not None
    schedule: Schedule | None = options.schedule
    while schedule and len(run.losses) < options.max_epochs:
        value = learner.learn(batches, options.objective, schedule, options.average_from, seed)
        floor = NEARLY_ZERO * min(learner.null_loss, run.losses[0] if run.losses else value)
        if stopping.has_stalled(run, learner.line, value, max(value, floor)):
            schedule = schedule.slower(options.schedule)
    learner.require_stable(batches, options.objective, options.schedule, _FAR_WORSE)
    run.rows_evaluated = learner.steps
    return schedule is None


def _reduce_variance(
    learner: SVRG,
    options: SGDOptions,
    seed: int | None,
    run: Descent,
    stopping: _StoppingRule,
    optimum: Optimum | None,
) -> bool:
    """As `_follow_schedule`. A plateau that is known to be short of the optimum gets more time."""
    tol, floor = options.tol or 0.0, NEARLY_ZERO * learner.iterate.value
    # With as many columns as rows the loss creeps towards zero, by a steady share of itself. So a
    # good fit is held to the variance of y instead, unless it is still improving quickly.
    has_variance = options.objective.fit_intercept and options.objective.cap == math.inf
    good_fit = _GOOD_FIT * learner.evaluator.scale * has_variance
    plateau, retries, settled = math.inf, 0, False
    while not settled and len(run.losses) < options.max_epochs:
        if run.losses and (change := learner.follow_scale()):  # which is neither gain nor loss
            stopping.shift(change)
            plateau += change
        negligible = 1e-6 * tol * max(learner.size, floor)
        value = learner.learn(options.average_from, seed, negligible)
        overshoot = learner.overshoot - NEARLY_ZERO * value - floor  # beyond mere rounding
        size = max(learner.size, floor, min(good_fit, _QUICK_GAIN * value / (tol or 1.0)))
        if stopping.has_stalled(run, learner.line, value, size, overshoot):
            if value < (1 - tol) * plateau:
                plateau, retries = value, _RETRIES
            retries -= 1
            objective, share = learner.evaluator.objective, max(10 * tol, 1e-6)
            settled = not (optimum and retries and optimum.gap(run, objective, share))
    run.rows_evaluated = learner.rows_evaluated
    return settled


def _share_unexplained(batch: PackedRows) -> Callable[[Line], float]:
    """1 − R² of a line on these rows."""
    weights = None if batch.weights is None else batch.weights[batch.rows]
    mean = float(np.average(batch.y[batch.rows], weights=weights))

    def error(line: Line) -> float:
        return mean_loss(lambda: iter([batch]), Objective(), line)

    baseline = error(Line(np.zeros(batch.n_features), mean)) or mean * mean or 1.0
    if not math.isfinite(baseline):
        raise batch.refuse()
    return lambda line: error(line) / baseline
