"""The normal equations of the other effects, once the largest is eliminated.

With D for the others' indicators, W for the weights, and P for taking means within the levels of
the largest, their matrix is the Schur complement S = DᵀW(I − P)D. It is never formed. Tables here
have one cache line of columns, and the others' levels one after another.
"""

import functools
import operator
from collections.abc import Sequence
from itertools import pairwise, repeat

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.numbering import Codes
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.solvers.absorbing.level_tables import (
    LINE,
    level_weights,
    new_table,
    suits_numpy,
    sum_by_level,
)
from leastwise.solvers.absorbing.sorting import sort_rows


class Schur:
    """The largest effect is the first."""

    def __init__(self, codes: Sequence[Codes], levels: Sequence[int], weights: Floats | None):
        self.offsets: list[int] = np.cumsum([0, *levels[1:]]).tolist()
        self.size, n = self.offsets[-1], len(codes[0])
        self.rows = sort_rows(codes[0], levels[0], codes[1:], self.offsets, weights)
        first, *others = map(level_weights, codes, levels, repeat(weights))
        self.level_weights, self.other_weights = first, np.concatenate(others)
        runs = split_rows(n, 1e-9 * self.rows.others.size, max(n // self.size, 1))
        firsts = np.searchsorted(self.rows.starts, [run.start for run in runs]).tolist()
        self._runs = [slice(*run) for run in pairwise([*firsts, levels[0]])]
        self._totals = [new_table(self.size, LINE) for _ in runs]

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
        if suits_numpy(others.size * LINE // 2, 2e-7 * others.size):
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
