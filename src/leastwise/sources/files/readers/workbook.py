"""Excel workbooks."""

import io
import re
import zipfile
from collections.abc import Sequence

import fastexcel
import numpy as np
import polars as pl

from leastwise.design import limits
from leastwise.design.names import fold, name_key, unique_names
from leastwise.errors import InputError, quoted
from leastwise.kernels.caching import cached_property
from leastwise.sources.files.paths import File
from leastwise.sources.files.unpacking import whole_bytes
from leastwise.sources.layout.ending import Ending, heading_warning, second_table_warning
from leastwise.sources.layout.header import (
    HEAD_ROWS,
    Head,
    Header,
    find_header,
    head_starts,
    remedies,
)
from leastwise.sources.layout.transposing import check_size, transposed
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.table import WholeTable
from leastwise.wording import listed, option

_DAY_ZERO = "^(?:1899-12-31|1904-01-01) "  # of Excel's two calendars
_EARLY_STAMP = r"^(?:18[0-9]|19[0-2])[0-9]-[0-9]{2}-[0-9]{2} "  # within 200,000 hours of them


def open_workbook(source: File, options: ReadOptions, wanted: Sequence[str]) -> WholeTable:
    """The named sheet, or else the first that has the wanted columns."""
    try:
        book = fastexcel.read_excel(_checked(source.name, whole_bytes(source)))
        sheet = _choose_sheet(book, source.name, options, wanted)
        table = sheet.transposed() if options.transpose else sheet.table()
    except (fastexcel.FastExcelError, zipfile.BadZipFile):
        raise InputError(
            f"{source.name} is not a workbook or a zip archive that can be read. It may be "
            "damaged, locked with a password, or an archive within another; save it again as "
            ".xlsx or .csv."
        ) from None
    if others := [quoted(name) for name in book.sheet_names if name != sheet.name]:
        read = f"Read sheet {quoted(sheet.name)} of {source.name}"
        table.notes.insert(0, f"{read}, and not {listed(others)} ({option('sheet')}).")
    table.find.remedy = remedies
    return table


class _Sheet:
    """A sheet's cells as text, and where its header is."""

    def __init__(
        self, book: fastexcel.ExcelReader, name: str, file: str, options: ReadOptions,
        wanted: Sequence[str],
    ) -> None:  # fmt: skip
        self.name, self._book, self._file = name, book, file
        self._options, self._wanted, self._text = options, wanted, self._load("string")

    @property
    def is_empty(self) -> bool:
        return not any(column.str.contains(r"\S").any() for column in self._text)

    def has_wanted(self) -> bool:
        """Or else rows with those labels, if it is to be transposed."""
        if self._options.transpose:
            names = [cell for column in self._text[:, :5] for cell in column.drop_nulls()]
        else:
            names = unique_names(self._header[1].titles)
        return {*map(name_key, self._wanted)} <= {*map(name_key, names)}

    def table(self) -> WholeTable:
        head, header = self._header
        start, text = header.first_line - 1, self._text[: self._options.row_lines.stop - 1]
        ending = Ending.of(head, header, self._options, text.width)
        end = ending.find(text[start:], is_first=True, is_last=True)
        stop = start + end.rows
        durations = _durations(self._book, self.name, text[:stop], start)
        cells = pl.DataFrame(
            _elapsed(a, b, durations[a.name]) if a.name in durations else _column(a, b)
            for a, b in zip(text[start:stop], self._numbers()[start:stop], strict=True)
        )
        footnotes = [start + 1 + row for row in end.footnotes]
        table = WholeTable(self._file, cells, header.titles, start + 1, header.notes, footnotes)
        if end.heading is not None:
            table.warnings.append(heading_warning(table, start + 1 + end.heading))
        if end.is_at_table:
            table.warnings.append(second_table_warning(table, stop + 1))
        return table

    def transposed(self) -> WholeTable:
        height = self._text.height
        check_size(self._file, height, height * self._text.width)
        cells = pl.DataFrame([*map(_with_all_digits, self._text, self._numbers())])
        rows = cells.select(pl.all().str.strip_suffix(" 00:00:00")).fill_null("").rows()
        file = Head(self._file, "row", rows, range(1, height + 2))
        return transposed(file, self._options, self._wanted)

    @cached_property
    def _header(self) -> tuple[Head, Header]:
        for start in head_starts(self._options):
            rows = self._text.slice(start - 1, HEAD_ROWS).fill_null("").rows()
            head = Head(self._file, "row", rows, range(start, start + len(rows) + 1))
            if (header := find_header(head, self._wanted, self._options)) and header.has_wanted:
                break
        if header is None:
            raise InputError(f"{self._file} has nothing in rows {start} to {start + HEAD_ROWS}.")
        return head, header

    def _numbers(self) -> pl.DataFrame:
        numbers = self._load("float")
        if any(column.str.contains(r"^-?[0-9]{1,3}\.[0-9]{3}$").any() for column in self._text):
            # As text, 1.234 may be a thousand and more. Only real numbers convert to booleans.
            pairs = zip(numbers, self._load("boolean"), strict=True)
            return pl.DataFrame([a.set(b.is_null(), None) for a, b in pairs])
        return numbers

    def _load(self, dtype: fastexcel.DType) -> pl.DataFrame:
        return _load(self._book, self.name, dtype)


def _load(book: fastexcel.ExcelReader, sheet: str, dtype: fastexcel.DType) -> pl.DataFrame:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _choose_sheet(
    book: fastexcel.ExcelReader, file: str, options: ReadOptions, wanted: Sequence[str]
) -> _Sheet:
    asked = options.sheet
    names = [name for name in book.sheet_names if asked is None or fold(name) == fold(asked)]
    if book.sheet_names and not names:
        raise InputError(
            f"{file} has no sheet {quoted(asked)}. "
            f"Its sheets are {listed([*map(quoted, book.sheet_names)], 20)}."
        )
    first, errors = None, []
    for name in names:
        if (sheet := _Sheet(book, name, file, options, wanted)).is_empty:
            continue
        try:
            if sheet.has_wanted():
                return sheet
            first = first or sheet
        except InputError as error:  # which counts only if no other sheet will do
            errors.append(error)
    if first is None or (errors and not (options.header or options.rows)):
        raise errors[0] if errors else InputError(f"{file} is empty.")
    return first


def _durations(
    book: fastexcel.ExcelReader, sheet: str, text: pl.DataFrame, start: int
) -> pl.DataFrame:
    """From row ``start``, the columns that have a format for elapsed time, such as [h]:mm:ss.

    As text they look like dates at the start of the calendar. Only a type that fastexcel guesses
    tells them apart, and it guesses text for a mixed column, so it is shown one row at a time.
    """
    telling = {}
    for column in text[start:]:
        if (early := column.str.contains(_EARLY_STAMP).fill_null(False)).any():
            # Excel formats what is typed as a time of day, until it reaches 24 hours.
            longer = early & ~column.str.contains(_DAY_ZERO)
            telling[column.name] = (longer if longer.any() else early).to_numpy()
    names = []
    while telling:
        row = int(np.sum(list(telling.values()), axis=0).argmax())
        shown = book.load_sheet(sheet, header_row=None, skip_rows=start + row, n_rows=1).to_polars()
        names += [n for n, rows in telling.items() if rows[row] and shown[n].dtype == pl.Duration]
        telling = {name: rows for name, rows in telling.items() if not rows[row]}
    return _load(book, sheet, "duration")[start : text.height, names] if names else pl.DataFrame()


def _elapsed(text: pl.Series, numbers: pl.Series, durations: pl.Series) -> pl.Series:
    """Durations, or their seconds if there is text among them. To Excel a number is days."""
    if durations.count() == text.count():
        return durations
    seconds = (durations.dt.total_milliseconds() / 1000).fill_null(numbers * 86_400)
    return _column(seconds.cast(pl.String).fill_null(text), seconds)


def _column(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """A column read as text has its numbers rounded to nine decimals, so put them back."""
    # A time of day comes with the calendar's first day, and a date with midnight.
    text = text.str.strip_prefix("1899-12-31 ")
    if text.str.contains(_DAY_ZERO).sum() == text.str.contains("^[0-9]{4}-").sum():
        text = text.str.strip_prefix("1904-01-01 ")  # a real date, if there are others
    if text.str.ends_with(" 00:00:00").all():
        text = text.str.strip_suffix(" 00:00:00")
    if _are_numbers(text, numbers).sum() == text.count():
        return numbers.cast(pl.Int64) if _are_whole(numbers).all() else numbers
    return _with_all_digits(text, numbers)


def _are_numbers(text: pl.Series, numbers: pl.Series) -> pl.Series:
    rounded = text.cast(pl.Float64, strict=False)
    is_code = text.str.contains(r"^[+0][0-9]")  # 00123 was typed as text, and stays so
    return (rounded.is_not_null() & numbers.is_not_null() & ~is_code).fill_null(False)


def _are_whole(numbers: pl.Series) -> pl.Series:
    return (numbers == numbers.round()) & (numbers.abs() < 2**53)


def _with_all_digits(text: pl.Series, numbers: pl.Series) -> pl.Series:
    # A fourth decimal keeps 1.234 from being taken for a thousand and more.
    exact = numbers.cast(pl.String).str.replace(r"\.[0-9]{3}$", "${0}0")
    return exact.zip_with(_are_numbers(text, numbers) & ~_are_whole(numbers).fill_null(False), text)


def _checked(name: str, workbook: bytes) -> bytes:
    size, cells = len(workbook), 0
    if zipfile.is_zipfile(io.BytesIO(workbook)):
        with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
            size = sum(member.file_size for member in archive.infolist())
            for member in archive.namelist():
                with archive.open(member) as xml:
                    cells = max(cells, _declared_cells(xml.read(4096)))
    if size > limits.WHOLE_BYTES or cells > limits.WORKBOOK_CELLS:
        raise InputError(
            f"{name} is past the limit for workbooks: {limits.WHOLE_BYTES >> 30} GB "
            f"unpacked, and {limits.WORKBOOK_CELLS:,} cells in a sheet's used range. "
            "Save the sheet as CSV, which has no such limit."
        )
    return workbook


def _declared_cells(xml: bytes) -> int:
    corner = re.search(rb'<dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"', xml)
    if corner is None:
        return 0
    columns = sum((letter - 64) * 26**place for place, letter in enumerate(corner[1][::-1]))
    return int(columns) * int(corner[2])
