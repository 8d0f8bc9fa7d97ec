"""What the first rows show of each column: how it is written, and a typical value."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from leastwise.design.derive import derive
from leastwise.design.instants import is_known_zone
from leastwise.design.labels import Labels, Spelling, family_of
from leastwise.design.origins import movable_in
from leastwise.design.rows import Rows
from leastwise.design.schema import Column, Schema
from leastwise.design.variables import Variable
from leastwise.errors import InputError, quoted
from leastwise.kernels.arrays import Floats
from leastwise.matrices.columns import LARGEST_WHOLE
from leastwise.sources.cells.centuries import with_first_years
from leastwise.sources.cells.durations import SECONDS, are_durations
from leastwise.sources.cells.numbers import unit_of
from leastwise.sources.cells.parser import Parser
from leastwise.sources.cells.standard_levels import are_moments, are_signed_numbers, standard_level
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.roles.judging import judge_columns, require_values
from leastwise.sources.table import Cells, Table
from leastwise.sources.tables.tables import Tables

_TYPICAL_ROWS = 200
_VAST = 1e3  # times the range: a prediction made from zero would lose three digits
_EPOCH_TIME = 1e9  # seconds since 1970, or finer: what matters is often a small difference
_NUMERAL = re.compile(r"-?[0-9.]+")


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
    names = list(parser.columns)
    if (batch := table.glance(names, parser.typed)) is None:
        if table.is_believed:
            judge_columns(tables, names)  # which refuses a table with no rows
        return schema
    head = batch[:_TYPICAL_ROWS]
    rows = parser.parse(head, check_sizes=True).rows
    if table.is_believed and (blank := _starting_with_a_gap(rows)):
        for name, verdict in judge_columns(tables, blank).items():
            require_values(name, verdict, "used")
    typical, whole = _middles(rows.numbers), _are_whole(rows.numbers)

    def observed(column: Column) -> Column:
        if column.kind == "key":
            return column
        name = column.name
        dtype = table.type_of(name) if name in batch.ready else batch.cells[name].dtype
        if column.kind == "category":
            order = tuple(dtype.categories.to_list()) if isinstance(dtype, pl.Enum) else ()
            column = replace(column, order=order, zone=_zone(table, name))
            if table.is_believed:
                return _believed_category(column, dtype)
            labels, cells = rows.labels[name], batch.cells[name]
            column = replace(column, spelling=_spelling(labels, cells, table, schema, options))
            written = [*filter(family_of, labels.used().spellings)]
            has_decimals = dtype.is_numeric() and not dtype.is_integer()
            are_numbers = has_decimals or are_signed_numbers(written)
            return _with_standard_levels(column, dtype, written, are_numbers)
        is_date, is_vast = column.kind == "date", abs(typical[name][0]) >= LARGEST_WHOLE
        is_integer = is_vast and abs(typical[name][0]) < 2**63 and _are_integers(dtype, head, name)
        return replace(
            column,
            typical=typical[name][0],
            notation=parser.notations.get(name),
            whole=whole[name] and (is_integer or not is_vast),
            float32=type(dtype) in (pl.Float32, pl.Float16),
            unit=_unit(dtype, batch, name),
            origin=typical[name][0] // 1 if is_date or is_integer else 0.0,
            zone=_zone(table, name) if is_date else None,
        )

    computed = [v for v in schema.variables if not (v.column or v.is_category)]
    middles = _middles(derive(rows, schema, computed)[0].numbers)
    middles |= {v.name: typical[v.column] for v in schema.variables if v.column in typical}
    schema = replace(schema, columns=tuple(map(observed, schema.columns)))
    origins = _origins(schema, middles)
    if order := schema.order:  # times a nanosecond apart stay apart
        origins[order.name] = schema.columns_of([order])[0].origin

    def placed(variable: Variable) -> Variable:
        column = schema.column.get(variable.column or "")
        if variable.base and column and column.kind == "category" and column.notation:
            return replace(variable, base=standard_level(column, variable.base))
        if variable.is_category or variable.expression.spline:
            return variable
        origin = origins.get(variable.name, 0.0)
        return replace(variable, origin=origin, placeholder=middles[variable.name][0] - origin)

    return replace(
        schema,
        target=placed(schema.target),
        features=tuple(map(placed, schema.features)),
        weight=schema.weight and placed(schema.weight),
        order=schema.order and placed(schema.order),
    )


def _starting_with_a_gap(rows: Rows) -> list[str]:
    blank = [name for name, values in rows.numbers.items() if math.isnan(values[0])]
    return blank + [name for name, c in rows.labels.items() if not c.spellings[c.codes[0]]]


def _middles(numbers: Mapping[str, Floats]) -> dict[str, tuple[float, float]]:
    """The median and the range of the values that are there."""
    if not numbers:
        return {}
    ordered = np.sort([*numbers.values()])  # NaN goes last
    counts = (~np.isnan(ordered)).sum(axis=1).tolist()
    return {
        name: (row.item(count // 2), row.item(count - 1) - row.item(0)) if count else (0.0, 0.0)
        for name, row, count in zip(numbers, ordered, counts, strict=True)
    }


def _are_whole(numbers: Mapping[str, Floats]) -> dict[str, bool]:
    values = np.array([*numbers.values()])
    return dict(zip(numbers, (~(values > np.floor(values)).any(axis=-1)).tolist(), strict=True))


def _are_integers(dtype: pl.DataType, head: Cells, name: str) -> bool:
    """By their type or their digits, since a vast float is whole whatever it was rounded from."""
    if dtype == pl.String:
        return not head.column(name).str.contains("[0-9][.,eE]").any()
    return dtype.is_integer()


def _origins(schema: Schema, middles: dict[str, tuple[float, float]]) -> dict[str, float]:
    """A value of each number that is far from zero, where measuring from it changes no model."""
    multiplied = {
        name
        for powers, categories in schema.all_blocks
        for name, power in powers
        if power + len(powers) + len(categories) > 2
    }
    wanted = {}
    for variable in schema.features:
        if not (variable.is_category or variable.expression.spline):
            middle, span = middles[variable.name]
            matters = variable.name in multiplied or abs(middle) > _EPOCH_TIME
            if (
                abs(middle) > (span / 2 if matters else _VAST * (span or 1))
                or schema.kind_of(variable) == "date"
            ):
                wanted[variable.name] = middle
    return {name: wanted[name] for name in movable_in(schema, wanted)} if wanted else {}


def _zone(table: Table, name: str) -> str | None:
    if (zone := table.zone_of(name)) and not is_known_zone(zone):
        raise InputError(
            f"Column {quoted(name)} is in the unknown time zone {quoted(zone)}. "
            "Give it one such as Europe/Paris, UTC or +01:00."
        )
    return zone


def _unit(dtype: pl.DataType, batch: Cells, name: str) -> str:
    if dtype != pl.String:
        return SECONDS if dtype == pl.Duration else ""
    cells = batch.column(name).drop_nulls().head(_TYPICAL_ROWS)
    if cells.cast(pl.Float64, strict=False).null_count() == 0:
        return ""
    return SECONDS if are_durations(cells.filter(cells.str.contains("[0-9]"))) else unit_of(cells)


def _believed_category(column: Column, dtype: pl.DataType) -> Column:
    """Each spelling is a level. But flags, numbers and dates are values, with many spellings."""
    order = column.order
    is_flag = dtype == pl.Boolean or (order and set(order) <= {"true", "false"})
    column = replace(column, spelling=Spelling(True, ("true", "false") if is_flag else None))
    are_numerals = all(map(_NUMERAL.fullmatch, order))
    return _with_standard_levels(
        column, dtype, order, dtype.is_numeric() or (bool(order) and are_numerals)
    )


def _with_standard_levels(
    column: Column, dtype: pl.DataType, levels: Sequence[str], are_numbers: bool
) -> Column:
    """With a `notation` if its levels are numbers or dates, and its type's stay apart."""
    if are_numbers or dtype == pl.Duration:
        noted = replace(column, notation=".")
    elif dtype.is_temporal() or are_moments(levels):
        noted = replace(column, notation="year-first")
    else:
        return column
    order = tuple(standard_level(noted, text) for text in column.order)
    if len(set(order)) < len(order) or (are_numbers and order != column.order):
        return column
    return replace(noted, order=order)


def _spelling(
    head: Labels, cells: pl.Series, table: Table, schema: Schema, options: ReadOptions
) -> Spelling:
    labels = Labels.parse(cells, options.na) if head.yes_no() else head
    # Rows with a gap are dropped unseen, so it must be settled now whether NA is a gap or a level.
    # It is a level in a file that has another way to write a gap.
    is_level = False
    is_kept = any(v.blank_is_level and v.column == cells.name for v in schema.features)
    if not (schema.blank_is_level or is_kept):
        marks = {text.strip() for text in Labels.parse(cells).spellings if not family_of(text)}
        is_level = not table.typed_by_hand or (len(marks) == 2 and "" in marks)
    return Spelling(False, labels.yes_no(), frozenset([""] * is_level))
