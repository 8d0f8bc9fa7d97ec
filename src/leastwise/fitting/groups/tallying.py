"""The pass that learns rows: what it sums for each group, and the census that those sums give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.design.census import Census, Spread
from leastwise.design.encoder import Encoder
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.design.terms import IS_MISSING, Term, summary_terms
from leastwise.fitting.groups.collecting import Collector
from leastwise.fitting.groups.origins import GroupOrigins, moved
from leastwise.fitting.groups.summaries import Tallied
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


def spread_of(tallied: Tallied, name: str) -> Spread:
    """A feature's in each group, so that its fields are arrays."""
    stack, j, gaps = tallied.stack, tallied.terms.index(Term.of(name)), Term.of(name, IS_MISSING)
    low, high, means = tallied.low[j], tallied.high[j], stack.triangles[stack.mean_entries[j]].hi
    has_values, share = low <= high, np.ones(len(stack))
    if gaps in tallied.terms:
        share = (-stack.triangles[stack.mean_entries[tallied.terms.index(gaps)]] + 1.0).hi
    low, high = np.where(has_values, low, 0.0), np.where(has_values, high, 0.0)
    mean = np.clip(means / np.where(share > 0, share, 1.0), low, high)
    missing = tallied.tallies.get(gaps, np.zeros(len(stack)))
    return Spread(missing, stack.weight * share * has_values, mean, low, high)  # type: ignore[arg-type]


def own_census(schema: Schema, whole: Census, group: Tallied) -> Census:
    """Of one group that has rows. The weights have the range of the `whole` table's."""
    tallies = {term: float(sums[0]) for term, sums in group.tallies.items()}
    weight, target = float(group.stack.weight[0]), schema.target.name
    ends, mean = np.append(group.low[-1], group.high[-1]), float(group.stack.mean[-1, 0])
    if schema.target.is_log:
        ends, mean = np.exp(ends), tallies[Term.of(target)] / weight
    numbers = whole.numbers | {target: Spread(0, weight, mean, *ends.tolist())}
    for name in numbers.keys() & schema.feature.keys():
        missing, *others = (float(each[0]) for each in vars(spread_of(group, name)).values())
        numbers[name] = Spread(int(missing), *others)
    seen: dict[tuple[str, ...], dict[tuple[str, ...], int]] = {}
    for term, rows in tallies.items():
        if term.levels and rows:
            names, texts = zip(*term.levels, strict=True)
            seen.setdefault(names, {})[texts] = int(rows)
    spellings = {n: {text: rows for (text,), rows in seen[n,].items()} for n in whole.spellings}
    combinations = {names: frozenset(seen[names]) for names in whole.combinations}
    return Census(int(group.stack.count[0]), numbers, spellings, combinations)
