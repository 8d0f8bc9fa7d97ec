"""Dates and times as people write them, as days since 1970."""

import datetime

import numpy as np
import polars as pl

from leastwise.design.instants import wall_clock_offsets
from leastwise.design.schema import FIRST_YEAR
from leastwise.sources.cells.months import MONTH_NUMBERS
from leastwise.sources.read_options import DateOrder

_SECONDS_A_DAY = 86_400
_MONTH = "[a-zà-û]{3,}"
# Other ways to write the same thing, and the plain way.
_REWRITES = [
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* +| *\(.*\)$", ""),
    (r" (?:at|de) |  +", " "),
    (r"^([0-9]{8})t?([0-9]{2})([0-9]{2})([0-9]{2})", "${1}t${2}:${3}:${4}"),  # ISO's basic form
    (r"^([a-z]{3} [0-9]+) ([0-9]+:.*) ([0-9]{4})$", "${1} ${3} ${2}"),  # C and Java
    (r"^([0-9]+)[.年년] ?([0-9]+)[.月월] ?([0-9]+)[.日일]?( |$)", "${1}.${2}.${3}${4}"),
    (r"^([0-9]+)[年년] ?([0-9]+)[月월]$", "${1}.${2}.1"),
    (r"(?:上午|午前|오전) ?([0-9:]+)|([0-9]) ?a\. ?m\.", "${1}${2} am"),
    (r"(?:下午|午後|오후) ?([0-9:]+)|([0-9]) ?p\. ?m\.", "${1}${2} pm"),
]
_TIME = (
    r"(?:(?:[t:]|,? )(?<hour>[01]?[0-9]|2[0-4])[:.](?<minute>[0-5][0-9])"
    r"(?:[:.](?<second>[0-6][0-9](?:[.,][0-9]+)?))? ?(?<half>am|pm)?"
    r" ?(?:(?<utc>z|utc|gmt)|[a-z]{2,4}t|[a-z]+/[a-z_/]+)?"
    r"(?:(?<zone>[+-][0-9]{1,2}):?(?<zone_minute>[0-9]{2})?)?)?"
)
_YEAR, _SMALL = "(?<year>[0-9]{4}|[0-9]{2})", "[0-9]{1,2}"
_LONG_YEAR = "(?<year>[12][0-9]{3})"
_EITHER_ORDER = rf"(?<day>{_SMALL})[-/.](?<month>{_SMALL})[-/.]{_YEAR}"
_FORMS = [
    rf"(?<year>[0-9]{{4}})[-/.](?<month>{_SMALL}|{_MONTH})[-/.](?<day>{_SMALL})",
    _EITHER_ORDER,
    rf"(?<day>{_SMALL})(?:st|nd|rd|th|\.)?[- /]?(?<month>{_MONTH})[-,. /]*{_YEAR}",
    rf"(?<month>{_MONTH})\.?[- ](?<day>{_SMALL})(?:st|nd|rd|th)?[-, ]+{_YEAR}",
    rf"{_LONG_YEAR}[-/](?<month>[0-9]{{2}})(?<day>)",
    rf"(?<day>)(?<month>{_MONTH}|{_SMALL})(?:\. |[- /]){_LONG_YEAR}",
    rf"(?<day>)(?<month>{_MONTH})\.?-(?<year>[0-9]{{2}})",  # as Excel shows a month
    rf"{_LONG_YEAR}(?<month>[0-9]{{2}})(?<day>[0-9]{{2}})",
]
_LAYOUTS = {
    "day-first": ["%Y-%m-%d", "%d/%m/%Y", "%d.%m.%Y"],
    "month-first": ["%Y-%m-%d", "%m/%d/%Y"],
    "year-first": ["%Y-%m-%d"],
}
_SWAPS = {  # from the day-first reading
    "month-first": {"day": "month", "month": "day"},
    "year-first": {"day": "year", "year": "day"},
}
_TIME_LAYOUTS = [
    "",
    " %H:%M:%S",
    "T%H:%M:%S",
    " %H:%M",
    "T%H:%M:%SZ",
    " %H:%M:%S%.f",
    "T%H:%M:%S%.f",
    "T%H:%M:%S%.fZ",
]
_PAST_MICROSECONDS = r"(:[0-9]{2}[.,][0-9]{6})([0-9]+)"
_SERIAL = r"^[1-5][0-9]{4}(?:\.[0-9]+)?$"  # a spreadsheet's date that lost its format
_SERIAL_OF_1970 = 25_569
_FEW_CELLS = 2_000
_INFINITY = 2**63 - 1  # the timestamp 'infinity' of DuckDB and PostgreSQL, which is taken for a gap


def days_of(stamps: pl.Series, origin: int = 0, zone: str | None = None) -> pl.Series:
    """Days since ``origin``, itself in days since 1970, for a column that has a date type.

    The origin is subtracted before anything is rounded, so times near it keep every digit.
    A column with no time zone of its own is in ``zone``, or else in UTC.
    """
    ticks = stamps.to_physical()
    if ticks.max() == _INFINITY or ticks.min() == -_INFINITY:
        stamps = ticks.set(ticks.abs() == _INFINITY, None).cast(stamps.dtype)
    microseconds = stamps.dt.epoch("us") - origin * _SECONDS_A_DAY * 10**6
    if zone and not getattr(stamps.dtype, "time_zone", None):
        microseconds -= wall_clock_offsets(stamps, zone)
    # Version 1 models hash the values at origin 0, which lack the nanoseconds.
    if origin and getattr(stamps.dtype, "time_unit", None) == "ns":
        microseconds += (stamps.dt.epoch("ns") - 1000 * stamps.dt.epoch("us")) / 1000
    return microseconds / 1e6 / _SECONDS_A_DAY


def date_text(days: float) -> str:
    """The date that a number of days stands for."""
    first, last = datetime.date.min.toordinal(), datetime.date.max.toordinal()
    ordinal = datetime.date(1970, 1, 1).toordinal() + int(days // 1)
    return datetime.date.fromordinal(min(max(ordinal, first), last)).isoformat()


def parse_dates(
    cells: pl.Series, order: DateOrder, origin: int = 0, first_year: int = FIRST_YEAR,
    zone: str | None = None,
) -> pl.Series:  # fmt: skip
    """Days since ``origin``, as in :func:`days_of`. Cells that are not dates become null.

    A two-digit year is one of the hundred from ``first_year``. A cell with no offset is in
    ``zone``.
    """
    if origin and _has_nanoseconds(cells):  # see `days_of`
        rest = ("0." + cells.str.extract(_PAST_MICROSECONDS, 2)).cast(pl.Float64).fill_null(0)
        cut = cells.str.replace(_PAST_MICROSECONDS, "$1")
        return parse_dates(cut, order, origin, first_year, zone) + rest / 1e6 / _SECONDS_A_DAY
    sample = cells.drop_nulls().head(1)
    if len(cells) > _FEW_CELLS and len(sample):
        # Times are all different, and Polars reads one fixed layout many times quicker.
        for layout in (date + time for date in _LAYOUTS[order] for time in _TIME_LAYOUTS):
            if _parse_layout(sample, layout, origin, None).null_count() == 0:
                days = _parse_layout(cells, layout, origin, None if layout[-1] == "Z" else zone)
                if len(rest := (days.is_null() & cells.is_not_null()).arg_true()):
                    others = _parse_any(cells.gather(rest), order, origin, first_year, zone)
                    days.scatter(rest, others)
                return days
    return _parse_any(cells, order, origin, first_year, zone)


def _has_nanoseconds(cells: pl.Series) -> bool:
    is_long = (cells.str.len_bytes() > len("1/1/24 0:00:00.000000")).any()
    return is_long and cells.str.contains(_PAST_MICROSECONDS).any()


def _parse_layout(cells: pl.Series, layout: str, origin: int, zone: str | None) -> pl.Series:
    stamps = cells.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
    is_doubtful = ~stamps.dt.year().is_between(1000, 9999)  # 20 is not the year 20
    return days_of(stamps, origin, zone).set(is_doubtful.fill_null(False), None)


def _parse_any(
    cells: pl.Series, order: DateOrder, origin: int, first_year: int, zone: str | None
) -> pl.Series:
    distinct = cells.unique().drop_nulls()
    if not distinct.str.contains("[0-9]").any():
        return pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    left = distinct.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    for pattern, plain in _REWRITES:
        left = left.str.replace_all(pattern, plain)
    days = pl.repeat(None, len(left), dtype=pl.Float64, eager=True)
    if (serials := left.str.contains(_SERIAL)).any():
        serial_days = left.filter(serials).cast(pl.Float64)
        if zone:
            clocks = ((serial_days - _SERIAL_OF_1970) * _SECONDS_A_DAY * 1000).round()
            offsets = wall_clock_offsets(clocks.cast(pl.Int64).cast(pl.Datetime("ms")), zone)
            serial_days -= offsets / 1e6 / _SECONDS_A_DAY
        days.scatter(serials.arg_true(), serial_days - (_SERIAL_OF_1970 + origin))
    for form in _FORMS:
        pattern = f"^{form}{_TIME}$"
        matches = left.str.contains(pattern)
        if matches.any():
            parts = left.filter(matches).str.extract_groups(pattern).struct.unnest()
            if form is _EITHER_ORDER:
                parts = parts.rename(_SWAPS.get(order, {}))
            stamps = parts.select(_stamps(first_year)).to_series()
            found = days_of(stamps, origin)
            if zone:
                is_local = parts["utc"].is_null() & parts["zone"].is_null()
                found = days_of(stamps, origin, zone).zip_with(is_local, found)
            days.scatter(matches.arg_true(), found)
            if matches.all():
                break
    return cells.replace_strict(distinct, days, default=None, return_dtype=pl.Float64)


def _stamps(first_year: int) -> pl.Expr:
    def number(part: str) -> pl.Expr:
        return (
            pl.col(part)
            .str.replace(",", ".", literal=True)
            .cast(pl.Float64, strict=False)
            .fill_null(0)
        )

    year = pl.col("year").cast(pl.Int32)
    year = pl.when(year < 100).then(first_year + (year - first_year) % 100).otherwise(year)
    month = pl.col("month").replace(MONTH_NUMBERS)
    date = pl.concat_str(year, month, pl.col("day").replace("", "1"), separator="-")
    hour = number("hour")
    afternoon = 12 * (pl.col("half") == "pm")
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + afternoon)
    west = pl.col("zone").str.starts_with("-").fill_null(False)
    zone = 60 * number("zone") + pl.when(west).then(-1).otherwise(1) * number("zone_minute")
    seconds = 60 * (60 * hour + number("minute") - zone) + number("second")
    whole_days = date.str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64)
    microseconds = whole_days * _SECONDS_A_DAY * 10**6 + (seconds * 1e6).round().cast(pl.Int64)
    return microseconds.cast(pl.Datetime("us"))


def looks_like_date(cells: pl.Series) -> pl.Series:
    """Which cells of text are dates, with the day or the month first."""
    day_first = parse_dates(cells, "day-first").is_not_null()
    return day_first | parse_dates(cells, "month-first").is_not_null()


def order_evidence(cells: pl.Series) -> tuple[DateOrder | None, str | None]:
    """The order that the cells prove, or else a cell that could be read either way."""
    doubtful = cells.filter(cells.str.contains(rf"(?:^|\s){_EITHER_ORDER}")).unique(
        maintain_order=True
    )
    if doubtful.is_empty():
        return None, None
    if _may_start_with_year(doubtful):
        return None, doubtful[0]
    day, month = parse_dates(doubtful, "day-first"), parse_dates(doubtful, "month-first")
    if day.null_count() != month.null_count():
        return ("day-first" if day.null_count() < month.null_count() else "month-first"), None
    either = doubtful.filter(day != month)
    return None, (None if either.is_empty() else either[0])


def _may_start_with_year(cells: pl.Series) -> bool:
    """Whether in the likes of 24/03/10 the last part runs through a month, and the first less."""
    parts = cells.str.extract_groups(_EITHER_ORDER).struct.unnest().cast(pl.Int32).to_numpy()
    first, middle, last = parts.T
    return bool(28 <= last.max() <= 31 and middle.max() <= 12 and np.ptp(first) < np.ptp(last))
