"""All that stochastic descent needs to go on exactly where it stopped, in a model file.

A learner's tables are stored a row at a time, under names, in the order of those rows.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import asdict, astuple

from leastwise.kernels.arrays import Floats
from leastwise.solvers.descent.objective import Objective
from leastwise.solvers.descent.progress import Line
from leastwise.solvers.descent.scales import RunningScales
from leastwise.solvers.descent.sgd import Learner, SGDOptions
from leastwise.solvers.descent.sgd_implicit import ImplicitSGD
from leastwise.solvers.descent.sgd_rls import RLS
from leastwise.solvers.descent.sgd_scheduled import SCHEDULES, Schedule, ScheduledSGD
from leastwise.solvers.descent.sgd_stream import StreamingSGD
from leastwise.storage.arrays import packed, unpacked
from leastwise.storage.estimators import version_3 as stored


def stored_lines(lines: Sequence[Line]) -> bytes:
    return packed(np.array([np.append(*line) for line in lines]))


def live_lines(lines: bytes, p: int) -> list[Line]:
    return [Line(row[:-1], row[-1]) for row in unpacked(lines, -1, p + 1)]


def stored_learner(learner: Learner, options: SGDOptions, seed: int) -> stored.Learner:
    method: Any
    if isinstance(learner, ScheduledSGD):
        assert options.schedule
        method = _stored_scheduled(learner, options.schedule)
    elif isinstance(learner.method, RLS):
        method = _stored_recursive(learner.method, learner.scales)
    else:
        method = _stored_implicit(learner.method, learner.scales)
    objective: dict[str, Any] = options.objective._asdict()
    objective["cap"] = objective["cap"] if objective["cap"] < math.inf else None
    line, steps = stored_lines([learner.line]), int(learner.steps)
    return stored.Learner(
        stored.Objective(**objective), options.average_from, seed, steps, line, method
    )


def live_learner(saved: stored.Learner, p: int) -> tuple[Learner, SGDOptions]:
    """The options are only those that tell whether it can go on under later ones."""
    objective = Objective(**asdict(saved.objective))
    objective = objective._replace(cap=math.inf) if saved.objective.cap is None else objective
    (line,), method = live_lines(saved.line, p), saved.method
    if isinstance(method, stored.ScheduledSteps):
        name, rate, decay = astuple(method.schedule)
        schedule = Schedule(SCHEDULES.index(name), rate, decay)
        options = SGDOptions(objective, schedule, average_from=saved.average_from)
        return _live_scheduled(method, line, saved.steps), options
    scales, average_from = _live_scales(method.scales, p), saved.average_from
    learner = StreamingSGD(objective, average_from, scales, line, saved.steps)
    if isinstance(method, stored.RecursiveSteps):
        learner.method = _live_recursive(method, RLS(scales, line, objective.fit_intercept), p)
    else:
        fresh = ImplicitSGD(scales, None, 0, objective, average_from)
        learner.method = _live_implicit(method, fresh, p)
    return learner, SGDOptions(objective, average_from=average_from)


def _rows(table: Floats) -> Any:
    return map(packed, table)


def _table(p: int, *rows: bytes) -> Floats:
    return np.array([unpacked(row, p + 1) for row in rows])


def _stored_scheduled(learner: ScheduledSGD, schedule: Schedule) -> stored.ScheduledSteps:
    name: Any = SCHEDULES[schedule.kind]
    fields: Any = (
        stored.Schedule(name, schedule.rate, schedule.decay), *_rows(learner.table),
        *learner.state[:-1].tolist(), stored_lines([learner.start]), float(learner.null_loss),
        float(learner.largest_norm),
    )  # fmt: skip
    return stored.ScheduledSteps(*fields)


def _live_scheduled(saved: stored.ScheduledSteps, line: Line, steps: int) -> ScheduledSGD:
    (start,) = live_lines(saved.start, p := len(line.coef))
    learner = ScheduledSGD(start, steps)
    learner.table = _table(p, saved.coef, saved.average, saved.l1_taken)
    learner.state[:-1] = saved.scale, saved.share, saved.divisor, saved.l1_due
    learner.line, learner.null_loss = line, saved.null_loss
    learner.largest_norm = saved.largest_norm
    return learner


def _stored_scales(scales: RunningScales) -> stored.RunningScales:
    fresh = scales.fresh.tolist() if len(scales.fresh) <= scales.n_features else None
    totals = float(scales.first_weight), int(scales.count), float(scales.weight)
    fields: Any = *_rows(scales.table), *totals, fresh
    return stored.RunningScales(*fields)


def _live_scales(saved: stored.RunningScales, p: int) -> RunningScales:
    scales = RunningScales(p)
    *rows, scales.first_weight, scales.count, scales.weight, fresh = astuple(saved)
    scales.table = _table(p, *rows)
    if bool(scales.count) != bool(scales.first_weight) or bool(scales.count) != bool(scales.weight):
        raise ValueError("its weight does not go with its count")
    if fresh is not None:
        if fresh != sorted(set(fresh)) or fresh[-1] != p:  # kernels take them on trust
            raise ValueError("it names a column that it does not have")
        scales.fresh = np.array(fresh, np.intp)
    return scales


def _stored_recursive(method: RLS, scales: RunningScales) -> stored.RecursiveSteps:
    m = scales.n_features + 1  # the rest is padding
    fields: Any = (
        _stored_scales(scales), *_rows(method.table[:, :m]), packed(method.root[:m, :m]),
        float(method.weight), float(method.error),
    )  # fmt: skip
    return stored.RecursiveSteps(*fields)


def _live_recursive(saved: stored.RecursiveSteps, method: RLS, p: int) -> RLS:
    rows = saved.mean, saved.scatter, saved.prior_mean, saved.pending_prior, saved.prior
    method.table[:, : p + 1] = _table(p, *rows)
    method.root[: p + 1, : p + 1] = unpacked(saved.root, p + 1, p + 1)
    method.weight, method.error = saved.weight, saved.error
    return method


def _stored_implicit(method: ImplicitSGD, scales: RunningScales) -> stored.ImplicitSteps:
    first = None if method.first_y is None else packed(np.sort(method.first_y))  # for medians
    fields: Any = (
        _stored_scales(scales), *_rows(method.table), *method.state.tolist(), method.has_offset,
        method.is_new, first,
    )  # fmt: skip
    return stored.ImplicitSteps(*fields)


def _live_implicit(saved: stored.ImplicitSteps, method: ImplicitSGD, p: int) -> ImplicitSGD:
    method.table = _table(
        p, saved.coef, saved.lag, saved.origin, saved.l1_due, saved.l1_taken, saved.entry_precision
    )
    method.state[:] = (
        saved.mean_size, saved.median, saved.sigma, saved.outlier_share, saved.total_weight,
        saved.varying_columns,
    )  # fmt: skip
    method.has_offset, method.is_new = saved.has_offset, saved.is_new
    method.first_y = None if saved.first_targets is None else unpacked(saved.first_targets, -1)
    return method
