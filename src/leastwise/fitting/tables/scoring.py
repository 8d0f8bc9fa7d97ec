"""Scoring equations on rows: from their summaries where that is exact, and else by a pass."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.design.rows import Rows
from leastwise.diagnostics.scores import Misses, Scores
from leastwise.errors import InputError
from leastwise.fitting.tables import remarks
from leastwise.fitting.tables.equation import Equation
from leastwise.fitting.tables.fingerprint import fingerprints_of
from leastwise.fitting.tables.sample import Sample
from leastwise.fitting.tables.split import Split
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.fitting.tables.term_moments import TermMoments
from leastwise.sources.source import ByKey, Together, together
from leastwise.sources.tables.batches import Batch, Reading
from leastwise.sources.tables.counts import Occurrences, RowCounts
from leastwise.sources.tables.tables import Tables, TableSource

Group = int | None
"""A group of the split, or all the rows."""


def misses_of(equation: Equation, batch: Batch, rows: Rows | None = None) -> Together:
    """The `Misses` on a batch or some of its rows, and the `Occurrences` of rows with no rule."""
    rows, schema = batch.rows if rows is None else rows, equation.design.schema
    predicted, reasons = equation.predict(rows)
    actual, weights = rows.as_written(schema.target), rows.weights(schema)
    misses = Misses.of(actual, predicted, weights, equation.target_mean)
    return Together([misses, Occurrences.of(reasons, rows, batch.table)])


def score_groups(
    equations: Mapping[Group, Equation],
    summaries: Mapping[Group, TermMoments],
    sample: Sample,
    split: Split,
    source: TableSource,
) -> dict[Group, Misses]:
    """Each equation's errors on exactly the rows of its group that it can answer.

    A summary cannot leave out the rows that have no rule, nor undo a logarithm. Then the rows
    are read again.
    """
    found: dict[Group, Misses] = {}
    groups = split.groups(sample.rows, sample.ids)
    for group, equation in equations.items():
        design, schema, summary = equation.design, equation.design.schema, summaries[group]
        if schema.target.log or not design.covers(summary.census):
            continue
        if (moments := summary.moments_of(design)) is None:
            continue
        rows = sample.rows if group is None else sample.rows.where(groups == group)
        gaps = np.abs(rows.as_written(schema.target) - equation.linear(rows))
        mae = float(np.average(gaps, weights=rows.weights(schema))) if len(rows) else math.nan
        found[group] = equation.misses_on(moments, mae, not sample.is_complete)
    if remaining := {group: equations[group] for group in equations if group not in found}:
        found |= source.reduce(partial(_misses_by_group, remaining, split))
    return {group: found[group] for group in equations}


def _misses_by_group(
    equations: Mapping[Group, Equation], split: Split, batch: Batch
) -> ByKey[Group, Misses]:
    parts = [(None, batch.rows), *split.parts(batch)]
    return ByKey(
        (g, misses_of(equations[g], batch, rows)[0]) for g, rows in parts if g in equations
    )


@dataclass(frozen=True)
class Scored:
    """Scores over exactly the rows that ``predict`` would answer and that have a target."""

    scores: Scores | None
    rows: RowCounts
    notes: list[str]
    warnings: list[str]


def score_tables(model: TableFit, tables: Tables) -> Scored:
    """Read the tables once."""
    schema, lengths = model.schema, [table.rows for table in model.learned]
    reading, (misses, no_rule), prints = tables.read("Scoring", schema, strict=False).reduce(
        together(
            Reading.of,
            partial(misses_of, model.equation),
            partial(fingerprints_of, schema, lengths),
        )
    )
    unanswered = reading.counts.used - misses.rows
    counts = reading.counts + RowCounts(0, -unanswered, {"no rule in the model": unanswered})
    notes = [*remarks.skipped_note(counts), *reading.notes]
    warnings = (reading.unreadable + no_rule).sentences("Not scored: {count} where {what}")
    if not misses.rows:
        raise InputError(" ".join(["There is no row to score.", *notes, *warnings]))
    warnings += reading.warnings
    warnings += [
        f"The model has learned rows of {tables.files[position].name}, so this score flatters it."
        for position, fingerprint in prints.items()
        if any(table.begins(fingerprint) for table in model.learned)
    ]
    return Scored(misses.scores(), counts, notes, warnings)
