"""A pass that sums rows into their groups.

The groups may be as many as a batch's rows, so a summary of each batch would cost more than the
rows do. Instead each thread adds to running sums, which are joined once, at the end.
"""

import operator
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.encoder import Encoder
from leastwise.design.keys import KeyIndex
from leastwise.design.rows import Rows
from leastwise.design.terms import Term
from leastwise.fitting.groups.summaries import GroupSummaries, Part, Tallied, joined, require_room
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.threads import in_parallel, single_threaded, thread_count
from leastwise.matrices.columns import FLOAT64_RESOLUTION, WHOLE, Columns
from leastwise.moments.noise import measure_resolution
from leastwise.moments.stacks.keyed_sums import KeyedSums
from leastwise.sources.source import Together
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.tables import Advance, Piece, Reader, TableSource

Keys = Mapping[str, pl.Series]
Tallies = Callable[[Rows], Iterator[tuple[Term, Floats]]]
"""What else to sum by group."""

_RUN_ROWS = 900_000
_FEWEST_ROWS = 50_000  # that are worth a thread
_MOST_THREADS = 4  # each may hold sums for every group
_BAND_BITS = 32


class _Running:
    """Sums of some terms and the target. One thread at a time may add to them."""

    def __init__(self, by: Sequence[str], terms: Sequence[Term]) -> None:
        self.index, self.terms, self._sums = KeyIndex(by), terms, KeyedSums(len(terms) + 1)
        self._tallies: dict[Term, Floats] = {}
        self._resolution = np.full(len(terms) + 1, WHOLE)
        self._computed = [term for term in terms if not term.alone]
        numbers = (name for term in terms for name, _ in term.powers)
        self._encoder = Encoder(self._computed, dict.fromkeys(numbers, 0.0))

    def add(self, rows: Rows, target: str, weight: str | None, tallies: Tallies) -> None:
        all_codes, start = self.index.add(rows.keys), 0
        require_room(groups := len(self.index), len(self.terms))
        for run in self._encoder.chunks(rows):
            codes = all_codes[start : (start := start + len(run))]
            computed = iter(self._encoder.matrix(run).T if self._computed else ())
            columns = [run.numbers[t.alone] if t.alone else next(computed) for t in self.terms]
            columns.append(run.numbers[target])
            self._sums.add(codes, groups, columns, run.numbers[weight] if weight else None)
            self._measure(columns)
            for term, values in tallies(run):
                np.add.at(self._tally(term), codes, values)

    def _measure(self, columns: Sequence[Floats]) -> None:
        """Whole numbers carry no rounding, which matters if they are vast. A few tell if so."""
        for j in np.flatnonzero(self._resolution < FLOAT64_RESOLUTION).tolist():
            values = columns[j]
            size = np.fmax.reduce(np.abs(values[:: len(values) // 64 + 1]), initial=0.0)
            found = measure_resolution(Columns([values]), np.array([size]))[0]
            self._resolution[j] = max(self._resolution[j], found)

    def _tally(self, term: Term) -> Floats:
        """With room for every group, and a last sum that stays zero."""
        sums = self._tallies.get(term, np.zeros(0))
        if len(sums) <= len(self.index):
            sums = self._tallies[term] = np.append(sums, np.zeros(len(self.index) + 1))
        return sums

    def take(self, codes: Indices) -> Tallied:
        tallies = {
            term: np.where(codes < 0, 0.0, sums.take(codes, mode="clip"))
            for term, sums in self._tallies.items()
        }
        return Tallied(self.terms, *self._sums.take(codes, self._resolution), tallies)


class Collector:
    """Any thread may add rows."""

    def __init__(self, by: Sequence[str]) -> None:
        self._by, self._terms, self._lock = by, list[Term](), threading.Lock()
        self._idle: dict[int, list[_Running]] = {}
        self._retired: list[Part] = []  # the sums from before the last new term

    def add(
        self, rows: Rows, terms: Sequence[Term], target: str, weight: str | None,
        tallies: Tallies = lambda _: iter(()),
    ) -> None:  # fmt: skip
        """`target` and `weight` name numbers of the rows. The weights are above zero."""
        with self._lock:
            self._terms = [*dict.fromkeys([*self._terms, *terms])]
        for band, alike in _by_weight(rows, weight):
            with self._running(band) as running:
                running.add(alike, target, weight, tallies)

    def mention(self, keys: Keys) -> None:
        """List these rows' groups, even if they get no rows."""
        with self._running(0) as running:
            running.index.add(keys)

    @contextmanager
    def _running(self, band: int) -> Iterator[_Running]:
        with self._lock:
            idle = self._idle.setdefault(band, [])
            if outdated := [each for each in idle if each.terms != self._terms]:
                self._retired = [joined([*self._retired, *outdated])]
                idle[:] = [each for each in idle if each not in outdated]
            running = idle.pop() if idle else _Running(self._by, self._terms)
        yield running
        with self._lock:
            idle.append(running)

    def total(self) -> GroupSummaries:
        parts = [*self._retired, *(each for idle in self._idle.values() for each in idle)]
        return joined(parts or [_Running(self._by, [])])


def _by_weight(rows: Rows, weight: str | None) -> Iterator[tuple[int, Rows]]:
    """Sums are taken about a group's first row. That loses digits if it is far from the others
    and has a vanishing share of the weight, so weights of very different sizes are kept apart."""
    if not len(rows):
        return
    weights = rows.numbers[weight] if weight else np.ones(1)

    def bands(values: Any) -> Any:
        return (np.frexp(values)[1] + _BAND_BITS // 2) // _BAND_BITS

    lightest, heaviest = int(bands(weights.min())), int(bands(weights.max()))
    if lightest == heaviest:
        yield lightest, rows
        return
    each = bands(weights)
    for band in range(lightest, heaviest + 1):
        if (is_alike := each == band).any():
            yield band, rows.where(is_alike)


Feed = Callable[[Collector, Batch], Together]
"""Adds a batch's rows to the collector, and returns any other accumulators."""


def collect(source: TableSource, by: Sequence[str], feed: Feed) -> tuple[GroupSummaries, Together]:
    if source.tables.is_distributed:
        job = partial(_of_piece, source.reader, by, feed)
        summaries, others = source.tables.add_up(source.label, job)
        return summaries, others
    collector = Collector(by)
    others = source.reduce(partial(_in_runs, feed, collector))
    return collector.total(), others


def _of_piece(
    reader: Reader, by: Sequence[str], feed: Feed, piece: Piece, advance: Advance
) -> Together:
    collector = Collector(by)
    others = reader.reduce(partial(_in_runs, feed, collector), piece, advance)
    return Together([collector.total(), others])


def _in_runs(feed: Feed, collector: Collector, batch: Batch) -> Together:
    """A frame comes as one batch, which is shared among the threads."""
    rows = len(batch.observed.rows)
    threads = max(min(thread_count(_MOST_THREADS), rows // _FEWEST_ROWS), 1)
    count = threads * (rows // threads // _RUN_ROWS + 1)
    runs = dict(enumerate(batch.cut(max(rows // count, 1))))

    def work(places: Indices) -> list[Together]:
        with single_threaded():
            # Each run is let go, with what was worked out from it.
            return [feed(collector, runs.pop(k)) for k in places.tolist()]

    shares = in_parallel(work, np.array_split(np.arange(len(runs)), threads))
    total: Together = reduce(operator.add, chain(*shares))
    return total
