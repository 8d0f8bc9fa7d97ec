"""The normal equations of the other effects, once the largest is eliminated.

With D for the others' indicators, W for the weights, and P for taking means within the levels of
the largest, their matrix is the Schur complement S = DᵀW(I − P)D. It is never formed. Tables here
have one cache line of columns, and the others' levels one after another.
"""

import functools
import operator
from collections.abc import Sequence
from itertools import accumulate, pairwise, repeat

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.jit import can_skip_numba
from leastwise.kernels.numbering import Codes
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.solvers.absorbing.level_tables import (
    LINE,
    LINE_KERNELS,
    level_weights,
    new_table,
    sum_by_level,
)
from leastwise.solvers.absorbing.sorting import Cells, SortedRows, cells, sort_rows

_SAMPLED_LEVELS = 512


class Schur:
    """`offsets` has the first level of each other effect, and then the `size` of their tables."""

    def __init__(
        self, rows: SortedRows, offsets: Sequence[int], level_weights: Floats, other_weights: Floats
    ) -> None:
        self.rows, self.offsets, self.size = rows, offsets, offsets[-1]
        self.level_weights, self.other_weights = level_weights, other_weights
        n = len(rows.others)
        runs = split_rows(n, 1e-9 * rows.others.size, max(n // self.size, 1))
        firsts = np.searchsorted(rows.starts, [run.start for run in runs]).tolist()
        self._runs = [slice(*run) for run in pairwise([*firsts, len(level_weights)])]
        self._totals = [new_table(self.size, LINE) for _ in runs]
        self._movers: dict[int, Cells] = {}

    @classmethod
    def of(cls, codes: Sequence[Codes], levels: Sequence[int], weights: Floats | None) -> "Schur":
        """The largest effect is the first."""
        offsets = [0, *accumulate(levels[1:])]
        rows = sort_rows(codes[0], levels[0], codes[1:], offsets[:-1], weights)
        if weights is None:
            first = np.diff(rows.starts).astype(np.float64)
        else:
            first = level_weights(codes[0], levels[0], weights)
        others = [*map(level_weights, codes[1:], levels[1:], repeat(weights))]
        return cls(rows, offsets, first, np.concatenate(others))

    def movers(self, effect: int) -> Cells:
        """The cells of those levels of the largest that meet several levels of this effect."""
        if effect not in self._movers:
            self._movers[effect] = cells(self.rows, effect - 1, self.size, 2)
        return self._movers[effect]

    def movers_to_a_row(self, effect: int) -> float:
        """The number of those cells over that of rows, in a sample."""
        middle = max(len(self.level_weights) - _SAMPLED_LEVELS, 0) // 2
        starts = self.rows.starts[middle : middle + _SAMPLED_LEVELS + 1]
        found = cells(self.rows._replace(starts=starts), effect - 1, self.size, 2)
        return len(found.first) / max(int(starts[-1] - starts[0]), 1)

    def times(self, effects: Floats) -> Floats:
        """S·effects. The next call overwrites the result."""
        return self._sweep(effects, None)

    def spread(self, means: Floats) -> Floats:
        """The weighted sums, in the others' levels, of a value for each level of the largest."""
        return self._sweep(None, means)

    def subtract_means(self, effects: Floats, means: Floats) -> None:
        """Take from `means` those of the others' effects, in each level of the largest."""
        self._sweep(effects, means)

    def _sweep(self, effects: Floats | None, means: Floats | None) -> Floats:
        starts, others, weights = self.rows
        if can_skip_numba(1e-4 + 1.5e-7 * others.size, LINE_KERNELS):
            return self._sweep_in_numpy(effects, means)
        from leastwise.solvers.absorbing.line_kernels import sweep

        has_totals = effects is None or means is None

        def work(thread: int) -> None:
            run, totals = self._runs[thread], self._totals[thread]
            if has_totals:
                totals.fill(0.0)
            sweep(
                starts[run.start : run.stop + 1], others.ctypes.data, others.shape[1],
                weights.ctypes.data if len(weights) else 0,
                0 if effects is None else effects.ctypes.data,
                0 if means is None else means[run].ctypes.data, has_totals * totals.ctypes.data,
            )  # fmt: skip

        in_parallel(work, range(len(self._runs)))
        return functools.reduce(operator.iadd, self._totals[: None if has_totals else 1])

    def _sweep_in_numpy(self, effects: Floats | None, means: Floats | None) -> Floats:
        starts, others, weights = self.rows
        codes = np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))
        w = weights[:, None] if len(weights) else 1.0
        if effects is None:
            assert means is not None
            values = means[codes]
        else:
            # About the heaviest row, whose small residual would otherwise be lost in rounding.
            values = effects[others].sum(axis=1)
            origins = values[starts[codes]]
            shares = w / self.level_weights[codes, None]
            offsets = sum_by_level(codes, len(starts) - 1, (values - origins) * shares)[codes]
            values = (values - origins) - offsets
            if means is not None:
                means[codes] -= origins + offsets
        totals: Floats = np.sum([sum_by_level(own, self.size, values * w) for own in others.T], 0)
        return totals
