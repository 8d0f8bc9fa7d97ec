"""A bounded random sample of the rows, the same however they were read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leastwise.design.rows import Rows
from leastwise.kernels.arrays import Floats
from leastwise.sources.tables.hashing import uniform

_MOST_ROWS = 100_000
_MOST_CELLS = 1_000_000
_SEED = 0x5A3B1E << 32  # apart from any seed of the hold-out that a user would pick


def capacity(columns: int) -> int:
    """How many rows of this width a sample holds."""
    return min(_MOST_ROWS, max(500, _MOST_CELLS // columns)) // 2 * 2


def priority(ids: NDArray[np.int64]) -> Floats:
    """The lowest are sampled. Neighbours go in pairs, for the test of serial correlation."""
    return uniform(ids >> 1, _SEED)


@dataclass(frozen=True)
class Sample:
    """Every row whose :func:`priority` is below ``threshold``."""

    rows: Rows
    ids: NDArray[np.int64]
    threshold: float = 1.0

    @classmethod
    def join(cls, parts: Sequence["Sample"], size: int) -> "Sample":
        """At most ``size`` of the parts' rows, in the files' order."""
        threshold = min(part.threshold for part in parts)
        priorities = [priority(part.ids) for part in parts]
        if sum(map(len, priorities)) > size:
            threshold = min(threshold, float(np.partition(np.concatenate(priorities), size)[size]))
        chosen = [
            (part, np.flatnonzero(p < threshold)) for part, p in zip(parts, priorities, strict=True)
        ]
        ids = np.concatenate([part.ids[positions] for part, positions in chosen])
        return cls(
            Rows.gather([(part.rows, positions) for part, positions in chosen]), ids, threshold
        )

    @property
    def is_complete(self) -> bool:
        """Whether no row was left out."""
        return self.threshold == 1
