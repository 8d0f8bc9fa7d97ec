"""Which hundred years a column's two-digit years stand for.

Such years lie on a circle, and a reading cuts it somewhere. The reading that spans the fewest
years is the likeliest, and the column's name may rule out the future or the distant past.
"""

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from leastwise.design.schema import FIRST_YEAR, Column
from leastwise.errors import InputError, quoted
from leastwise.kernels.pipeline import map_ahead
from leastwise.kernels.threads import thread_count
from leastwise.sources.cells.dates import parse_dates
from leastwise.sources.tables.table import DateOrder, Loader, Table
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


@dataclass(frozen=True)
class _Years:
    """The distinct years of some dates."""

    short: frozenset[int] = frozenset()  # from 0 to 99
    full: frozenset[int] = frozenset()

    @classmethod
    def of(cls, cells: pl.Series, column: Column) -> "_Years":
        text = cells.unique().cast(pl.String).str.replace(r"[ T][0-9]+:[0-9]{2}.*", "").unique()

        def read(first_year: int) -> pl.Series:
            # The day and the month may be either way round.
            orders: list[DateOrder] = ["day-first", "month-first"]
            orders = ["year-first"] if column.notation == "year-first" else orders
            days = pl.DataFrame({o: parse_dates(text, o, 0, first_year) for o in orders})
            return days.select(pl.coalesce(pl.all()).cast(pl.Int32).cast(pl.Date).dt.year())[:, 0]

        early, late = read(1901), read(2001)
        # A date such as 9999-12-31 says nothing of the others.
        full = early.filter((early == late) & early.is_between(1900, 2099))
        return cls(frozenset(early.filter(early != late) % 100), frozenset(full))

    def __add__(self, other: "_Years") -> "_Years":
        return _Years(self.short | other.short, self.full | other.full)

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
    dates = {column.name: column for column in columns if column.kind == "date"}
    years = _find_years(dates, tables) if dates and given is None else {}
    return [
        replace(column, first_year=given or _first_year(column.name, years[column.name]))
        if column.name in dates
        else column
        for column in columns
    ]


def _find_years(dates: Mapping[str, Column], tables: Iterable[Table]) -> dict[str, _Years]:
    years, unread = dict.fromkeys(dates, _Years()), dates
    for position, table in enumerate(tables):
        if not position and (first := next(table.batches(table.find(dates)), None)):
            years = _years_in(first.cells.head(_GLANCE), table, dates)
            unread = {n: c for n, c in dates.items() if years[n].short or not years[n].full}
        if not unread:
            break

        def read(
            load: Loader, table: Table = table, unread: Mapping[str, Column] = unread
        ) -> dict[str, _Years]:
            return _years_in(load().cells, table, unread)

        for found in map_ahead(read, table.loaders(table.find(unread)), thread_count()):
            years |= {name: years[name] + found[name] for name in found}
    return years


def _years_in(
    cells: pl.DataFrame, table: Table, columns: Mapping[str, Column]
) -> dict[str, _Years]:
    pairs = zip(table.find(columns), columns.values(), strict=True)
    return {column.name: _Years.of(cells[name], column) for name, column in pairs}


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
