"""A bounded random sample of the rows, the same however they were read.

Rows go in pairs of neighbours, for the test of serial correlation. The pairs play a knock-out
tournament, each match decided by a hash. A sample is those that are left after some rounds: one
from each stratum of 2^rounds pairs. So it is found without a look at the other rows, and more rows
only ever thin it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastwise.design.rows import Mask, Rows
from leastwise.kernels.arrays import Indices
from leastwise.kernels.hashing import Words, mix
from leastwise.kernels.jit import across, optional_kernel
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.row_ids import uniform
from leastwise.sources.tables.row_names import RowNames

_MOST_ROWS = 100_000
_MOST_CELLS = 1_000_000
_THINNED_ROWS = 32_768  # once some rows must go, more than this add little but time
_SEED = 0x5A3B1E << 32  # apart from any seed of the hold-out that a user would pick


@dataclass(frozen=True)
class Sample:
    """Copies of some rows, in the tables' order."""

    rows: Rows
    ids: Indices
    is_complete: bool = True  # whether no row was left out
    names: RowNames | None = None
    extremes: "Sample | None" = None  # the farthest of all the rows, if a pass has found them

    @property
    def has_extremes(self) -> bool:
        return self.is_complete or self.extremes is not None

    def where(self, keep: Mask) -> "Sample":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, positions: Indices) -> "Sample":
        return Sample(self.rows[positions], self.ids[positions], False, self.names)

    @classmethod
    def concatenate(cls, parts: Sequence["Sample"], names: RowNames | None = None) -> "Sample":
        rows = Rows.concatenate([part.rows for part in parts])
        return cls(rows, np.concatenate([part.ids for part in parts]), False, names)

    def with_extremes(self) -> "Sample":
        """No longer a random sample."""
        if self.extremes is None:
            return self
        added = self.extremes.where(~np.isin(self.extremes.ids, self.ids))
        both = Sample.concatenate([self, added], self.names)
        return both.take(np.argsort(both.ids, kind="stable"))

    def at_most(self, size: int) -> "Sample":
        if len(self.ids) <= size:
            return self
        priority = uniform(self.ids >> 1, _SEED)
        return self.where(priority < np.partition(priority, size)[size])

    def labels(self) -> list[str]:
        assert self.names
        return self.names.labels(self.ids, self.rows.lines)


@dataclass(frozen=True)
class Quota:
    """Every row up to `whole` of them. Of more, about half of `thinned` to all of it."""

    whole: int
    thinned: int

    def rounds(self, rows: int) -> int:
        return 0 if rows <= self.whole else max(((rows - 1) // self.thinned).bit_length(), 1)


@dataclass(frozen=True)
class Candidates:
    """The rows that may yet be sampled, each part with the rounds that it has played."""

    parts: tuple[tuple[Sample, int], ...]
    seen: int
    quota: Quota

    def __add__(self, other: "Candidates") -> "Candidates":
        seen = self.seen + other.seen
        rounds = self.quota.rounds(seen)
        parts = tuple(
            (_survivors(part, rounds), rounds) if played < rounds else (part, played)
            for part, played in self.parts + other.parts
        )
        both = Candidates(parts, seen, self.quota)
        if len(parts) > 64 and all(played == rounds for _, played in parts):
            return replace(both, parts=((both.sample(), rounds),))
        return both

    def sample(self, names: RowNames | None = None) -> Sample:
        joined = Sample.concatenate([part for part, _ in self.parts])
        return Sample(joined.rows, joined.ids, len(joined.ids) == self.seen, names)


class Choice(NamedTuple):
    """The rows of a batch that are to be copied."""

    positions: Indices
    first_id: int
    rounds: int
    seen: int
    quota: Quota


class Sampler:
    """`of` for the `Candidates` of one pass. The more rows it has seen, the fewer it copies."""

    def __init__(self, size: int | None = None) -> None:
        self._size, self._seen = size, 0

    def __call__(self, batch: Batch) -> Candidates:
        return self.of(batch.read, batch.first_id, batch.usable)

    def of(self, rows: Rows, first_id: int, among: Mask | None) -> Candidates:
        """From consecutive rows."""
        choice = self.choose(rows, first_id, among)
        return self.keep(choice, rows[choice.positions])

    def choose(self, rows: Rows, first_id: int, among: Mask | None = None) -> Choice:
        count = len(rows) if among is None else int(np.count_nonzero(among))
        columns = len(rows.numbers) + len(rows.labels)
        whole = self._size or min(_MOST_ROWS, max(500, _MOST_CELLS // columns))
        quota = Quota(whole, self._size or min(2 * whole, _THINNED_ROWS))
        if rounds := quota.rounds(self._seen + count):
            first, last = first_id >> (rounds + 1), (first_id + len(rows)) >> (rounds + 1)
            chosen = np.repeat(2 * _winners(np.arange(first, last + 1), rounds) - first_id, 2)
            chosen[1::2] += 1
            chosen = chosen[slice(*np.searchsorted(chosen, [0, len(rows)]))]
        else:
            chosen = np.arange(len(rows))
        chosen = chosen if among is None else chosen[among[chosen]]
        return Choice(chosen, first_id, rounds, count, quota)

    def keep(self, choice: Choice, copies: Rows) -> Candidates:
        self._seen += choice.seen
        sample = Sample(copies, choice.positions + choice.first_id)
        return Candidates(((sample, choice.rounds),), choice.seen, choice.quota)


def _survivors(part: Sample, rounds: int) -> Sample:
    return part.where(_winners(part.ids >> (rounds + 1), rounds) == part.ids >> 1)


def _winners(strata: Indices, rounds: int) -> Indices:
    """The pair that wins each stratum. This uses up `strata`."""
    _trace_back(strata.view(np.uint64), rounds)
    return strata


@optional_kernel(lambda matches, rounds: rounds * (1e-5 + 5e-9 * len(matches)))
def _trace_back(matches: Words, rounds: int) -> None:
    """From each final to the match that its winner came from, and so on."""
    for played in range(rounds, 0, -1):
        salt = np.uint64(_SEED + (played << 56))
        for j in across(0, len(matches)):
            matches[j] = (matches[j] << np.uint64(1)) + (mix(matches[j] ^ salt) >> np.uint64(63))
