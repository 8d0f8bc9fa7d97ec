"""Second-order stochastic descent, for a stream of few columns and the plain squared loss.

The step size is a matrix: the inverse curvature of all the rows so far (recursive least squares).
It costs columns² a row, and lets one short pass cross the valleys that correlated columns make.
"""

import numpy as np

from leastwise.core.arrays import Array, Floats, Indices
from leastwise.core.batches import Batch
from leastwise.core.jit import reordering_kernel
from leastwise.core.objective import Objective
from leastwise.core.progress import Line
from leastwise.core.row_steps import column, span, weight_of
from leastwise.core.units import PRECISION, SHIFT, Units

_MOST_FEATURES = 48
_COEF, _MEAN, _ROW, _DIRECTION, _GAIN = range(5)  # the gain matrix takes the remaining rows
_TRUST_IN_ZERO = 1e-4  # in rows


class Newton:
    def __init__(self, units: Units, start: Line | None = None, steps: int = 0) -> None:
        """A `start` counts for as much as the rows that `units` has seen."""
        p = units.table.shape[1] - 1
        self.units, self.steps = units, steps
        self.line = start or Line(np.zeros(p), 0.0)
        self.table = np.zeros((_GAIN + p, p + 1))
        """In the last column: the prediction at the mean, and the weight so far."""
        mean = units.table[SHIFT, :-1]
        self.table[_COEF] = np.append(self.line.coef, self.line.intercept + mean @ self.line.coef)
        self.table[_MEAN] = np.append(mean, units.weight / (units.first_weight or 1.0))
        if units.count:
            np.fill_diagonal(self.table[_GAIN:], units.table[PRECISION, :-1] / self.table[_MEAN, p])

    @staticmethod
    def suits(n_features: int, objective: Objective, average_from: int) -> bool:
        plain = objective == Objective(fit_intercept=objective.fit_intercept)
        return n_features <= _MOST_FEATURES and plain and not average_from

    def learn(
        self, batch: Batch, objective: Objective, average_from: int, seed: int | None
    ) -> float:
        """As `Online.learn`."""
        units, weight = self.units, self.units.weight
        units.observe(batch, objective.fit_intercept)
        total, line = 0.0, np.empty(self.table.shape[1])
        for order in batch.runs(None if seed is None else seed + self.steps):
            losses, self.steps = _take_steps(
                *batch.arrays, order, objective.fit_intercept, units.table, units.first_weight,
                units.count / (units.weight or 1.0), self.steps, self.table, line,
            )  # fmt: skip
            total += losses
        self.line = Line(line[:-1], line[-1])
        return total / (units.weight - weight or 1.0)


@reordering_kernel
def _take_steps(
    data: Array,
    indices: Array | None,
    starts: Array | None,
    y: Floats,
    weights: Floats,
    order: Indices,
    centre: bool,
    units: Floats,
    weight_unit: float,
    rows_per_weight: float,
    t: int,
    table: Floats,
    line: Floats,
) -> tuple[float, int]:
    p = table.shape[1] - 1
    for j in range(p):
        if table[_GAIN + j, j] == 0:  # the column has been constant until now
            trust = _TRUST_IN_ZERO / (rows_per_weight * weight_unit)
            table[_GAIN + j, j] = units[PRECISION, j] and units[PRECISION, j] / trust
    level, weight = table[_COEF, p], table[_MEAN, p]
    losses = 0.0
    for row in order:
        given = weight_of(weights, row)
        if given == 0:
            continue
        start, count = span(starts, row, p)
        for j in range(p):
            table[_ROW, j] = -table[_MEAN, j]
        for k in range(count):
            table[_ROW, column(indices, start, k)] += data[start + k]
        residual, reach = level - y[row], 0.0
        for i in range(p):
            direction = 0.0
            for j in range(p):
                direction += table[_GAIN + i, j] * table[_ROW, j]
            table[_DIRECTION, i] = direction
            residual += table[_ROW, i] * table[_COEF, i]
            reach += table[_ROW, i] * direction
        losses += given * residual * residual / 2

        # The line passes through the running means, and the coefficients see what is left over.
        w = given / weight_unit
        newest = w / (weight + w) if centre else 0.0
        leftover = w * weight / (weight + w) if centre else w
        t, weight = t + 1, weight + w
        damping = leftover / (1 + leftover * max(reach, 0.0))
        level += (y[row] - level) * newest
        for i in range(p):
            share = damping * table[_DIRECTION, i]
            table[_COEF, i] -= share * residual
            table[_MEAN, i] += newest * table[_ROW, i]
            for j in range(p):
                table[_GAIN + i, j] -= share * table[_DIRECTION, j]

    table[_COEF, p], table[_MEAN, p] = level, weight
    for j in range(p):
        line[j] = table[_COEF, j]
        level -= table[_MEAN, j] * line[j]
    line[p] = level
    return losses, t
