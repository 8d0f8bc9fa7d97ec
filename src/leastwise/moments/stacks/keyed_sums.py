"""Running sums for each of very many groups, whose rows come in any order."""

from collections.abc import Sequence

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.jit import across, can_skip_numba, optional_kernel
from leastwise.kernels.lanes import copy_lanes
from leastwise.kernels.numbering import Codes
from leastwise.moments.stacks.stack import MomentStack
from leastwise.moments.stacks.triangles import across_seconds, entry

NO_VALUE = float(np.finfo(np.float64).max)
"""The least of no values. Their greatest is its negative."""
_LINE = 8  # floats in a cache line, and in the widest register
_GROWTH, _MOST_SPARE_VALUES = 8, 1 << 25  # beyond which room grows by half
_TILE_VALUES, _FEWEST_TILE_ROWS, _MOST_TILE_ROWS = 1 << 19, 1 << 13, 1 << 16
_SHORTEST_RUN = 28  # rows of a group in a tile, from which sorting the tile pays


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
        if not len(codes):
            return
        tile = max(min(_TILE_VALUES // self._columns, _MOST_TILE_ROWS), _FEWEST_TILE_ROWS)
        first = codes[:tile]
        runs = min(groups, 1 + int(np.count_nonzero(first[1:] != first[:-1])))
        module = "sorted_products" if len(first) >= _SHORTEST_RUN * runs else "keyed_products"
        seconds = 2e-4 * self._columns + 2.5e-8 * len(codes) * self._size
        if can_skip_numba(seconds, f"{__package__}.{module}"):
            self._add_in_numpy(codes, np.array(columns), weights)
        elif module == "sorted_products":
            from leastwise.moments.stacks.sorted_products import add_runs

            add_runs(self._records[:groups], self._padded, codes, columns, weights, len(first))
        else:
            from leastwise.moments.stacks.keyed_products import add_rows

            add_rows(self._records, self._padded, codes, columns, weights)

    def _make_room(self, groups: int) -> None:
        """For one empty record more. The rest takes only addresses until it is written to."""
        if groups >= len(self._records):
            spare = min((_GROWTH - 1) * groups, _MOST_SPARE_VALUES // len(self._empty))
            space = np.empty((groups + 1 + max(spare, groups // 2)) * len(self._empty) + _LINE)
            start = -space.ctypes.data // 8 % _LINE
            records = space[start : start - _LINE].reshape(-1, len(self._empty))
            records[: self._groups] = self._records[: self._groups]
            self._records = records
        self._records[self._groups : groups + 1], self._groups = self._empty, groups

    @np.errstate(all="ignore")
    def _add_in_numpy(self, codes: Codes, values: Floats, weights: Floats | None) -> None:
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
        steps = _pairings(counts)
        by_row = np.ascontiguousarray(z.swapaxes(1, 2))
        for i in range(self._columns + 1):
            (a_hi, a_lo), (b_hi, b_lo) = weighted[:, i, :, None], by_row[:, :, : i + 1].copy()
            high = a_hi * b_hi
            low = rounding.product_error(a_hi, b_hi, high) + (a_hi * b_lo + a_lo * b_hi)
            for left, right in steps:
                high[left], low[left] = rounding.add(
                    *(each.take(at, axis=0) for at in (left, right) for each in (high, low))
                )
            row = slice(entry(i, 0), entry(i + 1, 0))
            hi[row], lo[row] = rounding.add(hi[row], lo[row], high[starts].T, low[starts].T)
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


def _pairings(counts: Indices) -> list[tuple[Indices, Indices]]:
    """The steps of a pairwise sum of each run of rows, which leaves the total in its first."""
    ends = counts.cumsum()
    place, steps = np.arange(ends[-1]) - (ends - counts).repeat(counts), []
    left = counts.repeat(counts) - place
    for step in 2 ** np.arange(int(counts.max() - 1).bit_length()):
        pairs = np.flatnonzero((place & (2 * step - 1) == 0) & (left > step))
        steps.append((pairs, pairs + step))
    return steps


@optional_kernel(lambda records, codes, fields, out: len(fields) * (2e-6 + 4e-8 * len(codes)))
def _gather(records: Floats, codes: Indices, fields: Indices, out: Floats) -> None:
    """A few records at a time, which stay in the nearest cache."""
    for start in range(0, len(codes), 64):
        for k in range(len(fields)):
            for s in across(start, min(start + 64, len(codes))):
                out[k, s] = records[np.uint64(codes[s]), np.uint64(fields[k])]


@optional_kernel(lambda sums, shift: across_seconds(3 * len(shift), sums[0].size))
def _centre(sums: Floats, shift: Floats) -> None:
    """As `Sums.centre`, in place."""
    m, n = shift.shape
    offset, totals = np.empty((2, n)), np.empty((2, m + 1, n))
    for i in range(1, m + 1):
        copy_lanes(totals[0, i], sums[0, entry(i, 0)], n)
        copy_lanes(totals[1, i], sums[1, entry(i, 0)], n)
    for i in range(1, m + 1):
        e = entry(i, 0)
        for s in across(0, n):
            weight = sums[0, 0, s] + (sums[0, 0, s] == 0)
            offset[0, s], offset[1, s] = rounding.divide(
                sums[0, e, s], sums[1, e, s], weight, sums[1, 0, s]
            )
        hi, lo = sums[0, e:], sums[1, e:]
        for j in across(1, i + 1):
            for s in across(0, n):
                hi[j, s], lo[j, s] = rounding.add_product(
                    hi[j, s], lo[j, s], -offset[0, s], -offset[1, s],
                    totals[0, j, s], totals[1, j, s],
                )  # fmt: skip
        for s in across(0, n):
            sums[0, e, s], sums[1, e, s] = rounding.add(
                offset[0, s], offset[1, s], shift[i - 1, s], 0.0
            )
