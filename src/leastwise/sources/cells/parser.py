"""From a batch of cells to numbers and levels, noting every cell that is neither."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.design import limits
from leastwise.design.labels import Labels
from leastwise.design.missing import MISSING_NUMBERS, WITHHELD, numeric_codes
from leastwise.design.names import fold
from leastwise.design.rows import Mask, Rows
from leastwise.design.schema import Column
from leastwise.errors import InputError, quoted
from leastwise.kernels.arrays import Floats
from leastwise.sources.cells.dates import days_of
from leastwise.sources.cells.flags import without_flags
from leastwise.sources.cells.ids import parse_keys, spelled_as_numbers
from leastwise.sources.cells.notation import find_notations, notation_of
from leastwise.sources.cells.quantities import (
    conversions_in,
    seconds_in,
    without_measure,
)
from leastwise.sources.cells.standard_levels import standard_level
from leastwise.sources.cells.units import is_magnitude
from leastwise.sources.cells.written import read_text, why_unreadable
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.table import Cells, Loader, Table, even_runs, rows_per_batch
from leastwise.wording import option

_MAY_BE_TEXT = (pl.String, pl.Categorical, pl.Enum, pl.Null)
_IN_NUMPY = (pl.Float64, pl.Float32, pl.Int64, pl.Int32)  # which frees memory sooner than Polars
_NOWHERE = np.empty(0, np.intp)


@dataclass(frozen=True)
class Fault:
    """The cells of one column that could not be read. They count as missing in the rows."""

    column: Column
    cells: pl.Series  # the whole column of the batch
    positions: NDArray[np.intp]

    def among(self, rows: Mask) -> "Fault":
        return replace(self, positions=self.positions[rows[self.positions]])


@dataclass(frozen=True)
class Parsed:
    """A batch, and what it means."""

    batch: Cells
    rows: Rows
    faults: list[Fault]
    flagged: list[Fault] = field(default_factory=list)  # numbers that were read without their flag
    conversions: list[str] = field(default_factory=list)  # such as "1 TB is 1,000 GB in disk"


class Parser:
    """Reads the model's columns from one table, whatever their order and spelling there."""

    def __init__(self, table: Table, columns: Sequence[Column], options: ReadOptions) -> None:
        self.table = table
        names = table.find(column.name for column in columns)
        self.columns = dict(zip(names, columns, strict=True))
        if len(self.columns) < len(columns):
            shared = next(name for name in names if names.count(name) > 1)
            raise InputError(f"{table.name} has one column {quoted(shared)}; two are needed.")
        self._written = {
            name: column
            for name, column in self.columns.items()
            if column.kind in ("number", "date")
            and (not table.is_believed or type(table.type_of(name)) in _MAY_BE_TEXT)
        }
        self.notations = find_notations(table, self._written, options)
        self.skips_unreadable = options.unreadable == "missing"
        self._na, self._first_year = options.na, options.first_year
        self._missing = [*MISSING_NUMBERS, *map(fold, options.na)]
        self._knows_flags = not options.defaults.early_rules
        self._na_numbers = numeric_codes(options.na)
        # Numbers with codes for 'missing' are copied, so they must come in small batches.
        self.typed = [
            name
            for name, column in self.columns.items()
            if name not in self._written
            and (column.kind == "category" or not self._na_numbers)
            and not column.is_vast_integer
            and column.kind != "key"
        ]
        self._plain = [
            name
            for name, notation in self.notations.items()
            if self.columns[name].kind == "number"
            and not (self.columns[name].is_vast_integer or self.columns[name].measure)
            and (notation == "." or (notation is None and table.separator != ";"))
        ]

    def loaders(self, groups: range | None = None) -> Iterator[Loader]:
        """The batches, for a caller that has no use for the cells' original text."""
        if self.table.is_believed:
            keys = [name for name, column in self.columns.items() if column.kind == "key"]
            return self.table.with_keys(keys).loaders(list(self.columns), groups, self.typed)
        # Beside a column with points, one whose mark is still unknown would be split alike.
        mark = "." if "." in map(self.notations.get, self._plain) else None
        plain = [name for name in self._plain if self.notations[name] == mark]
        return self.table.loaders(list(self.columns), groups, plain)

    def short_loaders(self, groups: range | None = None) -> Iterator[Loader]:
        """As `loaders`, for work whose memory grows with the batch. A frame's can be all of it."""
        for load in self.loaders(groups):
            if not self.table.is_believed:
                yield load
                continue
            batch = load()
            for rows in even_runs(len(batch.lines), rows_per_batch(len(self.columns))):
                yield partial(batch.__getitem__, rows)

    def parse(self, batch: Cells, *, check_sizes: bool = False) -> Parsed:
        """Any thread may call this. Unless it is to `check_sizes`, a believed table's numbers are
        not scanned, and may hold an infinity."""
        check_sizes = check_sizes or not self.table.is_believed
        numbers, labels, keys, faults, flagged, conversions = {}, {}, {}, [], [], []
        for name, column in self.columns.items():
            if column.is_key:
                cells = self._cells(batch, name)
                if self.table.separator and name in self._plain:
                    cells = spelled_as_numbers(cells)
                keys[column.name] = parse_keys(cells, self.table.typed_by_hand, self._na)
            if column.kind == "key":
                continue
            if column.kind == "category":
                labels[column.name] = self._labels(batch, name, column)
                continue
            values = batch.ready.get(name)
            if (
                isinstance(values, np.ndarray)
                and column.kind == "number"
                and self._is_as_read(values, column, check_sizes)
            ):
                numbers[column.name] = values
                continue
            numbers[column.name], unreadable = self._numbers(batch, name, column, check_sizes)
            if column.measure and column.kind == "number":
                conversions += conversions_in(batch.column(name), column.measure)
            if len(unreadable) and (bare := self._unflagged(batch, name, unreadable)):
                numbers[column.name], still = self._numbers(bare, name, column, check_sizes)
                flagged.append(Fault(column, batch.column(name), np.setdiff1d(unreadable, still)))
                unreadable = still
            if len(unreadable):
                faults.append(Fault(column, batch.column(name), unreadable))
        return Parsed(batch, Rows(batch.lines, numbers, labels, keys), faults, flagged, conversions)

    def _unflagged(self, batch: Cells, name: str, unreadable: NDArray[np.intp]) -> Cells | None:
        """This column alone and without its flags, if its unreadable cells have any."""
        cells, column = batch.column(name), self.columns[name]
        if not self._knows_flags or column.kind != "number" or column.measure:
            return None
        odd = cells.gather(unreadable).cast(pl.String)
        bare = without_flags(odd)
        if column.unit and column.unit != "%":  # among £4.50, 87 p is pence
            bare = odd.zip_with(odd.str.contains(r"[a-z]\s*$"), bare)
        if bare.equals(odd):
            return None
        text = cells.cast(pl.String).clone().scatter(unreadable, bare)
        return replace(batch, cells=text.to_frame(), ready={})

    def _cells(self, batch: Cells, name: str) -> pl.Series:
        cells = batch.column(name)
        if cells.dtype.is_nested() or cells.dtype == pl.Object:
            raise InputError(
                f"{self.table.name}: column {quoted(name)} holds lists or other objects, not "
                "single values. Give each row one number, date or text."
            )
        return cells

    def _is_as_read(self, values: Floats, column: Column, check_sizes: bool) -> bool:
        """Whether typed numbers hold no code for 'missing', and nothing unreadable."""
        if self._na_numbers or column.unit == "%":
            return False
        return not check_sizes or bool(
            np.fmin.reduce(values, initial=0) > -limits.LARGEST
            and np.fmax.reduce(values, initial=0) < limits.LARGEST
        )

    def _labels(self, batch: Cells, name: str, column: Column) -> Labels:
        ready = batch.ready.get(name)
        labels = ready if isinstance(ready, Labels) else Labels.parse(self._cells(batch, name))
        if column.notation:  # a code for 'missing' may be typed in either spelling
            labels = labels.without(self._na).respelled(partial(standard_level, column))
        if column.spelling.exact and self.table.typed_by_hand:
            labels = labels.respelled(column.spelling.as_typed)
        labels = labels.without(self._na)
        if max(map(len, labels.spellings), default=0) > limits.LEVEL_CHARACTERS:
            too_long = labels.mask(lambda text: len(text) > limits.LEVEL_CHARACTERS)
            if too_long.any():
                raise InputError(
                    f"{self.table.place(batch.lines[too_long.argmax()])}, column {quoted(name)}: a "
                    f"category is longer than the limit of {limits.LEVEL_CHARACTERS:,} characters. "
                    f"Shorten it, or fit without the column ({option('drop')})."
                )
        return labels

    def _numbers(
        self, batch: Cells, name: str, column: Column, check_sizes: bool
    ) -> tuple[Floats, NDArray[np.intp]]:
        cells = self._cells(batch, name)
        if is_magnitude(column.measure) and not self.table.is_believed:
            cells = cells.cast(pl.String)  # so that a bare number is refused, as it is in a CSV
        if labelled := self.table.codes.get(name):
            cells = cells.replace_strict(labelled, return_dtype=pl.Float64)
        if column.kind == "date" and cells.dtype in (pl.Date, pl.Datetime):
            values = days_of(cells, int(column.origin), column.zone).to_numpy()
        elif column.kind == "number" and cells.dtype == pl.Duration:
            values = (cells.dt.total_microseconds() / 1e6 / seconds_in(column.measure)).to_numpy()
        elif column.kind == "number" and type(cells.dtype) in _IN_NUMPY:
            values = cells.to_numpy().astype(np.float64, copy=False)
        elif column.kind == "number" and (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
            values = cells.cast(pl.Float64).to_numpy()
        else:
            cells = cells.cast(pl.String)
            if column.measure and self._na:  # a code such as 00:00 could be read
                is_gap = cells.str.strip_chars().str.to_lowercase().is_in(self._missing)
                cells = cells.set(is_gap.fill_null(False), None)
            own = replace(batch, cells=batch.column(name).to_frame()) if batch.ready else batch
            notation = self.notations.get(name) or notation_of(self.table, own, name, column)
            written = replace(column, first_year=self._first_year) if self._first_year else column
            values = read_text(cells, written, notation)
        if column.is_vast_integer:
            values = _less_origin(values, cells, column.origin)
        if cells.dtype != pl.String and self._is_as_read(values, column, check_sizes):
            return values, _NOWHERE
        if column.unit == "%" and _are_fractions(cells, values):
            values = np.where(values == 0, 0.0, np.nan)
        codes = np.subtract(self._na_numbers, column.origin) if self._na_numbers else None
        is_code = None if codes is None else np.isin(values, codes)
        low, high = -limits.LARGEST, limits.LARGEST
        if is_code is None and values.min(initial=1) > low and values.max(initial=1) < high:
            return values, _NOWHERE
        usable = (values > low) & (values < high)
        unreadable = np.flatnonzero(~usable if is_code is None else ~usable & ~is_code)
        text = cells.gather(unreadable).cast(pl.String).fill_null("")
        text = text.str.strip_chars().str.to_lowercase()
        text = without_measure(text, column.measure) if column.measure else text
        is_missing = text.is_in(self._missing).to_numpy()
        if self._knows_flags and not is_missing.all():
            is_missing = is_missing | text.str.contains(WITHHELD).to_numpy()
        values = np.where(usable if is_code is None else usable & ~is_code, values, np.nan)
        return values, unreadable[~is_missing]

    def explain(self, fault: Fault, batch: Cells) -> str:
        """Where the first unreadable cell is, and what is wrong with it."""
        position = int(fault.positions[0])
        cell = str(fault.cells[position])
        place = f"{self.table.place(batch.lines[position])}, column {quoted(fault.cells.name)}"
        problem = why_unreadable(cell, fault.column, self.notations.get(fault.cells.name))
        return f"{place}: {quoted(cell)} {problem}."


def _less_origin(values: Floats, cells: pl.Series, origin: float) -> Floats:
    """Integers are subtracted before they are rounded, if they are such and do not overflow."""
    rough, exact = values - origin, (cells.cast(pl.Int64, strict=False) - int(origin)).to_numpy()
    return np.where(np.abs(rough - exact) <= 2 * np.spacing(abs(origin)), exact, rough)


def _are_fractions(cells: pl.Series, values: Floats) -> bool:
    """A workbook holds 12% as 0.12, though its CSV has the sign."""
    has_sign = cells.dtype == pl.String and cells.str.contains("%", literal=True).any()
    return not (has_sign or (np.abs(values) > 1).any())
