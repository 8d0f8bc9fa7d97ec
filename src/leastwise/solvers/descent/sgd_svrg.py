"""Stochastic descent that needs no tuning, for rows that can be read again and again.

An epoch takes SVRG steps (Johnson and Zhang, 2013) on standardised columns. With a snapshot s from
its start, row i steps against ∇fᵢ(w) − ∇fᵢ(s) + ∇f(s), whose noise fades as the optimum nears. The
penalties act as proximal steps (Xiao and Zhang, 2014). Then the epochs' moves are combined as in
conjugate gradients, which suits correlated columns. A move uphill is dropped, so it cannot diverge.
"""

import math
from typing import Any

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices, aligned_zeros
from leastwise.kernels.elementwise import inner
from leastwise.kernels.jit import across, inlined, optional_reordering_kernel
from leastwise.solvers.descent.conjugate_moves import ConjugateMoves
from leastwise.solvers.descent.evaluators import Iterate, RowEvaluator
from leastwise.solvers.descent.objective import Objective, at_scale, dloss
from leastwise.solvers.descent.packed_rows import RowArrays, step_seconds
from leastwise.solvers.descent.progress import Line
from leastwise.solvers.descent.robust_scale import robust_scale
from leastwise.solvers.descent.row_access import (
    clipped,
    column,
    fetch_ahead,
    padded_width,
    piece,
    pieces,
    read,
    repeated,
    span,
    total,
    weight_of,
    write,
)
from leastwise.solvers.descent.scales import PRECISION, SPARSITY

# A step is coef ← soft_threshold(DECAY·coef − FULL_STEP − STEP·x·g, THRESHOLD), where g is the
# row's dloss less that at the snapshot. The average of n steps is coef − LAG / n.
# The table has a column for each feature, then padding, and a last for the offset.
_COEF, _SNAPSHOT, _SHIFT, _STEP, _FULL_STEP, _THRESHOLD, _DECAY, _LAG = range(8)
_FIRST_EPOCH_STEPS = 3  # rate × rows: it goes as far as this many batch steps would
_SCALE_SLACK = 0.005  # a smaller change in the residuals' scale is not worth a pass
_LEAST_SCALE, _LEAST_WIDE_SCALE = 1e-9, 0.1  # of y's


class SVRG:
    def __init__(self, evaluator: RowEvaluator, start: Line | None) -> None:
        self.evaluator = evaluator
        origin = np.zeros(len(evaluator.shift) + 1)
        self._objective, self.sigma = evaluator.objective, 0.0
        """The residuals' scale that a relative epsilon is set for."""
        if self._objective.relative:
            y_scale = robust_scale(next(evaluator.batches()), origin[:-1], despite_ties=True) or 1.0
            # A line that can pass through half the rows leaves residuals with no scale at all.
            is_wide = 2 * (np.count_nonzero(evaluator.precision) + 1) >= evaluator.count
            self._least_sigma = y_scale * (_LEAST_WIDE_SCALE if is_wide else _LEAST_SCALE)
            self._set_scale(y_scale if start is None else self._scale_at(start.coef))
        self.iterate = evaluator.at(origin if start is None else evaluator.point(start))
        self.steps = 0
        self.rows_evaluated = evaluator.count
        self.overshoot = 0.0
        """How far uphill the last epoch's own steps went."""
        self._top_rate = 1 / (np.count_nonzero(evaluator.precision) + 1)
        self._rate = min(self._top_rate / 2, _FIRST_EPOCH_STEPS / evaluator.count)
        self._moves = ConjugateMoves(len(origin))
        self._table = aligned_zeros(8, padded_width(len(origin) - 1) + padded_width(1))
        self._in_use = np.arange(len(origin))
        self._in_use[-1] = -1
        self._table[_SHIFT, self._in_use] = evaluator.scales.shifts

    @property
    def line(self) -> Line:
        return self.evaluator.line(self.iterate.point)

    @property
    def size(self) -> float:
        """What a gain is measured against: the objective, less any outliers' share of it."""
        objective, (point, value, _) = self.evaluator.objective, self.iterate
        if objective.cap == math.inf:
            return value
        typical = objective.cap * self.evaluator.residual_scale
        return min(value, typical + objective.penalty(point[:-1]))

    def learn(self, average_from: int, seed: int | None, negligible: float) -> float:
        """Run an epoch, and return the objective. Gains below `negligible` are not worth a pass."""
        snapshot = self.iterate
        reached = self._visit(self._step_on_rows(average_from, seed))
        self.overshoot = max(reached.value - snapshot.value, 0.0)
        if not math.isfinite(reached.value):
            self.overshoot, self._rate = math.inf, self._rate / 16
            return snapshot.value
        best = self.iterate
        point, gain, is_short = self._moves.combine(snapshot, reached, self._objective.l1)
        if self.overshoot:
            self._rate /= 3
        elif is_short:
            self._rate = min(2 * self._rate, self._top_rate)
        is_worth_a_pass = gain > max(negligible, (snapshot.value - best.value) / 20)
        if is_worth_a_pass and not self._visit(point).value < best.value - gain / 10:
            self._moves.forget()
        return self.iterate.value

    def follow_scale(self) -> float:
        """Keep a relative epsilon in step with the residuals. Returns the objective's change."""
        if not self.sigma:
            return 0.0
        before, sigma = self.iterate, self._scale_at(self.iterate.point[:-1])
        if abs(sigma - self.sigma) > _SCALE_SLACK * self.sigma:
            self._set_scale(sigma)
            self.iterate = self.evaluator.at(before.point)
            self.rows_evaluated += self.evaluator.count
        return self.iterate.value - before.value

    def _scale_at(self, coef: Floats) -> float:
        return max(robust_scale(next(self.evaluator.batches()), coef), self._least_sigma)

    def _set_scale(self, sigma: float) -> None:
        self.sigma, self.evaluator.objective = sigma, at_scale(self._objective, sigma)

    def _visit(self, point: Floats) -> Iterate:
        iterate = self.evaluator.at(point)
        self.rows_evaluated += self.evaluator.count
        if iterate.value <= self.iterate.value:
            self.iterate = iterate
        return iterate

    def _step_on_rows(self, average_from: int, seed: int | None) -> Floats:
        evaluator, (point, _, gradient) = self.evaluator, self.iterate
        objective = evaluator.objective
        # A capped loss's mean curvature is about its cap over the residuals' scale.
        inverse_curvature = max(1 / objective.slope, evaluator.residual_scale / objective.cap)
        table, rate = self._table, self._rate * inverse_curvature
        _start_epoch(point, gradient, rate, evaluator.scales.table, objective, table)
        averaged = min(self.steps + 1 - average_from, 0) if average_from else -(1 << 62)
        for batch in evaluator.batches():
            for order in batch.runs(None if seed is None else seed + self.steps):
                averaged = _take_steps(
                    batch.arrays, order, objective, evaluator.count / evaluator.weight,
                    1 / inverse_curvature, averaged, batch.n_features, table,
                )  # fmt: skip
                self.steps += len(order)
        self.rows_evaluated += evaluator.count
        coef: Floats = table[_COEF]
        if averaged > 0:
            coef = coef - (coef != 0) * table[_LAG] / averaged
        return coef[self._in_use]


@optional_reordering_kernel(lambda point, *_: 1e-5 + 2e-8 * len(point))
def _start_epoch(
    point: Floats, gradient: Floats, rate: float, scales: Floats, objective: Objective,
    table: Floats,
) -> None:  # fmt: skip
    p, l1, l2 = len(point) - 1, objective.l1, objective.l2
    for j in across(0, p):
        step = rate * scales[PRECISION, j]
        # Only the rows that hold a sparse column step on it, so theirs are the longer steps.
        sparse_step = step * scales[SPARSITY, j]
        decay = (step > 0) / (1 + sparse_step * l2) if l1 or l2 else 1.0
        table[_COEF, j] = table[_SNAPSHOT, j] = point[j]
        table[_STEP, j], table[_DECAY, j], table[_LAG, j] = decay * step, decay, 0.0
        table[_FULL_STEP, j] = decay * sparse_step * (gradient[j] - l2 * point[j])
        table[_THRESHOLD, j] = decay * sparse_step * l1
    table[_COEF, -1] = table[_SNAPSHOT, -1] = point[p]
    table[_STEP, -1], table[_LAG, -1] = rate * objective.fit_intercept, 0.0
    table[_FULL_STEP, -1] = table[_STEP, -1] * gradient[p]


@inlined
def _stepped(table: Floats, indices: Array | None, j: Any, row_step: Any, has_l1: bool) -> Any:
    """A piece of the coefficients, after the full gradient, the penalties and a row's step."""
    decayed = read(table, _COEF, indices, j) * read(table, _DECAY, indices, j)
    value = decayed - read(table, _FULL_STEP, indices, j) - row_step
    return value - clipped(indices, value, read(table, _THRESHOLD, indices, j)) if has_l1 else value


@optional_reordering_kernel(step_seconds(7.5e-6))
def _take_steps(
    arrays: RowArrays, order: Indices, objective: Objective, weight_unit: float, curvature: float,
    averaged: int, p: int, table: Floats,
) -> int:  # fmt: skip
    """`averaged` counts the steps in the average, from below zero if that starts later."""
    data, indices, starts, y, weights = arrays
    offset, snapshot_offset, y_shift = table[_COEF, -1], table[_SNAPSHOT, -1], table[_SHIFT, -1]
    offset_step, offset_full_step = table[_STEP, -1], table[_FULL_STEP, -1]
    is_quadratic = objective.margin == 0 and objective.cap == math.inf
    zero, has_l1 = repeated(indices, 0.0), objective.l1 > 0
    for i in range(len(order)):
        fetch_ahead(*arrays, order, i, p)
        row = order[i]
        start, count = span(starts, row, p)
        moved = predicted = xDx = zero
        for k in pieces(indices, 0, count):
            j = column(indices, start, k)
            x = piece(data, indices, start, count, k) - read(table, _SHIFT, indices, j)
            snapshot = read(table, _SNAPSHOT, indices, j)
            moved = moved + inner(x, _stepped(table, indices, j, zero, has_l1) - snapshot)
            if not is_quadratic:
                predicted = predicted + inner(x, snapshot)
            xDx = xDx + inner(x * x, read(table, _STEP, indices, j))
        change = total(indices, moved) + (offset - offset_full_step - snapshot_offset)
        w = weight_of(weights, row) * weight_unit
        # The step is implicit, so no row can overshoot.
        w /= 1 + w * curvature * (total(indices, xDx) + offset_step)
        if is_quadratic:
            g = w * objective.slope * change
        else:
            residual = total(indices, predicted) + (snapshot_offset - (y[row] - y_shift))
            before = dloss(objective, residual, objective.slope)
            g = w * (dloss(objective, residual + change, objective.slope) - before)

        for k in pieces(indices, 0, count):
            j = column(indices, start, k)
            x = piece(data, indices, start, count, k) - read(table, _SHIFT, indices, j)
            row_step = read(table, _STEP, indices, j) * x * repeated(indices, g)
            coef = _stepped(table, indices, j, row_step, has_l1)
            if averaged > 0:
                lag = (coef - read(table, _COEF, indices, j)) * repeated(indices, averaged)
                write(table, _LAG, indices, j, read(table, _LAG, indices, j) + lag)
            write(table, _COEF, indices, j, coef)
        offset_move = offset_full_step + offset_step * g
        if averaged > 0:
            table[_LAG, -1] -= averaged * offset_move
        offset, averaged = offset - offset_move, averaged + 1
    table[_COEF, -1] = offset
    return averaged
