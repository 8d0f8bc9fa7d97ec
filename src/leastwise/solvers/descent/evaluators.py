"""The objective and its gradient at any point, from a summary or from the rows.

A point is the coefficients, then an offset: it predicts `(x - shift) @ coef + y_shift + offset`.
With the means of X and y for the shifts, no digits are lost to large means.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.elementwise import summed, where
from leastwise.kernels.jit import across, optional_reordering_kernel
from leastwise.kernels.threads import in_parallel
from leastwise.moments.factor import rounding_noise
from leastwise.moments.moments import Moments
from leastwise.solvers.descent.objective import Objective, dloss, dot, loss
from leastwise.solvers.descent.packed_rows import PackedBatches, RowArrays
from leastwise.solvers.descent.progress import Line
from leastwise.solvers.descent.row_access import weight_of
from leastwise.solvers.descent.row_products import (
    SUMS,
    add_row,
    product_seconds,
    row_product,
    vectors_of,
)
from leastwise.solvers.descent.scales import RunningScales
from leastwise.solvers.exact.least_squares import solve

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
        coef = point[:-1].copy()
        return Line(coef, self.y_shift + point.item(-1) - dot(self.shift, coef))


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
        self.count, self.weight = self.scales.count, self.scales.weight
        self._shifts, self.precision = self.scales.shifts.copy(), self.scales.precision.copy()
        self.shift, self.y_shift = self._shifts[:-1], float(self._shifts[-1])
        self.scale = self.scales.target_variance / 2
        self.residual_scale = math.inf
        """The mean |residual|, each clipped at a multiple of its last value to resist outliers."""

    def at(self, point: Floats) -> Iterate:
        gradient, value, size = self._sweep(point, 1.0)
        if math.isfinite(size):
            self.residual_scale = size
        return Iterate(point, value + self.objective.penalty(point[:-1]), gradient)

    def hessian_times(self, direction: Floats) -> Floats:
        return self._sweep(direction, 0.0)[0]

    def _sweep(self, point: Floats, y_factor: float) -> tuple[Floats, float, float]:
        ceiling = _OUTLYING * self.residual_scale or math.inf
        means = _means(self.batches, self.objective, self._shifts, point, y_factor, ceiling)
        if self.objective.l2:
            means[0][:-1] += self.objective.l2 * point[:-1]
        return means


def mean_loss(batches: PackedBatches, objective: Objective, line: Line) -> float:
    point = np.append(line.coef, line.intercept)
    return _means(batches, objective, np.zeros(len(point)), point, 1.0, 0.0)[1]


def _means(
    batches: PackedBatches, objective: Objective, shifts: Floats, point: Floats, y_factor: float,
    ceiling: float,
) -> tuple[Floats, float, float]:  # fmt: skip
    """Weighted means over the rows: of the gradient, the loss and min(|residual|, ceiling)."""
    total = np.zeros(len(point) + 3)

    def sums_of(rows: Indices) -> Floats:
        sums = np.zeros(len(total))
        _sum_rows(batch.arrays, rows, objective, shifts, point, y_factor, ceiling, sums)
        return sums

    for batch in batches():
        if len(batch.shares) > 1:
            total += sum(in_parallel(sums_of, batch.shares))
        else:
            _sum_rows(batch.arrays, batch.rows, objective, shifts, point, y_factor, ceiling, total)
    losses, sizes, weight = total[-3:].tolist()
    weight = weight or 1.0
    return total[:-3] / weight, losses / weight, sizes / weight


@optional_reordering_kernel(product_seconds)
def _sum_rows(
    arrays: RowArrays, rows: Indices, objective: Objective, shift: Floats, point: Floats,
    y_factor: float, ceiling: float, sums: Floats,
) -> None:  # fmt: skip
    """Adds to the sums of the gradient, and then of the loss, the size and the weight."""
    data, indices, starts, y, weights = arrays
    p, y_shift = len(shift) - 1, shift[-1]
    vectors = vectors_of(shift, point, p)
    derivatives = losses = sizes = weight = 0.0
    for i in across(0, len(rows)):
        row = rows[i]
        predicted = row_product(data, indices, starts, row, p, vectors) + point[p]
        residual = predicted - y_factor * (y[row] - y_shift)
        w, size = weight_of(weights, row), abs(residual)
        derivative = w * dloss(objective, residual, objective.slope)
        add_row(data, indices, starts, row, p, vectors, derivative)
        derivatives += summed(derivative)
        losses += summed(w * loss(objective, residual))
        sizes += summed(w * where(size > ceiling, ceiling, size))
        if len(weights):
            weight += summed(w)
    for j in across(0, p):
        sums[j] += vectors[SUMS, j]
    sums[p] += derivatives * objective.fit_intercept
    sums[p + 1] += losses
    sums[p + 2] += sizes
    sums[p + 3] += weight if len(weights) else len(rows)
