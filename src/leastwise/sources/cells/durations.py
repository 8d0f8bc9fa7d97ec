"""Durations as pandas, Python and databases write them, in seconds."""

import polars as pl

SECONDS = "s"  # the `unit` of a column of durations
DAYS_A_MONTH = 30  # as where DuckDB and PostgreSQL compare intervals
_DAYS = r"(?<days>[+-]?[0-9]+) days?"
_MONTHS = r"(?:(?<years>-?[0-9]+) years? ?)?(?:(?<months>-?[0-9]+) mon(?:th)?s? ?)?"
_CLOCK = (
    r"(?<sign>[+-]?)(?<hours>[0-9]+):(?<minutes>[0-5][0-9]):(?<seconds>[0-5][0-9](?:\.[0-9]+)?)"
)


def are_durations(cells: pl.Series) -> bool:
    """Whether most are the likes of 2 days 03:00:00. Either half alone may well be a label."""
    return bool(2 * cells.str.contains(rf"^\s*{_DAYS},? {_CLOCK}\s*$").sum() > cells.count())


def parse_durations(cells: pl.Series) -> pl.Series:
    """Any of years, months, days and a clock's reading. Other cells become null."""
    pattern = rf"^\s*{_MONTHS}(?:{_DAYS})?(?:,? ?{_CLOCK})?\s*$"
    parts = cells.str.extract_groups(pattern).struct.unnest()
    years, months, days, hours, minutes, seconds = (
        pl.col(part).cast(pl.Float64).fill_null(0) for part in parts.columns if part != "sign"
    )
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    whole = 86_400 * (DAYS_A_MONTH * (12 * years + months) + days)
    total = whole + sign * (3600 * hours + 60 * minutes + seconds)
    return parts.select(pl.when(pl.any_horizontal(pl.all().is_not_null())).then(total)).to_series()
