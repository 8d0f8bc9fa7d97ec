"""The objective and its gradient at any point, from a summary or from the rows.

A point is the coefficients, then an offset: it predicts `(x - shift) @ coef + level + offset`.
With the columns' means for `shift` and y's for `level`, no digits are lost to large means.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.jit import reordering_kernel
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.moments.factor import rounding_noise
from leastwise.moments.moments import Moments
from leastwise.solvers.descent.objective import Objective, dot
from leastwise.solvers.descent.packed_rows import PackedBatches, PackedRows
from leastwise.solvers.descent.progress import Line
from leastwise.solvers.descent.row_steps import column, loss, pull, span, weight_of
from leastwise.solvers.descent.scales import PRECISION, SHIFT, RunningScales
from leastwise.solvers.exact.least_squares import solve

_LOSS, _SIZE, _WEIGHT = -3, -2, -1
_OUTLYING = 2.5  # typical residuals


class Iterate(NamedTuple):
    point: Floats
    value: float
    gradient: Floats
    """Of all but the L1 penalty."""


class Evaluator(ABC):
    objective: Objective
    count: int
    weight: float
    shift: Floats
    level: float
    precision: Floats
    """1 / each shifted column's mean square, or zero for a constant."""
    scale: float
    """Half the variance of y: the size that tolerances are relative to."""

    @abstractmethod
    def at(self, point: Floats) -> Iterate: ...

    @abstractmethod
    def bend(self, direction: Floats) -> Floats:
        """How the gradient of a squared loss changes along this direction."""

    def point(self, line: Line) -> Floats:
        return np.append(line.coef, line.intercept + dot(self.shift, line.coef) - self.level)

    def line(self, point: Floats) -> Line:
        return Line(point[:-1].copy(), self.level + point[-1] - dot(self.shift, point[:-1]))


class SummaryEvaluator(Evaluator):
    """For the squared loss. Each gradient costs features², whatever the number of rows."""

    def __init__(self, moments: Moments, objective: Objective) -> None:
        p, centred = moments.n_features, objective.fit_intercept
        self.moments, self.objective = moments, objective
        self.count, self.weight = moments.count, moments.weight
        self.shift, self.level = moments.mean[:p] * centred, float(moments.mean[p] * centred)
        self.products = moments.products(centred).hi / moments.weight
        spread = self.products.diagonal()[:p]
        varies = spread * moments.weight > rounding_noise(moments, centred)
        self.precision = np.divide(1, spread, out=np.zeros(p), where=varies)
        variance, square = moments.scatter[p, p] / moments.weight, moments.mean[p] ** 2
        self.scale = float(max(variance, 0.0 if centred else 1e-14 * square) or square) / 2
        best = solve(moments, objective.l2 * moments.weight, fit_intercept=centred)
        self.optimum = Line(best.coef[0], float(best.intercept[0]))
        self.least = self.exact_value(self.optimum)

    def exact_value(self, line: Line) -> float:
        error = float(self.moments.squared_error(line.coef, line.intercept)[0])
        return error / (2 * self.weight) + self.objective.penalty(line.coef)

    def at(self, point: Floats) -> Iterate:
        gradient = self.bend(point)
        gradient[:-1] -= self.products[-1, :-1]
        value = self.products[-1, -1] + dot(point, gradient)
        value -= dot(point[:-1], self.products[-1, :-1])
        return Iterate(point, max(value / 2, self.least), gradient)

    def bend(self, direction: Floats) -> Floats:
        change: Floats = self.products[:, :-1] @ direction[:-1] + self.objective.l2 * direction
        change[-1] = direction[-1]
        return change


class RowEvaluator(Evaluator):
    """For any loss. Each gradient costs a pass over the rows, and a first pass finds the units."""

    def __init__(self, batches: PackedBatches, n_features: int, objective: Objective) -> None:
        self.batches, self.objective, self.units = batches, objective, RunningScales(n_features)
        names = None
        for batch in batches():
            self.units.observe(batch, objective.fit_intercept)
            names = getattr(batch.X, "names", None)
        self.units.require_usable(names)
        table = self.units.table
        self.count, self.weight = self.units.count, self.units.weight
        self.shift, self.level = table[SHIFT, :-1].copy(), float(table[SHIFT, -1])
        self.precision = table[PRECISION, :-1].copy()
        self.scale = self.units.target_spread / 2
        self.typical_residual = math.inf
        """A mean that is clipped by its own last value, so that passes wear outliers out of it."""

    def at(self, point: Floats) -> Iterate:
        gradient, means = self._sweep(point, 1.0)
        if math.isfinite(means[_SIZE]):
            self.typical_residual = float(means[_SIZE])
        return Iterate(point, float(means[_LOSS]) + self.objective.penalty(point[:-1]), gradient)

    def bend(self, direction: Floats) -> Floats:
        return self._sweep(direction, 0.0)[0]

    def _sweep(self, point: Floats, y_factor: float) -> tuple[Floats, Floats]:
        ceiling = _OUTLYING * self.typical_residual or math.inf
        sums = _sweep(
            self.batches, self.objective, self.shift, self.level, point, y_factor, ceiling
        )
        sums /= self.weight
        gradient = sums[:_LOSS]
        if self.objective.l2:
            gradient[:-1] += self.objective.l2 * point[:-1]
        gradient[-1] *= self.objective.fit_intercept
        return gradient, sums


def mean_loss(batches: PackedBatches, objective: Objective, line: Line) -> float:
    point = np.append(line.coef, line.intercept)
    sums = _sweep(batches, objective, np.zeros(len(line.coef)), 0.0, point, 1.0, 0.0)
    return float(sums[_LOSS]) / (float(sums[_WEIGHT]) or 1.0)


def _sweep(
    batches: PackedBatches,
    objective: Objective,
    shift: Floats,
    level: float,
    point: Floats,
    y_factor: float,
    ceiling: float,
) -> Floats:
    """Weighted sums over the rows: of the gradient, the loss, min(|residual|, ceiling) and one."""

    def work(batch: PackedRows, run: slice) -> Floats:
        sums = np.zeros(len(point) + 3)
        _sweep_rows(
            *batch.arrays, batch.rows[run], objective, shift, level, point, y_factor, ceiling, sums
        )
        return sums

    total = np.zeros(len(point) + 3)
    for batch in batches():
        seconds = (batch.entries + 20 * len(batch.rows) - 4 * len(point)) * 4e-10
        for sums in in_parallel(partial(work, batch), split_rows(len(batch.rows), seconds)):
            total += sums
    return total


@reordering_kernel
def _sweep_rows(
    data: Array,
    indices: Array | None,
    starts: Array | None,
    y: Floats,
    weights: Floats,
    rows: Indices,
    objective: Objective,
    shift: Floats,
    level: float,
    point: Floats,
    y_factor: float,
    ceiling: float,
    sums: Floats,
) -> None:
    p = len(shift)
    pulls = losses = sizes = weight = 0.0
    for row in rows:
        start, count = span(starts, row, p)
        predicted = point[p]
        for k in range(count):
            j = column(indices, start, k)
            predicted += (data[start + k] - shift[j]) * point[j]
        residual = predicted - y_factor * (y[row] - level)
        w = weight_of(weights, row)
        force = w * pull(objective, residual, objective.slope)
        for k in range(count):
            j = column(indices, start, k)
            sums[j] += (data[start + k] - shift[j]) * force
        pulls, losses, weight = pulls + force, losses + w * loss(objective, residual), weight + w
        sizes += w * min(abs(residual), ceiling)
    sums[p], sums[_LOSS], sums[_SIZE], sums[_WEIGHT] = pulls, losses, sizes, weight
