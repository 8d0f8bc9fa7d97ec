"""Run stochastic gradient descent for many epochs, and decide when it is done."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.core.batches import Batch, Batches
from leastwise.core.landscape import RowLandscape, SummaryLandscape, mean_loss
from leastwise.core.moments import Moments
from leastwise.core.objective import Objective
from leastwise.core.progress import Descent, Line, Watcher, counted, how_far_short
from leastwise.core.sgd_newton import Newton
from leastwise.core.sgd_online import Online
from leastwise.core.sgd_reduced import Reduced
from leastwise.core.sgd_scheduled import Schedule, Scheduled
from leastwise.core.units import Units

Learner = Scheduled | Online | Newton

TOLERANCE = 1e-4
_WORTH_A_WARNING = 0.01  # of the least loss
_NEARLY_ZERO = 1e-12  # of the first loss: a fit this good is not held to a share of what is left
_FAR_WORSE = 4.0  # than predicting zero


@dataclass(frozen=True)
class Plan:
    objective: Objective = Objective()  # noqa: RUF009  (it is immutable)
    schedule: Schedule | None = None
    """None scales the columns, reduces the variance and picks the steps."""
    max_epochs: int = 1000
    tol: float | None = TOLERANCE
    """Stop after `patience` epochs in a row that lower the loss by less than this share of it."""
    patience: int = 5
    average_from: int = 0
    """The step, counted from 1, at which averaging starts; 0 for never."""


def self_scaling(plan: Plan, units: Units, start: Line | None, steps: int) -> Online | Newton:
    """The learner for a stream with no schedule."""
    few = Newton.suits(units.table.shape[1] - 1, plan.objective, plan.average_from)
    return (Newton if few else Online)(units, start, steps)


@np.errstate(all="ignore")
def descend_stochastically(
    batches: Batches,
    n_features: int,
    plan: Plan,
    seed: int | None,
    *,
    start: Line | None = None,
    summary: Callable[[], Moments] | None = None,
    held_out: Batch | None = None,
    keep_path: bool = False,
    watch: Watcher | None = None,
) -> tuple[Descent, Learner]:
    """Returns the run, and a learner that can go on with further rows. Memory ignores their number.

    A `seed` shuffles each batch. With `summary`, a run is checked against the exact optimum. With
    `held_out`, it stops when R² on those rows rises by less than `tol`.
    """
    origin = start or Line(np.zeros(n_features), 0.0)
    objective, schedule = plan.objective, plan.schedule
    learner = (
        Scheduled(origin)
        if schedule
        else Reduced(RowLandscape(batches, n_features, objective), start)
    )
    run = Descent(learner.line, [learner.line] if keep_path else None)
    optimum = _Optimum(summary, objective, learner) if summary and objective.is_ridge else None
    held_out_error = held_out and _share_unexplained(held_out)
    tol, best, stalls, stalled = plan.tol or 0.0, math.inf, 0, False
    floor = _NEARLY_ZERO * learner.place.value if isinstance(learner, Reduced) else 0.0

    while len(run.losses) < plan.max_epochs and not stalled:
        if isinstance(learner, Reduced):
            negligible = 1e-6 * tol * max(learner.place.value, floor)
            value = learner.learn(plan.average_from, seed, negligible)
        else:
            assert schedule is not None
            value = learner.learn(batches, objective, schedule, plan.average_from, seed)
            floor = floor or _NEARLY_ZERO * value
        run.record(learner.line, value)
        if watch:
            watch(len(run.losses), value)
        if plan.tol is None:
            continue

        score = held_out_error(run.line) if held_out_error else value
        enough = tol if held_out else tol * max(value, floor)
        if score < best - enough:
            stalls = 0
        elif held_out or isinstance(learner, Scheduled) or learner.overshoot <= max(enough, floor):
            stalls += 1
        best = min(best, score)
        if stalls >= plan.patience:
            stalls = 0
            if schedule and plan.schedule:
                schedule = schedule.slower(plan.schedule)
                stalled = schedule is None
            else:
                stalled = bool(held_out) or not (optimum and optimum.gap(run.line, 10 * tol))

    if isinstance(learner, Scheduled):
        assert plan.schedule is not None
        learner.require_stable(batches, objective, plan.schedule, _FAR_WORSE)
    run.rows_evaluated = learner.steps if isinstance(learner, Scheduled) else learner.rows_evaluated
    epochs = counted(len(run.losses), "epoch")
    if optimum and not (held_out and stalled):
        if gap := optimum.gap(run.line, max(tol, _WORTH_A_WARNING)):
            run.shortfall = f"SGD stopped short of the optimum after {epochs}: {gap}."
    elif plan.tol is not None and not stalled:
        run.shortfall = f"SGD stopped at its limit of {epochs}, before the loss had settled."
    if isinstance(learner, Reduced):
        return run, self_scaling(plan, learner.landscape.units, run.line, learner.steps)
    return run, learner


class _Optimum:
    """The exact answer, worked out when first needed."""

    def __init__(
        self, summary: Callable[[], Moments], objective: Objective, learner: Scheduled | Reduced
    ) -> None:
        self._summary, self._objective, self._learner = summary, objective, learner

    @functools.cached_property
    def _landscape(self) -> SummaryLandscape:
        moments, objective = self._summary(), self._objective
        if isinstance(self._learner, Scheduled):  # it divides by the rows, not by their weight
            rows = self._learner.rows_an_epoch
            objective = objective._replace(l2=objective.l2 * rows / moments.weight)
        return SummaryLandscape(moments, objective)

    def gap(self, line: Line, share: float) -> str | None:
        """How far short this line is, if by more than this share of the least loss."""
        landscape = self._landscape
        value, least = landscape.exact_value(line), landscape.least
        slack = 1e-6 if isinstance(self._learner, Scheduled) else _NEARLY_ZERO
        allowed = max(max(share, 1e-6) * least, slack * landscape.scale)
        return how_far_short(value, least) if value - least > allowed else None


def _share_unexplained(batch: Batch) -> Callable[[Line], float]:
    """1 − R² of a line on these rows."""
    weights = None if batch.weights is None else batch.weights[batch.rows]
    mean = float(np.average(batch.y[batch.rows], weights=weights))

    def error(line: Line) -> float:
        return mean_loss(lambda: iter([batch]), Objective(), line)

    baseline = error(Line(np.zeros(batch.n_features), mean)) or mean * mean or 1.0
    if not math.isfinite(baseline):
        raise batch.refuse()
    return lambda line: error(line) / baseline
