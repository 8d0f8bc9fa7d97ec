"""Fitting a model's specification again, to other rows or to folds of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.design.formula.binding import bind
from leastwise.design.formula.syntax import parse
from leastwise.design.names import ColumnFinder
from leastwise.design.rows import line_array
from leastwise.design.schema import Kind, Schema
from leastwise.design.variables import Variable
from leastwise.diagnostics.scores import Misses
from leastwise.fitting.search.training import search_and_train
from leastwise.fitting.selection.folds import Fold
from leastwise.fitting.tables.predicting.every_row import read_every_row, scorable
from leastwise.fitting.tables.reading.holdout import Holdout
from leastwise.fitting.tables.reading.spellings import with_levels_settled
from leastwise.fitting.tables.reading.term_moments import TermMoments, Width
from leastwise.fitting.tables.repeats.sketch import Sketch
from leastwise.fitting.tables.results import Results
from leastwise.fitting.tables.solving import solve_summary
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.fitting.tables.training import require_bases, train
from leastwise.kernels.arrays import Floats, Indices
from leastwise.solvers import choose
from leastwise.sources.roles.assigning import Roles
from leastwise.sources.source import ByKey
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.counts import RowCounts
from leastwise.sources.tables.positions import RowIndex
from leastwise.sources.tables.tables import Tables


def refitted(
    model: TableFit, schema: Schema, tables: Tables, holdout: Holdout | None = None
) -> TableFit:
    """The columns keep their roles, and all else is learned again. `schema` is the model's, but
    for its weights."""
    if start := schema.searched_from:
        plain = replace(start.schema, weight=schema.weight)
        columns = plain.column | schema.column
        plain = replace(plain, columns=tuple(columns.values()))
        start = replace(start, schema=replace(plain, columns=plain.columns_of(plain.variables)))
        roles = Roles(start.schema, model.results.set_aside, [])
        return search_and_train(tables, roles, start, model.fit.method, holdout or model.holdout)
    roles = Roles(_unlearned(schema), model.results.set_aside, [])
    return train(tables, roles, model.fit.method, holdout or model.holdout)


def _unlearned(schema: Schema) -> Schema:
    """Without the knots that rows placed, and the spellings that their targets told apart."""
    columns = tuple(
        c
        if c.spelling.exact
        else replace(c, spelling=c.spelling._replace(apart=c.spelling.apart & {""}))
        for c in schema.columns
    )
    if not (schema.formula and _has_splines(schema)):
        return replace(schema, columns=columns)
    formula, find = parse(schema.formula), ColumnFinder([*schema.column], "the model")
    kinds: dict[str, Kind] = {name: "number" for name in formula.names if not find.get(name)}
    kinds |= {column.name: column.kind for column in columns}
    # It was bound before, so any category that it computes with is a flag.
    asked = bind(formula, ColumnFinder([*kinds], "the model"), kinds, [*schema.column], kinds)
    written = {v.name: v.expression for v in asked.variables if v.expression.spline}

    def unplaced(variable: Variable) -> Variable:
        return replace(variable, expression=written.get(variable.name, variable.expression))

    return replace(schema, columns=columns, features=tuple(map(unplaced, schema.features)))


def _has_splines(schema: Schema) -> bool:
    return any(variable.expression.spline for variable in schema.features)


def indexed(schema: Schema, tables: Tables) -> tuple[RowIndex, Floats, Floats | None]:
    """The rows of data, their targets (NaN for a row that cannot be scored) and their weights."""
    is_typed = tables.open(0, [*schema.column]).typed_by_hand  # totals show in all the columns
    source = read_every_row(tables, "Counting the rows", schema if is_typed else schema.only(()))
    runs, actual, weights = zip(*source.reduce(partial(_essentials, schema)), strict=True)
    index = RowIndex.of_runs(tables, runs)
    return index, np.concatenate(actual), np.concatenate(weights) if schema.weight else None


def _essentials(schema: Schema, batch: Batch) -> tuple[tuple[Any, ...]]:
    rows = batch.read
    actual = np.where(scorable(schema, batch), rows.actual(schema), np.nan)
    return (((batch.position, line_array(rows.lines)), actual, rows.weights(schema)),)


class FoldFits:
    """Fits a model to each fold's training rows.

    Where the test rows partition the table and one summary settles a fit, each row is summarised
    once. Unless `complete`, a fit need only predict, and may have no results.
    """

    def __init__(
        self, model: TableFit, schema: Schema, index: RowIndex, folds: Sequence[Fold],
        complete: bool,
    ) -> None:  # fmt: skip
        self._model, self._schema, self._index, self._folds = model, schema, index, folds
        self._holdout, self._parts = model.holdout, dict[int, TermMoments]()
        if complete or model.fit.method.tuned or _has_splines(schema) or schema.searched_from:
            return
        # A hold-out would change no coefficient.
        self._holdout = Holdout(0.0, "random", None, model.holdout.seed)
        if (fold_of := _partition(folds, len(index))) is not None and self._suits_summaries():
            width = Width(choose.AUTO_EXACT_TERMS)
            of = partial(_summaries, schema, width, index.lines, index.by_table(fold_of))
            source = index.tables.read("Fitting", schema)
            self._parts = dict(sorted(source.reduce(of).items()))

    def _suits_summaries(self) -> bool:
        cells = len(self._folds) * len(self._model.seen.terms) ** 2
        has_summary = self._model.seen.moments is not None and cells <= choose.MOST_SUMMARY_CELLS
        method = self._model.fit.method
        return (
            has_summary
            and not self._schema.absorbed
            and method.solver != "sgd"
            and not method.is_robust
        )

    def fit(self, fold: int) -> TableFit:
        seen = sum((part for other, part in self._parts.items() if other != fold), TermMoments())
        if seen.moments is None or seen.census.rows < 2:
            rows = np.arange(len(self._index))[self._folds[fold].training_rows(len(self._index))]
            return refitted(self._model, self._schema, self._index.take(rows), self._holdout)
        schema = with_levels_settled(_unlearned(self._schema), seen)
        require_bases(fit := solve_summary(schema, seen, self._model.fit.method))
        results = Results(RowCounts(), Misses().scores())
        return TableFit(fit, seen, results, (), Sketch(), self._holdout)


def _partition(folds: Sequence[Fold], n: int) -> Indices | None:
    """Each row's fold, if it is tested in exactly one and learned in the others."""
    fold_of, tested = np.full(n, -1), 0
    for number, fold in enumerate(folds):
        fold_of[fold.test] = number
        tested += len(fold_of[fold.test])
    is_partition = tested == n and fold_of.min() >= 0 and all(f.train is None for f in folds)
    return fold_of if is_partition else None


def _summaries(
    schema: Schema, width: Width, lines: Sequence[Indices], fold_of: Sequence[Indices], batch: Batch
) -> ByKey[int, TermMoments]:
    positions = np.searchsorted(lines[batch.position], line_array(batch.rows.lines))
    folds = fold_of[batch.position][positions]
    return ByKey(
        (fold, TermMoments.of(schema, width, batch.rows.where(folds == fold)))
        for fold in np.flatnonzero(np.bincount(folds)).tolist()
    )
