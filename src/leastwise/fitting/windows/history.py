"""What a report keeps of the windows' results. It grows with the groups, and not with the rows."""

from typing import Any, NamedTuple

import numpy as np

from leastwise.design.keys import KeyIndex
from leastwise.fitting.windows.outline import MOST_LINES, Outline, Points, stretch_of
from leastwise.fitting.windows.series import TimedRows
from leastwise.fitting.windows.solving import Rolling
from leastwise.kernels.arrays import Array, Floats

_OUTLINED_TERMS = 13
_POINTS = 24_000  # in all the outlines
_MOST_STRETCHES = 600
_PERIODS = 60


class Errors(NamedTuple):
    rmse: Floats
    mae: Floats
    baseline_rmse: Floats  # of guessing the mean of each group's predicted rows


class GroupTotals:
    """Each group's rows, its latest fit, and the sums that score its predictions."""

    def __init__(self, numbers: int) -> None:
        self.rows, self.scored = np.zeros((2, 0), np.intp)
        self.latest = np.empty((numbers, 0))
        """R², and then the coefficients."""
        self._latest_time, self._origin = np.empty((2, 0))
        self._sums = np.empty((5, 0))

    def grow(self, groups: int) -> None:
        if added := groups - len(self.rows):
            for name, own in [*vars(self).items()]:
                blank = np.nan if name in ("latest", "_latest_time", "_origin") else 0
                setattr(self, name, np.append(own, np.full((*own.shape[:-1], added), blank), -1))

    def add_fits(self, groups: Array, times: Floats, numbers: Floats) -> None:
        np.fmax.at(self._latest_time, groups, times)
        last = np.flatnonzero(times == self._latest_time[groups])
        self.latest[:, groups[last]] = numbers[:, last]

    def add_misses(self, groups: Array, actual: Floats, misses: Floats, weights: Floats) -> None:
        is_new = np.isnan(self._origin[groups])
        self._origin[groups[is_new]] = actual[is_new]  # so that the spread keeps its digits
        gaps = actual - self._origin[groups]
        np.add.at(self.scored, groups, 1)
        summed = [np.ones(len(gaps)), misses**2, np.abs(misses), gaps, gaps**2]
        for sums, values in zip(self._sums, summed, strict=True):
            np.add.at(sums, groups, weights * values)

    @np.errstate(all="ignore")
    def errors(self, overall: bool = False) -> Errors:
        weight, squares, sizes, gaps, squared_gaps = self._sums
        spread = np.where(weight > 0, np.maximum(squared_gaps - gaps**2 / weight, 0), 0)
        sums = np.array([weight, squares, sizes, spread])
        weight, squares, sizes, spread = sums.sum(axis=1) if overall else sums
        return Errors(np.sqrt(squares / weight), sizes / weight, np.sqrt(spread / weight))


class History:
    """The first groups have a line each. Without an order, a row's time is its place in its group,
    counted from 1."""

    def __init__(self, rolling: Rolling, groups: KeyIndex) -> None:
        self.rolling, self.groups = rolling, groups
        self.totals = GroupTotals(1 + len(rolling.terms.names))
        count = 1 + min(len(rolling.terms.names), _OUTLINED_TERMS)
        stretches = _POINTS // (2 * count * (MOST_LINES if groups.names else 1))
        self.outlines = [Outline(min(stretches, _MOST_STRETCHES)) for _ in range(count)]
        """Of R², and then of the first terms."""
        self.fitted = 0
        """The rows whose windows gave a coefficient."""
        self._periods = np.empty((4, 0))

    @np.errstate(all="ignore")
    def add(self, batch: TimedRows, groups: Array, numbers: Floats) -> None:
        """`numbers` are the rows' results."""
        self.totals.grow(len(self.groups) if self.groups.names else 1)
        times = self._places(groups) if batch.times is None else batch.times.astype(float)
        np.add.at(self.totals.rows, groups, 1)
        terms, schema = len(self.rolling.terms.names), self.rolling.terms.schema
        drawn = np.flatnonzero(batch.has_time & (groups < MOST_LINES))
        for j, outline in enumerate(self.outlines if len(drawn) else ()):
            errors = (
                numbers[j + terms, drawn] if j and self.rolling.errors else times[drawn] * np.nan
            )
            outline.add(Points(times[drawn], groups[drawn], numbers[j, drawn], errors))

        fits = np.flatnonzero(~np.isnan(numbers[1 : 1 + terms]).all(axis=0))
        self.fitted += len(fits)
        self.totals.add_fits(groups[fits], times[fits], numbers[: 1 + terms, fits])

        actual, weights = batch.rows.actual(schema), batch.rows.weights(schema)
        weights, misses = np.ones(len(groups)) if weights is None else weights, actual - numbers[-1]
        if len(scored := np.flatnonzero(batch.usable & (weights > 0) & ~np.isnan(misses))):
            self.totals.add_misses(groups[scored], actual[scored], misses[scored], weights[scored])
            self._add_periods(times[scored], misses[scored], weights[scored])

    @property
    def errors_over_time(self) -> tuple[Floats, Floats]:
        """For each of some periods, its predicted rows' mean time and their RMSE."""
        count, time, weight, squares = self._periods
        return time / count, np.sqrt(squares / weight)

    def _places(self, groups: Array) -> Floats:
        order = np.argsort(groups, kind="stable")
        places = np.empty(len(groups))
        places[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order]) + 1
        return np.asarray(places + self.totals.rows[groups])

    def _add_periods(self, times: Floats, misses: Floats, weights: Floats) -> None:
        new = [np.ones(len(weights)), times, weights, weights * misses**2]
        rows = np.hstack([self._periods, new])
        periods = stretch_of(rows[1] / rows[0], _PERIODS)
        sums: Any = np.array([np.bincount(periods, each) for each in rows])
        self._periods = sums[:, sums[0] > 0]
