"""Stochastic descent that needs no tuning, for rows that are seen once.

Steps are taken on columns standardised by all the rows so far. They are implicit, so none can
overshoot, and the answer is an average of the lines visited, weighted towards the latest.
"""

import math

import numpy as np

from leastwise.core.arrays import Array, Floats, Indices
from leastwise.core.descent.objective import Objective
from leastwise.core.descent.progress import Line
from leastwise.core.descent.row_batches import Batch
from leastwise.core.descent.units import MEAN, PRECISION, RARITY, SHIFT, Units
from leastwise.core.machine.jit import inlined, reordering_kernel
from leastwise.core.machine.row_steps import (
    column,
    fetch_ahead,
    loss,
    pull,
    span,
    truncate,
    weight_of,
)

# The last column holds the prediction at the origin, its lag, the typical residual, and the weight
# of the average. That average is `coef - lag / weight`, so a step touches only its row's entries.
_COEF, _LAG, _ORIGIN, _OWED, _PAID, _SMALLNESS = range(6)
_TYPICAL, _MASS = _ORIGIN, _OWED
_FIRST_RATE = 2.0
_JUMP = 2.0  # in a column's mean square
_STEADY_STEPS = 10.0  # for each column, after which the rate falls as 1 / sqrt(steps)


class Online:
    def __init__(self, units: Units, start: Line | None, steps: int, average_from: int) -> None:
        """A `start` counts for as much as the `steps` that it took to find."""
        self.units, self.steps = units, steps
        self.table = np.zeros((6, units.table.shape[1]))
        self.line = start or Line(self.table[_COEF, :-1].copy(), 0.0)
        self.table[_COEF, :-1], self.table[_COEF, -1] = self.line
        self.table[_MASS, -1] = max(0, steps + 1 - average_from) if average_from else steps**3 / 3
        self._has_level = start is not None

    def learn(
        self, batch: Batch, objective: Objective, average_from: int, seed: int | None
    ) -> float:
        """Step on every row once. Returns the mean objective, each row's taken before its step."""
        units, weight = self.units, self.units.weight
        units.observe(batch, objective.fit_intercept)
        if not self._has_level and units.count:  # medians, since the loss may be a robust one
            y = batch.arrays[3] if batch.weights is None else batch.arrays[3][batch.weights > 0]
            level = self.table[_COEF, -1] = np.median(y) * objective.fit_intercept
            self.table[_TYPICAL, -1], self._has_level = np.median(np.abs(y - level)), True
        total, line = 0.0, np.empty(self.table.shape[1])
        for order in batch.runs(None if seed is None else seed + self.steps):
            losses, self.steps = _take_steps(
                *batch.arrays, order, objective, units.table, units.count, units.weight,
                average_from, self.steps, self.table, line,
            )  # fmt: skip
            total += losses
        self.line = Line(line[:-1], line[-1])
        return total / (units.weight - weight or 1.0) + objective.penalty(self.line.coef)


@inlined
def _is_squared(objective: Objective) -> bool:
    return objective.margin == 0 and objective.cap == math.inf


@reordering_kernel
def _take_steps(
    data: Array,
    indices: Array | None,
    starts: Array | None,
    y: Floats,
    weights: Floats,
    order: Indices,
    objective: Objective,
    units: Floats,
    count_so_far: int,
    weight_so_far: float,
    average_from: int,
    t: int,
    table: Floats,
    line: Floats,
) -> tuple[float, int]:
    """Returns the weighted sum of losses, and the steps so far. The average goes to `line`."""
    p = table.shape[1] - 1
    level, lag, typical, mass = table[_COEF, p], table[_LAG, p], table[_TYPICAL, p], table[_MASS, p]
    best_level, varying = units[MEAN, p], 1.0
    for j in range(p):
        move = units[SHIFT, j] - table[_ORIGIN, j]
        table[_ORIGIN, j] = units[SHIFT, j]
        # What was learned from a column's small values cannot be trusted on far larger ones,
        # unless y has been seen to vary as much as it would then predict.
        smallness = units[PRECISION, j] / units[RARITY, j]
        if 0 < _JUMP * smallness < table[_SMALLNESS, j]:
            trust = _JUMP * smallness / table[_SMALLNESS, j]
            claimed = table[_COEF, j] ** 2 * units[PRECISION, p] / smallness
            trust = max(trust, 1 / math.sqrt(max(claimed, 1.0)))
            table[_COEF, j] *= trust
            table[_LAG, j] *= trust
        table[_SMALLNESS, j] = smallness
        level, lag = level + move * table[_COEF, j], lag + move * table[_LAG, j]
        best_level += (units[SHIFT, j] - units[MEAN, j]) * table[_COEF, j]
        varying += units[PRECISION, j] > 0
    through_means = objective.fit_intercept and _is_squared(objective)
    if through_means:
        level = best_level
    # The spreads of the first few rows are too uncertain for full steps.
    first_rate = _FIRST_RATE / varying * count_so_far / (count_so_far + 10)

    losses = 0.0
    for i in range(len(order)):
        fetch_ahead(data, indices, starts, y, weights, order, i, p)
        row = order[i]
        w = weight_of(weights, row)
        if w == 0:
            continue
        start, count = span(starts, row, p)
        product, reach = 0.0, 1.0 * objective.fit_intercept
        for k in range(count):
            j = column(indices, start, k)
            x = data[start + k] - units[SHIFT, j]
            product += x * table[_COEF, j]
            reach += x * x * units[PRECISION, j]
        residual = product + (level - y[row])
        losses += w * loss(objective, residual)

        t += 1
        rate = first_rate / math.sqrt(1 + t / (_STEADY_STEPS * varying))
        damping = 1.0  # the share of its pull that an implicit step passes on, on average
        if objective.cap < math.inf:  # such a pull does not grow with the residuals, so steps must
            size = abs(residual)
            typical += (min(size, 4 * typical) - typical) / (2 + 2 * varying) if typical else size
            rate *= max(1 / objective.slope, typical / objective.cap)
        else:
            rate, damping = rate / objective.slope, 1 / (1 + rate * varying)
        step = rate * (w / weight_so_far * count_so_far)
        force = step * pull(objective, residual, 1 / (1 / objective.slope + step * reach))
        if objective.l1 or objective.l2:
            for k in range(count):
                j = column(indices, start, k)
                due = damping * rate * units[PRECISION, j] * units[RARITY, j]
                push = force * units[PRECISION, j] * (data[start + k] - units[SHIFT, j])
                keep = 1 / (1 + due * objective.l2)
                before = (table[_COEF, j] - push) * keep
                table[_OWED, j] += due * objective.l1 * keep
                after = truncate(before, table[_OWED, j], table[_PAID, j])
                table[_PAID, j] += after - before
                table[_LAG, j] += mass * (after - table[_COEF, j])
                table[_COEF, j] = after
        else:
            for k in range(count):
                j = column(indices, start, k)
                push = force * units[PRECISION, j] * (data[start + k] - units[SHIFT, j])
                table[_COEF, j] -= push
                table[_LAG, j] -= mass * push
        if objective.fit_intercept:
            level, lag = level - force, lag - mass * force
        mass += 1.0 * (t >= average_from) if average_from else 1.0 * t * t

    table[_COEF, p], table[_LAG, p], table[_TYPICAL, p], table[_MASS, p] = level, lag, typical, mass
    share = 1 / mass if mass else 0.0
    centre = MEAN if through_means else SHIFT
    intercept = units[MEAN, p] if through_means else level - lag * share
    for j in range(p):
        line[j] = table[_COEF, j] - table[_LAG, j] * share if table[_COEF, j] else 0.0
        intercept -= units[centre, j] * line[j]
    line[p] = intercept
    return losses, t
