"""Which hundred years a column's two-digit years stand for.

Such years lie on a circle, and a reading cuts it somewhere. The reading that spans the fewest
years is the likeliest, and the column's name may rule out the future or the distant past.
"""

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import numpy as np
import polars as pl

from leastwise.design.schema import FIRST_YEAR, Column
from leastwise.errors import InputError, quoted
from leastwise.kernels.pipeline import map_ahead
from leastwise.kernels.threads import thread_count
from leastwise.sources.cells.dates import parse_dates
from leastwise.sources.read_options import DateOrder
from leastwise.sources.table import Loader, Table
from leastwise.wording import option

_PAST_NAME = re.compile(
    r"(?i)birth|geburt|naissance|nacimiento|nasci|geboorte|death"
    r"|(?<![a-z])(?:d\.?o\.?b|b_?day|b_?date|born|died|hired?|built|founded)(?![a-z])"
)
_FUTURE_NAME = re.compile(r"(?i)matur|expir|redemption|retire|forecast|(?<![a-z])due(?![a-z])")
_DISPUTED = range(30, 50)  # spreadsheets put these in the 1900s, and FIRST_YEAR in the 2000s
_DISTANT_PAST, _DISTANT_FUTURE = 1975, 2070
_DECISIVE_ODDS = 20
_MARGIN = 10  # years beyond those seen that a later file may well hold
_GLANCE = 1_000
_MARKED = 8000  # two-digit years are read into this century, to tell them from the others


@dataclass(frozen=True)
class _Years:
    """The distinct years of some dates."""

    short: frozenset[int]  # from 0 to 99
    full: frozenset[int]

    @classmethod
    def of(cls, days: pl.Series, column: Column) -> "_Years":
        if days.str.contains("^[0-9]{4}-").all():  # as is usual, and needs no parsing
            years = set(days.str.head(4).cast(pl.Int32).unique())
        else:
            orders: list[DateOrder] = [o for o in get_args(DateOrder) if o == column.notation]
            parsed = [
                parse_dates(days, order, 0, _MARKED)
                for order in orders or ["day-first", "month-first"]
            ]
            years = set(
                pl.concat(parsed).drop_nulls().cast(pl.Int32).cast(pl.Date).dt.year().unique()
            )
        short = frozenset(year % 100 for year in years if 0 <= year - _MARKED < 100)
        # A date such as 9999-12-31 says nothing of the others.
        return cls(short, frozenset(year for year in years if 1900 <= year < 2100))

    def span(self, first_year: int) -> tuple[int, int]:
        """The least and the greatest, in the hundred years from ``first_year``."""
        years = [*self.full, *(first_year + (year - first_year) % 100 for year in self.short)]
        return min(years), max(years)


def with_first_years(
    columns: Sequence[Column], tables: Iterable[Table], given: int | None
) -> list[Column]:
    """The columns, whose notation is known by now, with a `first_year` for those of dates.

    Where the first rows have two-digit years, every row is read, since the rows may be sorted.
    """
    dates = {
        column.name: column for column in columns if column.kind == "date" and not column.measure
    }
    years = _find_years(dates, tables) if dates and given is None else {}
    return [
        replace(column, first_year=given or _first_year(column.name, years[column.name]))
        if column.name in dates
        else column
        for column in columns
    ]


def _find_years(dates: Mapping[str, Column], tables: Iterable[Table]) -> dict[str, _Years]:
    days = dict.fromkeys(dates, pl.Series(dtype=pl.String))
    years = {}
    for position, table in enumerate(tables):
        if not position and (first := next(table.batches(table.find(dates)), None)):
            for name, found in zip(dates, table.find(dates), strict=True):
                seen = _Years.of(_distinct_days(first.cells[found].head(_GLANCE)), dates[name])
                if seen.full and not seen.short:
                    years[name] = seen
                    del days[name]
        if not days:
            break
        names = table.find(days)
        for batch in map_ahead(partial(_read_days, names), table.loaders(names), thread_count()):
            for name, found_days in zip(days, batch, strict=True):
                days[name] = pl.concat([days[name], found_days]).unique()
    return years | {name: _Years.of(days[name], dates[name]) for name in days}


def _read_days(names: list[str], load: Loader) -> list[pl.Series]:
    return [_distinct_days(cells) for cells in load().cells[names]]


def _distinct_days(cells: pl.Series) -> pl.Series:
    """As text, and without their times, so that they are few however many the rows are."""
    text = cells.unique().drop_nulls().cast(pl.String)
    return text.str.replace(r"[ T][0-9]+[:.][0-9]{2}(?:[^0-9].*)?$", "").unique()


def _first_year(name: str, years: _Years) -> int:
    """The start of a hundred years that hold the column, with room for later files."""
    if not (years.short or years.full):
        return FIRST_YEAR
    least, greatest = _likeliest_span(name, years)
    if greatest - least > 99:  # only years in full reach so far
        starts = (y for y in range(1900, 2001) if years.span(y) == (least, greatest))
        return min(starts, key=lambda year: abs(year - _usual_first_year(name)), default=FIRST_YEAR)
    low, high = 1930, FIRST_YEAR
    if _PAST_NAME.search(name):
        low, high = 1900, max(_usual_first_year(name), greatest + _MARGIN - 99)
    elif _FUTURE_NAME.search(name):
        low, high = FIRST_YEAR, 2000
    margin = min(_MARGIN, (99 - greatest + least) // 2)
    centred = np.clip((least + greatest - 99) // 2, low, high)
    return int(np.clip(centred, greatest - 99 + margin, least - margin))


def _usual_first_year(name: str) -> int:
    # The only use of the clock: nobody is born in a year that has not begun.
    return datetime.date.today().year - 99 if _PAST_NAME.search(name) else FIRST_YEAR


def _likeliest_span(name: str, years: _Years) -> tuple[int, int]:
    start = _usual_first_year(name)
    usual, spans = years.span(start), {years.span(first) for first in range(1900, 2001)}
    if _PAST_NAME.search(name):
        spans = {usual} | {span for span in spans if span[1] < start + 100}
    elif _FUTURE_NAME.search(name):
        spans = {usual} | {span for span in spans if span[0] >= FIRST_YEAR}
        spans = {span for span in spans if span[1] >= _DISTANT_PAST} or spans
    elif not years.short.intersection(_DISPUTED) and not years.full:
        return usual

    def length(span: tuple[int, int]) -> int:
        return span[1] - span[0] + 1

    # n years that are spread evenly over a span have the likelihood length ** -n.
    shortest, count = min(map(length, spans)), len(years.short) + len(years.full)
    longest = shortest * _DECISIVE_ODDS ** (1 / count)
    likely = sorted(span for span in spans if length(span) <= longest)
    is_unnamed = not (_PAST_NAME.search(name) or _FUTURE_NAME.search(name))
    if is_unnamed:
        likely = [span for span in likely if span[1] < _DISTANT_FUTURE] or likely
    has_gap = len(years.short) < 100
    is_all_ahead = is_unnamed and usual[0] >= 2000 + _DISPUTED.start
    if has_gap and usual in spans and length(usual) == shortest and not is_all_ahead:
        return usual
    if len(likely) == 1:
        return likely[0]
    one, other = likely[0], likely[-1]
    raise InputError(
        f"Column {quoted(name)} has two-digit years, which could run from {one[0]} to {one[1]} or "
        f"from {other[0]} to {other[1]}. Name the earliest that they can be, as in "
        f"{option('first_year', one[0])}, or write the years in full."
    )
