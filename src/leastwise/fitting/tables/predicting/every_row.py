"""Scoring every row that has a target, with averages for whatever the model has no rule for."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.design.derive import within_limits
from leastwise.design.rows import Mask, Rows
from leastwise.design.schema import Schema
from leastwise.diagnostics.scores import Misses
from leastwise.errors import InputError
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.predicting.none_level import with_none_restored
from leastwise.moments.error_sums import sum_errors
from leastwise.solvers.robust.problem import Chunk, InBatches, Passes
from leastwise.sources.source import Together
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.counts import Occurrences
from leastwise.sources.tables.tables import Tables, TableSource


def read_every_row(tables: Tables, label: str, schema: Schema) -> TableSource:
    """A gap in a feature neither skips its row nor is refused."""
    return tables.read(label, replace(schema, missing="fill"), strict=False)


def scorable(schema: Schema, batch: Batch) -> Mask:
    """Which of the rows that were read have a target and a weight."""
    has_target, weights = ~batch.read.gaps(schema.target.name), batch.read.weights(schema)
    return has_target if weights is None else has_target & (weights > 0)


def scorable_rows(schema: Schema, batch: Batch) -> Rows:
    """Those rows, with a gap for a feature that is infinite. Such a target is refused."""
    if batch.usable.all():
        return batch.rows
    return within_limits(batch.read.where(scorable(schema, batch)), schema.feature)[0]


def misses_on_every_row(
    equation: Equation, schema: Schema, tables: Tables, guess: float = 0.0
) -> tuple[Misses, Misses, list[str]]:
    """The equation's errors, those of always guessing a number, and warnings. It takes a pass."""
    of = partial(_misses, equation, schema, guess)
    misses, rival, averaged = read_every_row(tables, "Scoring", schema).reduce(of)
    if not misses.rows:
        raise InputError("There is no row to score: none has a target and a weight above 0.")
    return misses, rival, averaged.sentences("Scored with averages: {count} where {what}")


def _misses(equation: Equation, schema: Schema, guess: float, batch: Batch) -> Together:
    rows = scorable_rows(schema, batch)
    if not len(rows):
        return Together([Misses(), Misses(), Occurrences()])
    rows = with_none_restored(equation, rows, batch.table)
    (predicted, reasons), actual = equation.predict(rows), rows.actual(schema)
    if (lost := np.isnan(predicted)).any():  # leaving it out would flatter the model
        place = batch.table.place(rows.lines[lost.argmax()])
        raise InputError(f"{place}: the prediction is too large for a 64-bit number.")
    weights = rows.weights(schema)
    misses = equation.misses(actual, predicted, weights)
    rival = Misses(sum_errors(actual[:, None], np.full((len(rows), 1), guess), weights))
    return Together([misses, rival, Occurrences.of(reasons, rows, batch.table)])


def scorable_targets(schema: Schema, tables: Tables) -> Passes:
    """Passes over the targets of every row, in their own units."""
    return InBatches(read_every_row(tables, "Scoring", schema), partial(_targets, schema))


def _targets(schema: Schema, batch: Batch) -> Chunk:
    rows = scorable_rows(schema, batch)
    return Chunk(None, rows.actual(schema), rows.weights(schema))
