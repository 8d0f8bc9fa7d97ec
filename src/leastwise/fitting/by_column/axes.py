"""The values that each column can take, and rows that are made up of such values."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.design.design import Design
from leastwise.design.instants import iso_text
from leastwise.design.keys import as_text
from leastwise.design.labels import Labels
from leastwise.design.names import tidy
from leastwise.design.rows import Rows
from leastwise.design.schema import Column, Schema
from leastwise.diagnostics.evidence import sample_positions
from leastwise.kernels.arrays import Floats
from leastwise.wording import typeset

MISSING = "(missing)"
_SAMPLED_IDS = 1000

Points = dict[str, Floats]
"""Rows by column: a number or date less its column's origin, or else the place of a level."""


@dataclass(frozen=True)
class NumberAxis:
    """Of a number or a date."""

    column: Column
    low: float
    high: float
    typical: float
    is_whole: bool
    has_gaps: bool
    is_training_range: bool  # or else only that of some rows

    def text(self, value: float) -> str:
        if self.column.kind == "date":
            return _written(self.column, value)
        if not (self.is_whole and value.is_integer()):
            return typeset(value)
        whole = int(value) + int(self.column.origin)
        return f"{whole:{',' * (abs(whole) > 9999)}}".replace("-", "−")  # A year has no comma.


@dataclass(frozen=True)
class LevelAxis:
    """Of a category, an absorbed effect's ids, or a number that is fitted as levels."""

    column: Column
    labels: list[str]
    counts: Floats
    cells: Rows  # a row for each level

    @property
    def typical(self) -> float:
        return float(self.counts.argmax())

    @property
    def is_ordered(self) -> bool:
        """Whether its own order means something: it does for codes and dates, but not for names."""
        starts = (text.lstrip("-")[:1] for text in self.labels if text != MISSING)
        return bool(self.column.order) or all(start.isdigit() for start in starts)

    def text(self, value: float) -> str:
        return self.labels[int(value)]

    def commonest(self, most: int) -> Floats:
        """In their own order."""
        return np.sort(np.argsort(-self.counts, kind="stable")[:most]).astype(np.float64)


Axis = NumberAxis | LevelAxis


def as_columns(rows: Rows, schema: Schema) -> Rows:
    """The columns from which a sample's features were derived."""
    inner = Rows(rows.lines, {}, {}) if rows.inner is None else rows.inner
    numbers, labels = dict(inner.numbers), dict(inner.labels)
    for name, variable in schema.own_features.items():
        if variable.name in rows.labels:
            labels[name] = rows.labels[variable.name]
        elif variable.name in rows.numbers:
            numbers[name] = rows.numbers[variable.name] + _offset(schema, name)
    return Rows(rows.lines, numbers, labels, rows.keys)


def rows_at(points: Points, axes: Mapping[str, Axis]) -> Rows:
    """As a table's columns."""
    rows = Rows(range(len(next(iter(points.values())))), {}, {})
    for name, values in points.items():
        if isinstance(axis := axes[name], NumberAxis):
            rows.numbers[name] = values
        else:
            cells = axis.cells[values.astype(np.intp)]
            rows.numbers.update(cells.numbers)
            rows.labels.update(cells.labels)
            rows.keys.update(cells.keys)
    return rows


def axes_and_points(
    design: Design, names: Sequence[str], sample: Rows, drawn: Rows,
    ranges: Mapping[str, tuple[float, float]], is_every_row: bool,
) -> tuple[dict[str, Axis], Points]:  # fmt: skip
    """The axes of these columns, and where the `drawn` rows lie on them. Both sets of rows are
    `as_columns`. `ranges` are a search's."""
    schema, axes, points = design.schema, dict[str, Axis](), Points()
    coded = {v.column for v in schema.features if v.is_category}.union(*schema.absorbed)
    both = Rows.concatenate([drawn, sample[sample_positions(len(sample), _SAMPLED_IDS, 1)]])
    for name in names:
        column = schema.column[name]
        if column.kind == "category" or name in coded:
            axes[name], places = _level_axis(design, column, both)
            points[name] = places[: len(drawn)]
        else:
            points[name] = drawn.numbers[name]
            values = np.append(sample.numbers[name], points[name])
            ends = _training_range(design, column, ranges)
            axes[name] = _number_axis(column, values, len(sample), ends, is_every_row)
    return axes, points


def _offset(schema: Schema, name: str) -> float:
    return schema.own_features[name].origin - schema.column[name].origin


def _training_range(
    design: Design, column: Column, ranges: Mapping[str, tuple[float, float]]
) -> Floats | None:
    schema, name = design.schema, column.name
    if name in ranges:
        return np.subtract(ranges[name], column.origin)
    for variable in filter(None, [schema.own_features.get(name), *schema.features]):
        if variable.subject == name and not variable.is_category:
            spread = design.census.numbers[variable.name].plus(variable.origin - column.origin)
            ends = np.array([spread.low, spread.high])
            return np.exp(ends + column.origin) - column.origin if variable.is_log else ends
    return None


def _number_axis(
    column: Column, values: Floats, sampled: int, ends: Floats | None, is_every_row: bool
) -> NumberAxis:
    """The first values are a random sample, and the rest need not be."""
    known, random = values[np.isfinite(values)], np.sort(values[:sampled])
    if not len(random := random[np.isfinite(random)]):
        return NumberAxis(column, 0.0, 0.0, math.nan, True, True, False)
    seen = np.array([known.min(), known.max()])
    if ends is not None:  # which rounding may have moved
        seen = np.where(np.abs(seen - ends) <= 1e-12 * np.abs(ends).max(), seen, ends)
    low, high = seen.tolist()
    median = min(max(float(random[len(random) // 2]), low), high)
    is_whole, has_gaps = bool((known == np.rint(known)).all()), len(known) < len(values)
    return NumberAxis(
        column, low, high, median, is_whole, has_gaps, is_every_row or ends is not None
    )


def _level_axis(design: Design, column: Column, rows: Rows) -> tuple[LevelAxis, Floats]:
    """And each row's place on it. A category that is a term has all its levels, met here or not."""
    name, schema = column.name, design.schema
    keys = {name: rows.keys[name]} if name in rows.keys else {}
    cells = replace(rows.only([name]), keys=keys)
    uses = [v for v in schema.features if name in v.expression.columns]
    if name in rows.labels and not keys and [v.column for v in uses] == [name]:
        levels = design.levels[uses[0].name]
        place = {level: float(i) for i, level in enumerate(levels)}
        own = rows.labels[name]
        places = np.array([place.get(column.spelling.level(s), np.nan) for s in own.spellings])
        spelled = Labels(np.arange(len(levels)), [each.spellings[0] for each in levels.values()])
        return LevelAxis(
            column,
            [each.shown if level else MISSING for level, each in levels.items()],
            np.array([each.rows for each in levels.values()], np.float64),
            Rows(range(len(levels)), {}, {name: spelled}),
        ), places[own.codes]

    texts, order = _texts(cells, column)
    first = {text: row for row, text in reversed([*enumerate(texts)])}
    distinct = sorted(first, key=lambda text: order(first[text]))
    place = {text: float(i) for i, text in enumerate(distinct)}
    places = np.array([place[text] for text in texts])
    counts = np.bincount(places.astype(np.intp)).astype(np.float64)
    labels = [text or MISSING for text in distinct]
    return LevelAxis(column, labels, counts, cells[np.array([*map(first.get, distinct)])]), places


def _texts(cells: Rows, column: Column) -> tuple[list[str], Callable[[int], Any]]:
    """How each row's cell is written, and what to sort a row by."""
    name = column.name
    if name in cells.numbers:
        numbers = cells.numbers[name].tolist()
        texts = ["" if math.isnan(x) else _written(column, x) for x in numbers]
        return texts, lambda row: numbers[row] if texts[row] else -math.inf
    if name in cells.keys:
        ranks = cells.keys[name].rank().fill_null(0).to_list()
        return as_text(cells.keys[name]).fill_null("").to_list(), ranks.__getitem__
    labels = cells.labels[name]
    texts = [tidy(labels.spellings[code]) for code in labels.codes.tolist()]
    return texts, lambda row: texts[row].casefold()


def _written(column: Column, value: float) -> str:
    if column.kind == "date":
        return iso_text(value, column.origin, column.zone)
    if value.is_integer():
        return str(int(value) + int(column.origin))
    return str(np.float32(value) if column.float32 else value)
