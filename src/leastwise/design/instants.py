"""Dates inside an expression: their differences, and their parts in the calendar."""

import datetime
import re
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from leastwise.kernels.arrays import Floats

_OFFSET = re.compile(r"[+-][0-9]{2}:?[0-9]{2}")
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_DAY = 86_400  # seconds
FARTHEST = 3_000_000  # days from 1970: a little past the year 9999


def zone_name(zone: datetime.tzinfo) -> str | None:
    """Its name in the IANA database, as zoneinfo, pytz or dateutil has it, or else its offset."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if name := name or getattr(zone, "_filename", "").rpartition("zoneinfo/")[2]:
        return str(name)
    if not (offset := zone.utcoffset(None)):
        return None
    hours, minutes = divmod(abs(offset) // datetime.timedelta(minutes=1), 60)
    return f"{'-' if offset.days < 0 else '+'}{hours:02}:{minutes:02}"


def time_zone(name: str | None) -> datetime.tzinfo:
    """From a name such as Europe/Paris, or an offset such as +05:30. None is UTC."""
    if name and _OFFSET.fullmatch(name):
        return datetime.datetime.strptime(name, "%z").tzinfo or datetime.UTC
    return ZoneInfo(name) if name else datetime.UTC


def is_known_zone(name: str) -> bool:
    try:
        time_zone(name)
    except (KeyError, ValueError, OSError):
        return False
    return True


def wall_clock_offsets(clocks: pl.Series, zone: str) -> pl.Series | int:
    """How many microseconds ahead of UTC the clocks of `zone` are, when they read these times.

    A time that they repeat or skip has the offset from before the change, as in PEP 495.
    """
    if (offset := time_zone(zone).utcoffset(None)) is not None:  # the same all year
        return offset // datetime.timedelta(microseconds=1)

    def offsets(milliseconds: pl.Series) -> pl.Series:
        naive = milliseconds.cast(pl.Datetime("ms"))
        zoned = naive.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        return milliseconds - zoned.to_physical()

    day = 1000 * _DAY
    readings = clocks.dt.epoch("ms").clip(-FARTHEST * day, FARTHEST * day)
    found = offsets(readings)
    if found.null_count() > readings.null_count():
        found = found.fill_null(offsets(readings - day))
    return 1000 * found


def iso_text(days: float, origin: float, zone: str | None) -> str:
    """The moment that is this many days after an origin. It has an offset if there is a zone."""
    try:
        moment = _EPOCH + datetime.timedelta(origin) + datetime.timedelta(days)
        local = moment.astimezone(time_zone(zone)) if zone else moment.replace(tzinfo=None)
    except OverflowError:  # outside the years 1 to 9999
        return f"day {origin + days}"
    return local.isoformat(" ").removesuffix(" 00:00:00")


class Instants(NamedTuple):
    """Days since 1970 UTC, in two parts, since their sum would lose microseconds."""

    days: Floats
    origin: float
    zone: str | None

    @classmethod
    def at(cls, moment: datetime.datetime, zone: str | None) -> "Instants":
        """One moment, which is in `zone` unless it has a zone of its own."""
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=time_zone(zone))
        elapsed = moment - _EPOCH
        day = datetime.timedelta(days=1)
        return cls(np.array(elapsed % day / day), elapsed.days, zone)

    def since(self, other: "Instants") -> Floats:
        """The days between, which are exactly zero where only rounding separates the two."""
        days = self.days - (other.days + (other.origin - self.origin))
        return np.where(np.abs(days) < np.maximum(self._rounding(), other._rounding()), 0.0, days)

    def part(self, name: str) -> Floats:
        """The year, month, weekday or hour."""
        whole = np.floor(self.days)
        whole_origin, fraction = divmod(self.origin, 1)
        # An exact hour may be stored as a shade less.
        seconds = np.floor((self.days - whole + fraction + self._rounding()) * _DAY)
        whole += whole_origin
        is_known = np.abs(whole) <= FARTHEST
        milliseconds = np.where(is_known, whole * _DAY + seconds, 0).astype(np.int64) * 1000
        if (offset := time_zone(self.zone).utcoffset(None)) is not None:  # the same all year
            milliseconds += offset // datetime.timedelta(milliseconds=1)
        moments = pl.Series(milliseconds).cast(pl.Datetime("ms"))
        if self.zone and offset is None:
            moments = moments.dt.convert_time_zone(self.zone)
        return np.where(is_known, getattr(moments.dt, name)().to_numpy(), np.float64("nan"))

    def _rounding(self) -> Floats:
        """Half a microsecond, or the precision of a date that is far from its origin."""
        rounding: Floats = np.maximum(0.5e-6 / _DAY, np.abs(self.days) * np.finfo(float).eps)
        return rounding
