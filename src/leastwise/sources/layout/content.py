"""What a cell looks like at a glance, which is how data is told from the text around it."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.design.missing import MISSING_NUMBERS
from leastwise.design.names import fold
from leastwise.sources.cells.months import MONTH_NUMBERS

Row = Sequence[str]
Contents = NDArray[np.int8]
GAP, VALUE, WORD, PHRASE = range(4)

# A number, date or time in any notation, with at most a flag after it. 2015=100 is a unit.
_VALUE = r"^[^\pL\d]*\d[^\pL^=]*(?:[eET][-+]?\d[^\pL]*Z?)?(?: \pL{1,3})?$"
_UNIT = r"^10{3,} \pL"
YEAR = r"(?:1[5-9]|20)\d\d"
MONTH = "|".join(name for name in MONTH_NUMBERS if len(name) == 3)
_TIME = re.compile(
    rf"{YEAR}(?:$|[-/QM]|\.?[01]\d| [QHMW]?\d| (?i:{MONTH}))|\d\d?[-/.]\w+[-/.]\d\d"
    rf"|(?i:{MONTH})[- ]\d\d"
)


def contents_of(cells: pl.Series, na: Sequence[str] = ()) -> Contents:
    """For each cell: a `GAP`, a `VALUE`, one `WORD` or a `PHRASE` of several."""
    is_number = cells.cast(pl.Float64, strict=False).is_not_null().to_numpy()
    found = np.where(is_number, VALUE, GAP).astype(np.int8)
    if cells.dtype != pl.String or not (rest := ~is_number & cells.is_not_null().to_numpy()).any():
        return found
    text = pl.col("text").str.strip_chars()
    is_gap = text.str.to_lowercase().is_in([*MISSING_NUMBERS, *map(fold, na)])
    content = (
        pl.when(is_gap | text.str.contains(r"^:|^[\W_]*$"))
        .then(GAP)
        .when(text.str.contains(_VALUE) & ~text.str.contains(_UNIT))
        .then(VALUE)
        .otherwise(WORD + text.str.contains(" ", literal=True))
    )
    found[rest] = cells.filter(rest).to_frame("text").select(content).to_series().to_numpy()
    return found


def contents_of_rows(rows: Sequence[Row], width: int, na: Sequence[str] = ()) -> Contents:
    """A matrix of the first `width` columns."""
    cells = [cell or None for row in rows for cell in (*row[:width], *[""] * (width - len(row)))]
    return contents_of(pl.Series(cells, dtype=pl.String), na).reshape(len(rows), width)


def count_filled(row: Row) -> int:
    return len([*filter(None, map(str.strip, row))])


def is_mostly_digits(line: str) -> bool:
    return sum(map(str.isdigit, line[:200])) > sum(map(str.isalpha, line[:200]))


def is_year(cell: str) -> bool:
    return bool(re.fullmatch(YEAR, cell.strip()))


def are_years(cells: pl.Series) -> NDArray[np.bool_]:
    return cells.cast(pl.String).str.contains(rf"^\s*{YEAR}\s*$").fill_null(False).to_numpy()


def is_time(cell: str) -> bool:
    """Whether it starts as a date, a month, a quarter or a year does."""
    return bool(_TIME.match(cell.strip()))
