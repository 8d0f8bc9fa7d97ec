"""What was found for each row."""

from dataclasses import dataclass

import numpy as np

from leastwise.fitting.windows.series import take_rows
from leastwise.kernels.arrays import Array, Floats, Indices


@dataclass
class Results:
    """Every array has the rows along its last axis. NaN is a gap."""

    counts: Indices
    numbers: Floats
    """R², the coefficients, any errors and the residual deviation, and the prediction."""

    @property
    def columns(self) -> list[Array]:
        """In the order of `Rolling.titles`."""
        return [self.counts, *self.numbers]

    def __add__(self, later: "Results") -> "Results":
        return Results(
            np.append(self.counts, later.counts), np.hstack([self.numbers, later.numbers])
        )

    def take(self, rows: slice) -> "Results":
        return Results(self.counts[rows], self.numbers[:, rows])

    def placed(self, rows: Indices, among: int) -> "Results":
        """As these rows of so many. The others have no fit."""
        sources = np.zeros(among, np.intp)
        is_absent = np.ones(among, bool)
        sources[rows], is_absent[rows] = np.arange(len(rows)), False
        if not len(rows):
            return Results(sources, np.full((len(self.numbers), among), np.nan))
        results = Results(take_rows(self.counts, sources), take_rows(self.numbers, sources))
        if len(rows) < among:
            results.counts[is_absent], results.numbers[:, is_absent] = 0, np.nan
        return results
