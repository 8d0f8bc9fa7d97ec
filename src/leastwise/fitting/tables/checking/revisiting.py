"""What the checks and the report need, from a model and a table that is given with it."""

from dataclasses import replace
from functools import partial

from leastwise.design.schema import Schema
from leastwise.errors import InputError
from leastwise.fitting.evidence import OTHER_ROWS, are_same_rows
from leastwise.fitting.report_data import ReportData
from leastwise.fitting.tables import remarks
from leastwise.fitting.tables.checking.examining import evidence_from, examined, shown
from leastwise.fitting.tables.checking.extremes import Judge, remote_columns
from leastwise.fitting.tables.checking.rereading import LABEL, with_extremes
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.predicting.every_row import misses_on_every_row, read_every_row
from leastwise.fitting.tables.predicting.scoring import misses_of
from leastwise.fitting.tables.reading.sample import Sample, Sampler
from leastwise.fitting.tables.reading.supplied import SAMPLE_WEIGHT
from leastwise.fitting.tables.reading.term_moments import TermMoments, Width
from leastwise.fitting.tables.refitting import refitted
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.solvers.choose import MOST_EXACT_TERMS
from leastwise.sources.source import Together, together
from leastwise.sources.tables.batches import Batch, Reading
from leastwise.sources.tables.row_names import RowNames
from leastwise.sources.tables.tables import Tables, TableSource
from leastwise.wording import counted, listed, spelled


def report_data_on(model: TableFit, schema: Schema, tables: Tables) -> ReportData:
    """On the rows that it learned, or on others. `schema` is the model's, but for its weights."""
    learned = model.fit.require_moments()
    of = partial(_gathered, model.equation, schema, Sampler())
    reading, seen, candidates = tables.read("Examining", schema, strict=False).reduce(of)
    if not seen.census.rows or (moments := seen.moments_of(model.design)) is None:
        why = remarks.skipped_note(reading.counts)
        raise InputError(
            spelled(" ".join(["There is no row that the model has a rule for.", *why]))
        )
    judge = Judge(model.equation, schema, remote_columns(model.design, seen.census, moments))
    source, results = tables.read(LABEL, schema, strict=False), model.results
    sample = _with_extremes(candidates.sample(RowNames.of(tables, reading)), judge, source)
    drawn = judge.predictions(sample, seen.census.rows)
    if are_same_rows(learned, moments):
        train = results.train
        if train.mae is None:  # an update cannot score the old rows in full
            of_misses = partial(misses_of, model.equation, schema=schema)
            train = tables.read("Scoring", schema, strict=False).reduce(of_misses)[0].scores()
        evidence = evidence_from(model, judge, sample, train, results.test)
        return shown(model, evidence, sample, training=drawn)

    misses, _, averaged = misses_on_every_row(model.averaging, schema, tables)
    notes = [OTHER_ROWS, *averaged]
    if unruled := misses.rows - seen.census.rows:
        notes.append(f"The checks and figures leave out {counted(unruled, 'row')} without a rule.")
    return shown(
        model,
        evidence_from(model, judge, sample, misses.scores(), None, moments),
        sample,
        training=drawn,
        source=listed([piece.name for piece in tables.pieces], 3),
        rows_skipped=reading.counts.read - misses.rows,
        notes=notes,
        cautions=[*map(spelled, reading.warnings)],
        rows_label="Given rows",
        advice=(),
    )


def with_own_rows(model: TableFit, schema: Schema, tables: Tables) -> TableFit:
    """Effects and first stages are taken out of the rows that were learned, so it takes those."""
    if set(schema.column) >= set(model.schema.column) - {SAMPLE_WEIGHT}:
        again = refitted(model, schema, tables)
        if again.design.terms == model.design.terms and are_same_rows(
            model.fit.require_moments(), again.fit.require_moments()
        ):
            return examined(with_extremes(again, tables))
    raise InputError(
        f"{OTHER_ROWS} A model with absorbed effects or instruments is examined on its own rows. "
        "Give any others as X_test."
    )


def with_held_out(data: ReportData, model: TableFit, schema: Schema, tables: Tables) -> ReportData:
    """With the scores on rows that the model has not seen, in place of those of its own split."""
    misses, _, averaged = misses_on_every_row(model.averaging, schema, tables)
    source, judge = read_every_row(tables, "Sampling", schema), Judge(model.averaging, schema)
    reading, candidates = source.reduce(together(Reading.of, Sampler()))
    sample = candidates.sample(RowNames.of(tables, reading, "X_test, row"))
    held_out = judge.predictions(_with_extremes(sample, judge, source), candidates.seen)
    split_note, test = spelled(model.results.split_note), misses.scores()
    return replace(
        data,
        evidence=replace(data.evidence, test=test),
        as_fitted=data.as_fitted and replace(data.as_fitted, test=test),
        training=data.training.never_held_out(),
        held_out=replace(held_out, unseen=held_out.predicted),
        notes=[*(note for note in data.notes if note != split_note), *averaged],
        rows_label="Training rows" if data.rows_label == "All rows" else data.rows_label,
    )


def _with_extremes(sample: Sample, judge: Judge, source: TableSource) -> Sample:
    return sample if sample.is_complete else source.reduce(judge).beside(sample)


def _gathered(equation: Equation, schema: Schema, sampler: Sampler, batch: Batch) -> Together:
    """The story of the reading, and a summary and a sample of the rows that have a rule."""
    ruled = ~batch.rows.in_any(equation.without_rule(batch.rows).values())
    rows, seen = batch.rows.where(ruled), TermMoments()
    if len(rows):
        seen = TermMoments.of(schema, Width(MOST_EXACT_TERMS), rows)
    among = batch.usable.copy()
    among[batch.usable] = ruled
    return Together([batch.reading, seen, sampler.of(batch.read, batch.first_id, among)])
