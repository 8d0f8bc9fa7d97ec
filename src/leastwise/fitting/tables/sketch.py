"""How many rows two tables share, from a few thousand counters that give no row away.

Each row adds +1 or −1 to one counter, as its hash decides. The product of two such sketches
estimates the number of pairs of equal rows, one from each (Alon, Matias and Szegedy 1996; Cormode
and Garofalakis 2005). A sketch's product with itself shows how often rows repeat by nature.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.sources.tables.hashing import Words

COUNTERS = 8192
_DEVIATIONS = 5.5
_SUBSTANTIAL = 0.05  # of the smaller table
_FEWEST_ROWS = 8


@dataclass(frozen=True, eq=False)
class Sketch:
    rows: int = 0
    counters: Indices = field(default_factory=lambda: np.zeros(COUNTERS, np.intp))

    @classmethod
    def of(cls, hashes: Words) -> "Sketch":
        counts = np.bincount((hashes % np.uint64(2 * COUNTERS)).view(np.intp), None, 2 * COUNTERS)
        return cls(len(hashes), counts[:COUNTERS] - counts[COUNTERS:])

    def __add__(self, other: "Sketch") -> "Sketch":
        return Sketch(self.rows + other.rows, self.counters + other.counters)

    def overlap(self, other: "Sketch") -> int:
        """About how many rows both have, or 0 unless that is far more than chance explains."""
        # A row that is repeated many times, such as one of zeros, would drown the others.
        limits = [max(4, 5 * math.sqrt(each.rows / COUNTERS)) for each in (self, other)]
        ordinary = (np.abs(self.counters) <= limits[0]) & (np.abs(other.counters) <= limits[1])
        a, b = (each.counters[ordinary].astype(float) for each in (self, other))
        m, n = (
            each.rows * ordinary.mean()
            if each.rows > COUNTERS
            else each.rows - np.abs(each.counters[~ordinary]).sum()
            for each in (self, other)
        )
        if min(m, n) < _FEWEST_ROWS:
            return 0
        # The chance that two rows of one table are equal, the larger table's first.
        (_, surer), (_, rougher) = sorted([(m, _repeats(a, m)), (n, _repeats(b, n))], reverse=True)
        by_nature = m * n * max(surer, math.sqrt(surer * rougher))
        variance = (a @ a) * (b @ b) / COUNTERS + by_nature * (1 + max(limits))
        excess = a @ b - by_nature
        least = max(
            _DEVIATIONS * math.sqrt(variance), by_nature / 2, _SUBSTANTIAL * min(m, n), _FEWEST_ROWS
        )
        return round(min(excess, m, n)) if excess > least else 0


def _repeats(counters: Floats, rows: float) -> float:
    return max(float(counters @ counters) - rows, 0) / (rows * (rows - 1))
