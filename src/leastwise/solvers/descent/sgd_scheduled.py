"""Plain stochastic gradient descent on the user's own columns, step for step as scikit-learn's."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.jit import inlined, reordering_kernel
from leastwise.solvers.descent.evaluators import mean_loss
from leastwise.solvers.descent.objective import Objective
from leastwise.solvers.descent.packed_rows import PackedBatches, PackedRows
from leastwise.solvers.descent.progress import DivergenceError, Line, round_down
from leastwise.solvers.descent.row_steps import (
    column,
    fetch_ahead,
    loss,
    pull,
    span,
    truncate,
    weight_of,
)

SCHEDULES = ("constant", "adaptive", "invscaling", "optimal", "pa1", "pa2")
_ADAPTIVE, _INVSCALING, _OPTIMAL, _PA1, _PA2 = range(1, 6)
_COEF, _AVERAGE, _PAID = range(3)  # in the last column: the intercepts, and the L1 penalty owed
_SCALE, _SHARE, _DIVISOR, _CLOCK = range(4)
_LEAST_SHARE = 1e-4  # of its first rate, at which the adaptive schedule ends


class Schedule(NamedTuple):
    kind: int
    rate: float
    decay: float
    """The power of t for "invscaling", and alpha for "optimal"."""

    @classmethod
    def named(cls, name: str, rate: float, power: float = 0.25, alpha: float = 0.0) -> Schedule:
        if name == "optimal":
            return cls(_OPTIMAL, alpha**-0.25, float(alpha))
        return cls(SCHEDULES.index(name), float(rate), float(power))

    def slower(self, first: Schedule) -> Schedule | None:
        """The schedule to go on with when progress stalls, if there is one."""
        if self.kind == _ADAPTIVE and self.rate > _LEAST_SHARE * first.rate:
            return self._replace(rate=self.rate / 5)
        return None


class ScheduledSGD:
    """The state of one run. Weights multiply the steps, so their units matter here."""

    def __init__(self, start: Line, steps: int = 0) -> None:
        self.table = np.zeros((3, len(start.coef) + 1))
        self.table[:_PAID, :-1], self.table[:_PAID, -1] = start
        self.carried = np.array([1.0, 0.0, 1.0, steps])
        self._resuming = False
        self.steps = steps
        self.rows_an_epoch = 0
        self.line = start
        self._start = start
        self.idle_loss = 0.0
        """The mean loss that predicting zero has had, at its worst."""
        self._recent_loss = 0.0
        """The mean loss along the latest pass."""
        self._stiffness = 0.0
        """The most, for any row, that a step of rate 1 multiplies its residual by."""

    def learn(
        self,
        batches: PackedBatches,
        objective: Objective,
        schedule: Schedule,
        average_from: int,
        seed: int | None,
    ) -> float:
        """Step on every row once. Returns the mean objective, each row's taken before its step."""
        total = idle = 0.0
        first, line = self.steps, np.empty(self.table.shape[1])
        for batch in batches():
            for order in batch.runs(None if seed is None else seed + self.steps):
                losses, idle_losses, stiffness = _take_steps(
                    *batch.arrays, order, objective, schedule, average_from, self._resuming,
                    self.table, self.carried, line,
                )  # fmt: skip
                self.steps, self._resuming = self.steps + len(order), False
                self._stiffness = max(self._stiffness, stiffness)
                total, idle = total + losses, idle + idle_losses
                if not math.isfinite(total + idle):
                    raise self._failure(batch, objective, schedule)
        self.rows_an_epoch = self.steps - first
        self.idle_loss = max(self.idle_loss, idle / self.rows_an_epoch)
        self._recent_loss = total / self.rows_an_epoch
        self.line = Line(line[:-1], line[-1])
        return total / self.rows_an_epoch + objective.penalty(self.line.coef)

    def forked(self) -> ScheduledSGD:
        """A copy that owes no L1 penalty, as at each of scikit-learn's calls to `partial_fit`."""
        fork = object.__new__(ScheduledSGD)
        vars(fork).update(vars(self))
        fork.table, fork.carried, fork._resuming = self.table.copy(), self.carried.copy(), True
        fork.carried[_CLOCK] = self.steps
        return fork

    def require_stable(
        self, batches: PackedBatches, objective: Objective, schedule: Schedule, slack: float
    ) -> None:
        """Raise if steps overshot, and left a line `slack` times as bad as none or as the start."""
        if schedule.kind >= _PA1 or schedule.rate * self._stiffness * min(objective.slope, 2) <= 2:
            return
        value = mean_loss(batches, objective, self.line)
        if _rate_at(schedule, self.steps) * self._stiffness * min(objective.slope, 2) > 2:
            value = max(value, self._recent_loss)  # a swinging line may end anywhere by luck
        references = (Line(np.zeros(len(self.line.coef)), 0.0), self._start)
        if not (
            value <= slack * self.idle_loss
            or any(value <= slack * mean_loss(batches, objective, line) for line in references)
        ):
            raise self._failure(next(batches()), objective, schedule)

    def _failure(self, batch: PackedRows, objective: Objective, schedule: Schedule) -> ValueError:
        batch.require_finite()
        stiffness = self._stiffness * min(objective.slope, 2)
        if not 1 < schedule.rate * stiffness < math.inf:
            return batch.refuse()
        safe = round_down(1 / stiffness)
        return DivergenceError(
            f"Stochastic gradient descent diverged: a step size of {schedule.rate:g} overshoots on "
            f"these rows. Use a constant {safe:g}, or give none, and it will scale its own steps.",
            safe,
        )


@inlined
def _rate_at(schedule: Schedule, t: int) -> float:
    if schedule.kind == _INVSCALING:
        if schedule.decay == 0.25:  # the usual power, at a fraction of the cost
            return schedule.rate / math.sqrt(math.sqrt(t))
        return schedule.rate / math.pow(t, schedule.decay)
    if schedule.kind == _OPTIMAL:
        return 1 / (1 / schedule.rate + schedule.decay * (t - 1))
    return schedule.rate


@inlined
def _settle(table: Floats, scale: float, share: float, divisor: float) -> None:
    for j in range(table.shape[1] - 1):
        table[_AVERAGE, j] = (table[_AVERAGE, j] + share * table[_COEF, j]) / divisor
        table[_COEF, j] *= scale


@reordering_kernel
def _take_steps(
    data: Array,
    indices: Array | None,
    starts: Array | None,
    y: Floats,
    weights: Floats,
    order: Indices,
    objective: Objective,
    schedule: Schedule,
    average_from: int,
    resuming: bool,
    table: Floats,
    carried: Floats,
    line: Floats,
) -> tuple[float, float, float]:
    """Returns the sum of the losses, that of predicting zero, and the greatest stiffness.
    Writes the answer so far to `line`.

    So that a step touches only its row's entries, the coefficients are held as `scale * coef`,
    and their average as `(average + share * coef) / divisor` (Bottou, 2012).
    """
    p = table.shape[1] - 1
    scale, share, divisor = carried[_SCALE], carried[_SHARE], carried[_DIVISOR]
    if resuming:
        _settle(table, scale, share, divisor)
        scale, share, divisor, table[_PAID] = 1.0, 0.0, 1.0, 0.0
    intercept, mean_intercept, owed = table[_COEF, p], table[_AVERAGE, p], table[_PAID, p]
    t = int(carried[_CLOCK])
    losses = idle_losses = stiffness = 0.0
    for i in range(len(order)):
        fetch_ahead(data, indices, starts, y, weights, order, i, p)
        row = order[i]
        start, count = span(starts, row, p)
        product = norm = 0.0
        for k in range(count):
            x = np.float64(data[start + k])
            product += x * table[_COEF, column(indices, start, k)]
            norm += x * x
        residual = product * scale + (intercept - y[row])
        w, row_loss = weight_of(weights, row), loss(objective, residual)
        losses += w * row_loss
        idle_losses += w * loss(objective, y[row])
        stiffness = max(stiffness, w * (norm + objective.fit_intercept))

        if schedule.kind == _PA1 and norm == 0:
            continue
        t += 1
        rate = _rate_at(schedule, t)
        if schedule.kind == _PA1:
            update = -w * math.copysign(min(rate, row_loss / norm), residual)
        elif schedule.kind == _PA2:
            update = -w * math.copysign(row_loss / (norm + 0.5 / rate), residual)
        else:
            update = -w * rate * pull(objective, residual, objective.slope)
        intercept += update * objective.fit_intercept
        if objective.l2:
            scale *= max(0.0, 1 - rate * objective.l2)
            if scale < 1e-9:
                _settle(table, scale, share, divisor)
                scale, share, divisor = 1.0, 0.0, 1.0
            update *= 1 / scale
        for k in range(count):
            table[_COEF, column(indices, start, k)] += update * data[start + k]

        if 0 < average_from <= t:
            for k in range(count):
                table[_AVERAGE, column(indices, start, k)] -= share * update * data[start + k]
            newest = 1 / (t - average_from + 1)
            if t == average_from:
                table[_AVERAGE, :] = 0.0
            else:
                divisor /= 1 - newest
            share += newest * divisor * scale
            mean_intercept += (intercept - mean_intercept) * newest
        if objective.l1:
            owed += rate * objective.l1
            inverse = 1 / scale
            for k in range(count):
                j = column(indices, start, k)
                before = table[_COEF, j] * scale
                after = truncate(before, owed, table[_PAID, j])
                table[_COEF, j] = after * inverse
                table[_PAID, j] += after - before
    table[_COEF, p], table[_AVERAGE, p], table[_PAID, p] = intercept, mean_intercept, owed
    carried[_SCALE], carried[_SHARE], carried[_DIVISOR], carried[_CLOCK] = scale, share, divisor, t
    averaging = 0 < average_from <= t
    for j in range(p):
        coef = table[_COEF, j]
        line[j] = (table[_AVERAGE, j] + share * coef) / divisor if averaging else scale * coef
        losses += 0 * coef  # not a number if the last step overflowed
    line[p] = mean_intercept if averaging else intercept
    return losses, idle_losses, stiffness
