"""Recursive least squares, for a stream of few columns and the plain squared loss.

The step size is a matrix: the inverse Hessian of all the rows so far. It costs columns² a row, and
one short pass is enough however correlated the columns. The state is a triangular R with
RᵀR = the scatter of [X, y] + a weak prior, Σ precision·(coef − prior mean)². Rows enter by Givens
rotations (Gentleman, 1973), and back substitution gives the line. Updating the inverse instead
would break down as soon as a column, or the weights, grew by some orders of magnitude.
"""

import math

import numpy as np

from leastwise.kernels.arrays import Floats, Indices, aligned_zeros
from leastwise.kernels.elementwise import inner
from leastwise.kernels.jit import across, optional_reordering_kernel, start_up
from leastwise.kernels.lanes import scratch
from leastwise.kernels.threads import blas_threads
from leastwise.moments.plain_products import plain_products
from leastwise.solvers.descent.packed_rows import PackedRows, RowArrays, step_seconds
from leastwise.solvers.descent.progress import Line
from leastwise.solvers.descent.row_access import (
    column,
    entry,
    padded_width,
    pieces,
    read,
    repeated,
    span,
    weight_of,
    write,
)
from leastwise.solvers.descent.scales import PRECISION, RunningScales

# A column for each feature, one for y, and zeros to fill a register. Weights are relative to the
# first. PRIOR is the prior's precision, and PENDING the part of it that R does not yet hold.
_MEAN, _SCATTER, _PRIOR_MEAN, _PENDING, _PRIOR = range(5)
_PRIOR_ROWS = 1e-4  # the prior's worth; it settles the directions that the rows leave open
_LEAST_PRIOR = 1e-11  # of a column's squares, which keeps the Hessian clear of rounding
_PYTHON_SLOWNESS = 30


class RLS:
    def __init__(self, scales: RunningScales, start: Line, centre: bool) -> None:
        """`start` counts for as much as the rows that `scales` has seen."""
        p = len(start.coef)
        self._scales, self._centre = scales, centre
        self.weight = scales.weight / (scales.first_weight or 1.0)
        self.table = table = np.zeros((5, padded_width(p + 1)))
        table[_MEAN, :p], table[_PRIOR_MEAN, :p] = scales.mean[:p], start.coef
        table[_MEAN, p] = start.intercept + table[_MEAN, :p] @ start.coef
        precision = scales.precision
        np.divide(self.weight, precision, out=table[_SCATTER, :p], where=precision > 0)
        diagonal = np.sqrt(table[_SCATTER])
        self.root = aligned_zeros(len(diagonal), len(diagonal))
        self.root.ravel()[:: len(diagonal) + 1] = diagonal
        self.root[:, p] = diagonal * table[_PRIOR_MEAN]
        table[_SCATTER, p] = self.root[:, p] @ self.root[:, p]
        self.error = 0.0

    @property
    def unexplained(self) -> float:
        """1 − R² on the rows so far."""
        return self.error / float(self.table[_SCATTER, self._scales.n_features] or 1.0)

    def step(
        self, batch: PackedRows, order: Indices, steps: int, line: Floats
    ) -> tuple[float, int]:
        """As `ImplicitSGD.step`. A row's loss is what it adds to the least possible."""
        scales, table, size = self._scales, self.table, len(self.root)
        rows = np.empty((len(order) + size, size))  # R may join them
        used, self.weight = _centre(
            batch.arrays, order, self._centre, scales.table, scales.first_weight, self.weight,
            _PRIOR_ROWS / (scales.count or 1), table, rows,
        )  # fmt: skip
        steps += used
        rotations = used * (size + 30) ** 2 * (1 if start_up.is_loaded else _PYTHON_SLOWNESS)
        if rotations > 3e5 + size**3 / 2:  # they would take longer
            rows[used : used + size] = self.root
            with blas_threads(1):  # waking more costs as much as they save
                self._factor_afresh(rows[: used + size])
            used = 0
        before, self.error = self.error, _rotate_in(rows, used, table, self.root, line)
        if not self._centre:
            line[-1] = 0.0
        return max(self.error - before, 0.0) * scales.first_weight / 2, steps

    def _factor_afresh(self, rows: Floats) -> None:
        """Make R that of these rows and the pending prior."""
        p = self._scales.n_features
        prior_mean, pending = self.table[_PRIOR_MEAN : _PENDING + 1, : p + 1]
        scatter = plain_products(rows[:, : p + 1])
        scatter[p] += pending * prior_mean
        scatter[p, p] += pending @ prior_mean**2
        diagonal = scatter.ravel()[:: len(pending) + 1]
        diagonal += pending
        constant = np.flatnonzero(diagonal == 0)
        diagonal[constant] = 1.0
        self.root[: p + 1, : p + 1] = np.linalg.cholesky(scatter).T
        self.root[constant], pending[:] = 0.0, 0.0


@optional_reordering_kernel(lambda *args: step_seconds(4.5e-6)(*args) + 1e-6 * args[3].shape[1])
def _centre(
    arrays: RowArrays, order: Indices, centre: bool, scales: Floats, weight_unit: float,
    weight: float, prior: float, table: Floats, out: Floats,
) -> tuple[int, float]:  # fmt: skip
    """Write rows whose products are what these add to the scatter (Welford's update), and the
    prior's pending precision. Returns their number, and the weight so far."""
    data, indices, starts, y, weights = arrays
    p, used = scales.shape[1] - 1, 0
    mean, scatter = table[_MEAN], table[_SCATTER]
    for row in order:
        given = weight_of(weights, row)
        if given == 0:
            continue
        start, count = span(starts, row, p)
        out[used, p if indices is None else 0 :] = 0.0
        for k in across(0, count):
            out[used, column(indices, start, k)] = entry(data, start, k)
        out[used, p] = y[row]
        w = given / weight_unit
        share = w / (weight + w)
        size, root_weight = math.sqrt(weight * share), math.sqrt(w)
        for j in across(0, p + 1):
            deviation = out[used, j] - mean[j]
            mean[j] += share * deviation
            deviation *= size * (scales[PRECISION, j] > 0)
            scatter[j] += deviation * deviation
            out[used, j] = deviation if centre else root_weight * out[used, j]
        used, weight = used + 1, weight + w
    for j in range(p + 1):
        squares = scatter[j] if centre else scatter[j] + weight * mean[j] ** 2
        wanted = max(prior * scatter[j] * (j < p), _LEAST_PRIOR * squares)
        if wanted > 4.1 * table[_PRIOR, j]:
            table[_PENDING, j], table[_PRIOR, j] = wanted - table[_PRIOR, j], wanted
    return used, weight


@optional_reordering_kernel(lambda rows, used, _, root, line: len(line) * (2e-6 + 3.5e-6 * used))
def _rotate_in(rows: Floats, used: int, table: Floats, root: Floats, line: Floats) -> float:
    """Add some rows, and the pending prior, to R. Writes the best line, and returns its error."""
    p = len(line) - 1
    row = scratch(1, 1, len(root))[0]
    for i in range(used + p + 1):
        first = max(i - used, 0)
        if i < used:
            for j in across(0, len(root)):
                row[0, j] = rows[i, j]
        elif table[_PENDING, first]:
            row.fill(0.0)
            row[0, first], table[_PENDING, first] = math.sqrt(table[_PENDING, first]), 0.0
            row[0, p] += row[0, first] * table[_PRIOR_MEAN, first]
        else:
            continue
        for j in range(first, p + 1):
            radius = math.sqrt(root[j, j] ** 2 + row[0, j] ** 2)
            if row[0, j] != 0 and radius != 0:
                cos, sin = repeated(None, root[j, j] / radius), repeated(None, row[0, j] / radius)
                for k in pieces(None, j, p + 1):
                    a, b = read(root, j, None, k), read(row, 0, None, k)
                    above, below = a * cos + b * sin, b * cos - a * sin
                    write(root, j, None, k, above)
                    write(row, 0, None, k, below)

    intercept = table[_MEAN, p]
    for j in range(p - 1, -1, -1):
        total = root[j, p]
        for k in across(j + 1, p):
            total -= inner(root[j, k], line[k])
        line[j] = total / root[j, j] if root[j, j] else table[_PRIOR_MEAN, j]
        intercept -= table[_MEAN, j] * line[j]
    line[p] = intercept
    return max(root[p, p] ** 2 - table[_PRIOR, p], 0.0)
