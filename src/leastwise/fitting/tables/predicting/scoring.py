"""Scoring equations on rows: from their summaries where that is exact, and else by a pass."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.design.rows import Rows
from leastwise.design.rules import covers
from leastwise.design.schema import Schema
from leastwise.diagnostics.scores import Misses, Scores
from leastwise.errors import InputError
from leastwise.fitting.fit import Fit
from leastwise.fitting.intervals.calibrating import tested_intervals
from leastwise.fitting.tables import remarks
from leastwise.fitting.tables.predicting.answers import Unknown, equation_for
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.predicting.every_row import scorable_rows
from leastwise.fitting.tables.predicting.none_level import with_none_restored
from leastwise.fitting.tables.reading.sample import Candidates, Sample, Sampler
from leastwise.fitting.tables.reading.split import Split
from leastwise.fitting.tables.reading.supplied import supplied
from leastwise.fitting.tables.reading.term_moments import TermMoments
from leastwise.fitting.tables.repeats.fingerprint import Fingerprint, fingerprints_of
from leastwise.fitting.tables.results import Intervals, Results
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.sources.source import ByKey, Together, together
from leastwise.sources.tables.batches import Batch, Reading
from leastwise.sources.tables.counts import Occurrences, RowCounts
from leastwise.sources.tables.tables import Tables, TableSource
from leastwise.wording import option

Group = int | None
"""A group of the split, or all the rows."""
UNSCORED = Misses().scores()


def misses_of(
    equation: Equation, batch: Batch, rows: Rows | None = None, schema: Schema | None = None
) -> Together:
    """The `Misses` on a batch or some of its rows; how many have no rule; and their reasons.

    `schema` is the one that read the batch, if its weights are not the equation's.
    """
    rows, schema = batch.rows if rows is None else rows, schema or equation.design.schema
    predicted, reasons = equation.predict(with_none_restored(equation, rows, batch.table))
    misses = equation.misses(rows.actual(schema), predicted, rows.weights(schema))
    unruled = int(np.count_nonzero(rows.in_any(reasons.values())))
    return Together([misses, unruled, Occurrences.of(reasons, rows, batch.table)])


def score_groups(
    equations: Mapping[Group, Equation], summaries: Mapping[Group, TermMoments], sample: Sample,
    split: Split, source: TableSource,
) -> dict[Group, tuple[Misses, int]]:  # fmt: skip
    """Each equation's errors on every row of its group, and for how many it had no rule.

    A summary cannot take averages for those, undo a logarithm or give a pinball loss. Then, or for
    a group that has no summary here, the rows are read again.
    """
    found: dict[Group, Any] = {}
    groups = split.groups(sample.rows, sample.ids)
    for group, equation in equations.items():
        design, summary = equation.design, summaries.get(group)
        if not summary or design.schema.target.is_log or equation.plain or equation.effects:
            continue
        if covers(design, summary.census) and (moments := summary.moments_of(design)):
            mae = _mae(equation, sample.rows.where(groups == group))
            found[group] = equation.misses_on(moments, mae, not sample.is_complete), 0
    if remaining := {group: equations[group] for group in equations if group not in found}:
        found |= source.reduce(partial(_misses_by_group, remaining, split))
    return {group: found[group][:2] for group in equations}


def is_scored_by_summary(fit: Fit) -> bool:
    """Whether its training scores take no pass, and so can wait until they are asked for."""
    assert fit.design
    needs_rows = fit.design.schema.target.is_log or fit.method.loss == "quantile"
    return fit.moments is not None and not needs_rows


def with_training_scores(results: Results, fit: Fit, equation: Equation, sample: Sample) -> Results:
    """If those have waited."""
    if results.train != UNSCORED or not is_scored_by_summary(fit):
        return results
    mae = _mae(equation, _learned(equation, sample.rows))
    misses = equation.misses_on(fit.require_moments(), mae, not sample.is_complete)
    return replace(results, train=own_scores(misses, fit))


def _mae(equation: Equation, rows: Rows) -> float:
    schema = equation.design.schema
    gaps = np.abs(rows.actual(schema) - equation.linear(rows))
    return float(np.average(gaps, weights=rows.weights(schema))) if len(rows) else math.nan


def own_scores(misses: Misses, fit: Fit) -> Scores:
    """On the rows that were learned. Working rows have the errors, but not the real target."""
    if not (fit.adjustments and misses.errors and fit.design) or fit.design.schema.target.is_log:
        return misses.scores()
    total = fit.adjustments.spread
    errors = replace(misses.errors, spread=np.array([total]))
    return replace(misses, errors=errors, baseline=total).scores()


def _learned(equation: Equation, rows: Rows) -> Rows:
    return rows.where(equation.effects.kept(rows)) if equation.effects else rows


def _misses_by_group(
    equations: Mapping[Group, Equation], split: Split, batch: Batch
) -> ByKey[Group, Together]:
    own = [(None, _learned(equations[None], batch.rows))] if None in equations else []
    parts = [*own, *split.parts(batch)]
    return ByKey((g, misses_of(equations[g], batch, rows)) for g, rows in parts if g in equations)


@dataclass(frozen=True)
class Scored:
    """Scores over the rows that have a target and that ``predict`` would answer."""

    scores: Scores | None
    rows: RowCounts
    notes: list[str]
    warnings: list[str]
    flattering: Sequence[str] = ()  # warnings that the model has learned these rows
    intervals: Intervals | None = None


def score_tables(
    model: TableFit, tables: Tables, unknown: Unknown, tests_intervals: bool = False
) -> Scored:
    """Read the tables once."""
    schema, equation = (
        supplied(model.schema.for_predicting(), tables, None, None)[0],
        equation_for(model, unknown),
    )
    averages = unknown == "average"
    if averages and schema.missing == "error":
        schema = replace(schema, missing="drop")
    tables.expect_last_pass()
    fingerprints = partial(fingerprints_of, schema, [table.rows for table in model.learned])
    score = misses_of if unknown == "blank" else _misses_with_gaps
    samplers = [partial(_sampled, equation, Sampler())] * tests_intervals
    source = tables.read("Scoring", schema, strict=False)
    reading, (misses, _, no_rule), prints, *sampled = source.reduce(
        together(Reading.of, partial(score, equation, schema=schema), fingerprints, *samplers)
    )
    counts = reading.counts if unknown == "blank" else reading.counts.with_any_features()
    unanswered = counts.used - misses.rows
    counts += RowCounts(0, -unanswered, {"no rule in the model": unanswered})
    notes = [*remarks.skipped_note(counts), *reading.notes]
    outcome = "Scored with averages" if averages else "Not scored"
    warnings = reading.unreadable.sentences(outcome + ": {count} where {what}")
    if averages:
        warnings += no_rule.sentences("Scored with averages: {count} where {what}")
    elif skipped := no_rule.sentences("Not scored: {count} where {what}"):
        warnings += [*skipped, f"{option('unknown', 'average')} scores such rows too."]
    if unknown == "error" and warnings:
        raise InputError(" ".join(warnings))
    if not misses.rows:
        raise InputError(" ".join(["There is no row to score.", *notes, *warnings]))
    flattering = [
        f"The model has learned rows of {tables.pieces[position].name}, so this score flatters it."
        for position, fingerprint in prints.items()
        if _has_learned(model, fingerprint)
    ]
    intervals = tested_intervals(model, sampled[0].sample()) if sampled else None
    warnings += reading.warnings
    return Scored(misses.scores(), counts, notes, warnings, flattering, intervals)


def _sampled(equation: Equation, sampler: Sampler, batch: Batch) -> Candidates:
    rows = with_none_restored(equation, batch.read, batch.table)
    return sampler.of(rows, batch.first_id, batch.usable)


def _misses_with_gaps(equation: Equation, batch: Batch, schema: Schema) -> Together:
    """Also on the rows that a fit would skip for a feature's gap."""
    return misses_of(equation, batch, scorable_rows(schema, batch), schema)


def _has_learned(model: TableFit, fingerprint: Fingerprint) -> bool:
    is_same = any(table.begins(fingerprint) for table in model.learned)
    return is_same or model.sketch.overlap(fingerprint.sketch) > 0
