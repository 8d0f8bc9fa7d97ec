"""What the first rows show: the kind of each column, and its habits."""

from dataclasses import replace

import numpy as np
import polars as pl

from leastwise.design.derive import derive
from leastwise.design.labels import Labels, Spelling, family_of
from leastwise.design.origins import movable
from leastwise.design.schema import Column, Schema
from leastwise.design.variables import Variable
from leastwise.errors import InputError
from leastwise.kernels.arrays import Floats
from leastwise.sources.cells.centuries import with_first_years
from leastwise.sources.cells.kinds import Verdict, believe, judge
from leastwise.sources.cells.numbers import unit_of
from leastwise.sources.cells.parser import Parser
from leastwise.sources.tables.table import ReadOptions, Table
from leastwise.sources.tables.tables import Tables

_SAMPLE_ROWS = 5_000
_TYPICAL_ROWS = 200
_VAST = 1e3  # times the range: a prediction made from zero would lose three digits


def judge_columns(tables: Tables, names: list[str]) -> dict[str, Verdict | None]:
    """Read until each column has shown enough values, which may take to the end."""
    samples: dict[str, list[pl.Series]] = {name: [] for name in names}
    verdicts: dict[str, Verdict | None] = dict.fromkeys(names)
    waiting, rows, options = names, 0, tables.options
    for position in range(len(tables.pieces)):
        table = tables.open(position, names[:1])
        # A column that this file lacks is reported later, if it is used.
        local = {name: found for name in waiting if (found := table.find.get(name))}
        for batch in table.batches(list(local.values())):
            rows += batch.cells.height
            for name in filter(local.__contains__, waiting):
                samples[name].append(batch.cells[local[name]].drop_nulls())
            if rows >= _SAMPLE_ROWS:
                verdicts.update(
                    {name: _judge(name, samples[name], table, options) for name in waiting}
                )
                if not (waiting := [name for name in waiting if verdicts[name] is None]):
                    return verdicts
                samples = {name: [] for name in waiting}
    if not rows:
        raise InputError(f"{tables.pieces[0].name} has a header but no rows.")
    return verdicts | {name: _judge(name, samples[name], table, options) for name in waiting}


def _judge(name: str, parts: list[pl.Series], table: Table, options: ReadOptions) -> Verdict | None:
    if not (parts := [part for part in parts if len(part)]):
        return None
    if len({part.dtype for part in parts}) > 1:
        is_category = parts[0].dtype in (pl.Categorical, pl.Enum)
        parts = [
            part.cast(pl.String).cast(pl.Categorical if is_category else pl.String)
            for part in parts
        ]
    cells = pl.concat(parts)
    # The first values can all be NA.
    how = believe if table.is_believed else judge
    return how(name, cells.head(_SAMPLE_ROWS), options.na) or how(name, cells, options.na)


def with_habits(schema: Schema, table: Table, tables: Tables) -> Schema:
    """Record how each column is written, and give each number a typical value and an origin."""
    parser = Parser(table, schema.columns, options := tables.options)
    if not table.is_believed and any(column.kind == "date" for column in schema.columns):
        columns = [replace(c, notation=parser.notations.get(c.name)) for c in schema.columns]
        opened = (tables.open(piece.position, [columns[0].name]) for piece in tables.pieces)
        schema = replace(
            schema, columns=tuple(with_first_years(columns, opened, options.first_year))
        )
        parser.columns = dict(zip(parser.columns, schema.columns, strict=True))
    batch = next(table.batches(list(parser.columns)), None)
    if batch is None:
        return schema
    head = replace(batch, cells=batch.cells.head(_TYPICAL_ROWS), lines=batch.lines[:_TYPICAL_ROWS])
    rows = parser.parse(head).rows

    def observed(column: Column) -> Column:
        cells = batch.cells[column.name]
        if column.kind == "category":
            order = cells.dtype.categories if isinstance(cells.dtype, pl.Enum) else ()
            spelling = _spelling(rows.labels[column.name], cells, table, schema, options)
            return replace(column, spelling=spelling, order=tuple(order))
        typical = _middle(rows.numbers[column.name])[0]
        return replace(
            column,
            typical=typical,
            notation=parser.notations[column.name],
            whole=not np.nansum(np.abs(rows.numbers[column.name] % 1)),
            float32=cells.dtype == pl.Float32,
            unit=unit_of(head.cells[column.name]) if cells.dtype == pl.String else "",
            origin=typical // 1 if column.kind == "date" else 0.0,
            zone=getattr(cells.dtype, "time_zone", None),
        )

    values = derive(rows, schema, schema.variables)[0].numbers
    middles = {name: _middle(numbers) for name, numbers in values.items()}
    schema = replace(schema, columns=tuple(map(observed, schema.columns)))
    origins = _origins(schema, middles)

    def placed(variable: Variable) -> Variable:
        if variable.is_category or variable.expression.spline:
            return variable
        origin = origins.get(variable.name, 0.0)
        return replace(variable, origin=origin, placeholder=middles[variable.name][0] - origin)

    return replace(
        schema,
        target=placed(schema.target),
        features=tuple(map(placed, schema.features)),
        weight=schema.weight and placed(schema.weight),
    )


def _middle(values: Floats) -> tuple[float, float]:
    """The median and the range of the values that are there."""
    values = np.sort(values[~np.isnan(values)])
    return (
        (float(values[len(values) // 2]), float(values[-1] - values[0]))
        if len(values)
        else (0.0, 0.0)
    )


def _origins(schema: Schema, middles: dict[str, tuple[float, float]]) -> dict[str, float]:
    """A value of each number that is far from zero, where measuring from it changes no model."""
    multiplied = {
        name
        for powers, categories in schema.blocks
        for name, power in powers
        if power + len(powers) + len(categories) > 2
    }
    wanted = {}
    for variable in schema.features:
        if not (variable.is_category or variable.expression.spline):
            middle, span = middles[variable.name]
            if (
                abs(middle) > (span / 2 if variable.name in multiplied else _VAST * (span or 1))
                or schema.kind_of(variable) == "date"
            ):
                wanted[variable.name] = middle
    return (
        {name: wanted[name] for name in movable(schema.blocks, schema.intercept, wanted)}
        if wanted
        else {}
    )


def _spelling(
    head: Labels, cells: pl.Series, table: Table, schema: Schema, options: ReadOptions
) -> Spelling:
    labels = Labels.parse(cells, options.na) if head.yes_no() else head
    if table.is_believed:
        return Spelling(True, labels.yes_no() if cells.dtype == pl.Boolean else None)
    # Rows with a gap are dropped unseen, so it must be settled now whether NA is a gap or a level.
    # It is a level in a file that has another way to write a gap.
    is_level = False
    if not schema.blank_is_level:
        marks = {text.strip() for text in Labels.parse(cells).spellings if not family_of(text)}
        is_level = not table.typed_by_hand or (len(marks) == 2 and "" in marks)
    return Spelling(False, labels.yes_no(), frozenset([""] * is_level))
