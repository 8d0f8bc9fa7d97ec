"""The meat where a row's noise is related to that of the rows just before it (Newey and West 1987).

Bartlett's weights are those that products of moving sums give, so the cost does not grow with the
lags. Rows meet only their neighbours, so of each unit only the first and last few are kept.

As in fixest, a lag is a step among the times that any row has. So one series steps over a missing
period, while a unit of a panel keeps a gap where other units have rows.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from leastwise.design.keys import KeyIndex
from leastwise.errors import InputError
from leastwise.inference.covariance.scores import Observed, Scorer
from leastwise.kernels.arrays import Array, Floats
from leastwise.kernels.in_place import GrowsInPlace
from leastwise.matrices.columns import row_blocks


class TiedTimes(InputError):
    """Two rows of one unit have the same time, so neither comes first."""


class Periods(GrowsInPlace):
    """The distinct times of a panel's rows."""

    def __init__(self) -> None:
        self._parts = [np.empty(0)]

    def add(self, rows: Observed) -> None:
        assert rows.time is not None
        self._take(np.unique(rows.time))

    def __iadd__(self, other: Self) -> Self:
        self._take(other.times())
        return self

    def _take(self, times: Floats) -> None:
        self._parts.append(times)
        if sum(map(len, self._parts)) > 2 * len(self._parts[0]):
            self._parts = [self.times()]

    def times(self) -> Floats:
        return np.unique(np.concatenate(self._parts))


class _Scores(NamedTuple):
    unit: Array
    time: Floats
    resumes: Floats  # where the rows that follow were dropped, the time of the next that was kept
    values: Floats


class LaggedProducts:
    """If it `trims`, each unit's rows must come in unbroken stretches of time, or it proves
    `is_disordered`. If not, it holds every row's score. Without `periods`, a lag is a row."""

    def __init__(
        self, scorer: Scorer, lags: int, units: Sequence[str], periods: Floats | None, trims: bool
    ) -> None:
        self._scorer, self._lags, self._periods, self._trims = scorer, lags, periods, trims
        self._index = KeyIndex(units) if units else None
        self._parts: list[_Scores] = []
        self._dropped = np.zeros(
            (scorer.whitener.shape[1],) * 2
        )  # what trimming took from the meat
        self._seen = self._kept = 0
        self._has_times = self.is_disordered = False

    def add(self, rows: Observed, multipliers: Floats) -> None:
        n, self._has_times = len(rows), rows.time is not None
        if n and not self.is_disordered:
            values = np.vstack([whitened for _, whitened in self._scorer.whitened(rows.X)])
            values *= multipliers[:, None]
            unit = np.zeros(n, np.int32) if self._index is None else self._index.add(rows.keys)
            time = np.arange(n, dtype=float) + self._seen if rows.time is None else rows.time
            if self._periods is not None:
                time = self._periods.searchsorted(time).astype(float)
            self._take(n, _Scores(unit, time, np.full(n, np.nan), values))

    def __iadd__(self, other: Self) -> Self:
        self.is_disordered |= other.is_disordered
        if other._parts and not self.is_disordered:
            places = np.zeros(1, np.int32)
            if self._index is not None and other._index is not None:
                places = self._index.add(other._index.keys())
            self._has_times, self._dropped = other._has_times, self._dropped + other._dropped
            later = 0 if self._has_times else self._seen
            moved = (_Scores(places[u], t + later, r + later, v) for u, t, r, v in other._parts)
            self._take(other._seen, *moved)
        return self

    def meat(self) -> Floats:
        """It means nothing if the rows then prove disordered."""
        return self._dropped + (0 if self.is_disordered else self._sum(self._joined()))

    def _take(self, count: int, *parts: _Scores) -> None:
        self._parts += parts
        self._seen += count
        if self._trims and sum(len(part.time) for part in self._parts) > 2 * self._kept:
            self._trim()

    def _joined(self) -> _Scores:
        scores = _Scores(*map(np.concatenate, zip(*self._parts, strict=True)))
        steps = np.diff(scores.unit)
        if ((steps < 0) | ((steps == 0) & (np.diff(scores.time) < 0))).any():
            order = np.lexsort([scores.time, scores.unit])
            scores = _Scores(*(values[order] for values in scores))
        if ((np.diff(scores.unit) == 0) & (np.diff(scores.time) == 0)).any():
            raise TiedTimes(
                "Several rows of one series have the same time, so neither comes first. "
                "If this is a panel, name its units."
            )
        before_gaps = np.flatnonzero(~np.isnan(scores.resumes))
        self.is_disordered |= (scores.time[before_gaps + 1] != scores.resumes[before_gaps]).any()
        return scores

    def _sum(self, scores: _Scores) -> Floats:
        width = self._lags + 1
        steps = 1 if self._periods is None else np.diff(scores.time, prepend=0).clip(max=width)
        steps = np.where(np.diff(scores.unit, prepend=-1), width, steps)
        return _bartlett(scores.values, steps.cumsum(dtype=np.int64), width)

    def _trim(self) -> None:
        scores, ends = self._joined(), max(self._lags, 1)
        first, last = _spans(scores.unit)
        places = np.arange(len(first))
        keep = np.flatnonzero((places < first + ends) | (places > last - ends))
        kept = _Scores(*(values[keep] for values in scores))
        before_gaps = np.flatnonzero(np.diff(keep) > 1)
        kept.resumes[before_gaps] = kept.time[before_gaps + 1]
        if len(before_gaps):
            self._dropped += self._sum(scores) - self._sum(kept)
        self._parts, self._kept = [kept], len(keep)


def _spans(unit: Array) -> tuple[Array, Array]:
    """For each row, the places of the first and the last of its unit."""
    starts = np.flatnonzero(np.diff(unit, prepend=-1, append=-1))
    sizes = np.diff(starts)
    return starts[:-1].repeat(sizes), starts[1:].repeat(sizes) - 1


def _bartlett(values: Floats, times: Array, width: int) -> Floats:
    """Every window of `width` periods counts once. As it slides over these rising times, its sum
    changes only where a row enters or leaves."""
    n, k = values.shape
    running, meat = np.zeros((n + 1, k)), np.zeros((k, k))
    np.cumsum(values, axis=0, out=running[1:])
    enters = np.append(times, np.iinfo(np.int64).max - width)
    leaves = enters + width
    for run in row_blocks(n, k):
        entered = enters.searchsorted(leaves[run], "right")
        alone = np.flatnonzero(enters[entered - 1] != leaves[run])  # as no other row enters
        for start, stop, since in (
            (
                leaves.searchsorted(times[run], "right"),
                np.arange(run.start, run.stop) + 1,
                times[run],
            ),
            (run.start + alone + 1, entered[alone], leaves[run][alone]),
        ):
            repeats = (np.minimum(leaves[start], enters[stop]) - since) * (start < stop)
            sums = running.take(stop, axis=0) - running.take(start, axis=0)
            sums *= np.sqrt(repeats)[:, None]
            meat += sums.T @ sums
    return meat / width
