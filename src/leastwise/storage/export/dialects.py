"""What each dialect of SQL does in its own way. `:x` is a placeholder, filled in as a tree."""

from dataclasses import dataclass
from typing import Literal

Literals = Literal["plain", "exponent", "cast"]


@dataclass(frozen=True)
class Dialect:
    title: str
    microseconds: str
    """Since 1970, of a date or timestamp. It is NULL for an infinite one."""
    clock: str
    """From seconds since 1970 to the time in UTC."""
    zoned_clock: str | None
    weekday: str
    error: str
    """Stops the query. Where there is no function for that, it misuses the message."""
    literals: Literals  # how to write a number that is not then a rounded decimal
    without_nan: str | None = "NULLIF(:x, CAST('NaN' AS DOUBLE))"  # None if there is no NaN
    infinity: str = "CAST('Infinity' AS DOUBLE)"
    greatest_skips_null: bool = False
    greatest: str = "GREATEST"
    least: str = "LEAST"
    floor: str = "FLOOR(:x)"
    year: str = "EXTRACT(YEAR FROM :x)"
    month: str = "EXTRACT(MONTH FROM :x)"
    hour: str = "EXTRACT(HOUR FROM :x)"
    by_character: str = ":x"
    """Text that is equal only to the same characters."""
    ending: str = "RIGHT(:x, :n)"
    has_lists: bool = False  # DuckDB's, which it plans and searches much sooner than a CASE
    is_typed: bool = True  # whether a column of numbers or dates holds nothing else
    names_have_case: bool = False  # whether "T" and "t" are two columns


# It would take any number for a Julian day, "now" for a date, and 30 February for 1 March.
_SQLITE_DAY = (
    "JULIANDAY(CASE WHEN DATE(JULIANDAY(SUBSTRING(:x, 1, 10))) = SUBSTRING(:x, 1, 10) THEN :x END)"
)
_SQLITE_FRACTION = (
    "CASE WHEN SUBSTRING(:x, 20, 1) = '.' THEN CAST(SUBSTRING(:x, 20, 7) AS REAL) ELSE 0 END"
)
_CAST_ERROR = "CAST(:x AS DOUBLE)"
_SNOWFLAKE_CLOCK = "DATEADD(SECOND, CAST(:x AS BIGINT), CAST('1970-01-01' AS TIMESTAMP_NTZ))"

DIALECTS = {
    "duckdb": Dialect(
        "DuckDB",
        microseconds="EPOCH_US(:x)",
        clock="MAKE_TIMESTAMP(CAST(:x AS BIGINT) * 1000000)",
        zoned_clock="(TO_TIMESTAMP(:x) AT TIME ZONE :zone)",
        weekday="EXTRACT(ISODOW FROM :x)",
        error="ERROR(:x)",
        literals="exponent",
        has_lists=True,
        greatest_skips_null=True,
    ),
    "postgres": Dialect(
        "PostgreSQL",
        microseconds="CASE WHEN ISFINITE(:x) THEN EXTRACT(EPOCH FROM :x) * 1000000 END",
        clock="(TO_TIMESTAMP(:x) AT TIME ZONE 'UTC')",
        zoned_clock="(TO_TIMESTAMP(:x) AT TIME ZONE :zone)",
        weekday="EXTRACT(ISODOW FROM :x)",
        error=_CAST_ERROR,
        literals="plain",
        greatest_skips_null=True,
        names_have_case=True,
    ),
    "sqlite": Dialect(
        "SQLite",
        # Its functions round to the millisecond, so the fraction is read from the text.
        microseconds=(
            f"(CAST(ROUND(({_SQLITE_DAY} - 2440587.5) * 86400 - {_SQLITE_FRACTION}) AS INTEGER)"
            f" * 1000000 + CAST(ROUND({_SQLITE_FRACTION} * 1000000) AS INTEGER))"
        ),
        clock="DATETIME(:x, 'unixepoch')",
        zoned_clock=None,
        year="STRFTIME('%Y', :x)",
        month="STRFTIME('%m', :x)",
        hour="STRFTIME('%H', :x)",
        weekday="(STRFTIME('%w', :x) + 6) % 7 + 1",
        error="JSON_TYPE('{}', :x)",
        literals="plain",
        without_nan=None,
        infinity="9e999",
        ending="SUBSTRING(:x, -:n)",
        greatest="MAX",
        least="MIN",
        is_typed=False,
    ),
    "mysql": Dialect(
        "MySQL",
        microseconds="TIMESTAMPDIFF(MICROSECOND, '1970-01-01', :x)",
        clock="DATE_ADD('1970-01-01 00:00:00', INTERVAL (CAST(:x AS SIGNED)) SECOND)",
        zoned_clock=None,  # CONVERT_TZ gives NULL on a server whose tables of zones are not loaded
        weekday="WEEKDAY(:x) + 1",
        error="EXP(1000 + LENGTH(:x))",
        literals="exponent",
        without_nan=None,
        infinity="1e150",  # it has none, and this is past any number that a model takes
        by_character="CAST(CONVERT(:x USING utf8mb4) AS BINARY)",
    ),
    "bigquery": Dialect(
        "BigQuery",
        microseconds="UNIX_MICROS(CAST(:x AS TIMESTAMP))",
        clock="DATETIME(TIMESTAMP_SECONDS(CAST(:x AS INT64)))",
        zoned_clock="DATETIME(TIMESTAMP_SECONDS(CAST(:x AS INT64)), :zone)",
        weekday="MOD(EXTRACT(DAYOFWEEK FROM :x) + 5, 7) + 1",
        error="ERROR(:x)",
        literals="plain",
        without_nan="CASE WHEN NOT IS_NAN(:x) THEN :x END",
        infinity="CAST('inf' AS FLOAT64)",
    ),
    "snowflake": Dialect(
        "Snowflake",
        microseconds="DATE_PART(EPOCH_MICROSECOND, :x)",
        clock=_SNOWFLAKE_CLOCK,
        zoned_clock=f"CONVERT_TIMEZONE('UTC', :zone, {_SNOWFLAKE_CLOCK})",
        weekday="DAYOFWEEKISO(:x)",
        error=_CAST_ERROR,
        literals="cast",
        infinity="CAST('inf' AS DOUBLE)",
        names_have_case=True,
    ),
    "spark": Dialect(
        "Spark SQL",
        microseconds="UNIX_MICROS(CAST(:x AS TIMESTAMP))",
        clock="TIMESTAMP_SECONDS(CAST(:x AS BIGINT))",
        zoned_clock="FROM_UTC_TIMESTAMP(TIMESTAMP_SECONDS(CAST(:x AS BIGINT)), :zone)",
        weekday="WEEKDAY(:x) + 1",
        error="RAISE_ERROR(:x)",
        floor="CASE WHEN ABS(:x) < 1e18 THEN FLOOR(:x) ELSE :x END",  # its integer could overflow
        literals="exponent",
        greatest_skips_null=True,
    ),
}
