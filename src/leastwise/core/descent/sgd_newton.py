"""Second-order stochastic descent, for a stream of few columns and the plain squared loss.

The step size is a matrix: the inverse curvature of all the rows so far (recursive least squares).
It costs columns² a row, and lets one short pass cross the valleys that correlated columns make.
"""

import numpy as np

from leastwise.core.arrays import Array, Floats, Indices
from leastwise.core.descent.objective import Objective
from leastwise.core.descent.progress import Line
from leastwise.core.descent.row_batches import Batch
from leastwise.core.descent.units import PRECISION, SHIFT, Units
from leastwise.core.machine.jit import reordering_kernel
from leastwise.core.machine.row_steps import column, span, weight_of
from leastwise.core.machine.simd import (
    LANES,
    REGISTER_BYTES,
    fill_block,
    fma,
    load,
    load_block,
    splat,
    spread,
    store,
    sum_rows,
)
from leastwise.core.machine.tiles import address_of, new_tiles, padded

_MOST_FEATURES = 64  # their matrix fits in a tile
# The prediction at the mean and the weight so far are single numbers.
_LEVEL, _WEIGHT, _COEF, _MEAN, _ROW, _DIRECTION = range(6)
_TRUST_IN_ZERO = 1e-4  # in rows


class Newton:
    def __init__(self, units: Units, start: Line | None, steps: int) -> None:
        """A `start` counts for as much as the rows that `units` has seen."""
        p = units.table.shape[1] - 1
        self.units, self.steps = units, steps
        self.line = start or Line(np.zeros(p), 0.0)
        self.table = padded(np.zeros((6, p)), p)
        width = self.table.shape[1]
        self.gain = new_tiles(1, p)[0, : width * width].reshape(-1, width, LANES)
        """The matrix, in panels of `LANES` columns."""
        mean = units.table[SHIFT, :-1]
        self.table[_COEF, :p], self.table[_MEAN, :p] = self.line.coef, mean
        self.table[_LEVEL, 0] = self.line.intercept + mean @ self.line.coef
        self.table[_WEIGHT, 0] = units.weight / (units.first_weight or 1.0)
        if units.count:
            j = np.arange(p)
            self.gain[j // LANES, j, j % LANES] = units.table[PRECISION, j] / self.table[_WEIGHT, 0]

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
        total, line = 0.0, np.empty(batch.n_features + 1)
        for order in batch.runs(None if seed is None else seed + self.steps):
            losses, self.steps = _take_steps(
                *batch.arrays, order, objective.fit_intercept, units.table, units.first_weight,
                units.count / (units.weight or 1.0), self.steps, self.table, self.gain, line,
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
    gain: Floats,
    line: Floats,
) -> tuple[float, int]:
    p = len(line) - 1
    centred, directions = address_of(table[_ROW]), address_of(table[_DIRECTION])
    for j in range(p if weight_unit else 0):
        if gain[j // LANES, j, j % LANES] == 0:  # the column has been constant until now
            trust = _TRUST_IN_ZERO / (rows_per_weight * weight_unit)
            gain[j // LANES, j, j % LANES] = units[PRECISION, j] / trust
    level, weight = table[_LEVEL, 0], table[_WEIGHT, 0]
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
        for panel in range(len(gain)):
            at, sums = address_of(gain) + panel * gain.strides[0], fill_block(0.0)
            for i in range(0, p, LANES):
                sums = fma(load_block(at + i * REGISTER_BYTES), spread(centred + 8 * i), sums)
            store(directions + panel * REGISTER_BYTES, sum_rows(sums))
        residual, reach = level - y[row], 0.0
        for i in range(p):
            residual += table[_ROW, i] * table[_COEF, i]
            reach += table[_ROW, i] * table[_DIRECTION, i]
        losses += given * residual * residual / 2

        # The line passes through the running means, and the coefficients see what is left over.
        w = given / weight_unit
        newest = w / (weight + w) if centre else 0.0
        leftover = w * weight / (weight + w) if centre else w
        t, weight = t + 1, weight + w
        damping = leftover / (1 + leftover * max(reach, 0.0))
        level += (y[row] - level) * newest
        for i in range(p):
            table[_COEF, i] -= damping * residual * table[_DIRECTION, i]
            table[_MEAN, i] += newest * table[_ROW, i]
        for panel in range(len(gain)):
            change = load(directions + panel * REGISTER_BYTES) * splat(-damping)
            for i in range(0, p, LANES):
                at = address_of(gain) + panel * gain.strides[0] + i * REGISTER_BYTES
                store(at, fma(spread(directions + 8 * i), change, load_block(at)))

    table[_LEVEL, 0], table[_WEIGHT, 0] = level, weight
    for j in range(p):
        line[j] = table[_COEF, j]
        level -= table[_MEAN, j] * line[j]
    line[p] = level
    return losses, t
