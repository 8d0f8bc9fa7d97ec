"""A bounded random sample of the rows, the same however they were read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leastwise.design.rows import Rows
from leastwise.kernels.arrays import Floats, Indices
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.hashing import file_of, uniform

_MOST_ROWS = 100_000
_MOST_CELLS = 1_000_000
_SEED = 0x5A3B1E << 32  # apart from any seed of the hold-out that a user would pick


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
        chosen = [(part, p < threshold) for part, p in zip(parts, priorities, strict=True)]
        rows = Rows.concatenate([part.rows.where(keep) for part, keep in chosen])
        return cls(rows, np.concatenate([part.ids[keep] for part, keep in chosen]), threshold)

    @property
    def row_numbers(self) -> Indices:
        """Line numbers; the second file's line 7 is 2,000,007 (with as many zeros as it takes)."""
        files, lines = file_of(self.ids), np.asarray(self.rows.lines)
        return (files + 1) * 10 ** (len(str(lines.max())) + 1) + lines if files.any() else lines

    @property
    def is_complete(self) -> bool:
        """Whether no row was left out."""
        return self.threshold == 1


@dataclass(frozen=True)
class Candidates:
    """The rows that may yet be sampled. They are joined only now and then, as that copies them."""

    parts: tuple[Sample, ...]
    size: int

    def __add__(self, other: "Candidates") -> "Candidates":
        both = Candidates(self.parts + other.parts, self.size)
        is_crowded = sum(len(part.ids) for part in both.parts) > 2 * self.size
        return Candidates((both.sample(),), self.size) if is_crowded else both

    def sample(self) -> Sample:
        return Sample.join(self.parts, self.size)


class Sampler:
    """`of` for `Candidates`. The more rows it has seen, the fewer of each batch stand a chance."""

    def __init__(self, size: int | None = None) -> None:
        self._size, self._seen = size, 0

    def __call__(self, batch: Batch) -> Candidates:
        return self.of(batch.rows, batch.ids)

    def of(self, rows: Rows, ids: Indices) -> Candidates:
        self._seen += len(rows)
        columns = len(rows.numbers) + len(rows.labels)
        size = self._size or min(_MOST_ROWS, max(500, _MOST_CELLS // columns)) // 2 * 2
        threshold = min(1.0, (size + 12 * size**0.5) / (self._seen or 1))  # eight deviations
        chosen = np.flatnonzero(priority(ids) < threshold)  # a copy: the caller's may change
        return Candidates((Sample(rows[chosen], ids[chosen], threshold),), size)
