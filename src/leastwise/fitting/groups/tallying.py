"""The pass that learns rows, and what it sums for each group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.design.census import Census
from leastwise.design.encoder import Encoder
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.design.terms import IS_MISSING, Term, summary_terms
from leastwise.fitting.groups.collecting import Collector
from leastwise.fitting.groups.origins import GroupOrigins, moved
from leastwise.fitting.tables.reading.survey import scan_if_usable
from leastwise.fitting.tables.repeats.fingerprint import fingerprints_of
from leastwise.kernels.arrays import Floats
from leastwise.sources.source import Together
from leastwise.sources.tables.batches import Batch


def kept_terms(schema: Schema, census: Census) -> list[Term]:
    """Those of a summary, and each number alone, which gives its range and its mean."""
    alone = (Term.of(v.name) for v in schema.features if not v.is_category)
    return [*dict.fromkeys([*summary_terms(schema, census), *alone])]


def counted_terms(census: Census) -> list[Term]:
    """Those whose tally is their number of rows: gaps, spellings, and spellings together."""
    gaps = [Term.of(name, IS_MISSING) for name, spread in census.numbers.items() if spread.missing]
    seen = {(name,): frozenset((t,) for t in texts) for name, texts in census.spellings.items()}
    return gaps + [
        Term((), tuple(zip(names, texts, strict=True)))
        for names, combinations in [*seen.items(), *census.combinations.items()]
        for texts in sorted(combinations)
    ]


def tallied_terms(schema: Schema, census: Census) -> list[Term]:
    """Also the weight's, for the sum of its logarithms, and a logged target's, for its total."""
    summed = [v for v in schema.essential if v is schema.weight or v.is_log]
    return [*counted_terms(census), *(Term.of(v.name) for v in summed)]


@dataclass(frozen=True)
class Learning:
    """A `Feed`, which also gives the `Reading`, the `Census` and each table's `Fingerprint`."""

    origins: GroupOrigins
    lengths: Sequence[int] = ()  # of the starts to fingerprint as well

    def __call__(self, collector: Collector, batch: Batch) -> Together:
        schema = batch.schema
        if found := None if self.lengths else scan_if_usable(batch):
            rows, (reading, census, prints) = batch.read, found
        else:
            rows, reading = batch.rows, batch.reading
            census = Census.of(rows, schema) if len(rows) else Census()
            prints = fingerprints_of(schema, self.lengths, batch)
        if census.rows:
            collector.add(
                moved(rows, self.origins.of(rows.keys)), kept_terms(schema, census),
                schema.target.name, schema.weight.name if schema.weight else None,
                partial(_tallies, schema, counted_terms(census)),
            )  # fmt: skip
        if reading.counts.skipped:
            collector.mention(batch.read.where(~batch.usable).keys)
        return Together([reading, census, prints])


def _tallies(schema: Schema, counted: list[Term], rows: Rows) -> Iterator[tuple[Term, Floats]]:
    if counted:
        yield from zip(counted, Encoder(counted, {}).matrix(rows).T, strict=True)
    weights = rows.weights(schema)
    if schema.weight and weights is not None:
        yield Term.of(schema.weight.name), np.log(weights)
    if schema.target.is_log:
        yield Term.of(schema.target.name), rows.actual(schema) * (1 if weights is None else weights)
