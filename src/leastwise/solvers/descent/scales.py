"""Running estimates of each column's centre and spread, which make steps free of units.

They only steer the steps, so float64 sums are enough, and cheap enough to update for one row.
"""

import copy
from collections.abc import Sequence

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.elementwise import inner, summed, where
from leastwise.kernels.jit import across, optional_kernel, optional_reordering_kernel
from leastwise.matrices.checks import column_label, no_rows, out_of_range
from leastwise.matrices.columns import FLOAT64_RESOLUTION
from leastwise.solvers.descent.packed_rows import PackedRows, RowArrays, step_seconds
from leastwise.solvers.descent.row_access import column, entry, span, weight_of

# The table has a column for each feature and then one for y. Sums run over the stored entries,
# less the origin, with weights relative to the first one.
_ORIGIN, _COUNT, _WEIGHT, _SUM, _SQUARES = range(5)
SHIFT, SHIFTED_SUM, PRECISION, SPARSITY = range(5, 9)
"""SHIFT is the mean of a column with no gaps, and else zero, which keeps sparse rows sparse.
SHIFTED_SUM is the sum of x - shift. PRECISION is 1 / mean((x - shift)²), or zero for a constant.
SPARSITY is rows / stored entries."""

_NOT_FINITE, _SOME_TINY = -1, -2
_TINY = 1e-125  # the squared difference of two larger values cannot underflow


class RunningScales:
    def __init__(self, n_features: int) -> None:
        self.table = np.zeros((9, n_features + 1))
        self.n_features = n_features
        self.first_weight = 0.0
        self.count = 0
        """Rows with a weight above zero."""
        self.weight = 0.0
        self.fresh = self._every = np.arange(n_features + 1)
        """The columns whose PRECISION and SPARSITY are up to date, ending with y."""

    def observe(
        self, batch: PackedRows, centre: bool, lazily: bool = False, strict: bool = False
    ) -> None:
        """Add these rows. If any value is not finite, raise and add none.

        `lazily` leaves alone the columns that a small sparse batch has no entries in. `strict`
        also refuses them if the rows so far would then be too small to square.
        """
        indices, fresh = batch.arrays[1], self._every
        if lazily and indices is not None and len(indices) < self.n_features:
            fresh = _touched(indices, self.fresh, self.table)
        count, self.weight, self.first_weight = _observe(
            batch.arrays, batch.rows, self.table, fresh, self.first_weight, centre,
            _TINY if strict else 0.0,
        )  # fmt: skip
        if count == _NOT_FINITE:
            raise batch.refuse()
        if count == _SOME_TINY:  # which is harmless beside larger values, so try it on a copy
            trial = copy.deepcopy(self)
            trial.observe(batch, centre, lazily)
            trial._require_no_underflow(getattr(batch.X, "names", None))
            self.observe(batch, centre, lazily)
        else:
            self.count, self.fresh = count, fresh

    def require_usable(self, names: Sequence[str] | None) -> None:
        if not self.count:
            raise no_rows()
        self._require_no_underflow(names)

    def _require_no_underflow(self, names: Sequence[str] | None) -> None:
        lost = (self.table[_SQUARES] < 1e-290) & (self.table[_SUM] != 0)
        for j in lost.nonzero()[0][:1]:
            label = "y" if j == len(lost) - 1 else column_label(j, names)
            raise out_of_range(label, too_large=False)

    @property
    def shifts(self) -> Floats:
        """The features' and then y's."""
        shifts: Floats = self.table[SHIFT]
        return shifts

    @property
    def precision(self) -> Floats:
        return self.table[PRECISION, :-1]

    @property
    def mean(self) -> Floats:
        table = self.table
        mean: Floats = table[SHIFT] + table[SHIFTED_SUM] / (table[_WEIGHT, -1] or 1.0)
        return mean

    @property
    def target_variance(self) -> float:
        """The mean of (y - shift)², or of y² if y is constant."""
        precision = self.table[PRECISION, -1]
        return float(1 / precision if precision else self.mean[-1] ** 2)


@optional_kernel(lambda indices, fresh, table: 2e-7 * table.shape[1])
def _touched(indices: Array, fresh: Indices, table: Floats) -> Indices:
    """The columns of these entries, those that have had no gap until now, and y."""
    is_touched = np.zeros(table.shape[1], np.uint8)
    for i in across(0, len(fresh)):
        is_touched[fresh[i]] = table[SHIFT, fresh[i]] != 0
    for i in across(0, len(indices)):
        is_touched[indices[i]] = 1
    columns, count = np.empty(len(indices) + len(fresh) + 1, np.intp), np.intp(0)
    for j in range(len(is_touched) - 1):
        columns[count] = j
        count += is_touched[j]
    columns[count] = len(is_touched) - 1
    return columns[: count + 1]


@optional_reordering_kernel(lambda *args: 4e-5 + step_seconds(4.5e-6)(*args) + 1e-7 * len(args[3]))
def _observe(
    arrays: RowArrays, rows: Indices, table: Floats, fresh: Indices, unit: float, centre: bool,
    tiny: float,
) -> tuple[int, float, float]:  # fmt: skip
    """Returns the count of all rows so far (or why these were left), their weight, and `unit`."""
    data, indices, starts, y, weights = arrays
    p = table.shape[1] - 1
    size, tiny_size = 0.0, 0.0
    for k in across(0, len(data)):
        x = abs(entry(data, np.uint64(0), k))
        size += inner(x, x)
        tiny_size += summed(where(x < tiny, x, 0.0))
    for k in across(0, len(y)):
        x = abs(y[k])
        size += inner(x, x)
        tiny_size += summed(where(x < tiny, x, 0.0))
    if tiny_size or not size < 1e300:
        return _SOME_TINY if size < 1e300 else _NOT_FINITE, table[_WEIGHT, p] * unit, unit

    count_before, weight_before = table[_COUNT, p], table[_WEIGHT, p]
    for row in rows:
        w = weight_of(weights, row)
        if w == 0:
            continue
        start, count = span(starts, row, p)
        if unit == 0:
            unit, table[_ORIGIN, p] = w, y[row]
            for k in across(0, count):
                table[_ORIGIN, column(indices, start, k)] = entry(data, start, k)
        w /= unit
        for k in across(0, count):
            j = column(indices, start, k)
            x = entry(data, start, k) - table[_ORIGIN, j]
            if indices is not None:
                table[_COUNT, j] += 1
                table[_WEIGHT, j] += w
            table[_SUM, j] += w * x
            table[_SQUARES, j] += w * x * x
        x = y[row] - table[_ORIGIN, p]
        table[_COUNT, p] += 1
        table[_WEIGHT, p] += w
        table[_SUM, p] += w * x
        table[_SQUARES, p] += w * x * x

    n, weight = table[_COUNT, p], table[_WEIGHT, p]
    for j in across(0, p if indices is None else 0):
        table[_COUNT, j] += n - count_before
        table[_WEIGHT, j] += weight - weight_before
    per_weight = 1 / weight
    for i in across(0, len(fresh) if n else 0):
        j = fresh[i]
        origin, share = table[_ORIGIN, j], table[_WEIGHT, j] * per_weight
        offset, squares = table[_SUM, j] * per_weight, table[_SQUARES, j] * per_weight
        about_zero = squares + origin * (2 * offset + origin * share)
        centred = centre & (table[_COUNT, j] == n)
        variance = where(centred, squares - offset * offset, about_zero)
        mean = origin * share + offset
        table[SHIFT, j] = where(centred, mean, 0.0)
        table[SHIFTED_SUM, j] = where(centred, 0.0, mean * weight)
        # As in `standard_deviations`, where only this floor can make a column constant.
        noise = where(j < p, FLOAT64_RESOLUTION**2, 1e-32) * about_zero
        table[PRECISION, j] = where((variance > noise) & (variance > 1e-300), 1 / variance, 0.0)
        table[SPARSITY, j] = n / where(table[_COUNT, j] > 1, table[_COUNT, j], 1.0)
    return int(n), weight * unit, unit
