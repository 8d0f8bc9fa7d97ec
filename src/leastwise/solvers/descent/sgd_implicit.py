"""Stochastic descent that needs no tuning, for rows that are seen once.

With D = 1 / each column's variance so far, a row x moves the coefficients by −rate·D·x·dloss(r).
The step is implicit (Toulis and Airoldi, 2017): r is the residual *after* it, which for the squared
loss is the one before over 1 + rate·xᵀDx. So no step can overshoot. The answer is the average of
the lines visited, with weight t² on step t (Shamir and Zhang, 2013). It is held as
`coef − lag / total weight`, so that a step touches only its row's entries.
"""

import math

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.elementwise import inner
from leastwise.kernels.jit import across, optional_reordering_kernel
from leastwise.solvers.descent.objective import Objective, at_scale, dloss, loss, truncate
from leastwise.solvers.descent.packed_rows import PackedRows, RowArrays, step_seconds
from leastwise.solvers.descent.progress import Line
from leastwise.solvers.descent.robust_scale import robust_scale, track_scale
from leastwise.solvers.descent.row_access import column, entry, fetch_ahead, span, weight_of
from leastwise.solvers.descent.scales import PRECISION, SHIFT, SHIFTED_SUM, SPARSITY, RunningScales

# A column for each feature, and a last for `offset`, the prediction at the origin. U and Q are as
# in `truncate`, and ENTRY_PRECISION is 1 / the mean square of a column's stored entries.
_COEF, _LAG, _ORIGIN, _U, _Q, _ENTRY_PRECISION = range(6)
# The state. The first four describe the recent residuals.
_MEAN_SIZE, _MEDIAN, _SIGMA, _OUTLIER_SHARE, _TOTAL_WEIGHT, _VARYING_COLUMNS = range(6)
_FIRST_RATE = 2.0
_GROWTH = 2.0  # in a column's mean square, beyond which its coefficient is shrunk
_FIRST_ROWS = 32
_TRACKING_RATE = 1 / 32  # of the residuals' scale, after the first rows
_STEADY_STEPS = 10.0  # for each column, after which the rate falls as 1 / sqrt(steps)


class ImplicitSGD:
    def __init__(
        self,
        scales: RunningScales,
        start: Line | None,
        steps: int,
        objective: Objective,
        average_from: int,
        sigma: float = 0.0,
    ) -> None:
        """A `start` counts for as much as the `steps` that it took to find."""
        self._scales, self._objective, self._average_from = scales, objective, average_from
        self.table = table = np.zeros((6, scales.n_features + 1))
        self.has_offset, self.is_new = start is not None, True
        self.first_y = np.empty(0) if objective.relative and start is None else None
        if start:
            table[_COEF, :-1], table[_COEF, -1] = start
        total_weight = max(0, steps + 1 - average_from) if average_from else steps**3 / 3
        self.state = np.array([0.0, 0.0, sigma, 0.0, total_weight, 0.0])

    def step(
        self, batch: PackedRows, order: Indices, steps: int, line: Floats
    ) -> tuple[float, int]:
        """Step on these rows, which the scales have observed, and write the answer to `line`.
        Returns the weighted sum of their losses, and the steps so far."""
        scales, table = self._scales, self.table
        if scales.count and (not self.has_offset or self.first_y is not None):
            self._start_from_medians(batch)
        if self._objective.relative and not self.state[_SIGMA] and scales.count:
            self.state[_SIGMA] = robust_scale(batch, table[_COEF, :-1]) or self.state[_MEAN_SIZE]
        changed = np.arange(len(line)) if self.is_new else scales.fresh
        self.is_new = False
        return _take_steps(
            batch.arrays, order, self._objective, scales.table, changed, scales.count,
            scales.weight, scales.first_weight, self._average_from, steps, table, self.state, line,
        )  # fmt: skip

    def _start_from_medians(self, batch: PackedRows) -> None:
        """Medians, since the loss may be a robust one. If the first few rows turn out to have set
        the offset or the scale by an outlier, start again."""
        table, state = self.table, self.state
        y = batch.arrays[3] if batch.weights is None else batch.arrays[3][batch.weights > 0]
        if self.first_y is not None:
            y = np.append(self.first_y, y)
            self.first_y = y if len(y) < _FIRST_ROWS else None
        offset = np.median(y) * self._objective.fit_intercept
        size = np.median(np.abs(y - offset))
        if not self.has_offset or 0 < 10 * size < state[_SIGMA] + abs(table[_COEF, -1] - offset):
            table[[_COEF, _LAG, _U, _Q]], state[:_TOTAL_WEIGHT] = 0.0, 0.0
            table[_COEF, -1], state[_MEAN_SIZE], self.has_offset = offset, size, True


@optional_reordering_kernel(lambda *args: 2e-5 + step_seconds(1.2e-5)(*args) + 3e-6 * len(args[4]))
def _take_steps(
    arrays: RowArrays, order: Indices, objective: Objective, scales: Floats, changed: Indices,
    count_so_far: int, weight_so_far: float, weight_unit: float, average_from: int, t: int,
    table: Floats, state: Floats, line: Floats,
) -> tuple[float, int]:  # fmt: skip
    data, indices, starts, y, weights = arrays
    p = table.shape[1] - 1
    offset, lag = table[_COEF, p], table[_LAG, p]
    mean_size, total_weight = state[_MEAN_SIZE], state[_TOTAL_WEIGHT]
    median, sigma, outliers = state[_MEDIAN], state[_SIGMA], state[_OUTLIER_SHARE]
    is_any_shifted = False
    for j in changed[:-1]:
        is_any_shifted |= scales[SHIFT, j] != 0
        move = scales[SHIFT, j] - table[_ORIGIN, j]
        table[_ORIGIN, j] = scales[SHIFT, j]
        # What was learned from a column's small values cannot be trusted on far larger ones,
        # unless y has been seen to vary as much as it would then predict.
        precision = scales[PRECISION, j] / (scales[SPARSITY, j] or 1.0)
        if (precision > 0) & (_GROWTH * precision < table[_ENTRY_PRECISION, j]):
            shrink = _GROWTH * precision / table[_ENTRY_PRECISION, j]
            explained = table[_COEF, j] ** 2 * scales[PRECISION, p] / precision
            shrink = max(shrink, 1 / math.sqrt(max(explained, 1.0)))
            table[_COEF, j] *= shrink
            table[_LAG, j] *= shrink
        state[_VARYING_COLUMNS] += 1.0 * (precision > 0) - 1.0 * (table[_ENTRY_PRECISION, j] > 0)
        table[_ENTRY_PRECISION, j] = precision
        offset, lag = offset + move * table[_COEF, j], lag + move * table[_LAG, j]
    varying, per_weight = state[_VARYING_COLUMNS] + 1, weight_unit / (weight_so_far or 1.0)
    through_means = objective.fit_intercept and objective.margin == 0 and objective.cap == math.inf
    if through_means:
        shifted = 0.0
        for j in across(0, p):
            shifted += inner(scales[SHIFTED_SUM, j], table[_COEF, j])
        offset = scales[SHIFT, p] - shifted * per_weight
    # The spreads of the first few rows are too uncertain for full steps.
    first_rate = _FIRST_RATE / varying * count_so_far / (count_so_far + 10)

    losses, given = 0.0, objective
    for i in range(len(order)):
        fetch_ahead(*arrays, order, i, p)
        row = order[i]
        w = weight_of(weights, row)
        if w == 0:
            continue
        start, count = span(starts, row, p)
        product, xDx = 0.0, 1.0 * objective.fit_intercept
        for k in across(0, count):
            j = column(indices, start, k)
            x = entry(data, start, k) - scales[SHIFT, j]
            product += inner(x, table[_COEF, j])
            xDx += inner(x * x, scales[PRECISION, j])
        residual = product + (offset - y[row])
        t += 1
        relative_weight = w / weight_so_far * count_so_far
        if given.relative:
            tracking = min(relative_weight * (_TRACKING_RATE + 8 / (t + 16)), 0.5)
            median, sigma = track_scale(median, sigma, residual, tracking)
            outliers += tracking * ((abs(residual - median) > 6 * sigma) - outliers)
            objective = at_scale(given, sigma or 1.0)  # with no scale, the residual is zero
        losses += w * loss(objective, residual)

        rate = first_rate / math.sqrt(1 + t / (_STEADY_STEPS * varying))
        damping = 1.0  # an implicit step over an explicit one, on average
        if objective.cap < math.inf:  # dloss does not grow with the residuals, so the rate must
            if given.relative:
                # Outliers add only noise, which would raise sigma, and so the noise again.
                mean_size, rate = abs(median) + 1.3 * sigma, rate * (1 - outliers) ** 3
            elif mean_size:
                mean_size += (min(abs(residual), 4 * mean_size) - mean_size) / (2 + 2 * varying)
            else:
                mean_size = abs(residual)
            rate *= max(1 / objective.slope, mean_size / objective.cap)
        else:
            rate, damping = rate / objective.slope, 1 / (1 + rate * varying)
        step = rate * relative_weight
        g = step * dloss(objective, residual, 1 / (1 / objective.slope + step * xDx))
        if objective.l1 or objective.l2:
            for k in across(0, count):
                j = column(indices, start, k)
                penalty_rate = damping * rate * scales[PRECISION, j] * scales[SPARSITY, j]
                change = g * scales[PRECISION, j] * (entry(data, start, k) - scales[SHIFT, j])
                keep = 1 / (1 + penalty_rate * objective.l2)
                before = (table[_COEF, j] - change) * keep
                table[_U, j] += penalty_rate * objective.l1 * keep
                after = truncate(before, table[_U, j], table[_Q, j])
                table[_Q, j] += after - before
                table[_LAG, j] += total_weight * (after - table[_COEF, j])
                table[_COEF, j] = after
        else:
            for k in across(0, count):
                j = column(indices, start, k)
                change = g * scales[PRECISION, j] * (entry(data, start, k) - scales[SHIFT, j])
                table[_COEF, j] -= change
                table[_LAG, j] -= total_weight * change
        if objective.fit_intercept:
            offset, lag = offset - g, lag - total_weight * g
        total_weight += 1.0 * (t >= average_from) if average_from else 1.0 * t * t

    table[_COEF, p], table[_LAG, p] = offset, lag
    state[_MEAN_SIZE], state[_TOTAL_WEIGHT] = mean_size, total_weight
    state[_MEDIAN], state[_SIGMA], state[_OUTLIER_SHARE] = median, sigma, outliers
    share = 1 / total_weight if total_weight else 0.0
    shifted = 0.0
    for j in across(0, p):
        coef = table[_COEF, j]
        line[j] = average = (coef - table[_LAG, j] * share) * (coef != 0)
        shifted += inner(scales[SHIFTED_SUM, j], average)
    intercept = scales[SHIFT, p] - shifted * per_weight if through_means else offset - lag * share
    for i in across(0, len(changed) - 1 if is_any_shifted else 0):  # no other column is shifted
        intercept -= inner(scales[SHIFT, changed[i]], line[changed[i]])
    line[p] = intercept
    return losses, t
