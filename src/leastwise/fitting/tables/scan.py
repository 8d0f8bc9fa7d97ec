"""One pass over one piece of a file: a pure function, whose results add up.

Pieces, plans and tallies can be pickled, so the pieces can be read anywhere.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.diagnostics.scores import Misses
from leastwise.errors import InputError
from leastwise.fitting.tables.equation import Equation
from leastwise.fitting.tables.fingerprint import Fingerprint
from leastwise.fitting.tables.sample import Sample, capacity, priority
from leastwise.fitting.tables.split import Split
from leastwise.fitting.tables.summary import Summary
from leastwise.kernels.arrays import Indices
from leastwise.kernels.pipeline import map_ahead
from leastwise.kernels.threads import blas_threads, thread_count
from leastwise.sources.cells.parser import Parser
from leastwise.sources.files.formats import open_table
from leastwise.sources.files.paths import File
from leastwise.sources.tables.counts import Occurrences, RowCounts, usable_rows
from leastwise.sources.tables.hashing import row_ids
from leastwise.sources.tables.observations import Observations, read_observations
from leastwise.sources.tables.table import ReadOptions, Table

# Each summary has a cost of its own, so several batches are summarised at once.
_BUNDLE_VALUES = 2_000_000
_MOST_BUNDLES = 4  # in work at once, which bounds the memory on any number of cores

Advance = Callable[[int, float], None]
"""Told of each batch's number of rows, and its share of the file."""


@dataclass(frozen=True)
class Piece:
    """A whole file, or some row groups of a Parquet file."""

    source: File
    groups: range | None = None


@dataclass(frozen=True)
class Trial:
    """An equation to score on one group of the split, or on every row."""

    equation: Equation
    group: int | None = None


@dataclass(frozen=True)
class Plan:
    """What a pass does with each row."""

    schema: Schema
    options: ReadOptions
    split: Split = field(default_factory=Split)
    most_terms: int | None = None  # summarise each group, with moments up to this width
    too_wide: str | None = None  # if given, the error for any more terms
    sample: bool = False
    trials: Sequence[Trial] = ()
    fingerprint: Sequence[int] | None = None  # of each file, and of starts of these lengths
    strict: bool = True  # whether an unreadable feature is an error, or skips its row
    threads: int | None = None

    def check_width(self, tally: "Tally") -> None:
        """Stop as soon as the terms are too many, if the plan cannot do without moments."""
        if self.too_wide and self.most_terms:
            parts = tally.summaries.values()
            terms = set().union(*(part.terms for part in parts))
            if len(terms) > self.most_terms or any(part.moments is None for part in parts):
                raise InputError(self.too_wide)


@dataclass(frozen=True)
class Tally:
    """What a pass found. Add tallies in the order of their pieces."""

    counts: RowCounts = field(default_factory=RowCounts)
    summaries: Mapping[int, Summary] = field(default_factory=dict)  # by group of the split
    misses: Mapping[int, Misses] = field(default_factory=dict)  # by position of the trial
    fingerprints: Mapping[int, Fingerprint] = field(default_factory=dict)  # by position of the file
    unanswered: Occurrences = field(default_factory=Occurrences)
    left_out: Occurrences = field(default_factory=Occurrences)
    notes: tuple[str, ...] = ()
    samples: tuple[Sample, ...] = ()  # joined only now and then, since that copies them

    def __add__(self, other: "Tally") -> "Tally":
        total = Tally(
            self.counts + other.counts,
            _add_by_key(self.summaries, other.summaries),
            _add_by_key(self.misses, other.misses),
            _add_by_key(self.fingerprints, other.fingerprints),
            self.unanswered + other.unanswered,
            self.left_out + other.left_out,
            tuple(dict.fromkeys(self.notes + other.notes)),
            self.samples + other.samples,
        )
        if total.samples and sum(len(s.ids) for s in total.samples) > 2 * total._capacity():
            return total.compact()
        return total

    def compact(self) -> "Tally":
        """The same, without the sampled rows that can no longer be chosen."""
        return replace(self, samples=(self.sample(),)) if self.samples else self

    def _capacity(self) -> int:
        rows = self.samples[0].rows
        return capacity(len(rows.numbers) + len(rows.labels))

    def summary(self, groups: Collection[int] | None = None) -> Summary:
        """Of these groups of the split, or of all rows."""
        chosen = tuple(
            group for group in sorted(self.summaries) if groups is None or group in groups
        )
        return sum((self.summaries[group] for group in chosen), Summary())

    def sample(self) -> Sample:
        """The sample, if the plan asked for one and a row was usable."""
        return Sample.join(self.samples, self._capacity())


def scan_piece(piece: Piece, plan: Plan, advance: Advance | None = None) -> Tally:
    """Read the piece once."""
    threads, total = min(thread_count(plan.threads), _MOST_BUNDLES), Tally()

    def work(bundle: list[Observations]) -> tuple[Tally, float]:
        # A row that an earlier sample would have turned away need not be copied for this one.
        threshold = min((sample.threshold for sample in total.samples), default=1.0)
        share = sum(batch.share for batch in bundle)
        return _tally(bundle, piece.source.position, table, plan, threshold), share

    table, batches = open_piece(piece, plan)
    with blas_threads(1):
        for tally, share in map_ahead(work, _bundles(batches, plan.schema), threads, spare=0):
            total += tally
            plan.check_width(total)
            if advance:
                advance(tally.counts.read, share)
    return Tally(notes=tuple(table.notes)) + total


def open_piece(piece: Piece, plan: Plan) -> tuple[Table, Iterator[Observations]]:
    """The piece's table, and its rows."""
    schema = plan.schema
    names = [column.name for column in schema.columns]
    table = open_table(piece.source, plan.options, names)
    parser = Parser(table, schema.columns, plan.options)
    loaders = parser.loaders(piece.groups)
    threads = thread_count(plan.threads)
    return table, read_observations(parser, loaders, schema, threads, strict=plan.strict)


def _bundles(batches: Iterator[Observations], schema: Schema) -> Iterator[list[Observations]]:
    bundle: list[Observations] = []
    for batch in batches:
        bundle.append(batch)
        if sum(len(b.rows) for b in bundle) * max(len(schema.columns), 12) >= _BUNDLE_VALUES:
            yield bundle
            bundle = []
    if bundle:
        yield bundle


def _tally(
    bundle: list[Observations], file: int, table: Table, plan: Plan, threshold: float
) -> Tally:
    schema, total = plan.schema, Tally()
    groups: dict[int, list[tuple[Rows, Indices]]] = {}
    while bundle:
        batch = bundle.pop(0)  # so that its memory is freed once its rows have been copied
        usable, counts = usable_rows(batch.rows, schema, table, batch.unreadable)
        rows, ids = batch.rows.where(usable), row_ids(file, batch.first, len(usable))[usable]
        membership = plan.split.groups(rows, ids)
        for group in np.flatnonzero(np.bincount(membership + 1)).tolist():
            groups.setdefault(group - 1, []).append((rows, np.flatnonzero(membership == group - 1)))
        left_out = Occurrences.of_lines(batch.left_out, table)
        fingerprints = {}
        if plan.fingerprint is not None:
            fingerprints[file] = Fingerprint.of(batch.rows, schema, batch.first, plan.fingerprint)
        samples = _sample(rows, ids, threshold) if plan.sample else ()
        unreadable = Occurrences.of({"a cell is unreadable": batch.unreadable}, batch.rows, table)
        total += Tally(counts, {}, {}, fingerprints, unreadable, left_out, samples=samples)

    for group in sorted(groups):
        rows = Rows.gather(groups.pop(group))
        if plan.most_terms is not None:
            total += Tally(summaries={group: Summary.of(rows, schema, plan.most_terms)})
        for position, trial in enumerate(plan.trials):
            if trial.group in (None, group):
                predicted, reasons = trial.equation.predict(rows)
                actual, weights = rows.as_written(schema.target), rows.weights(schema)
                misses = {
                    position: Misses.of(actual, predicted, weights, trial.equation.target_mean)
                }
                total += Tally(misses=misses, unanswered=Occurrences.of(reasons, rows, table))
    return total


def _sample(rows: Rows, ids: NDArray[np.int64], threshold: float) -> tuple[Sample, ...]:
    chosen = np.flatnonzero(priority(ids) < threshold)
    return (Sample(rows[chosen], ids[chosen], threshold),) if len(chosen) else ()


class _Addable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


T = TypeVar("T", bound=_Addable)


def _add_by_key(first: Mapping[int, T], second: Mapping[int, T]) -> dict[int, T]:
    return {**first, **{k: first[k] + v if k in first else v for k, v in second.items()}}
