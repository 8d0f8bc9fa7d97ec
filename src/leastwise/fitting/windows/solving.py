"""Summarise and solve the window of every row in a sorted series, a few thousand at a time."""

import functools
import math
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from leastwise.design.names import unique_names_favouring
from leastwise.fitting.windows.clock import Clock
from leastwise.fitting.windows.edges import find_edges, segment_origins, sums_of_decays
from leastwise.fitting.windows.results import Results
from leastwise.fitting.windows.series import Series
from leastwise.fitting.windows.terms import WindowTerms
from leastwise.fitting.windows.window import Span, Window
from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.caching import cached_property
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.lanes import SIDE_BY_SIDE
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.matrices.checks import UNDERFLOW
from leastwise.moments.fading import FADED, has_faded
from leastwise.moments.stacks.running import RunningSummaries, prepend
from leastwise.moments.stacks.stack import MomentStack
from leastwise.moments.stacks.triangles import entries, entry

_RUN_ENTRIES = 130_000  # of the summaries that are solved together
_FEWEST_TILES = 8


@dataclass(frozen=True)
class Rolling:
    """All that is asked for."""

    terms: WindowTerms
    window: Window
    clock: Clock | None
    errors: bool

    @property
    def titles(self) -> list[str]:
        """Of the results. A term keeps its name, even if that is r2."""
        names = self.terms.names
        errors = [*(f"{name}_stderr" for name in names), "residual_sd"] * self.errors
        titles = ["rows", "r2", *names, *errors, "prediction"]
        return unique_names_favouring(titles, range(2, 2 + len(names)))

    def decay(self, ages: Array | int) -> Floats:
        """What is left of a weight after so many rows, or ticks if the half-life is a span."""
        half_life = self.window.half_life or math.inf
        if isinstance(half_life, Span):
            assert self.clock
            half_life = float(self.clock.ticks(half_life))
        return np.asarray(np.exp2(np.divide(ages, -half_life)))


class Past(NamedTuple):
    """For each group, the rows before those at hand, if its window expands or fades."""

    triangles: Floats
    tallies: Floats
    """(3, groups): how many have a weight, and their `sums_of_decays`."""
    times: Array
    """Of the last."""
    origins: Floats


class Windows:
    """Those of at least one row, sorted by group and time, which may follow a `past`."""

    def __init__(self, rolling: Rolling, series: Series, past: Past | None = None) -> None:
        self._rolling, self._series, self._past = rolling, series, past
        n, size, weights = len(series), rolling.window.size, series.values[0, 0]
        self._times = times = np.arange(n) if series.times is None else series.times
        span = math.inf if times.dtype.kind == "f" else np.iinfo(np.int64).max
        if isinstance(size, Span) and rolling.clock:
            span = rolling.clock.limit(size, times)
        most_rows = size if isinstance(size, int) else n
        self.edges = edges = find_edges(series.groups, times, weights, most_rows, span, bool(size))

        self._origins, next_origins = self._find_origins()  # before `keep` changes the edges
        keep, columns = edges.continues[:-1], series.values.shape[1]
        self._decays = None
        if isinstance(rolling.window.half_life, Span):
            keep *= rolling.decay(np.maximum(np.diff(times, prepend=times[0]), 0))
        elif rolling.window.half_life:
            keep *= rolling.decay(1)
        if rolling.window.half_life and rolling.errors:
            self._decays = sums_of_decays(keep, weights)
        values = rolling.terms.measured(series.values, self._origins)
        self._forward = RunningSummaries(values, columns, keep)
        self._backward = None
        if edges.reaches_back.any():
            values = rolling.terms.measured(series.values, next_origins)
            self._backward = RunningSummaries(values, columns, edges.continues[1:], True)

    def _find_origins(self) -> tuple[Floats, Floats]:
        """(numbers, rows): those of each row's window, and of the windows of the next segment."""
        series, moved = self._series, [*self._rolling.terms.moved.values()]
        if not len(numbers := series.values[0, moved]):
            return numbers, numbers
        firsts, is_bounded = np.flatnonzero(self.edges.continues == 0), self._rolling.window.size
        origins = segment_origins(firsts, numbers, series.values[0, 0], bool(is_bounded))
        segments = np.arange(len(firsts) - 1).repeat(np.diff(firsts))
        own = origins[:, segments]
        if past := self._past:
            own = np.where(past.tallies[0, series.groups], past.origins[:, series.groups], own)
        return own, origins.take(segments + 1, axis=1, mode="clip")

    def _tiles_in_runs(self, tiles: Indices) -> list[Indices]:
        size = self._forward.tile_size * entry(self._series.values.shape[1], 0)
        step = max(_RUN_ENTRIES // size, _FEWEST_TILES)
        step -= step % SIDE_BY_SIDE if step > SIDE_BY_SIDE else 0
        return [tiles[start : start + step] for start in range(0, len(tiles), step)]

    def _summaries(self, tiles: Indices) -> tuple[Indices, Floats, Floats]:
        """The rows of these tiles, in the order of `of_tiles`; their triangles; and tallies."""
        size, edges = self._forward.tile_size, self.edges
        rows = np.minimum(np.arange(size)[:, None] + tiles * size, len(self._series) - 1).ravel()
        triangles = self._forward.of_tiles(tiles)
        tallies = edges.counts[None].take(rows, axis=1)
        if self._decays is not None:
            tallies = np.vstack([tallies, self._decays.take(rows, axis=1)])
        if self._backward:
            tile, step = np.divmod(len(self._series) - 1 - edges.starts[rows], size)
            needed = np.arange(tile[-1], tile[0] + 1)
            if len(needed) > 2 * len(tiles):  # the start has leapt
                needed, tile = np.unique(tile, return_inverse=True)
            else:
                tile -= needed[0]
            ends, at = self._backward.of_tiles(needed), step * len(needed) + tile
            prepend(ends, at, edges.reaches_back[rows] * 1.0, triangles)
        if past := self._past:
            groups = self._series.groups[rows].astype(np.intp)
            ages = rows - edges.starts[rows] + 1
            if isinstance(self._rolling.window.half_life, Span):
                ages = np.maximum(self._times[rows] - past.times[groups], 0)
            keep = self._rolling.decay(ages)
            prepend(past.triangles, groups, keep, triangles)
            powers = np.arange(len(tallies))[:, None]
            tallies = tallies + past.tallies[: len(tallies), groups] * keep**powers
        return rows, triangles, tallies

    def remember(self, rows: Indices, past: Past) -> None:
        """Make each of these rising rows the last of its group's `past`."""
        size = self._forward.tile_size
        for tiles in self._tiles_in_runs(np.unique(rows // size)):
            _, triangles, tallies = self._summaries(tiles)
            own = rows[slice(*rows.searchsorted([tiles[0] * size, (tiles[-1] + 1) * size]))]
            at = own % size * len(tiles) + tiles.searchsorted(own // size)
            groups = self._series.groups[own]
            past.triangles[:, :, groups], past.times[groups] = triangles[:, :, at], self._times[own]
            past.tallies[: len(tallies), groups] = tallies[:, at]
            past.origins[:, groups] = self._origins[:, own]

    def solve(self) -> Results:
        n, size = len(self._series), self._forward.tile_size
        room, width = self._forward.tiles * size, len(self._rolling.titles) - 1
        results = Results(self.edges.counts, np.empty((width, room)))
        if self._past:
            results.counts = results.counts + self._past.tallies[0, self._series.groups].astype(int)
        runs = self._tiles_in_runs(np.arange(self._forward.tiles))
        places, waiting = functools.cache(self._forward.places), iter(runs)

        def work(_: slice) -> None:
            for tiles in waiting:  # whichever thread is free takes the next
                self._solve_tiles(tiles, places(len(tiles)), results.numbers)

        in_parallel(work, split_rows(len(runs), 5e-4 * len(runs)))
        results.numbers = results.numbers[:, :n]
        predictions = results.numbers[-1]
        predictions[~(self.edges.has_past & self._series.has_terms)] = np.nan
        if self._rolling.terms.schema.target.is_log:
            with np.errstate(over="ignore"):
                np.exp(predictions, out=predictions)
        return results

    @np.errstate(all="ignore")
    def _solve_tiles(self, tiles: Indices, places: Indices, out: Floats) -> None:
        """Fit the rows of these consecutive tiles, and predict the rows that follow them."""
        rolling, size = self._rolling, self._forward.tile_size
        terms, start, stop = rolling.terms, tiles[0] * size, (tiles[-1] + 1) * size
        rows, triangles, tallies = self._summaries(tiles)
        counts = (tallies[0] * (tallies[0] >= rolling.window.min_rows)).astype(np.intp, copy=False)
        stack = MomentStack(DoubleDouble(triangles), counts, terms.resolution)
        self._clear_underflow(stack, rows)
        solution = terms.solve(stack, self._origins[:, rows])

        values, errors = solution.estimates(rolling.errors)
        found = [solution.r2[None], values]
        if errors is not None:
            deviation = solution.residual_sd
            if self._decays is not None:  # by the effective number of rows, as in `FadingFit`
                effective, df = tallies[1] ** 2 / tallies[2], solution.df_residual
                left = effective - (counts - df)
                widening = np.sqrt(df / np.where(left > 0, left, np.nan))
                errors *= widening
                deviation = deviation * widening * np.sqrt(effective / tallies[1])
            found += [errors, deviation[None]]
        in_turn = out[:, start:stop].reshape(-1, len(tiles), size).swapaxes(1, 2)
        for first, columns in zip(accumulate(map(len, found), initial=0), found, strict=False):
            in_turn[first : first + len(columns)] = columns.reshape(-1, size, len(tiles))

        following = slice(*self.edges.previous.searchsorted([start, stop]))
        previous = self.edges.previous[following]
        values = terms.measured(self._series.values[:, :, following], self._origins[:, previous])
        X, *remainders = values[:, 1 : 1 + len(solution.basis)]
        out[-1, following] = solution.predict(X, places[previous - start], *remainders)

    @cached_property
    def _magnitudes(self) -> Floats:
        """(columns, rows): the largest value in each row's group."""
        firsts = np.flatnonzero(np.diff(self._series.groups, prepend=-1))
        largest = np.fmax.reduceat(np.abs(self._series.values[0, 1:]), firsts, axis=1)
        return np.asarray(largest.repeat(np.diff(firsts, append=len(self._series)), axis=1))

    def _clear_underflow(self, stack: MomentStack, rows: Indices) -> None:
        """As `clear_faded`, and also where a summary would refuse the sums as too small."""
        parts, places = stack.triangles.parts, entries(stack.n_features + 2)
        diagonal = parts[0, places.diagonal()]
        stack.count[diagonal[0] < UNDERFLOW] = 0
        if not len(small := np.flatnonzero((diagonal.min(axis=0) < FADED) & (stack.count > 0))):
            return
        (weight, *spreads), fades = diagonal[:, small], bool(self._rolling.window.half_life)

        def is_lost(squares: Floats, column: int) -> Array:
            magnitude = self._magnitudes[column, rows[small]] if fades else 0.0
            return np.asarray((squares < UNDERFLOW) | has_faded(squares, weight, magnitude))

        for column, (row, squares) in enumerate(zip(places[1:], spreads, strict=True)):
            lost, mean = is_lost(squares, column), parts[:, row[0]]
            parts[:, row[1:, None], small[lost & (squares != 0)]] = 0.0
            mean[:, small[lost & is_lost(weight * mean[0, small] ** 2, column)]] = 0.0
