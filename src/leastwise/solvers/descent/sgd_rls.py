"""Second-order stochastic descent, for a stream of few columns and the plain squared loss.

The step size is a matrix: the inverse curvature of all the rows so far (recursive least squares).
It costs columns² a row, and lets one short pass cross the valleys that correlated columns make.
The curvature is held as a triangular root. Updating its inverse instead would break down as soon
as a column, or the weights, grew by some orders of magnitude.
"""

import math

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.jit import reordering_kernel
from leastwise.kernels.simd import LANES, fma, load, splat, store
from leastwise.kernels.threads import blas_threads
from leastwise.kernels.tiles import address_of, padded
from leastwise.solvers.descent.packed_rows import PackedRows
from leastwise.solvers.descent.progress import Line
from leastwise.solvers.descent.row_steps import column, span, weight_of
from leastwise.solvers.descent.scales import PRECISION, RunningScales

# A column for each feature, one for y, and zeros to fill a register. Weights are relative to the
# first.
_MEAN, _SCATTER, _ANCHOR, _TRUST, _DUE, _SCRATCH = range(6)
_TRUST_IN_ANCHOR = 1e-4  # in rows; it settles the directions that the rows leave open
_LEAST_TRUST = 1e-11  # of a column's squares, which keeps the curvature clear of rounding


class RLS:
    def __init__(self, units: RunningScales, start: Line, centre: bool) -> None:
        """`start` counts for as much as the rows that `units` has seen."""
        p = len(start.coef)
        self._units, self._centre = units, centre
        self._weight = units.weight / (units.first_weight or 1.0)
        self._table = table = padded(np.zeros((6, 0)), p + 1)
        table[_MEAN, :p], table[_ANCHOR, :p] = units.mean[:p], start.coef
        table[_MEAN, p] = start.intercept + table[_MEAN, :p] @ start.coef
        precision = units.table[PRECISION, :p]
        np.divide(self._weight, precision, out=table[_SCATTER, :p], where=precision > 0)
        self._root = np.diag(np.sqrt(table[_SCATTER]))
        """R, where RᵀR is the scatter of [X, y] and of the anchor."""
        self._root[:, p] = self._root.diagonal() * table[_ANCHOR]
        table[_SCATTER, p] = self._root[:, p] @ self._root[:, p]
        self._error = 0.0

    @property
    def unexplained(self) -> float:
        """1 − R² on the rows so far."""
        return self._error / float(self._table[_SCATTER, self._units.n_features] or 1.0)

    def step(
        self, batch: PackedRows, order: Indices, steps: int, line: Floats
    ) -> tuple[float, int]:
        """As `ImplicitSGD.step`. A row's loss is what it adds to the least possible."""
        units, table, size = self._units, self._table, len(self._root)
        rows = np.empty((len(order), size))
        used, self._weight = _centre(
            *batch.arrays, order, self._centre, units.table, units.first_weight, self._weight,
            _TRUST_IN_ANCHOR / (units.count or 1), table, rows,
        )  # fmt: skip
        steps += used
        if used * (size + 30) ** 2 > 3e5 + size**3 / 2:  # rotations would take longer
            with blas_threads(1):  # waking more costs as much as they save
                self._factor_afresh(rows[:used])
            used = 0
        before, self._error = self._error, _rotate_in(rows, used, table, self._root, line)
        if not self._centre:
            line[-1] = 0.0
        return max(self._error - before, 0.0) * units.first_weight / 2, steps

    def _factor_afresh(self, rows: Floats) -> None:
        due, anchor, p = self._table[_DUE], self._table[_ANCHOR], self._units.n_features
        scatter = self._root.T @ self._root
        scatter += rows.T @ rows
        scatter[p] += due * anchor
        scatter[p, p] += due @ anchor**2
        diagonal = scatter.ravel()[:: len(due) + 1]
        diagonal += due
        constant = np.flatnonzero(diagonal == 0)
        diagonal[constant] = 1.0
        self._root[:] = np.linalg.cholesky(scatter).T
        self._root[constant], due[:] = 0.0, 0.0


@reordering_kernel
def _centre(
    data: Array,
    indices: Array | None,
    starts: Array | None,
    y: Floats,
    weights: Floats,
    order: Indices,
    centre: bool,
    units: Floats,
    weight_unit: float,
    weight: float,
    trust: float,
    table: Floats,
    out: Floats,
) -> tuple[int, float]:
    """Write rows whose products are what these add to the scatter (Welford's update), and the
    trust in the anchor that is due. Returns their number, and the weight so far."""
    p, used = units.shape[1] - 1, 0
    mean, scatter, varies = table[_MEAN], table[_SCATTER], np.sign(units[PRECISION])
    for row in order:
        given = weight_of(weights, row)
        if given == 0:
            continue
        start, count = span(starts, row, p)
        out[used, p if indices is None else 0 :] = 0.0
        for k in range(count):
            out[used, column(indices, start, k)] = data[start + k]
        out[used, p] = y[row]
        w = given / weight_unit
        newest = w / (weight + w)
        size, whole = math.sqrt(weight * newest), math.sqrt(w)
        for j in range(p + 1):
            away = out[used, j] - mean[j]
            mean[j] += newest * away
            away *= size * varies[j]
            scatter[j] += away * away
            out[used, j] = away if centre else whole * out[used, j]
        used, weight = used + 1, weight + w
    for j in range(p + 1):
        squares = scatter[j] if centre else scatter[j] + weight * mean[j] ** 2
        wanted = max(trust * scatter[j] * (j < p), _LEAST_TRUST * squares)
        if wanted > 4.1 * table[_TRUST, j]:
            table[_DUE, j], table[_TRUST, j] = wanted - table[_TRUST, j], wanted
    return used, weight


@reordering_kernel
def _rotate_in(rows: Floats, used: int, table: Floats, root: Floats, line: Floats) -> float:
    """Add some rows, and the trust that is due, to the root by Givens rotations. Writes the best
    line, and returns its squared error."""
    p = len(line) - 1
    for i in range(used + p + 1):
        row, first = rows[i] if i < used else table[_SCRATCH], max(i - used, 0)
        if i >= used:
            if table[_DUE, first] == 0:
                continue
            row[:] = 0.0
            row[first], table[_DUE, first] = math.sqrt(table[_DUE, first]), 0.0
            row[p] += row[first] * table[_ANCHOR, first]
        for j in range(first, p + 1):
            radius = math.sqrt(root[j, j] ** 2 + row[j] ** 2)
            if row[j] != 0 and radius != 0:
                cos, sin = splat(root[j, j] / radius), row[j] / radius
                for k in range(j - j % LANES, len(row), LANES):
                    above, below = address_of(root[j]) + 8 * k, address_of(row) + 8 * k
                    a, b = load(above), load(below)
                    store(above, fma(b, splat(sin), a * cos))
                    store(below, fma(a, splat(-sin), b * cos))

    intercept = table[_MEAN, p]
    for j in range(p - 1, -1, -1):
        total = root[j, p]
        for k in range(np.uint64(j + 1), np.uint64(p)):
            total -= root[j, k] * line[k]
        line[j] = total / root[j, j] if root[j, j] else table[_ANCHOR, j]
        intercept -= table[_MEAN, j] * line[j]
    line[p] = intercept
    return max(root[p, p] ** 2 - table[_TRUST, p], 0.0)
