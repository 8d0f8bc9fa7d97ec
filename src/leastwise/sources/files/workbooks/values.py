"""A sheet's columns, from the several ways in which fastexcel can load each cell."""

import fastexcel
import numpy as np
import polars as pl

_DAY_ZERO = "^(?:1899-12-31|1904-01-01) "  # of Excel's two calendars
_EARLY_STAMP = r"^(?:18[0-9]|19[0-2])[0-9]-[0-9]{2}-[0-9]{2} "  # within 200,000 hours of them


def load_as(book: fastexcel.ExcelReader, sheet: str, dtype: fastexcel.DType) -> pl.DataFrame:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def typed_cells(
    book: fastexcel.ExcelReader, sheet: str, text: pl.DataFrame, start: int
) -> pl.DataFrame:
    """The rows of `text` from `start` on. A column is numbers or durations if all its cells are."""
    durations, numbers = _durations(book, sheet, text, start), _numbers(book, sheet, text)
    return pl.DataFrame(
        _elapsed(a, b, durations[a.name]) if a.name in durations else _column(a, b)
        for a, b in zip(text[start:], numbers[start : text.height], strict=True)
    )


def cells_as_text(book: fastexcel.ExcelReader, sheet: str, text: pl.DataFrame) -> pl.DataFrame:
    """The whole sheet's `text`, with every digit of its numbers."""
    cells = pl.DataFrame([*map(_with_all_digits, text, _numbers(book, sheet, text))])
    return cells.select(pl.all().str.strip_suffix(" 00:00:00"))


def _numbers(book: fastexcel.ExcelReader, sheet: str, text: pl.DataFrame) -> pl.DataFrame:
    numbers = load_as(book, sheet, "float")
    if any(column.str.contains(r"^-?[0-9]{1,3}\.[0-9]{3}$").any() for column in text):
        # As text, 1.234 may be a thousand and more. Only real numbers convert to booleans.
        pairs = zip(numbers, load_as(book, sheet, "boolean"), strict=True)
        return pl.DataFrame([a.set(b.is_null(), None) for a, b in pairs])
    return numbers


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
    return load_as(book, sheet, "duration")[start : text.height, names] if names else pl.DataFrame()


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
