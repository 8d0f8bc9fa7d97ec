"""The meat where a row's noise is related to that of the rows just before it (Newey and West 1987).

Bartlett's weights are those that products of moving sums give, so the cost does not grow with the
lags. Rows meet only their neighbours, so of each unit only the first and last few are kept.

As in fixest, a lag is a step among the times that any row has. So one series steps over a missing
period, while a unit of a panel keeps a gap where other units have rows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from leastwise.errors import InputError
from leastwise.inference.covariance.scores import Observed, Scorer
from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.in_place import GrowsInPlace
from leastwise.kernels.jit import can_skip_numba, kernel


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

    def at(self, rows: Indices) -> "_Scores":
        return _Scores(*(each.take(rows, axis=0) for each in self))

    def is_in_order(self) -> bool:
        """By unit and then by time, with no ties."""
        unit, time = self.unit, self.time
        return bool(
            np.where(unit[1:] == unit[:-1], time[1:] > time[:-1], unit[1:] > unit[:-1]).all()
        )


class LaggedProducts:
    """If it `trims`, each unit's rows must come in unbroken stretches of time, or it proves
    `is_disordered`. If not, it holds every row's score. Without `periods`, a lag is a row."""

    def __init__(
        self, scorer: Scorer, lags: int, units: Sequence[str], periods: Floats | None, trims: bool
    ) -> None:
        self._scorer, self._lags, self._periods, self._trims = scorer, lags, periods, trims
        self._index = None
        if units:  # one series needs no Polars
            from leastwise.design.keys import KeyIndex

            self._index = KeyIndex(units)
        self._parts: list[_Scores] = []
        size = scorer.whitener.shape[1]
        self._dropped = np.zeros((size, size))  # what trimming took from the meat
        self._seen = self._kept = 0
        self._has_times = self.is_disordered = False

    def add(self, rows: Observed, multipliers: Floats) -> None:
        n, self._has_times = len(rows), rows.time is not None
        if n and not self.is_disordered:
            values = np.empty((n, len(self._dropped)))
            for run, whitened in self._scorer.whitened(rows.X):
                np.multiply(whitened, multipliers[run, None], out=values[run])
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
        held = sum(len(part.time) for part in self._parts)
        if self._trims and self._parts[1:] and held > 2 * self._kept:
            self._trim()

    def _joined(self) -> _Scores:
        scores, *others = self._parts
        if others:
            scores = _Scores(*map(np.concatenate, zip(*self._parts, strict=True)))
        if not scores.is_in_order():
            scores = scores.at(np.lexsort([scores.time, scores.unit]))
            if not scores.is_in_order():
                raise TiedTimes(
                    "Several rows of one series have the same time, so neither comes first. "
                    "If this is a panel, name its units."
                )
        if len(before_gaps := np.flatnonzero(~np.isnan(scores.resumes))):
            self.is_disordered |= (
                scores.time[before_gaps + 1] != scores.resumes[before_gaps]
            ).any()
        return scores

    def _sum(self, scores: _Scores) -> Floats:
        """The units are laid end to end in time, too far apart to meet."""
        width, (unit, time, _, values) = self._lags + 1, scores
        steps = np.ones(len(time), np.int64)
        if self._periods is not None:
            steps[1:] = np.minimum(time[1:] - time[:-1], width)
        steps[1:][unit[1:] != unit[:-1]] = width
        return _bartlett(values, steps.cumsum(), width)

    def _trim(self) -> None:
        scores, ends = self._joined(), max(self._lags, 1)
        is_kept = np.ones(len(scores.unit), bool)
        is_kept[ends:-ends] = scores.unit[2 * ends :] != scores.unit[: -2 * ends]
        kept = scores.at(keep := np.flatnonzero(is_kept))
        before_gaps = np.flatnonzero(np.diff(keep) > 1)
        kept.resumes[before_gaps] = kept.time[before_gaps + 1]
        if len(before_gaps):
            self._dropped += self._sum(scores) - self._sum(kept)
        self._parts, self._kept = [kept], len(keep)


def _bartlett(values: Floats, times: Indices, width: int) -> Floats:
    """Every window of `width` periods counts once. As it slides over these rising times, its sum
    changes only where a row enters or leaves."""
    n, k = values.shape
    if can_skip_numba(values.size * 2e-8, __name__):
        running = np.concatenate([np.zeros((1, k)), values.cumsum(axis=0)])
        changes = np.union1d(times, times + width)
        entered, left = (times.searchsorted(changes[:-1] - lag, "right") for lag in (0, width))
        sums = (running[entered] - running[left]) * np.sqrt(np.diff(changes))[:, None]
    else:
        sums = np.empty((2 * n, k))
        sums = sums[: _window_sums(values, times, width, sums)]
    return np.asarray(sums.T @ sums / width)


@kernel
def _window_sums(values: Floats, times: Indices, width: int, out: Floats) -> int:
    """Each sum that the window takes, times the root of how long it lasts. Returns how many."""
    n, k = values.shape
    window, entered, left, count, now = np.zeros(k), 0, 0, 0, 0
    while left < n:
        change = min(times[left] + width, times[entered]) if entered < n else times[left] + width
        if left < entered:
            root = math.sqrt(change - now)
            for j in range(k):
                out[count, j] = window[j] * root
            count += 1
        if times[left] + width == change:
            for j in range(k):  # an empty window keeps no rounding error
                window[j] = window[j] - values[left, j] if left + 1 < entered else 0.0
            left += 1
        if entered < n and times[entered] == change:
            for j in range(k):
                window[j] += values[entered, j]
            entered += 1
        now = change
    return count
