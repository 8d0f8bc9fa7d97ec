"""Excel workbooks."""

import re
import zipfile
from collections.abc import Sequence

import fastexcel
import numpy as np
import polars as pl

from leastwise.design import limits
from leastwise.design.names import fold, name_key
from leastwise.errors import InputError, quoted
from leastwise.sources.files.header import HEAD_ROWS, HeaderRows, find_header
from leastwise.sources.files.paths import File
from leastwise.sources.tables.table import FrameTable
from leastwise.wording import listed, option

_DAY_ZERO = "^(?:1899-12-31|1904-01-01) "  # of Excel's two calendars
_EARLY_STAMP = r"^(?:18[0-9]|19[0-2])[0-9]-[0-9]{2}-[0-9]{2} "  # within 200,000 hours of them


def open_workbook(source: File, sheet: str | None, wanted: Sequence[str]) -> FrameTable:
    """The named sheet, or else the first that has the wanted columns."""
    try:
        _check_size(source)
        book = fastexcel.read_excel(source.path.read_bytes())
        sheet, text, header = _choose_sheet(book, source.name, sheet, wanted)
        numbers = _load(book, sheet, "float")
        if any(column.str.contains(r"^-?[0-9]{1,3}\.[0-9]{3}$").any() for column in text):
            # As text, 1.234 may be a thousand and more. Only real numbers convert to booleans.
            real = _load(book, sheet, "boolean")
            numbers = pl.DataFrame(
                [a.set(b.is_null(), None) for a, b in zip(numbers, real, strict=True)]
            )
        start = header.first_data_row
        durations = _durations(book, sheet, text, start)
    except (fastexcel.FastExcelError, zipfile.BadZipFile):
        raise InputError(
            f"{source.name} is not a workbook that can be read. It may be damaged, locked with a "
            "password or a zip archive; save it again as .xlsx or .csv."
        ) from None
    cells = pl.DataFrame(
        _elapsed(a, b, durations[a.name]) if a.name in durations else _column(a, b)
        for a, b in zip(text[start:], numbers[start:], strict=True)
    )
    notes = []
    if len(book.sheet_names) > 1:
        others = listed([quoted(name) for name in book.sheet_names if name != sheet])
        notes.append(
            f"Read sheet {quoted(sheet)} of {source.name}, and not {others} ({option('sheet')})."
        )
    if header.units_row is not None:
        notes.append(f"{source.name}, row {header.units_row + 1} was taken for units and left out.")
    return FrameTable(source.name, cells, header.titles, start + 1, notes)


def _load(book: fastexcel.ExcelReader, sheet: str, dtype: fastexcel.DType) -> pl.DataFrame:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _choose_sheet(
    book: fastexcel.ExcelReader, name: str, sheet: str | None, wanted: Sequence[str]
) -> tuple[str, pl.DataFrame, HeaderRows]:
    sheets = [s for s in book.sheet_names if sheet is None or fold(s) == fold(sheet)]
    if book.sheet_names and not sheets:
        raise InputError(
            f"{name} has no sheet {quoted(sheet)}. "
            f"Its sheets are {listed([*map(quoted, book.sheet_names)], 20)}."
        )
    first = None
    for candidate in sheets:
        text = _load(book, candidate, "string")
        if header := find_header(text.head(HEAD_ROWS).fill_null("").rows(), wanted):
            if set(map(name_key, wanted)) <= set(map(name_key, header.titles)):
                return candidate, text, header
            first = first or (candidate, text, header)
    if first is None:
        raise InputError(f"{name} is empty.")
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
    return _load(book, sheet, "duration")[start:, names] if names else pl.DataFrame()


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
    rounded = text.cast(pl.Float64, strict=False)
    is_code = text.str.contains(r"^[+0][0-9]")  # 00123 was typed as text, and stays so
    is_number = (rounded.is_not_null() & numbers.is_not_null() & ~is_code).fill_null(False)
    is_whole = (numbers == numbers.round()) & (numbers.abs() < 2**53)
    if is_number.sum() == text.count():
        return numbers.cast(pl.Int64) if is_whole.all() else numbers
    # A fourth decimal keeps 1.234 from being taken for a thousand and more.
    exact = numbers.cast(pl.String).str.replace(r"\.[0-9]{3}$", "${0}0")
    return exact.zip_with(is_number & ~is_whole.fill_null(False), text)


def _check_size(source: File) -> None:
    size, cells = source.path.stat().st_size, 0
    if zipfile.is_zipfile(source.path):
        with zipfile.ZipFile(source.path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            for member in archive.namelist():
                with archive.open(member) as xml:
                    cells = max(cells, _declared_cells(xml.read(4096)))
    if size > limits.WORKBOOK_BYTES or cells > limits.WORKBOOK_CELLS:
        raise InputError(
            f"{source.name} is past the limit for workbooks: {limits.WORKBOOK_BYTES >> 30} GB "
            f"unpacked, and {limits.WORKBOOK_CELLS:,} cells in a sheet's used range. "
            "Save the sheet as CSV, which has no such limit."
        )


def _declared_cells(xml: bytes) -> int:
    corner = re.search(rb'<dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"', xml)
    if corner is None:
        return 0
    columns = sum((letter - 64) * 26**place for place, letter in enumerate(corner[1][::-1]))
    return int(columns) * int(corner[2])
