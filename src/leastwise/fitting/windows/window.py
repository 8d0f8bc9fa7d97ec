"""Which rows each fit sees, from the user's options."""

import datetime
import math
import re
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import NamedTuple

import numpy as np

from leastwise.errors import InputError, quoted
from leastwise.wording import option

Length = float | str | datetime.timedelta | np.timedelta64

SECOND = 10**9  # nanoseconds
_UNITS = {
    "ns": 1, "us": 10**3, "ms": 10**6, "s": SECOND, "sec": SECOND, "second": SECOND,
    "m": 60 * SECOND, "min": 60 * SECOND, "minute": 60 * SECOND,
    "h": 3600 * SECOND, "hour": 3600 * SECOND,
    "d": 86_400 * SECOND, "day": 86_400 * SECOND, "w": 604_800 * SECOND, "week": 604_800 * SECOND,
}  # fmt: skip
_MONTHS = ("M", "MS", "ME")  # to pandas
_NUMBER = r"[0-9]{1,30}(?:\.[0-9]{1,30})?"
_PART = re.compile(rf" *({_NUMBER}) *([a-zA-Z]+) *")


class Span(NamedTuple):
    """A length along the order: of time, in nanoseconds, or else in the order's own numbers."""

    length: Fraction
    is_time: bool = True

    def __str__(self) -> str:
        if not self.is_time:
            return f"{float(self.length):,.12g}"
        fits = (unit for unit in ("day", "hour", "minute") if self.length % _UNITS[unit] == 0)
        count = self.length / _UNITS[unit := next(fits, "second")]
        return f"{float(count):,.12g} {unit}{'s' * (count != 1)}"


@dataclass(frozen=True)
class Window:
    """A number of rows or a span, or neither if the window expands. Then old rows may fade."""

    size: int | Span | None = None
    half_life: float | Span | None = None
    min_rows: int = 1

    @property
    def span(self) -> Span | None:
        return next((each for each in (self.size, self.half_life) if isinstance(each, Span)), None)


def requested_window(
    window: Length | None, half_life: Length | None, min_rows: int | None
) -> Window:
    """As in pandas, a window of rows must by default be full, and any other may have one row."""
    if window is not None and half_life is not None:
        raise InputError(f"Choose one of {option('window')} and {option('half_life')}.")
    is_expanding = window is None or (isinstance(window, str) and window == "expanding")
    size = None if is_expanding else _length("window", window)
    if isinstance(size, float) and size % 1:
        raise InputError(f"{option('window')} takes a whole number of rows, not {size:g}.")
    rows = int(size) if isinstance(size, float) else None
    if min_rows is not None:
        given: object = min_rows
        if isinstance(given, bool) or not (
            isinstance(given, Real) and min_rows % 1 == 0 <= min_rows
        ):
            raise InputError(
                f"{option('min_rows')} takes a number of rows, not {quoted(min_rows)}."
            )
        if rows and min_rows > rows:
            raise InputError(f"{option('min_rows', min_rows)} is more than the window's {rows:,}.")
    return Window(
        size if isinstance(size, Span) else rows,
        None if half_life is None else _length("half_life", half_life),
        max(int(min_rows), 1) if min_rows is not None else rows or 1,
    )


def _length(name: str, given: object) -> float | Span:
    length = _parsed(given)
    if length is None or not 0 < (length.length if isinstance(length, Span) else length) < math.inf:
        expanding = ', or "expanding"' * (name == "window")
        raise InputError(
            f"{option(name)} takes a number of rows above 0, or a span such as 30d, 12h or 1min30s"
            f"{expanding}, not {quoted(given)}. Months and years vary in length: give them in days."
        )
    return length


def _parsed(given: object) -> float | Span | None:
    if isinstance(given, datetime.timedelta):  # pandas' has nanoseconds too
        microseconds = (given.days * 86_400 + given.seconds) * 10**6 + given.microseconds
        return Span(Fraction(1000 * microseconds + getattr(given, "nanoseconds", 0)))
    if isinstance(given, np.timedelta64):
        unit, count = np.datetime_data(given.dtype)
        return _parsed(f"{int(given.astype(np.int64)) * count}{unit}")
    if not isinstance(given, str):
        return float(given) if isinstance(given, Real) and not isinstance(given, bool) else None
    if re.fullmatch(_NUMBER, given):
        return float(given)
    if _PART.sub("", given) or not (parts := _PART.findall(given)):
        return None
    if [unit for _, unit in parts] == ["i"]:  # as in Polars
        return Span(Fraction(parts[0][0]), is_time=False)
    total = Fraction(0)
    for number, written in parts:
        unit = written.lower() if len(written) <= 2 else written.lower().removesuffix("s")
        if unit not in _UNITS or written in _MONTHS:
            return None
        total += Fraction(number) * _UNITS[unit]
    return Span(total)
