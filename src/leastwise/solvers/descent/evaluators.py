"""The objective and its gradient at any point, from a summary or from the rows.

A point is the coefficients, then an offset: it predicts `(x - shift) @ coef + y_shift + offset`.
With the means of X and y for the shifts, no digits are lost to large means.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.jit import reordering_kernel
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.moments.factor import rounding_noise
from leastwise.moments.moments import Moments
from leastwise.solvers.descent.objective import Objective, dot
from leastwise.solvers.descent.packed_rows import PackedBatches, PackedRows, RowArrays
from leastwise.solvers.descent.progress import Line
from leastwise.solvers.descent.row_steps import column, dloss, loss, span, weight_of
from leastwise.solvers.descent.scales import PRECISION, SHIFT, RunningScales
from leastwise.solvers.exact.least_squares import solve

_LOSS, _SIZE, _WEIGHT = -3, -2, -1
_OUTLYING = 2.5  # residual scales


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
    y_shift: float
    precision: Floats
    """1 / each shifted column's mean square, or zero for a constant."""
    scale: float
    """Half the variance of y: the size that tolerances are relative to."""

    @abstractmethod
    def at(self, point: Floats) -> Iterate: ...

    @abstractmethod
    def hessian_times(self, direction: Floats) -> Floats:
        """For the squared loss: how the gradient changes along this direction."""

    def point(self, line: Line) -> Floats:
        return np.append(line.coef, line.intercept + dot(self.shift, line.coef) - self.y_shift)

    def line(self, point: Floats) -> Line:
        return Line(point[:-1].copy(), self.y_shift + point[-1] - dot(self.shift, point[:-1]))


class SummaryEvaluator(Evaluator):
    """For the squared loss. Each gradient costs features², whatever the number of rows."""

    def __init__(self, moments: Moments, objective: Objective) -> None:
        p, centred = moments.n_features, objective.fit_intercept
        self.moments, self.objective = moments, objective
        self.count, self.weight = moments.count, moments.weight
        self.shift, self.y_shift = moments.mean[:p] * centred, float(moments.mean[p] * centred)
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
        gradient = self.hessian_times(point)
        gradient[:-1] -= self.products[-1, :-1]
        value = self.products[-1, -1] + dot(point, gradient)
        value -= dot(point[:-1], self.products[-1, :-1])
        return Iterate(point, max(value / 2, self.least), gradient)

    def hessian_times(self, direction: Floats) -> Floats:
        change: Floats = self.products[:, :-1] @ direction[:-1] + self.objective.l2 * direction
        change[-1] = direction[-1]
        return change


class RowEvaluator(Evaluator):
    """For any loss. Each gradient costs a pass over the rows, and a first pass finds the scales."""

    def __init__(self, batches: PackedBatches, n_features: int, objective: Objective) -> None:
        self.batches, self.objective, self.scales = batches, objective, RunningScales(n_features)
        names = None
        for batch in batches():
            self.scales.observe(batch, objective.fit_intercept)
            names = getattr(batch.X, "names", None)
        self.scales.require_usable(names)
        table = self.scales.table
        self.count, self.weight = self.scales.count, self.scales.weight
        self.shift, self.y_shift = table[SHIFT, :-1].copy(), float(table[SHIFT, -1])
        self.precision = table[PRECISION, :-1].copy()
        self.scale = self.scales.target_variance / 2
        self.residual_scale = math.inf
        """The mean |residual|, each clipped at a multiple of its last value to resist outliers."""

    def at(self, point: Floats) -> Iterate:
        gradient, means = self._sweep(point, 1.0)
        if math.isfinite(means[_SIZE]):
            self.residual_scale = float(means[_SIZE])
        return Iterate(point, float(means[_LOSS]) + self.objective.penalty(point[:-1]), gradient)

    def hessian_times(self, direction: Floats) -> Floats:
        return self._sweep(direction, 0.0)[0]

    def _sweep(self, point: Floats, y_factor: float) -> tuple[Floats, Floats]:
        ceiling = _OUTLYING * self.residual_scale or math.inf
        shifts = self.scales.table[SHIFT]
        sums = _sweep(self.batches, self.objective, shifts, point, y_factor, ceiling)
        sums /= self.weight
        gradient = sums[:_LOSS]
        if self.objective.l2:
            gradient[:-1] += self.objective.l2 * point[:-1]
        gradient[-1] *= self.objective.fit_intercept
        return gradient, sums


def mean_loss(batches: PackedBatches, objective: Objective, line: Line) -> float:
    point = np.append(line.coef, line.intercept)
    sums = _sweep(batches, objective, np.zeros(len(point)), point, 1.0, 0.0)
    return float(sums[_LOSS]) / (float(sums[_WEIGHT]) or 1.0)


def _sweep(
    batches: PackedBatches, objective: Objective, shifts: Floats, point: Floats, y_factor: float,
    ceiling: float,
) -> Floats:  # fmt: skip
    """Weighted sums over the rows: of the gradient, the loss, min(|residual|, ceiling) and one."""

    def work(batch: PackedRows, run: slice) -> Floats:
        sums = np.zeros(len(point) + 3)
        rows = batch.rows[run]
        _sweep_rows(batch.arrays, rows, objective, shifts, point, y_factor, ceiling, sums)
        return sums

    total = np.zeros(len(point) + 3)
    for batch in batches():
        seconds = (batch.entries + 20 * len(batch.rows) - 4 * len(point)) * 4e-10
        for sums in in_parallel(partial(work, batch), split_rows(len(batch.rows), seconds)):
            total += sums
    return total


@reordering_kernel
def _sweep_rows(
    arrays: RowArrays, rows: Indices, objective: Objective, shift: Floats, point: Floats,
    y_factor: float, ceiling: float, sums: Floats,
) -> None:  # fmt: skip
    data, indices, starts, y, weights = arrays
    p, y_shift = len(shift) - 1, shift[-1]
    derivatives = losses = sizes = weight = 0.0
    for row in rows:
        start, count = span(starts, row, p)
        predicted = point[p]
        for k in range(count):
            j = column(indices, start, k)
            predicted += (data[start + k] - shift[j]) * point[j]
        residual = predicted - y_factor * (y[row] - y_shift)
        w = weight_of(weights, row)
        derivative = w * dloss(objective, residual, objective.slope)
        for k in range(count):
            j = column(indices, start, k)
            sums[j] += (data[start + k] - shift[j]) * derivative
        derivatives, weight = derivatives + derivative, weight + w
        losses += w * loss(objective, residual)
        sizes += w * min(abs(residual), ceiling)
    sums[p], sums[_LOSS], sums[_SIZE], sums[_WEIGHT] = derivatives, losses, sizes, weight
