"""One spelling for a level that is a number or a date, however a table holds or writes it."""

import contextlib
import datetime
import decimal
import functools
import re
from collections.abc import Sequence

import polars as pl

from leastwise.design.instants import time_zone
from leastwise.design.labels import without_decimals
from leastwise.design.schema import Column
from leastwise.sources.cells.durations import parse_durations

_FLOAT = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,3})?")
_MOMENT = re.compile(
    r"(?:(\d{4}-\d\d-\d\d)[ T])?(\d\d:\d\d:\d\d)(\.\d+)?(?:(Z|[+-]\d\d):?(\d\d)?)?", re.ASCII
)
_DAY = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_PERIOD = re.compile(r"(\d{4})(?:-(\d\d)|Q([1-4]))", re.ASCII)
_MOST_ZEROS = 20


def are_moments(texts: Sequence[str]) -> bool:
    """Whether there are any, and all are ISO dates or times."""
    return bool(texts) and all(_DAY.fullmatch(text) or _MOMENT.fullmatch(text) for text in texts)


def are_signed_numbers(texts: Sequence[str]) -> bool:
    """Whether all are numbers, and one is negative, which a code such as 1.10 never is."""
    return any(text[0] == "-" for text in texts) and all(map(_FLOAT.fullmatch, texts))


def standard_level(column: Column, text: str) -> str:
    """For a category with a `notation`, which says whether its levels are numbers or dates."""
    return _number(text) if column.notation == "." else _moment(text, column.zone)


@functools.lru_cache(maxsize=1 << 16)
def _number(text: str) -> str:
    """With no idle zeros, and an exponent only where it saves many. A duration is its seconds."""
    if "day" in text or ":" in text:
        seconds = parse_durations(pl.Series([text])).item()
        text = text if seconds is None else str(seconds)
    if not _FLOAT.fullmatch(text := without_decimals(text)) or text.isdecimal():
        return text
    value = decimal.Decimal(text).normalize(decimal.Context(prec=len(text)))
    value = value or abs(value)  # rounding leaves -0 beside 0
    return format(value, "f" if abs(value.adjusted()) <= _MOST_ZEROS else "e")


@functools.lru_cache(maxsize=1 << 16)
def _moment(text: str, zone: str | None) -> str:
    """In ISO form and in `zone`: with no T, no idle zeros, and no time for a plain midnight."""
    if period := _PERIOD.fullmatch(text):
        year, month, quarter = period.groups()
        text = f"{year}-{int(month or 3 * int(quarter) - 2):02}-01"
    if not (match := _MOMENT.fullmatch(f"{text} 00:00:00" if _DAY.fullmatch(text) else text)):
        return text
    day, time, fraction, hours, minutes = match.groups("")
    offset = hours and f"{hours.replace('Z', '+00')}:{minutes or '00'}"
    if day and zone:
        with contextlib.suppress(ValueError, OverflowError):  # such as 30 February
            moment = datetime.datetime.fromisoformat(f"{day} {time}{offset}")
            moment = moment.replace(tzinfo=moment.tzinfo or time_zone(zone))
            local = moment.astimezone(time_zone(zone)).isoformat()
            day, time, offset = local[:10], local[11:19], local[19:]
    time += fraction.rstrip("0").rstrip(".") + offset
    return day if day and time == "00:00:00" else f"{day} {time}".lstrip()
