"""Stochastic descent that needs no tuning, for rows that can be read again and again.

An epoch takes SVRG steps (Johnson and Zhang, 2013) on standardised columns. With a snapshot s from
its start, row i steps against ∇fᵢ(w) − ∇fᵢ(s) + ∇f(s), whose noise fades as the optimum nears. The
penalties act as proximal steps (Xiao and Zhang, 2014). Then the epochs' moves are combined as in
conjugate gradients, which suits correlated columns. A move uphill is dropped, so it cannot diverge.
"""

import math

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.jit import inlined, reordering_kernel
from leastwise.solvers.descent.evaluators import Iterate, RowEvaluator
from leastwise.solvers.descent.objective import Objective, at_scale, dot
from leastwise.solvers.descent.packed_rows import RowArrays
from leastwise.solvers.descent.progress import Line
from leastwise.solvers.descent.robust_scale import robust_scale
from leastwise.solvers.descent.row_steps import column, dloss, fetch_ahead, span, weight_of
from leastwise.solvers.descent.scales import SHIFT, SPARSITY

# A step is coef ← soft_threshold(DECAY·coef − FULL_STEP − STEP·x·g, THRESHOLD), where g is the
# row's dloss less that at the snapshot. The average of n steps is coef − LAG / n.
_COEF, _SNAPSHOT, _SHIFT, _STEP, _FULL_STEP, _THRESHOLD, _DECAY, _LAG = range(8)
_FIRST_EPOCH_STEPS = 20  # rate × rows: it goes as far as this many batch steps would
_REMEMBERED_VALUES = 1 << 22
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
        self._moves = _ConjugateMoves(len(origin))
        self._precision = np.append(evaluator.precision, evaluator.objective.fit_intercept)
        self._table = np.zeros((8, len(origin)))
        self._table[_SHIFT] = evaluator.scales.table[SHIFT]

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
        move = reached.point - snapshot.point
        if self.overshoot:
            self._rate /= 3
        elif dot(self._subgradient(reached), move) < dot(self._subgradient(snapshot), move) / 3:
            self._rate = min(2 * self._rate, self._top_rate)

        has_l1 = bool(self.evaluator.objective.l1)
        if has_l1 and _crossed(snapshot.point, reached.point).any():
            self._moves.forget()
        else:
            self._moves.remember(move, reached.gradient - snapshot.gradient)
        best = self.iterate
        step, gain = self._moves.best_step(self._subgradient(best))
        if gain > max(negligible, (snapshot.value - best.value) / 20):
            point = best.point + step
            if has_l1:
                point[:-1][_crossed(best.point, point)] = 0
            if not self._visit(point).value < best.value - gain / 10:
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

    def _subgradient(self, iterate: Iterate) -> Floats:
        l1 = self.evaluator.objective.l1
        if not l1:
            return iterate.gradient
        slope: Floats = iterate.gradient + np.append(l1 * np.sign(iterate.point[:-1]), 0.0)
        return slope

    def _step_on_rows(self, average_from: int, seed: int | None) -> Floats:
        evaluator, (point, _, gradient) = self.evaluator, self.iterate
        objective = evaluator.objective
        # A capped loss's mean curvature is about its cap over the residuals' scale.
        inverse_curvature = max(1 / objective.slope, evaluator.residual_scale / objective.cap)
        table, rate = self._table, self._rate * inverse_curvature
        _start_epoch(
            point, gradient, rate, self._precision, evaluator.scales.table[SPARSITY], objective.l1,
            objective.l2, table,
        )  # fmt: skip
        averaged = min(self.steps + 1 - average_from, 0) if average_from else -(1 << 62)
        for batch in evaluator.batches():
            for order in batch.runs(None if seed is None else seed + self.steps):
                averaged = _take_steps(
                    batch.arrays, order, objective, evaluator.count / evaluator.weight,
                    1 / inverse_curvature, averaged, table,
                )  # fmt: skip
                self.steps += len(order)
        self.rows_evaluated += evaluator.count
        coef: Floats = table[_COEF].copy()
        return coef - (coef != 0) * table[_LAG] / averaged if averaged > 0 else coef


def _crossed(point: Floats, other: Floats) -> Array:
    """The coefficients that have changed sign, and so passed a kink in the L1 penalty."""
    crossed: Array = np.sign(point[:-1]) != np.sign(other[:-1])
    return crossed


class _ConjugateMoves:
    """Recent moves, made conjugate, and how the gradient changes along each."""

    def __init__(self, size: int) -> None:
        most = min(max(_REMEMBERED_VALUES // size, 3), 60, size)
        self._moves, self._changes = np.empty((2, most, size))
        self._count = 0

    def forget(self) -> None:
        self._count = 0

    def remember(self, move: Floats, change: Floats) -> None:
        self._count = _remember(move, change, self._moves, self._changes, self._count)

    def best_step(self, gradient: Floats) -> tuple[Floats, float]:
        """The best combination of the moves, and its gain, if the objective is quadratic."""
        step = np.zeros(len(gradient))
        return step, _best_step(self._moves[: self._count], gradient, step)


@inlined
def _inner(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@reordering_kernel
def _remember(move: Floats, change: Floats, moves: Floats, changes: Floats, count: int) -> int:
    """Returns the new count of moves. One that adds no direction starts the memory afresh."""
    new_move, new_change = move.copy(), change.copy()
    for m in range(min(count, len(moves))):
        overlap = _inner(changes[m], move)
        for j in range(len(move)):
            new_move[j] -= overlap * moves[m, j]
            new_change[j] -= overlap * changes[m, j]
    curvature, whole = _inner(new_move, new_change), _inner(move, change)
    if not curvature > 1e-12 * abs(whole):
        count, new_move, new_change, curvature = 0, move, change, whole
    if not curvature > 0:
        return count
    slot, unit = count % len(moves), 1 / math.sqrt(curvature)
    for j in range(len(move)):
        moves[slot, j], changes[slot, j] = new_move[j] * unit, new_change[j] * unit
    return count + 1


@reordering_kernel
def _best_step(moves: Floats, gradient: Floats, step: Floats) -> float:
    gain = 0.0
    for m in range(len(moves)):
        slope = _inner(moves[m], gradient)
        gain += slope * slope / 2
        for j in range(len(step)):
            step[j] -= slope * moves[m, j]
    return gain


@reordering_kernel
def _start_epoch(
    point: Floats, gradient: Floats, rate: float, precision: Floats, sparsity: Floats, l1: float,
    l2: float, table: Floats,
) -> None:  # fmt: skip
    for j in range(len(point)):
        step, penalised = rate * precision[j], j < len(point) - 1
        # Only the rows that hold a sparse column step on it, so theirs are the longer steps.
        sparse_step = step * sparsity[j]
        decay = (step > 0) / (1 + sparse_step * l2) if penalised and (l1 or l2) else 1.0
        table[_COEF, j] = table[_SNAPSHOT, j] = point[j]
        table[_STEP, j], table[_DECAY, j], table[_LAG, j] = decay * step, decay, 0.0
        table[_FULL_STEP, j] = decay * sparse_step * (gradient[j] - penalised * l2 * point[j])
        table[_THRESHOLD, j] = decay * sparse_step * l1 * penalised


@inlined
def _stepped(table: Floats, j: int, row_step: float) -> float:
    """Coefficient j after the full gradient, the penalties and this row's step have acted on it."""
    value = table[_COEF, j] * table[_DECAY, j] - table[_FULL_STEP, j] - row_step
    return value - min(max(value, -table[_THRESHOLD, j]), table[_THRESHOLD, j])  # type: ignore[no-any-return]


@reordering_kernel
def _take_steps(
    arrays: RowArrays, order: Indices, objective: Objective, weight_unit: float, curvature: float,
    averaged: int, table: Floats,
) -> int:  # fmt: skip
    """`averaged` counts the steps in the average, from below zero if that starts later."""
    data, indices, starts, y, weights = arrays
    p = table.shape[1] - 1
    for i in range(len(order)):
        fetch_ahead(*arrays, order, i, p)
        row = order[i]
        start, count = span(starts, row, p)
        target = y[row] - table[_SHIFT, p]
        residual, at_snapshot = _stepped(table, p, 0.0) - target, table[_SNAPSHOT, p] - target
        xDx = table[_STEP, p]
        for k in range(count):
            j = column(indices, start, k)
            x = data[start + k] - table[_SHIFT, j]
            residual += x * _stepped(table, j, 0.0)
            at_snapshot += x * table[_SNAPSHOT, j]
            xDx += x * x * table[_STEP, j]
        w = weight_of(weights, row) * weight_unit
        g = dloss(objective, residual, objective.slope)
        g -= dloss(objective, at_snapshot, objective.slope)
        g *= w / (1 + w * curvature * xDx)  # an implicit step: no row can overshoot

        if averaged > 0:
            for k in range(count):
                j = column(indices, start, k)
                row_step = table[_STEP, j] * (data[start + k] - table[_SHIFT, j]) * g
                table[_LAG, j] += averaged * (_stepped(table, j, row_step) - table[_COEF, j])
            offset = _stepped(table, p, table[_STEP, p] * g)
            table[_LAG, p] += averaged * (offset - table[_COEF, p])
        averaged += 1
        for k in range(count):
            j = column(indices, start, k)
            row_step = table[_STEP, j] * (data[start + k] - table[_SHIFT, j]) * g
            table[_COEF, j] = _stepped(table, j, row_step)
        table[_COEF, p] = _stepped(table, p, table[_STEP, p] * g)
    return averaged
