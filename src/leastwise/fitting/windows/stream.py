"""Windows over rows that come a block at a time."""

import numpy as np

from leastwise.fitting.windows.results import Results
from leastwise.fitting.windows.series import Series, sorted_rows
from leastwise.fitting.windows.solving import Past, Rolling, Windows
from leastwise.kernels.arrays import Indices
from leastwise.moments.stacks.triangles import entry


class WindowStream:
    """A block's rows may be in any order, but none may be before an earlier block's in its group.

    For each group it holds back the rows that later windows can reach, and the fit that the next
    prediction may need. If windows have no start, the rows before those are one summary.
    """

    def __init__(self, rolling: Rolling) -> None:
        self._rolling = rolling
        self._held: list[Series] = []
        self._past: Past | None = None

    @property
    def held_rows(self) -> int:
        """They are fitted again with every block, which should therefore be the larger."""
        return sum(map(len, self._held))

    def add(self, block: list[Series], is_last: bool) -> Results:
        old, series = self.held_rows, Series.concatenate([*self._held, *block])
        n, order = len(series), sorted_rows(series.groups, series.times, series.has_time)
        series = series if order is None else series.take(order)
        results = Results(np.empty(0, np.intp), np.empty((len(self._rolling.titles) - 1, 0)))
        if len(series):
            past = self._past and self._with_room(self._past, series)
            windows = Windows(self._rolling, series, past)
            results = windows.solve()
            if not is_last:
                self._hold(windows, series, past)
        return (results if order is None else results.placed(order, n)).take(slice(old, None))

    def _hold(self, windows: Windows, series: Series, past: Past | None) -> None:
        edges, groups = windows.edges, series.groups
        lasts = np.append(np.flatnonzero(groups[1:] != groups[:-1]), len(series) - 1)
        firsts = np.append(0, lasts[:-1] + 1)
        needed = np.maximum(edges.previous[lasts], firsts)
        if self._rolling.window.size:
            needed = edges.starts[needed]
        else:
            self._past = self._with_room(past, series)
            windows.remember(needed[needed > firsts] - 1, self._past)
        self._held = [series.take(_ranges(needed, lasts + 1))]

    def _with_room(self, past: Past | None, series: Series) -> Past:
        """A copy, with an empty past for each new group."""
        count, times = (
            series.groups[-1] + 1,
            series.groups if series.times is None else series.times,
        )
        triangles = np.zeros((2, entry(series.values.shape[1], 0), count))
        origins = np.zeros((len(self._rolling.terms.moved), count))
        grown = Past(triangles, np.zeros((3, count)), np.zeros(count, times.dtype), origins)
        for new, old in zip(grown, past or (), strict=False):
            new[..., : old.shape[-1]] = old
        return grown


def _ranges(starts: Indices, stops: Indices) -> Indices:
    lengths = stops - starts
    return np.asarray(np.arange(lengths.sum()) + np.repeat(stops - lengths.cumsum(), lengths))
