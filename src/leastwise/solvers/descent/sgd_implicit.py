"""Stochastic descent that needs no tuning, for rows that are seen once.

Steps are taken on columns standardised by all the rows so far. They are implicit, so none can
overshoot, and the answer is an average of the lines visited, weighted towards the latest.
"""

import math

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.jit import inlined, reordering_kernel
from leastwise.solvers.descent.objective import Objective
from leastwise.solvers.descent.packed_rows import PackedRows
from leastwise.solvers.descent.progress import Line
from leastwise.solvers.descent.row_steps import (
    column,
    fetch_ahead,
    loss,
    pull,
    span,
    truncate,
    weight_of,
)
from leastwise.solvers.descent.scales import LEAN, PRECISION, RARITY, SHIFT, RunningScales

# The last column holds the prediction at the origin, its lag, the typical residual, the weight of
# the average, and the number of columns that vary. The average is `coef - lag / weight`, so a step
# touches only its row's entries.
_COEF, _LAG, _ORIGIN, _OWED, _PAID, _SMALLNESS = range(6)
_TYPICAL, _MASS, _VARYING = _ORIGIN, _OWED, _SMALLNESS
_FIRST_RATE = 2.0
_JUMP = 2.0  # in a column's mean square
_STEADY_STEPS = 10.0  # for each column, after which the rate falls as 1 / sqrt(steps)


class ImplicitSGD:
    def __init__(
        self,
        units: RunningScales,
        start: Line | None,
        steps: int,
        objective: Objective,
        average_from: int,
    ) -> None:
        """A `start` counts for as much as the `steps` that it took to find."""
        self._units, self._objective, self._average_from = units, objective, average_from
        self._table = table = np.zeros((6, units.n_features + 1))
        self._has_level, self._is_new = start is not None, True
        if start:
            table[_COEF, :-1], table[_COEF, -1] = start
        table[_MASS, -1] = max(0, steps + 1 - average_from) if average_from else steps**3 / 3

    def step(
        self, batch: PackedRows, order: Indices, steps: int, line: Floats
    ) -> tuple[float, int]:
        """Step on these rows, which the units have observed, and write the answer to `line`.
        Returns the weighted sum of their losses, and the steps so far."""
        units, table = self._units, self._table
        if not self._has_level and units.count:  # medians, since the loss may be a robust one
            y = batch.arrays[3] if batch.weights is None else batch.arrays[3][batch.weights > 0]
            level = table[_COEF, -1] = np.median(y) * self._objective.fit_intercept
            table[_TYPICAL, -1], self._has_level = np.median(np.abs(y - level)), True
        changed = np.arange(len(line)) if self._is_new else units.fresh
        self._is_new = False
        return _take_steps(
            *batch.arrays, order, self._objective, units.table, changed, units.count, units.weight,
            units.first_weight, self._average_from, steps, table, line,
        )  # fmt: skip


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
    changed: Indices,
    count_so_far: int,
    weight_so_far: float,
    weight_unit: float,
    average_from: int,
    t: int,
    table: Floats,
    line: Floats,
) -> tuple[float, int]:
    p = table.shape[1] - 1
    level, lag, typical, mass = table[_COEF, p], table[_LAG, p], table[_TYPICAL, p], table[_MASS, p]
    for j in changed[:-1]:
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
        table[_VARYING, p] += 1.0 * (smallness > 0) - 1.0 * (table[_SMALLNESS, j] > 0)
        table[_SMALLNESS, j] = smallness
        level, lag = level + move * table[_COEF, j], lag + move * table[_LAG, j]
    varying, per_weight = table[_VARYING, p] + 1, weight_unit / (weight_so_far or 1.0)
    through_means = objective.fit_intercept and _is_squared(objective)
    if through_means:
        lean = 0.0
        for j in range(p):
            lean += units[LEAN, j] * table[_COEF, j]
        level = units[SHIFT, p] - lean * per_weight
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
    for j in range(p):
        coef = table[_COEF, j]
        line[j] = (coef - table[_LAG, j] * share) * (coef != 0)
    intercept = units[SHIFT, p] if through_means else level - lag * share
    for j in changed[:-1]:  # no other column is shifted
        intercept -= units[SHIFT, j] * line[j]
    for j in range(p * through_means):
        intercept -= units[LEAN, j] * per_weight * line[j]
    line[p] = intercept
    return losses, t
