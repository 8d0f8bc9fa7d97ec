"""The meat where a row's noise is related to that of the rows just before it (Newey and West 1987).

Bartlett's weights are those that products of moving sums give, so the cost does not grow with the
lags. Rows meet only their neighbours, so of each unit only the first and last few are kept.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from leastwise.design.keys import KeyIndex
from leastwise.errors import InputError
from leastwise.inference.covariance.scores import Observed, Scorer
from leastwise.kernels.arrays import Array, Floats
from leastwise.matrices.columns import row_blocks


class TiedTimes(InputError):
    """Two rows of one unit have the same time, so neither comes first."""


class _Scores(NamedTuple):
    unit: Array
    time: Floats
    resumes: Floats  # where the rows that follow were dropped, the time of the next that was kept
    values: Floats


class LaggedProducts:
    """If it `trims`, each unit's rows must come in unbroken stretches of time, or it proves
    `is_disordered`. If not, it holds every row's score."""

    def __init__(self, scorer: Scorer, lags: int, units: Sequence[str], trims: bool) -> None:
        self._scorer, self._lags, self._trims = scorer, lags, trims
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
        return self._dropped + (0 if self.is_disordered else _bartlett(self._joined(), self._lags))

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

    def _trim(self) -> None:
        scores, ends = self._joined(), max(self._lags, 1)
        first, last = _spans(scores.unit)
        places = np.arange(len(first))
        keep = np.flatnonzero((places < first + ends) | (places > last - ends))
        kept = _Scores(*(values[keep] for values in scores))
        before_gaps = np.flatnonzero(np.diff(keep) > 1)
        kept.resumes[before_gaps] = kept.time[before_gaps + 1]
        if len(before_gaps):
            self._dropped += _bartlett(scores, self._lags) - _bartlett(kept, self._lags)
        self._parts, self._kept = [kept], len(keep)


def _spans(unit: Array) -> tuple[Array, Array]:
    """For each row, the places of the first and the last of its unit."""
    starts = np.flatnonzero(np.diff(unit, prepend=-1, append=-1))
    sizes = np.diff(starts)
    return starts[:-1].repeat(sizes), starts[1:].repeat(sizes) - 1


def _bartlett(scores: _Scores, lags: int) -> Floats:
    """Each window of lags + 1 rows counts once, however little of it lies within its unit."""
    (n, k), (first, last) = scores.values.shape, _spans(scores.unit)
    running, meat = np.zeros((n + 1, k)), np.zeros((k, k))
    np.cumsum(scores.values, axis=0, out=running[1:])
    for run in row_blocks(n, k):
        places = np.arange(run.start, run.stop)
        sums = running[1:][run] - running.take(np.maximum(places - lags, first[run]), axis=0)
        # Windows that run past a unit's end begin at its last rows, or before its first.
        late = places[places + lags > last[run]]
        repeats = np.where(late == first[late], late + lags - last[late], 1)
        ends = (running[last[late] + 1] - running[late]) * np.sqrt(repeats)[:, None]
        meat += sums.T @ sums + ends.T @ ends
    return meat / (lags + 1)
