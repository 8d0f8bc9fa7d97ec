"""A clock's reading, such as 15:30, 3:30 pm or 2:05:33, in hours."""

import polars as pl

from leastwise.sources.cells.months import MONTH_NUMBERS

# The `measure` of such a column. It has one form, since beside 1:02:15, 12:30 is not in hours.
TO_THE_MINUTE, TO_THE_SECOND = CLOCKS = "h:mm", "h:mm:ss"
_MONTH = "|".join(MONTH_NUMBERS)
# As timetables mark an arrival on a later day: 01:10 22 Mar, 01:10 Mar 22 or 01:10 +1.
DAY_AFTER_TIME = (
    rf"(?i:\s+[0-9]{{1,2}} (?:{_MONTH})|\s+(?:{_MONTH}) [0-9]{{1,2}}|\s*\+[12](?: days?)?)"
)
_CLOCK = (
    r"(?i)^\s*(?<hours>[0-9]{1,3})(?::(?<minutes>[0-5][0-9])"
    r"(?::(?<seconds>[0-5][0-9](?:\.[0-9]+)?))?)?\s*(?:(?<half>[ap])\.? ?m\.?)?"
    rf"{DAY_AFTER_TIME}?\s*$"
)


def parse_clocks(cells: pl.Series, form: str) -> pl.Series:
    """Other cells become null."""
    hours, minutes, seconds = (pl.col(c).cast(pl.Float64) for c in ("hours", "minutes", "seconds"))
    half, has_seconds = pl.col("half").str.to_lowercase(), seconds.is_not_null()
    if form == TO_THE_SECOND:
        fits = has_seconds
    else:  # a spreadsheet adds :00, and a time of day is padded where a stopwatch's is not
        is_padded = pl.col("hours").str.len_bytes() == 2
        fits = pl.when(has_seconds).then(is_padded | (seconds == 0)).otherwise(hours <= 24)
    whole = (
        pl.when(half.is_null() & minutes.is_not_null() & fits)
        .then(hours)
        .when(half.is_not_null() & (hours <= 12))
        .then(hours % 12 + 12 * (half == "p"))
    )
    total = (3600 * whole + 60 * minutes.fill_null(0) + seconds.fill_null(0)) / 3600
    return _parts(cells).select(total).to_series()


def clock_form(cells: pl.Series) -> str | None:
    """``None`` if the likes of 58:30 show that some are minutes and seconds."""
    parts = _parts(cells)
    is_short = parts["minutes"].is_not_null() & parts["seconds"].is_null()
    if (is_short & (parts["hours"].cast(pl.Int32) > 24)).any():
        return None
    seconds = parts["seconds"].cast(pl.Float64)
    return TO_THE_SECOND if (seconds > 0).any() and not is_short.any() else TO_THE_MINUTE


def _parts(cells: pl.Series) -> pl.DataFrame:
    return cells.str.extract_groups(_CLOCK).struct.unnest()
