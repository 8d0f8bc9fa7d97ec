"""A column's text as numbers or dates, and what is wrong with a cell that is neither."""

from dataclasses import replace

import numpy as np
import polars as pl

from leastwise.design import limits
from leastwise.design.schema import Column, Notation
from leastwise.kernels.arrays import Floats
from leastwise.sources.cells.dates import parse_dates
from leastwise.sources.cells.durations import SECONDS, parse_durations
from leastwise.sources.cells.months import MONTH_CODE
from leastwise.sources.cells.numbers import (
    looks_like_number,
    odd_units,
    parse_formatted,
    parse_plain,
    unit_of,
)
from leastwise.sources.cells.quantities import (
    parse_quantities,
    why_not_in,
)
from leastwise.sources.read_options import Decimal


def read_text(cells: pl.Series, column: Column, notation: Notation | None) -> Floats:
    if column.kind == "date":
        order = notation if notation in ("month-first", "year-first") else "day-first"
        origin = int(column.origin)
        cells = cells.str.replace(MONTH_CODE, "${1}-${2}") if column.measure else cells
        return parse_dates(cells, order, origin, column.first_year, column.zone).to_numpy()
    decimal: Decimal = "," if notation == "," else "."
    if column.measure:
        values = parse_quantities(cells, column.measure, decimal)
        if cells.str.contains(r"\p{Sc}").any():
            values = values.set(odd_units(cells, column.unit or None), None)
        return values.to_numpy()
    values = parse_plain(cells, decimal)
    if column.unit == SECONDS and values.null_count() > cells.null_count():
        values = values.fill_null(parse_durations(cells))
    if values.null_count() > cells.null_count():
        positions = (values.is_null() & cells.is_not_null()).arg_true()
        rest = cells.gather(positions)
        distinct = rest.unique()
        formatted = parse_formatted(distinct, decimal)
        values.scatter(positions, rest.replace_strict(distinct, formatted, return_dtype=pl.Float64))
        if distinct.str.contains(r"[%\p{Sc}]").any():
            values = values.set(odd_units(cells, _expected_unit(column, distinct)), None)
    return values.to_numpy()


def _expected_unit(column: Column, cells: pl.Series) -> str | None:
    """A sign may join bare numbers, except that 12% must not stand beside 0.12."""
    is_fraction = column.unit == "" and 0 < abs(column.typical) < 1
    return "" if is_fraction and unit_of(cells) == "%" else column.unit or None


def why_unreadable(cell: str, column: Column, notation: Notation | None) -> str:
    """Words that follow the cell in a message."""
    if column.kind == "date":
        return f"is not a {notation} date" if notation else "is not a date"
    if column.measure and (reason := why_not_in(cell, column.measure)):
        return reason
    if not (column.measure or looks_like_number(pl.Series([cell]))[0]):
        return "is not a number"
    value = read_text(pl.Series([cell]), replace(column, unit=None), notation)[0]
    if column.unit == "%" and "%" not in cell and abs(value) <= 1:
        return "has another unit than the rest of the column, which is in percent"
    if np.isnan(value):
        return "has another decimal mark than the rest of the column"
    if abs(value) >= limits.LARGEST:
        return f"is too large: the limit is {limits.LARGEST:g}"
    return "has another unit than the rest of the column"
