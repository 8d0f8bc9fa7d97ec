"""Predictions for a batch of rows, and what to tell the user about them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leastwise.design.names import name_key
from leastwise.design.rows import Mask, Rows
from leastwise.design.schema import Column
from leastwise.errors import InputError, quoted
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.inference.distributions import check_level
from leastwise.kernels.arrays import Floats
from leastwise.sources.cells.dates import date_text
from leastwise.sources.cells.parser import Parser
from leastwise.sources.tables.counts import Occurrences, missing_numbers
from leastwise.sources.tables.frames import frame_names, frame_table
from leastwise.sources.tables.observations import REMARKS, filled_cells
from leastwise.sources.tables.table import Cells, ReadOptions
from leastwise.wording import rounded

_WELL_OUTSIDE = 0.25  # of the training range's width
_MOST_SENTENCES = 8
_UNBOUNDED = "the training rows say nothing of the error for such a mix of values"


@dataclass(frozen=True)
class Caveats:
    """How many rows were answered, why others were not, and which answers are far-fetched."""

    rows: int = 0
    empty: int = 0
    unanswered: Occurrences = field(default_factory=Occurrences)
    outside: Occurrences = field(default_factory=Occurrences)
    unbounded: Occurrences = field(default_factory=Occurrences)
    left_out: Occurrences = field(default_factory=Occurrences)
    notes: tuple[str, ...] = ()

    def __add__(self, other: "Caveats") -> "Caveats":
        return Caveats(
            self.rows + other.rows,
            self.empty + other.empty,
            self.unanswered + other.unanswered,
            self.outside + other.outside,
            self.unbounded + other.unbounded,
            self.left_out + other.left_out,
            self.notes + other.notes,
        )

    def sentences(self) -> list[str]:
        """The warnings."""
        sentences = []
        for kind in (
            self.unanswered.sentences("No prediction for {count}: {what}"),
            self.outside.sentences("In {count}, {what}, so the prediction is a stretch"),
            self.unbounded.sentences("No interval for {count}: {what}"),
            self.left_out.sentences("Left out {count} holding {what}", "line"),
        ):
            sentences += kind[:_MOST_SENTENCES]
            if len(kind) > _MOST_SENTENCES:
                sentences.append(f"And {len(kind) - _MOST_SENTENCES:,} more like that.")
        return sentences


@dataclass(frozen=True)
class Answers:
    """The prediction, then any bounds, with NaN where there is no rule."""

    columns: list[Floats]
    caveats: Caveats


class Answerer:
    """Applies a model to batches, on any thread."""

    def __init__(self, model: TableFit, level: float | None) -> None:
        if level is not None:
            check_level(level)
        if level is not None and (reason := model.fit.why_no_inference):
            raise InputError(f"This model has no prediction interval. {reason}")
        self._fit, self._equation, self._level = model.fit, model.equation, level
        self.width = 1 if level is None else 3

    def columns(self, names: Sequence[str]) -> list[Column]:
        """What to read from a table with these names. A constant may be absent, and so
        may the weight, which only narrows an interval.
        """
        design, present = self._equation.design, set(map(name_key, names))
        schema = design.schema
        needed = {name for term in design.terms for name, _ in (*term.powers, *term.levels)}
        needed |= {name for interaction in schema.interactions for name in interaction}
        weight = [schema.weight] if schema.weight and self._level else []
        columns = [
            c
            for c in (*schema.features, *weight)
            if c.name in needed or name_key(c.name) in present
        ]
        return columns or list(schema.features)

    def answer(self, parser: Parser, batch: Cells) -> Answers:
        """A row with an unreadable cell has no rule either."""
        parsed, table = parser.parse(batch), parser.table
        rows, readable = parsed.rows, np.ones(len(batch.lines), bool)
        unreadable = Occurrences.of_faults(parsed.faults, batch, table)
        for fault in parsed.faults:
            readable[fault.positions] = False
        schema = self._equation.design.schema
        values, reasons = self._equation.predict(rows)
        empty = filled_cells(batch, np.isnan(values)) == 0
        if schema.missing == "error":
            missing_numbers(rows, schema, table, readable & ~empty)
        values[~readable] = np.nan
        answered = ~np.isnan(values)
        bounds = self._bounds(rows, answered)
        unbounded = {_UNBOUNDED: answered & np.isnan(bounds[0])} if bounds else {}
        reasons = {why: mask & readable & ~empty for why, mask in reasons.items()}
        reasons["the row is empty"] = empty
        caveats = Caveats(
            len(rows),
            int((~answered).sum()),
            unreadable + Occurrences.of(reasons, rows, table),
            Occurrences.of(self._outside(rows, answered), rows, table),
            Occurrences.of(unbounded, rows, table),
            Occurrences.of_lines({REMARKS: batch.remarks}, table),
        )
        return Answers([values, *bounds], caveats)

    def _bounds(self, rows: Rows, answered: Mask) -> list[Floats]:
        if self._level is None:
            return []
        equation, moments, rows = self._equation, self._fit.require_moments(), rows.where(answered)
        weight, typical = equation.design.schema.weight, moments.weight / moments.count
        margins = [np.empty(0)]
        for chunk in equation.design.encoder.chunks(rows):
            given = chunk.numbers.get(weight.name, typical) if weight else typical
            weights = np.where(np.greater(given, 0), given, typical)
            X = equation.design.encoder.matrix(chunk)
            margins.append(self._fit.margins(X, self._level, weights=weights)[:, 0])
        bounds = np.full((2, len(answered)), np.nan)
        bounds[:, answered] = equation.linear(rows) + np.outer([-1, 1], np.concatenate(margins))
        return list(equation.in_target_units(bounds))

    def _outside(self, rows: Rows, answered: Mask) -> dict[str, Mask]:
        design, masks = self._equation.design, {}
        for column in design.schema.features:
            if column.name in rows.numbers:
                spread, values = design.census.numbers[column.name], rows.numbers[column.name]
                slack = _WELL_OUTSIDE * (spread.high - spread.low)
                mask = (values < spread.low - slack) | (values > spread.high + slack)
                if mask.any():
                    seen = f"{_shown(spread.low, column)} to {_shown(spread.high, column)}"
                    what = f"{quoted(column.name)} is well outside its training range of {seen}"
                    masks[what] = mask & answered
        return masks


def _shown(value: float, column: Column) -> str:
    if column.kind == "date":
        return date_text(value)
    return rounded(float(np.exp(value)) if column.log else value, 6).replace(",", "")


def predict_frame(model: TableFit, frame: Any, level: float | None) -> list[Floats]:
    """The predictions for a data frame, followed by their bounds if a ``level`` is given."""
    answerer = Answerer(model, level)
    columns = answerer.columns(frame_names(frame))
    table = frame_table(frame, [column.name for column in columns])
    parser = Parser(table, columns, ReadOptions(na=model.schema.na))
    answers = [answerer.answer(parser, batch) for batch in table.batches(table.names)]
    for sentence in sum((answer.caveats for answer in answers), Caveats()).sentences():
        warnings.warn(sentence, stacklevel=3)
    return [
        np.concatenate([np.empty(0), *(answer.columns[i] for answer in answers)])
        for i in range(answerer.width)
    ]
