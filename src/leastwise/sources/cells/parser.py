"""From a batch of cells to numbers and levels, noting every cell that is neither."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.design import limits
from leastwise.design.labels import Labels
from leastwise.design.missing import MISSING_NUMBERS
from leastwise.design.names import fold
from leastwise.design.rows import Rows
from leastwise.design.schema import Column, Notation
from leastwise.errors import InputError, quoted
from leastwise.kernels.arrays import Floats
from leastwise.sources.cells.dates import days_of, parse_dates
from leastwise.sources.cells.notation import find_notations, notation_of
from leastwise.sources.cells.numbers import (
    looks_like_number,
    odd_units,
    parse_formatted,
    parse_plain,
    unit_of,
)
from leastwise.sources.tables.table import Cells, Decimal, Loader, ReadOptions, Table
from leastwise.wording import option


@dataclass(frozen=True)
class Fault:
    """The cells of one column that could not be read. They count as missing in the rows."""

    column: Column
    cells: pl.Series  # the whole column of the batch
    positions: NDArray[np.intp]


@dataclass(frozen=True)
class Parsed:
    """A batch, and what it means."""

    batch: Cells
    rows: Rows
    faults: list[Fault]


class Parser:
    """Reads the model's columns from one table, whatever their order and spelling there."""

    def __init__(self, table: Table, columns: Sequence[Column], options: ReadOptions) -> None:
        self.table = table
        names = table.find(column.name for column in columns)
        self.columns = dict(zip(names, columns, strict=True))
        if len(self.columns) < len(columns):
            shared = next(name for name in names if names.count(name) > 1)
            raise InputError(f"{table.name} has one column {quoted(shared)}; two are needed.")
        self.notations = find_notations(table, self.columns, options)
        self._na, self._first_year = options.na, options.first_year
        self._missing = [*MISSING_NUMBERS, *map(fold, options.na)]
        self._na_numbers = []
        for code in options.na:
            with contextlib.suppress(ValueError):
                self._na_numbers.append(float(code.replace(",", ".")))

    def loaders(self, groups: range | None = None) -> Iterator[Loader]:
        """The batches, for a caller that has no use for the cells' original text."""
        plain = [
            name
            for name, notation in self.notations.items()
            if self.columns[name].kind == "number"
            and (notation == "." or (notation is None and self.table.separator != ";"))
        ]
        return self.table.loaders(list(self.columns), groups, plain)

    def parse(self, batch: Cells) -> Parsed:
        """Any thread may call this."""
        numbers, labels, faults = {}, {}, []
        for name, column in self.columns.items():
            cells = batch.cells[name]
            if cells.dtype.is_nested() or cells.dtype == pl.Object:
                raise InputError(
                    f"{self.table.name}: column {quoted(name)} holds {cells.dtype}, not single "
                    f"values. Leave it out with {option('drop')}."
                )
            if column.kind == "category":
                labels[column.name] = self._labels(batch, name)
                continue
            numbers[column.name], unreadable = self._numbers(batch, name, column)
            if len(unreadable):
                faults.append(Fault(column, cells, unreadable))
        return Parsed(batch, Rows(batch.lines, numbers, labels), faults)

    def _labels(self, batch: Cells, name: str) -> Labels:
        labels = Labels.parse(batch.cells[name], self._na)
        for code, spelling in enumerate(labels.spellings):
            if len(spelling) > limits.LEVEL_CHARACTERS:
                line = batch.lines[np.argmax(labels.codes == code)]
                raise InputError(
                    f"{self.table.place(line)}, column {quoted(name)}: a category is longer than "
                    f"the limit of {limits.LEVEL_CHARACTERS:,} characters. Shorten it, or "
                    f"leave out the column with {option('drop')}."
                )
        return labels

    def _numbers(self, batch: Cells, name: str, column: Column) -> tuple[Floats, NDArray[np.intp]]:
        cells = batch.cells[name]
        if column.kind == "date" and cells.dtype in (pl.Date, pl.Datetime):
            values = days_of(cells, int(column.origin)).to_numpy()
        elif column.kind == "number" and cells.dtype == pl.Duration:
            values = (cells.dt.total_microseconds() / 1e6).to_numpy()
        elif column.kind == "number" and (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
            values = cells.cast(pl.Float64).to_numpy()
        else:
            cells = cells.cast(pl.String)
            notation = self.notations[name] or notation_of(self.table, batch, name, column)
            written = replace(column, first_year=self._first_year) if self._first_year else column
            values = _read_text(cells, written, notation)
        if column.unit == "%" and _are_fractions(cells, values):
            values = np.where(values == 0, 0.0, np.nan)
        codes = np.subtract(self._na_numbers, column.origin) if self._na_numbers else None
        is_code = None if codes is None else np.isin(values, codes)
        low, high = -limits.LARGEST, limits.LARGEST
        if is_code is None and values.min(initial=1) > low and values.max(initial=1) < high:
            return values, np.empty(0, np.intp)
        usable = (values > low) & (values < high)
        unreadable = np.flatnonzero(~usable if is_code is None else ~usable & ~is_code)
        text = cells.gather(unreadable).cast(pl.String).fill_null("")
        is_missing = text.str.strip_chars().str.to_lowercase().is_in(self._missing).to_numpy()
        values = np.where(usable if is_code is None else usable & ~is_code, values, np.nan)
        return values, unreadable[~is_missing]

    def explain(self, fault: Fault, batch: Cells, position: int) -> str:
        """Where an unreadable cell is, what is wrong with it, and what to do."""
        column, cell = fault.column, str(fault.cells[position])
        place = f"{self.table.place(batch.lines[position])}, column {quoted(fault.cells.name)}"
        as_missing = f"Correct it, or treat it as missing with {option('na', cell[:60])}"
        if column.kind == "date":
            order = self.notations[fault.cells.name]
            problem = f"is not a {order} date" if order else "is not a date"
            hint = f"If these are not dates, use {option('categories')} or {option('drop')}."
            return f"{place}: {quoted(cell)} {problem}. {as_missing}. {hint}"
        if not looks_like_number(pl.Series([cell]))[0]:
            hint = f"If these are not quantities, use {option('categories')} or {option('drop')}."
            return f"{place}: {quoted(cell)} is not a number. {as_missing}. {hint}"
        value = _read_text(
            pl.Series([cell]), replace(column, unit=None), self.notations[fault.cells.name]
        )[0]
        if column.unit == "%" and "%" not in cell and abs(value) <= 1:
            problem = "has another unit than the rest of the column, which is in percent"
        elif np.isnan(value):
            problem = "has another decimal mark than the rest of the column"
        elif abs(value) >= limits.LARGEST:
            problem = f"is too large: the limit is {limits.LARGEST:g}"
        else:
            problem = "has another unit than the rest of the column"
        return f"{place}: {quoted(cell)} {problem}. {as_missing}."


def _read_text(cells: pl.Series, column: Column, notation: Notation | None) -> Floats:
    if column.kind == "date":
        order = notation if notation in ("month-first", "year-first") else "day-first"
        return parse_dates(cells, order, int(column.origin), column.first_year).to_numpy()
    decimal: Decimal = "," if notation == "," else "."
    values = parse_plain(cells, decimal)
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


def _are_fractions(cells: pl.Series, values: Floats) -> bool:
    """A workbook holds 12% as 0.12, though its CSV has the sign."""
    has_sign = cells.dtype == pl.String and cells.str.contains("%", literal=True).any()
    return not (has_sign or (np.abs(values) > 1).any())
