"""How many rows two tables share, from a few thousand counters that give no row away.

Each row adds 1 to the counter that its hash chooses. The covariance of two such sketches estimates
the number of pairs of equal rows, one from each (Alon, Matias and Szegedy 1996, in the form of
Thorup and Zhang 2004). A sketch's own variance shows how often its rows repeat by nature.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from leastwise.kernels.arrays import Indices
from leastwise.kernels.hashing import Words
from leastwise.moments.scan import BUCKETS

COUNTERS = BUCKETS
_DEVIATIONS = 5.5
_SUBSTANTIAL = 0.05  # of the smaller table
_FEWEST_ROWS = 8


@dataclass(frozen=True, eq=False)
class Sketch:
    counters: Indices = field(default_factory=lambda: np.zeros(COUNTERS, np.intp))

    @classmethod
    def of(cls, hashes: Words) -> "Sketch":
        return cls(np.bincount((hashes % np.uint64(COUNTERS)).view(np.intp), None, COUNTERS))

    def __add__(self, other: "Sketch") -> "Sketch":
        return Sketch(self.counters + other.counters)

    def overlap(self, other: "Sketch") -> int:
        """About how many rows both have, or 0 unless that is far more than chance explains."""
        # A row that is repeated many times, such as one of zeros, would drown the others.
        usual = [float(np.median(each.counters)) + 0.5 for each in (self, other)]
        excesses = [1 + 5 * math.sqrt(count) for count in usual]
        ordinary = (self.counters <= usual[0] + excesses[0]) & (
            other.counters <= usual[1] + excesses[1]
        )
        a, b = sorted((self.counters[ordinary], other.counters[ordinary]), key=np.sum)
        if (m := float(a.sum())) < _FEWEST_ROWS:
            return 0
        n, x, y = float(b.sum()), a - a.mean(), b - b.mean()
        # The chance that two rows of one table are equal. The larger table's is the surer.
        rougher, surer = max(x @ x - m, 0) / (m * (m - 1)), max(y @ y - n, 0) / (n * (n - 1))
        by_nature = m * n * max(surer, math.sqrt(surer * rougher))
        variance = (x @ x) * (y @ y) / len(x) + by_nature * max(excesses)
        excess = x @ y - by_nature
        by_chance = _DEVIATIONS * math.sqrt(variance) + _FEWEST_ROWS  # small counts have long tails
        least = max(by_chance, by_nature / 2, _SUBSTANTIAL * m)
        return round(min(excess, m)) if excess > least else 0
