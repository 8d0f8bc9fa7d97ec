"""Running sums for each of very many groups, whose rows come in any order."""

from collections.abc import Sequence

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.double_double import DoubleDouble, row_seconds
from leastwise.kernels.jit import across, can_skip_numba, optional_kernel
from leastwise.kernels.numbering import Codes
from leastwise.moments.stacks.stack import MomentStack
from leastwise.moments.stacks.triangles import entry

NO_VALUE = float(np.finfo(np.float64).max)
"""The least of no values. Their greatest is its negative."""
_LINE = 8  # floats in a cache line, and in the widest register
_GROWTH = 8
_FEW_GROUPS = 100
_WORTH_COMPILING = 0.02  # seconds in NumPy


class KeyedSums:
    """A record for each code, so that a row touches a few adjacent cache lines.

    It holds the high parts of Σ w·z·zᵀ, where z is `[1, row − shift]`, and the count; then their
    low parts; and then three marks for each column: its shift, its least value negated, and its
    greatest. The shift is the group's first row, and is subtracted exactly. NaN counts as zero in
    the sums, and not at all in the range.
    """

    def __init__(self, columns: int) -> None:
        self._columns, self._size = columns, entry(columns + 1, 0)
        self._padded, marks = (-(-n // _LINE) * _LINE for n in (self._size + 1, 3 * columns))
        self._empty = np.append(np.zeros(2 * self._padded), np.full(marks, np.nan))
        self._records, self._groups = self._empty[None].copy(), 0

    def add(
        self, codes: Codes, groups: int, columns: Sequence[Floats], weights: Floats | None
    ) -> None:
        """The codes are below `groups`, and the weights are above zero."""
        self._make_room(groups)
        seconds = 1.5e-7 * len(codes) * self._size
        module = "sorted_products" if groups <= _FEW_GROUPS else "keyed_products"
        if seconds < _WORTH_COMPILING or can_skip_numba(seconds, f"{__package__}.{module}"):
            if len(codes):
                self._add_by_sorting(codes, np.array(columns), weights)
        elif groups <= _FEW_GROUPS:
            from leastwise.moments.stacks.sorted_products import add_runs

            add_runs(self._records[:groups], self._padded, codes, columns, weights)
        else:
            from leastwise.moments.stacks.keyed_products import add_rows

            add_rows(self._records, self._padded, codes, columns, weights)

    def _make_room(self, groups: int) -> None:
        """For one empty record more. The rest takes no memory until it is written to."""
        if groups >= len(self._records):
            space = np.empty(_GROWTH * groups * len(self._empty) + _LINE)
            start = -space.ctypes.data // 8 % _LINE
            records = space[start : start - _LINE].reshape(-1, len(self._empty))
            records[: self._groups] = self._records[: self._groups]
            self._records = records
        self._records[self._groups : groups + 1], self._groups = self._empty, groups

    @np.errstate(all="ignore")
    def _add_by_sorting(self, codes: Codes, values: Floats, weights: Floats | None) -> None:
        order = np.argsort(codes, kind="stable")
        used, starts, counts = np.unique(codes[order], return_index=True, return_counts=True)
        records, values = self._records[used], values[:, order]
        hi, lo, count, shift, negated_low, high = self._parts(records)
        filled = np.where(np.isnan(values), 0.0, values)
        np.copyto(shift, filled[:, starts], where=np.isnan(shift))
        np.fmax(negated_low, np.fmax.reduceat(-values, starts, axis=1), out=negated_low)
        np.fmax(high, np.fmax.reduceat(values, starts, axis=1), out=high)
        count += counts
        z = DoubleDouble.of(np.ones((self._columns + 1, len(codes)))).parts
        z[:, 1:] = rounding.add(filled, 0.0, -shift.repeat(counts, axis=1), 0.0)
        scale = 1.0 if weights is None else weights[order]
        weighted = np.array(rounding.add_product(0.0, 0.0, z[0], z[1], scale, 0.0))
        i, j = np.tril_indices(self._columns + 1)
        sums = np.array(rounding.add_product(0.0, 0.0, *weighted[:, i], *z[:, j]))
        place, step = np.arange(len(codes)) - starts.repeat(counts), 1
        left = counts.repeat(counts) - place
        while len(pairs := np.flatnonzero((place % (2 * step) == 0) & (left > step))):
            sums[:, :, pairs] = rounding.add(*sums[:, :, pairs], *sums[:, :, pairs + step])
            step *= 2
        hi[:], lo[:] = rounding.add(hi, lo, *sums[:, :, starts])
        self._records[used] = records

    def _parts(self, records: Floats) -> list[Floats]:
        """Views, with the groups along the last axis."""
        fields, size, padded, m = records.T, self._size, self._padded, self._columns
        marks = (fields[2 * padded + k * m :][:m] for k in range(3))
        return [fields[:size], fields[padded : padded + size], fields[size], *marks]

    def take(self, codes: Indices, resolution: Floats) -> tuple[MomentStack, Floats, Floats]:
        """These groups' summaries, and their columns' least and greatest. -1 is an empty group."""
        known = np.where(codes < 0, self._groups, np.minimum(codes, self._groups))
        m, size, padded = self._columns, self._size, self._padded
        fields = np.r_[:size, padded : padded + size, size, 2 * padded : 2 * padded + 3 * m]
        taken = np.empty((len(fields), len(codes)))
        _gather(self._records, known, fields, taken)
        triangles, count = taken[: 2 * size].reshape(2, size, len(codes)), taken[2 * size]
        shift, low, high = taken[2 * size + 1 :].reshape(3, m, len(codes))
        _centre(triangles, np.where(count, shift, 0.0))
        stack = MomentStack(DoubleDouble(triangles), count.astype(np.intp), resolution[:, None])
        return stack, np.fmin(-low, NO_VALUE), np.fmax(high, -NO_VALUE)


@optional_kernel(lambda records, codes, fields, out: 1e-7 * out.size)
def _gather(records: Floats, codes: Indices, fields: Indices, out: Floats) -> None:
    """A few records at a time, which stay in the nearest cache."""
    for start in range(0, len(codes), 64):
        for k in range(len(fields)):
            for s in across(start, min(start + 64, len(codes))):
                out[k, s] = records[np.uint64(codes[s]), np.uint64(fields[k])]


@optional_kernel(lambda sums, shift: row_seconds(sums.shape[1] + len(shift), sums.shape[2]))
def _centre(sums: Floats, shift: Floats) -> None:
    """As `Sums.centre`, in place. The last column goes first, while the others' totals remain."""
    m, n = shift.shape
    offset = np.empty((2, n))
    for i in range(m, 0, -1):
        e = entry(i, 0)
        for s in across(0, n):
            weight = sums[0, 0, s] + (sums[0, 0, s] == 0)
            offset[0, s], offset[1, s] = rounding.divide(
                sums[0, e, s], sums[1, e, s], weight, sums[1, 0, s]
            )
        for j in range(1, i + 1):
            k, total = e + j, entry(j, 0)
            for s in across(0, n):
                sums[0, k, s], sums[1, k, s] = rounding.add_product(
                    sums[0, k, s], sums[1, k, s], -offset[0, s], -offset[1, s],
                    sums[0, total, s], sums[1, total, s],
                )  # fmt: skip
        for s in across(0, n):
            sums[0, e, s], sums[1, e, s] = rounding.add(
                offset[0, s], offset[1, s], shift[i - 1, s], 0.0
            )
