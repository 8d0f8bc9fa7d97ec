"""Stochastic descent that needs no tuning, for rows that can be read again and again.

Each epoch takes SVRG steps on standardised columns: a row's gradient, less the same row's at the
epoch's start, plus the full gradient there. Their noise so fades as the optimum nears. Then the
epochs' moves are combined as in conjugate gradients, which crosses long, flat valleys. A move that
goes uphill is dropped, so the run cannot diverge.
"""

import math

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.jit import inlined, reordering_kernel
from leastwise.solvers.descent.evaluators import Iterate, RowEvaluator
from leastwise.solvers.descent.objective import Objective, dot
from leastwise.solvers.descent.progress import Line
from leastwise.solvers.descent.row_steps import column, fetch_ahead, pull, span, weight_of
from leastwise.solvers.descent.scales import RARITY, SHIFT

_COEF, _ANCHOR, _SHIFT, _STEP, _DRIFT, _THRESHOLD, _KEEP, _LAG = range(8)
_FIRST_REACH = 20  # rate × rows: an epoch goes as far as this many batch steps would
_REMEMBERED_VALUES = 1 << 22


class SVRG:
    def __init__(self, evaluator: RowEvaluator, start: Line | None) -> None:
        self.evaluator = evaluator
        origin = np.zeros(len(evaluator.shift) + 1)
        self.place = evaluator.at(origin if start is None else evaluator.point(start))
        self.steps = 0
        self.rows_evaluated = evaluator.count
        self.overshoot = 0.0
        """How far uphill the last epoch's own steps went."""
        self._top_rate = 1 / (np.count_nonzero(evaluator.precision) + 1)
        self._rate = min(self._top_rate / 2, _FIRST_REACH / evaluator.count)
        self._valley = _Valley(len(origin))
        self._precision = np.append(evaluator.precision, evaluator.objective.fit_intercept)
        self._table = np.zeros((8, len(origin)))
        self._table[_SHIFT] = evaluator.units.table[SHIFT]

    @property
    def line(self) -> Line:
        return self.evaluator.line(self.place.point)

    @property
    def size(self) -> float:
        """What a gain is measured against: the objective, less any outliers' share of it."""
        objective, (point, value, _) = self.evaluator.objective, self.place
        if objective.cap == math.inf:
            return value
        typical = objective.cap * self.evaluator.typical_residual
        return min(value, typical + objective.penalty(point[:-1]))

    def learn(self, average_from: int, seed: int | None, negligible: float) -> float:
        """Run an epoch, and return the objective. Gains below `negligible` are not worth a pass."""
        anchor = self.place
        reached = self._visit(self._step_on_rows(average_from, seed))
        self.overshoot = max(reached.value - anchor.value, 0.0)
        if not math.isfinite(reached.value):
            self.overshoot, self._rate = math.inf, self._rate / 16
            return anchor.value
        move = reached.point - anchor.point
        if self.overshoot:
            self._rate /= 3
        elif dot(self._slope(reached), move) < dot(self._slope(anchor), move) / 3:
            self._rate = min(2 * self._rate, self._top_rate)

        creased = bool(self.evaluator.objective.l1)
        if creased and _crossed(anchor.point, reached.point).any():
            self._valley.forget()
        else:
            self._valley.remember(move, reached.gradient - anchor.gradient)
        best = self.place
        leap, gain = self._valley.leap(self._slope(best))
        if gain > max(negligible, (anchor.value - best.value) / 20):
            point = best.point + leap
            if creased:
                point[:-1][_crossed(best.point, point)] = 0
            if not self._visit(point).value < best.value - gain / 10:
                self._valley.forget()
        return self.place.value

    def _visit(self, point: Floats) -> Iterate:
        place = self.evaluator.at(point)
        self.rows_evaluated += self.evaluator.count
        if place.value <= self.place.value:
            self.place = place
        return place

    def _slope(self, place: Iterate) -> Floats:
        l1 = self.evaluator.objective.l1
        if not l1:
            return place.gradient
        slope: Floats = place.gradient + np.append(l1 * np.sign(place.point[:-1]), 0.0)
        return slope

    def _step_on_rows(self, average_from: int, seed: int | None) -> Floats:
        evaluator, (point, _, gradient) = self.evaluator, self.place
        objective = evaluator.objective
        # A capped loss bends, on average, by about its cap over a typical residual.
        flatness = max(1 / objective.slope, evaluator.typical_residual / objective.cap)
        table, rate = self._table, self._rate * flatness
        _start_epoch(
            point, gradient, rate, self._precision, evaluator.units.table[RARITY], objective.l1,
            objective.l2, table,
        )  # fmt: skip
        averaged = min(self.steps + 1 - average_from, 0) if average_from else -(1 << 62)
        for batch in evaluator.batches():
            for order in batch.runs(None if seed is None else seed + self.steps):
                averaged = _take_steps(
                    *batch.arrays, order, objective, evaluator.count / evaluator.weight,
                    1 / flatness, averaged, table,
                )  # fmt: skip
                self.steps += len(order)
        self.rows_evaluated += evaluator.count
        coef: Floats = table[_COEF].copy()
        return coef - (coef != 0) * table[_LAG] / averaged if averaged > 0 else coef


def _crossed(point: Floats, other: Floats) -> Array:
    """The coefficients that have one of the L1 penalty's creases between these points."""
    crossed: Array = np.sign(point[:-1]) != np.sign(other[:-1])
    return crossed


class _Valley:
    """Recent moves, made conjugate, and how the gradient changes along each."""

    def __init__(self, size: int) -> None:
        most = min(max(_REMEMBERED_VALUES // size, 3), 60, size)
        self._moves, self._changes = np.empty((2, most, size))
        self._count = 0

    def forget(self) -> None:
        self._count = 0

    def remember(self, move: Floats, change: Floats) -> None:
        self._count = _remember(move, change, self._moves, self._changes, self._count)

    def leap(self, gradient: Floats) -> tuple[Floats, float]:
        """The best combination of the moves, and its gain, if the objective is quadratic."""
        leap = np.zeros(len(gradient))
        return leap, _leap(self._moves[: self._count], gradient, leap)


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
def _leap(moves: Floats, gradient: Floats, leap: Floats) -> float:
    gain = 0.0
    for m in range(len(moves)):
        slope = _inner(moves[m], gradient)
        gain += slope * slope / 2
        for j in range(len(leap)):
            leap[j] -= slope * moves[m, j]
    return gain


@reordering_kernel
def _start_epoch(
    point: Floats, gradient: Floats, rate: float, precision: Floats, rarity: Floats, l1: float,
    l2: float, table: Floats,
) -> None:  # fmt: skip
    for j in range(len(point)):
        step, penalised = rate * precision[j], j < len(point) - 1
        # What every step owes a sparse column is paid, in a larger sum, by the rows that hold it.
        owed = step * rarity[j]
        keep = (step > 0) / (1 + owed * l2) if penalised and (l1 or l2) else 1.0
        table[_COEF, j] = table[_ANCHOR, j] = point[j]
        table[_STEP, j], table[_KEEP, j], table[_LAG, j] = keep * step, keep, 0.0
        table[_DRIFT, j] = keep * owed * (gradient[j] - penalised * l2 * point[j])
        table[_THRESHOLD, j] = keep * owed * l1 * penalised


@inlined
def _moved(table: Floats, j: int, push: float) -> float:
    """Coefficient j after the full gradient, the penalties and this push have acted on it."""
    value = table[_COEF, j] * table[_KEEP, j] - table[_DRIFT, j] - push
    return value - min(max(value, -table[_THRESHOLD, j]), table[_THRESHOLD, j])  # type: ignore[no-any-return]


@reordering_kernel
def _take_steps(
    data: Array,
    indices: Array | None,
    starts: Array | None,
    y: Floats,
    weights: Floats,
    order: Indices,
    objective: Objective,
    weight_unit: float,
    bend: float,
    averaged: int,
    table: Floats,
) -> int:
    """`averaged` counts the steps in the average, from below zero if that starts later."""
    p = table.shape[1] - 1
    for i in range(len(order)):
        fetch_ahead(data, indices, starts, y, weights, order, i, p)
        row = order[i]
        start, count = span(starts, row, p)
        target = y[row] - table[_SHIFT, p]
        residual, anchored = _moved(table, p, 0.0) - target, table[_ANCHOR, p] - target
        reach = table[_STEP, p]
        for k in range(count):
            j = column(indices, start, k)
            x = data[start + k] - table[_SHIFT, j]
            residual += x * _moved(table, j, 0.0)
            anchored += x * table[_ANCHOR, j]
            reach += x * x * table[_STEP, j]
        w = weight_of(weights, row) * weight_unit
        force = pull(objective, residual, objective.slope)
        force -= pull(objective, anchored, objective.slope)
        force *= w / (1 + w * bend * reach)  # an implicit step: no row can overshoot

        if averaged > 0:
            for k in range(count):
                j = column(indices, start, k)
                push = table[_STEP, j] * (data[start + k] - table[_SHIFT, j]) * force
                table[_LAG, j] += averaged * (_moved(table, j, push) - table[_COEF, j])
            offset = _moved(table, p, table[_STEP, p] * force)
            table[_LAG, p] += averaged * (offset - table[_COEF, p])
        averaged += 1
        for k in range(count):
            j = column(indices, start, k)
            push = table[_STEP, j] * (data[start + k] - table[_SHIFT, j]) * force
            table[_COEF, j] = _moved(table, j, push)
        table[_COEF, p] = _moved(table, p, table[_STEP, p] * force)
    return averaged
