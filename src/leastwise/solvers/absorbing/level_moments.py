"""The summary of rows with one absorbed effect, in memory that depends only on its levels."""

from __future__ import annotations

from typing import Any

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.jit import can_skip_numba
from leastwise.kernels.numbering import Codes
from leastwise.matrices.columns import Columns, row_blocks
from leastwise.solvers.absorbing.level_tables import (
    ROW_KERNELS,
    checked_codes,
    new_table,
    sum_by_level,
)
from leastwise.solvers.absorbing.residuals import sum_residuals


class LevelMoments:
    """Each level's rows, weight and means, and the cross-products about those means.

    A mean is held as two floats, so that levels far apart cost their rows' spread no digits.
    The arrays that it hands out change as rows are added: treat them as read-only.
    """

    def __init__(self, m: int) -> None:
        self.levels = 0
        self.within = DoubleDouble(np.zeros((2, m, m)))
        # After the means' two parts, one table has the weights and the other the counts.
        self._hi, self._lo = new_table(0, m + 1), new_table(0, m + 1)

    @classmethod
    def of(
        cls, counts: Indices, weights: Floats, means: Floats, within: DoubleDouble,
        remainders: Floats | None = None,
    ) -> LevelMoments:  # fmt: skip
        levels, m = means.shape
        moments = cls(m)
        moments._grow(levels)
        moments._hi[:, :m], moments._hi[:, m] = means, weights
        moments._lo[:, :m], moments._lo[:, m] = 0.0 if remainders is None else remainders, counts
        moments.within = within.copy()
        return moments

    def __reduce__(self) -> tuple[Any, ...]:
        stored = self.counts, self.weights, self.means, self.within, self.remainders
        return LevelMoments.of, stored

    @property
    def width(self) -> int:
        return self.within.shape[0]

    @property
    def counts(self) -> Indices:
        return self._lo[: self.levels, self.width].astype(np.intp)

    @property
    def weights(self) -> Floats:
        return self._hi[: self.levels, self.width]

    @property
    def means(self) -> Floats:
        """Levels × columns. Zero for a level with no rows."""
        return self._hi[: self.levels, : self.width]

    @property
    def remainders(self) -> Floats:
        """What rounding took from the `means`."""
        return self._lo[: self.levels, : self.width]

    def add(self, codes: Codes, levels: int, columns: Columns, weights: Floats | None) -> None:
        """`levels` is the number of codes so far. Weights are above zero."""
        n, m = columns.shape
        self._require_width(m)
        self._grow(levels)
        codes = checked_codes(codes, n, levels)
        if not n:
            return
        weights = None if weights is None else np.require(weights, np.float64, ["C", "A"])
        if can_skip_numba(1e-7 * n * m, ROW_KERNELS):
            places, local = np.unique(codes, return_inverse=True)
            with np.errstate(all="ignore"):  # bad values spread to the result
                self.merge(
                    _of_rows(local.astype(np.int32), columns[:n].to_array(), weights), places
                )
        else:
            from leastwise.solvers.absorbing.row_kernels import update_means

            self.within = self.within + update_means(columns, codes, weights, self._hi, self._lo)

    def merge(self, other: LevelMoments, places: Codes) -> None:
        """Add the other's rows. `places` has our code for each of its levels, and no code twice.

        This is the pairwise update of Chan, Golub and LeVeque (1979), for every level.
        """
        m = self.width
        self._require_width(other.width)
        self._grow(int(places.max(initial=-1)) + 1)
        self.within = self.within + other.within
        for run in row_blocks(other.levels, m):
            at = places[run]
            ours, theirs = (self._hi[at], self._lo[at]), (other._hi[run], other._lo[run])
            # Moving from the heavier mean keeps its digits when the other is vast but light.
            swapped = (ours[0][:, m] < theirs[0][:, m])[:, None]
            hi, lo = np.where(swapped, theirs, ours)
            light_hi, light_lo = np.where(swapped, ours, theirs)
            weight, count = hi[:, m] + light_hi[:, m], lo[:, m] + light_lo[:, m]
            share = light_hi[:, m] / np.where(weight > 0, weight, 1.0)
            gaps = (light_hi - hi) + (light_lo - lo)
            self.within = self.within + _products(gaps[:, :m], share * hi[:, m])
            self._hi[at], self._lo[at] = rounding.add(hi, lo, gaps * share[:, None], 0.0)
            self._hi[at, m], self._lo[at, m] = weight, count

    def select(self, columns: Indices) -> LevelMoments:
        """The summary of these columns, in this order. -1 is all zeros."""
        present = np.asarray(columns) >= 0
        within = self.within.parts.take(columns, 1).take(columns, 2) * np.outer(present, present)
        means, remainders = (part[:, columns] * present for part in (self.means, self.remainders))
        return LevelMoments.of(self.counts, self.weights, means, DoubleDouble(within), remainders)

    def _require_width(self, m: int) -> None:
        if m != self.width:
            raise ValueError(f"Cannot merge rows of {m} columns with rows of {self.width}.")

    def _grow(self, levels: int) -> None:
        if levels > len(self._hi):
            capacity = max(levels, 2 * len(self._hi))  # what is not yet written takes no memory
            self._hi = _copied(self._hi[: self.levels], capacity)
            self._lo = _copied(self._lo[: self.levels], capacity)
        self.levels = max(self.levels, levels)


def _copied(table: Floats, capacity: int) -> Floats:
    larger = new_table(capacity, table.shape[1])
    larger[: len(table)] = table
    return larger


def _of_rows(codes: Codes, values: Floats, weights: Floats | None) -> LevelMoments:
    """The corrected two-pass algorithm, for codes that all occur."""
    counts, totals = np.bincount(codes), np.bincount(codes, weights).astype(np.float64)
    shares = ((1.0 if weights is None else weights) / totals[codes])[:, None]
    rough = sum_by_level(codes, len(counts), values * shares)
    centred = values - rough[codes]
    correction = sum_by_level(codes, len(counts), centred * shares)
    within = _products(centred - correction[codes], weights)
    means, remainders = rounding.add(rough, 0.0, correction, 0.0)
    return LevelMoments.of(counts, totals, means, within, remainders)


def _products(values: Floats, weights: Floats | None) -> DoubleDouble:
    return sum_residuals(Columns([values]), weights=weights)[1]
