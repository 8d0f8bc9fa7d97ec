"""All that a fit takes from a batch, in as few reads of its rows as they allow.

Kernels scan the rows without assuming anything, and plain numbers are summed in the same read. Only
what the scan shows to be needed is then done: sorting out rows, filling gaps, summing levels.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from leastwise.design.census import Census, Spread
from leastwise.design.encoder import SECONDS_A_PRODUCT, Encoder
from leastwise.design.limits import LARGEST
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.design.terms import Term, summary_terms
from leastwise.fitting.tables.reading.sample import Sampler
from leastwise.fitting.tables.reading.split import Split
from leastwise.fitting.tables.reading.term_moments import TermMoments, Width
from leastwise.fitting.tables.repeats.fingerprint import (
    Fingerprint,
    fingerprints_of,
    hashed_columns,
)
from leastwise.fitting.tables.repeats.sketch import Sketch
from leastwise.kernels.arrays import Indices
from leastwise.kernels.jit import can_skip_numba
from leastwise.moments.moments import Moments
from leastwise.moments.scan import SKIPPED, Grouping, Scan, Scanned
from leastwise.sources.source import ByKey, Together, together
from leastwise.sources.tables.batches import Batch, Reading
from leastwise.sources.tables.counts import Occurrences, RowCounts

if TYPE_CHECKING:
    from leastwise.moments.grouped import GroupSums

_KERNELS = "leastwise.moments.scanning"
_WORTH_SCANNING = 30_000  # rows
_SECONDS_A_VALUE = 1e-8  # for the plain form's census and hashes. Its sums charge for themselves.


@dataclass(frozen=True)
class Survey:
    """`of` for a strict pass: the `Reading`, each group's `TermMoments`, the `Candidates` and each
    table's `Fingerprint`."""

    schema: Schema
    width: Width
    split: Split
    sampler: Sampler = field(default_factory=Sampler)

    def __call__(self, batch: Batch) -> Together:
        cells = [part.rows for part in batch.parts]
        rows = sum(map(len, cells))
        levels = max(sum(len(each.spellings) for each in part.labels.values()) for part in cells)
        seconds = _SECONDS_A_VALUE * rows * len(self.schema.variables)
        seconds += SECONDS_A_PRODUCT * rows * levels**2  # the kernels make no indicators
        if not rows or can_skip_numba(seconds, _KERNELS):
            return self.plainly(batch)
        return self.by_kernels(batch)

    def plainly(self, batch: Batch) -> Together:
        parts = self.split.each(partial(TermMoments.of, self.schema, self.width), batch)
        of = together(Reading.of, self.sampler, partial(fingerprints_of, self.schema, ()))
        reading, candidates, prints = reduce(operator.add, map(of, batch.unjoined))
        return Together([reading, parts, candidates, prints])

    def by_kernels(self, batch: Batch) -> Together:
        from leastwise.moments.grouped import scan_and_sum

        schema, rows = self.schema, batch.read
        names, groups = self.split.places(batch)
        weights = None if (w := rows.weights(schema)) is None else np.require(w, None, ["C", "A"])
        choice = self.sampler.choose(rows, batch.first_id)
        grouping = Grouping(groups, len(names), weights)
        scan = _RowScan(rows, schema, choice.positions)
        summed = self._plain_variables()
        quick = scan_and_sum(scan, grouping, summed)
        censuses = scan.censuses()
        every_row = whole = sum(censuses.values(), Census())

        usable, reading = None, batch.reading_with(RowCounts(len(rows), len(rows)), Occurrences())
        doubtful = _doubtful(schema, whole)
        if doubtful or any(rows.keys[name].null_count() for name in schema.required_keys):
            usable, reading = batch.sorted_out(doubtful)
        if usable is None or not reading.counts.skipped:
            candidates = self.sampler.keep(choice, scan.wanted_rows())
        else:
            candidates = self.sampler.of(rows, batch.first_id, usable)
            kept = np.where(usable, np.uint8(0) if groups is None else groups, np.uint8(SKIPPED))
            quick = scan_and_sum(scan, grouping := grouping._replace(groups=kept), summed)
            whole = sum((censuses := scan.censuses()).values(), Census())

        parts: dict[int, TermMoments] = {}
        if whole.rows:
            terms, moments = self._summarize(rows, grouping, whole, every_row, quick)
        for group, census in censuses.items():
            if terms is None:
                parts[names[group]] = TermMoments(census)
            elif group in moments:
                parts[names[group]] = TermMoments(census, terms, moments[group], self.width)
            else:
                own = rows if grouping.groups is None else rows.where(grouping.groups == group)
                parts[names[group]] = TermMoments.of(schema, self.width, own)
        prints = ByKey({batch.position: scan.fingerprint()})
        return Together([reading, ByKey(parts), candidates, prints])

    def _plain_variables(self) -> list[int]:
        """The place among the variables of each term and the target, if the terms are numbers as
        they stand, so long as those have no gaps."""
        schema = self.schema
        if any(variable.is_category for variable in schema.features) or not all(
            len(powers) == 1 and powers[0][1] == 1 for powers, _ in schema.all_blocks
        ):
            return []
        places = {variable.name: j for j, variable in enumerate(schema.variables)}
        return [*dict.fromkeys(places[block.powers[0][0]] for block in schema.all_blocks), 0]

    def _summarize(
        self,
        rows: Rows,
        grouping: Grouping,
        census: Census,
        every_row: Census,
        quick: "GroupSums",
    ) -> tuple[Sequence[Term] | None, dict[int, Moments]]:
        """`census` counts the rows that are not skipped."""
        from leastwise.moments.grouped import summarize_groups

        if not self.width.allows(terms := summary_terms(self.schema, census)):
            return None, {}
        # Skipped rows take a value from the others, so as not to sway how those are summed.
        fills = {
            v.name: v.placeholder if census.numbers[v.name].missing else census.numbers[v.name].low
            for v in self.schema.variables
            if not v.is_category and every_row.numbers[v.name].missing
        }
        encoder = Encoder([*terms, Term(((self.schema.target.name, 1),))], fills)
        order, indicators, dense = encoder.factored(rows)
        return [terms[j] for j in order[:-1]], summarize_groups(dense, grouping, indicators, quick)


def scan_if_usable(batch: Batch) -> tuple[Reading, Census, ByKey[int, Fingerprint]] | None:
    """In one read, if the rows are enough to gain by it, and prove to be all `usable`."""
    rows, schema = batch.read, batch.schema
    if (
        len(rows) < _WORTH_SCANNING
        or schema.required_keys
        or can_skip_numba(1e-7 * len(rows), _KERNELS)
    ):
        return None
    from leastwise.moments.scanning import scan_rows

    scan, weights = _RowScan(rows, schema, np.empty(0, np.intp)), rows.weights(schema)
    weights = None if weights is None else np.require(weights, None, ["C", "A"])
    with np.errstate(all="ignore"):
        scan_rows(scan, Grouping(weights=weights))
    if _doubtful(schema, census := scan.censuses()[0]):
        return None
    reading = batch.reading_with(RowCounts(len(rows), len(rows)), Occurrences())
    return reading, census, ByKey({batch.position: scan.fingerprint()})


class _RowScan(Scan):
    """Of the variables; then of the target as it is scored, and the spellings that go together."""

    def __init__(self, rows: Rows, schema: Schema, wanted: Indices) -> None:
        columns = hashed_columns(rows, schema)
        self._schema, self._rows = schema, rows
        self._places = {variable.name: j for j, variable in enumerate(schema.variables)}
        if schema.target.is_log:
            self._places[schema.target.name] = len(columns)
            columns.append(Scanned(rows.actual(schema)))
        self._crossings = {}
        for names in schema.crossings:
            codes, meanings = rows.spellings(names)
            self._crossings[names] = len(columns), meanings
            columns.append(Scanned(codes, levels=np.zeros(len(meanings))))
        super().__init__(columns, len(schema.variables), wanted)

    def wanted_rows(self) -> Rows:
        copies = zip(self._schema.variables, self.copies, strict=False)
        numbers = {v.name: values for v, values in copies if not v.is_category}
        return replace(replace(self._rows, numbers={})[self.wanted], numbers=numbers)

    def fingerprint(self) -> Fingerprint:
        return Fingerprint(len(self._rows), self.hash_total, {}, Sketch(self.buckets))

    def censuses(self) -> dict[int, Census]:
        return {g: self._census(g, rows) for g, rows in enumerate(self.rows.tolist()) if rows}

    def _census(self, group: int, rows: int) -> Census:
        found, counts = self.numbers[group].tolist(), self.counts[group].tolist()
        numbers = {}
        for name in self._rows.numbers:
            low, high, total, weight, present = found[self._places[name]]
            missing, mean = rows - int(present), min(max(total / (weight or 1), low), high)
            numbers[name] = Spread(missing, weight, mean, low, high) if present else Spread(missing)
        by_code = {name: counts[self.starts[self._places[name]] :] for name in self._rows.labels}
        combinations = {
            names: frozenset(compress(meanings, counts[self.starts[j] :]))
            for names, (j, meanings) in self._crossings.items()
        }
        return Census.of_counts(self._rows, self._schema, rows, numbers, by_code, combinations)


def _doubtful(schema: Schema, census: Census) -> set[str]:
    """The variables for which some row may have to be skipped or refused."""
    essential = {variable.name for variable in (*schema.essential, schema.order) if variable}
    weights = census.numbers[schema.weight.name] if schema.weight else None
    if weights and (weights.missing or not weights.low > 0):
        return {variable.name for variable in schema.variables}  # such weights spoil the census
    doubtful = {
        name
        for name, spread in census.numbers.items()
        if not -LARGEST < spread.low <= spread.high < LARGEST
        or (spread.missing and (name in essential or schema.missing != "fill"))
    }
    if not schema.blank_is_level:
        doubtful |= {
            name
            for name, seen in census.spellings.items()
            if not all(map(schema.spelling_of(name).level, seen))
        }
    return doubtful
