"""Predictions for a batch of rows, and what to tell the user about them."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, cast, get_args

import numpy as np

from leastwise.design.derive import derive
from leastwise.design.design import Design
from leastwise.design.rows import Mask, Rows
from leastwise.design.rules import undefined_reason
from leastwise.design.variables import Variable
from leastwise.errors import InputError, quoted
from leastwise.fitting.intervals.bounds import Bounds
from leastwise.fitting.intervals.clips import running_on
from leastwise.fitting.tables.predicting.contributions import Contributions, explained_columns
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.predicting.none_level import with_none_restored
from leastwise.fitting.tables.predicting.stretches import (
    clipped_columns,
    clipped_ranges,
    outside,
    outside_clips,
)
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.kernels.arrays import Floats
from leastwise.kernels.pipeline import map_ahead
from leastwise.kernels.threads import thread_count
from leastwise.sources.cells.parser import Parser
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.table import Cells, Loader, Table
from leastwise.sources.tables.counts import Occurrences, missing_values
from leastwise.sources.tables.observations import REMARKS, filled_cells
from leastwise.sources.tables.odd_cells import OddCells
from leastwise.sources.tables.tables import Advance, Piece
from leastwise.wording import option, spelled

_MOST_SENTENCES = 8
_UNBOUNDED = "the training rows say nothing of the error for such a mix of values"

Unknown = Literal["blank", "average", "error"]
"""What becomes of a row for which the model has no rule."""


def equation_for(model: TableFit, unknown: Unknown) -> Equation:
    if not isinstance(cast(object, unknown), str) or unknown not in get_args(Unknown):
        raise InputError(
            f"{option('unknown')} takes blank, average or error, not {quoted(unknown)}."
        )
    return model.averaging if unknown == "average" else model.equation


@dataclass(frozen=True)
class Caveats:
    """How many rows were answered, why others were not, and which answers are far-fetched."""

    rows: int = 0
    empty: int = 0
    unanswered: Occurrences = field(default_factory=Occurrences)
    averaged: Occurrences = field(default_factory=Occurrences)
    outside: Occurrences = field(default_factory=Occurrences)
    unbounded: Occurrences = field(default_factory=Occurrences)
    left_out: Occurrences = field(default_factory=Occurrences)
    odd: OddCells = field(default_factory=OddCells)
    table_warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __add__(self, other: "Caveats") -> "Caveats":
        return Caveats(*map(operator.add, vars(self).values(), vars(other).values()))

    def sentences(self, can_average: bool = True) -> list[str]:
        """The warnings."""
        sentences, remedy = [], f" {option('unknown', 'average')} answers such rows." * can_average
        for kind in (
            [*dict.fromkeys(self.table_warnings)],
            [s + remedy for s in self.unanswered.sentences("No prediction for {count}: {what}")],
            self.averaged.sentences("Averages stand in for {count}: {what}"),
            self.outside.sentences("In {count}, {what}, so the prediction is a stretch"),
            self.unbounded.sentences("No interval for {count}: {what}"),
            self.left_out.sentences("Left out {count} holding {what}", "line"),
            self.odd.warnings,
        ):
            sentences += kind[:_MOST_SENTENCES]
            if len(kind) > _MOST_SENTENCES:
                sentences.append(f"And {len(kind) - _MOST_SENTENCES:,} more like that.")
        return [*map(spelled, sentences)]


@dataclass(frozen=True)
class Answers:
    """For each batch, the prediction, any bounds and any contributions, as rows.

    NaN where there is no rule.
    """

    parts: tuple[Floats, ...] = ()
    caveats: Caveats = field(default_factory=Caveats)

    def __add__(self, other: "Answers") -> "Answers":
        return Answers(self.parts + other.parts, self.caveats + other.caveats)


class Answerer:
    """Applies a model to tables, on any thread or worker. `bounds` asks for intervals."""

    can_average = True
    titles: list[str]  # of the rows of its answers
    _contributions: Contributions | None = None

    def __init__(
        self, model: TableFit, options: ReadOptions, unknown: Unknown = "blank",
        bounds: Bounds | None = None, explains: bool = False,
    ) -> None:  # fmt: skip
        self._prepare(equation_for(model, unknown), model.design, options, unknown, bounds)
        if explains:
            self._contributions = Contributions(self._equation, model.seen)
            names = explained_columns(model.schema)
            self.titles += ["average", *(f"{name}_contribution" for name in names)]
        self._clipped, self._clipped_columns = clipped_ranges(model), clipped_columns(model)

    def _prepare(
        self, equation: Equation, design: Design, options: ReadOptions, unknown: Unknown,
        bounds: Bounds | None = None,
    ) -> None:  # fmt: skip
        self._equation, self._design, self._unknown = equation, design, unknown
        self._options, self._interval = options.for_model(design.schema), bounds
        self._clipped, self.titles = {}, ["prediction", *(["lower", "upper"] if bounds else [])]

    def open(self, piece: Piece) -> Table:
        schema = self._design.schema
        return piece.open(
            self._options, [c.name for c in schema.columns_to_predict(schema.features)]
        )

    def answers(
        self, table: Table, piece: Piece, advance: Advance, whole: bool = False
    ) -> Iterator[tuple[Cells, Answers]]:
        """Each batch and its answers. It has only the columns that they need, unless `whole`."""
        variables = self._variables(table)
        parser = Parser(table, self._design.schema.columns_to_predict(variables), self._options)
        if whole or table.typed_by_hand or not parser.columns:
            needed = table.names if whole or table.typed_by_hand else table.names[:1]
            loaders = table.loaders(needed, piece.groups)
        else:
            loaders = parser.short_loaders(piece.groups)

        def work(load: Loader) -> tuple[Cells, Answers]:
            return (batch := load()), self._answer(parser, variables, batch)

        for batch, answers in map_ahead(work, loaders, thread_count()):
            advance(len(batch.lines), batch.share)
            yield batch, answers

    def all_answers(self, piece: Piece, advance: Advance) -> Answers:
        return sum((part for _, part in self.answers(self.open(piece), piece, advance)), Answers())

    def _variables(self, table: Table) -> list[Variable]:
        """A constant may be absent, and so may the weight, which only narrows an interval."""
        schema = self._design.schema
        needed = {
            name for term in self._equation.design.terms for name, _ in (*term.powers, *term.levels)
        }
        needed |= {name for names in schema.crossings for name in names}
        weight = [schema.weight] if schema.weight and self._interval else []
        return [
            variable
            for variable in (*schema.features, *weight)
            if variable.name in needed or all(map(table.find.get, variable.expression.columns))
            if variable.name not in schema.instruments
        ]

    def _answer(self, parser: Parser, variables: list[Variable], batch: Cells) -> Answers:
        """A row with an unreadable cell has no rule either."""
        parsed, table, schema = parser.parse(batch), parser.table, self._design.schema
        odd = OddCells.of(parser, parsed if parser.skips_unreadable else replace(parsed, faults=[]))
        if parser.skips_unreadable:
            parsed = replace(parsed, faults=[])
        elif batch.ragged:
            raise odd.error()
        rows, undefined = derive(parsed.rows, schema, variables)
        faults = {undefined_reason(variable): mask for variable, mask in undefined.items()}
        readable = ~rows.in_any(faults.values())
        for fault in parsed.faults:
            readable[fault.positions] = False
        rows = with_none_restored(self._equation, rows, table)
        values, reasons = self._equation.predict(rows)
        unruled = ~readable | rows.in_any(reasons.values())
        empty = filled_cells(batch, unruled & table.typed_by_hand) == 0
        reasons = faults | {why: mask & readable & ~empty for why, mask in reasons.items()}
        reasons["the row is empty"] = empty
        unknown = Occurrences.of_faults(parsed.faults, batch, table) + Occurrences.of(
            reasons, rows, table
        )

        averages = self._unknown == "average"
        if self._unknown == "error" and unknown.found:
            problem = unknown.sentences("No prediction for {count}: {what}")[0]
            others = "blank or average" if self.can_average else "blank"
            raise InputError(f"{problem} {option('unknown')} {others} goes on past such rows.")
        if not averages:
            if schema.missing == "error":
                missing_values(rows, schema, table, readable & ~empty)
            values[~readable] = np.nan
        answered = ~np.isnan(values)
        bounds = self._bounds(rows, answered & ~unruled, parsed.rows, variables)
        unbounded = {_UNBOUNDED: answered & np.isnan(bounds[0])} if bounds else {}
        stretches = outside(self._design, rows, answered)
        stretches |= outside_clips(schema, self._clipped, parsed.rows, answered)
        caveats = Caveats(
            len(rows),
            int((~answered).sum()),
            Occurrences() if averages else unknown,
            unknown if averages else Occurrences(),
            Occurrences.of(stretches, rows, table),
            Occurrences.of(unbounded, rows, table),
            Occurrences.of_lines({REMARKS: batch.remarks}, table),
            odd,
            tuple(table.warnings),
        )
        parts = self._contributions.of(rows, values) if self._contributions else []
        return Answers((np.array([values, *bounds, *parts]),), caveats)

    def _bounds(
        self, rows: Rows, among: Mask, columns: Rows, variables: list[Variable]
    ) -> list[Floats]:
        if self._interval is None:
            return []
        bounds = np.full((2, len(among)), np.nan)
        bounds[:, among] = self._interval.around(rows.where(among))
        if self._clipped:
            gains = self._running_on(columns, variables)
            bounds += [np.minimum(gains, 0), np.maximum(gains, 0)]
        return list(self._equation.in_target_units(bounds))

    def _running_on(self, columns: Rows, variables: list[Variable]) -> Floats:
        schema, ranges = self._design.schema, self._clipped_columns
        return running_on(
            lambda rows: self._equation.linear(derive(rows, schema, variables)[0]), columns, ranges
        )
