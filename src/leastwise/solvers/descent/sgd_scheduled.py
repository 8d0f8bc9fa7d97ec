"""Plain stochastic gradient descent on the user's own columns, step for step as scikit-learn's.

A row x moves the coefficients by −rate·x·dloss(r). That multiplies its residual r by
1 − rate·slope·‖x‖², so a rate above 2 / (slope·‖x‖²) overshoots. "pa1" and "pa2" are the
passive-aggressive steps of Crammer et al. (2006).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.elementwise import inner, summed
from leastwise.kernels.jit import across, inlined, optional_reordering_kernel
from leastwise.solvers.descent.evaluators import mean_loss
from leastwise.solvers.descent.objective import Objective, dloss, loss, truncate
from leastwise.solvers.descent.packed_rows import PackedBatches, PackedRows, RowArrays, step_seconds
from leastwise.solvers.descent.progress import DivergenceError, Line, round_down
from leastwise.solvers.descent.row_access import column, entry, fetch_ahead, span, weight_of

SCHEDULES = ("constant", "adaptive", "invscaling", "optimal", "pa1", "pa2")
_ADAPTIVE, _INVSCALING, _OPTIMAL, _PA1, _PA2 = range(1, 6)
_COEF, _AVERAGE, _Q = range(3)  # a column for each feature, and a last for the intercept
_SCALE, _SHARE, _DIVISOR, _U, _CLOCK = range(5)  # of the state; U and Q are as in `truncate`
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
        self.table[:_Q, :-1], self.table[:_Q, -1] = start
        self.state = np.array([1.0, 0.0, 1.0, 0.0, steps])
        self._resuming = False
        self.steps, self.rows_an_epoch = steps, 0
        self.line = self.start = start
        self.null_loss = 0.0
        """The mean loss that predicting zero has had, at its worst."""
        self._recent_loss = 0.0
        """The mean loss along the latest pass."""
        self.largest_norm = 0.0
        """The largest weight·‖x‖² of any row, with the intercept's 1."""

    def learn(
        self,
        batches: PackedBatches,
        objective: Objective,
        schedule: Schedule,
        average_from: int,
        seed: int | None,
    ) -> float:
        """Step on every row once. Returns the mean objective, each row's taken before its step."""
        total = null = 0.0
        first, line = self.steps, np.empty(self.table.shape[1])
        for batch in batches():
            for order in batch.runs(None if seed is None else seed + self.steps):
                losses, null_losses, largest_norm = _take_steps(
                    batch.arrays, order, objective, schedule, average_from, self._resuming,
                    self.table, self.state, line,
                )  # fmt: skip
                self.steps, self._resuming = self.steps + len(order), False
                self.largest_norm = max(self.largest_norm, largest_norm)
                total, null = total + losses, null + null_losses
                if not math.isfinite(total + null):
                    raise self._failure(batch, objective, schedule)
        self.rows_an_epoch = self.steps - first
        self.null_loss = max(self.null_loss, null / self.rows_an_epoch)
        self._recent_loss = total / self.rows_an_epoch
        self.line = Line(line[:-1], line[-1])
        return total / self.rows_an_epoch + objective.penalty(self.line.coef)

    def forked(self) -> ScheduledSGD:
        """A copy with no L1 shrinkage left over, as in scikit-learn's `partial_fit`."""
        fork = object.__new__(ScheduledSGD)
        vars(fork).update(vars(self))
        fork.table, fork.state, fork._resuming = self.table.copy(), self.state.copy(), True
        fork.state[_CLOCK] = self.steps
        return fork

    def require_stable(
        self, batches: PackedBatches, objective: Objective, schedule: Schedule, slack: float
    ) -> None:
        """Raise if steps overshot, and left a line `slack` times as bad as none or as the start."""
        curvature = self.largest_norm * min(objective.slope, 2)
        if schedule.kind >= _PA1 or schedule.rate * curvature <= 2:
            return
        value = mean_loss(batches, objective, self.line)
        if _rate_at(schedule, self.steps) * curvature > 2:
            value = max(value, self._recent_loss)  # a swinging line may end anywhere by luck
        references = (Line(np.zeros(len(self.line.coef)), 0.0), self.start)
        if not (
            value <= slack * self.null_loss
            or any(value <= slack * mean_loss(batches, objective, line) for line in references)
        ):
            raise self._failure(next(batches()), objective, schedule)

    def _failure(self, batch: PackedRows, objective: Objective, schedule: Schedule) -> ValueError:
        batch.require_finite()
        curvature = self.largest_norm * min(objective.slope, 2)
        if not 1 < schedule.rate * curvature < math.inf:
            return batch.refuse()
        safe = round_down(1 / curvature)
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
        return schedule.rate / np.float64(t) ** schedule.decay
    if schedule.kind == _OPTIMAL:
        return 1 / (1 / schedule.rate + schedule.decay * (t - 1))
    return schedule.rate


@inlined
def _fold_in_factors(table: Floats, scale: float, share: float, divisor: float) -> None:
    for j in across(0, table.shape[1] - 1):
        table[_AVERAGE, j] = (table[_AVERAGE, j] + share * table[_COEF, j]) / divisor
        table[_COEF, j] *= scale


@optional_reordering_kernel(step_seconds(6e-6))
def _take_steps(
    arrays: RowArrays, order: Indices, objective: Objective, schedule: Schedule, average_from: int,
    resuming: bool, table: Floats, state: Floats, line: Floats,
) -> tuple[float, float, float]:  # fmt: skip
    """Returns the sum of the losses, that of predicting zero, and the largest weight·‖x‖².
    Writes the answer so far to `line`.

    So that a step touches only its row's entries, the coefficients are held as `scale * coef`,
    and their average as `(average + share * coef) / divisor` (Bottou, 2012).
    """
    data, indices, starts, y, weights = arrays
    p = table.shape[1] - 1
    scale, share, divisor, u = state[_SCALE], state[_SHARE], state[_DIVISOR], state[_U]
    if resuming:
        _fold_in_factors(table, scale, share, divisor)
        scale, share, divisor, u, table[_Q] = 1.0, 0.0, 1.0, 0.0, 0.0
    intercept, mean_intercept, t = table[_COEF, p], table[_AVERAGE, p], int(state[_CLOCK])
    losses = null_losses = largest_norm = 0.0
    for i in range(len(order)):
        fetch_ahead(*arrays, order, i, p)
        row = order[i]
        start, count = span(starts, row, p)
        product = norm = 0.0
        for k in across(0, count):
            x = entry(data, start, k)
            product += inner(x, table[_COEF, column(indices, start, k)])
            norm += inner(x, x)
        residual = product * scale + (intercept - y[row])
        w, row_loss = weight_of(weights, row), loss(objective, residual)
        losses += w * row_loss
        null_losses += w * loss(objective, y[row])
        largest_norm = max(largest_norm, w * (norm + objective.fit_intercept))

        if schedule.kind == _PA1 and norm == 0:
            continue
        t += 1
        rate = _rate_at(schedule, t)
        if schedule.kind == _PA1:
            update = -w * math.copysign(min(rate, row_loss / norm), residual)
        elif schedule.kind == _PA2:
            update = -w * math.copysign(row_loss / (norm + 0.5 / rate), residual)
        else:
            update = -w * rate * dloss(objective, residual, objective.slope)
        intercept += update * objective.fit_intercept
        if objective.l2:
            scale *= max(0.0, 1 - rate * objective.l2)
            if scale < 1e-9:
                _fold_in_factors(table, scale, share, divisor)
                scale, share, divisor = 1.0, 0.0, 1.0
            update *= 1 / scale
        for k in across(0, count):
            table[_COEF, column(indices, start, k)] += update * entry(data, start, k)

        if 0 < average_from <= t:
            for k in across(0, count):
                j = column(indices, start, k)
                table[_AVERAGE, j] -= share * update * entry(data, start, k)
            newest = 1 / (t - average_from + 1)
            if t == average_from:
                table[_AVERAGE, :] = 0.0
            else:
                divisor /= 1 - newest
            share += newest * divisor * scale
            mean_intercept += (intercept - mean_intercept) * newest
        if objective.l1:
            u += rate * objective.l1
            inverse = 1 / scale
            for k in across(0, count):
                j = column(indices, start, k)
                before = table[_COEF, j] * scale
                after = truncate(before, u, table[_Q, j])
                table[_COEF, j] = after * inverse
                table[_Q, j] += after - before
    table[_COEF, p], table[_AVERAGE, p], state[_U] = intercept, mean_intercept, u
    state[_SCALE], state[_SHARE], state[_DIVISOR], state[_CLOCK] = scale, share, divisor, t
    averaging = 0 < average_from <= t
    for j in across(0, p):
        coef = table[_COEF, j]
        line[j] = (table[_AVERAGE, j] + share * coef) / divisor if averaging else scale * coef
        losses += summed(0 * coef)  # not a number if the last step overflowed
    line[p] = mean_intercept if averaging else intercept
    return losses, null_losses, largest_norm
