"""Lists and arrays of Python objects, whose type must be found by looking."""

import contextlib
import datetime
from collections.abc import Collection, Sequence
from decimal import Decimal
from functools import partial
from numbers import Integral, Real
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.instants import is_known_zone, wall_clock_offsets, zone_name
from leastwise.design.labels import Labels, spellings_of
from leastwise.kernels.distinct import distinct_words
from leastwise.kernels.jit import can_skip_numba
from leastwise.matrices.columns import LARGEST_WHOLE
from leastwise.sources.frames.columns import (
    ArrayColumn,
    FrameColumn,
    SeriesColumn,
    TextColumn,
    UnreadableColumn,
)

_GAPS = {"NoneType", "NAType", "NaTType", "MaskedConstant"}  # by name, so as not to load pandas
_MAY_BE_NAN = (float, np.floating, Decimal, np.datetime64, np.timedelta64)
_FLAGS = (bool, np.bool_)
_MANY_ROWS = 100_000
_TEXT_SECONDS = 2.5e-8  # for Polars to copy and code one string
_GLANCE = 256  # rows


def object_column(values: Any) -> FrameColumn:
    """Flags, numbers, dates or durations if every value is one, and otherwise text."""
    if not isinstance(next((v for v in values if not is_gap(v)), None), str | bytes):
        kinds = set(map(type, values))
        if kinds - {NoneType, int} == {float}:
            with contextlib.suppress(OverflowError):
                return ArrayColumn(np.array(values, np.float64), np.dtype(np.float64))
        plain = values.tolist() if isinstance(values, np.ndarray) else values
        if doubtful := {k for k in kinds if issubclass(k, _MAY_BE_NAN) or k.__name__ in _GAPS}:
            plain = [None if type(v) in doubtful and is_gap(v) else v for v in plain]
        if column := _typed(plain):
            return column
    return TextColumn(len(values), partial(_text, values), partial(_labels, values))


def is_gap(value: object) -> bool:
    if isinstance(value, Decimal):  # a signalling NaN refuses to be compared
        return value.is_nan()
    return bool(value != value) if isinstance(value, _MAY_BE_NAN) else type(value).__name__ in _GAPS


def _typed(values: list[Any]) -> FrameColumn | None:
    kinds = set(map(type, values)) - {NoneType}

    def are(*allowed: Any) -> bool:
        return all(issubclass(kind, allowed) for kind in kinds)

    if not kinds:
        return SeriesColumn(pl.Series(values, dtype=pl.Null))
    if are(datetime.timedelta, np.timedelta64):
        return ArrayColumn(durations := np.array(values, "m8[us]"), durations.dtype)
    if kinds == {datetime.date}:
        return SeriesColumn(pl.Series(values, dtype=pl.Date))
    if are(datetime.date, np.datetime64):
        return _moments(values)
    if all(kind.__name__ == "Period" for kind in kinds):
        return _moments([None if value is None else value.start_time for value in values])
    if are(*_FLAGS):
        return _as(bool, values, kinds, pl.Boolean)
    if are(datetime.time):
        return SeriesColumn(pl.Series(values, dtype=pl.Time))
    if are(Integral):
        with contextlib.suppress(OverflowError, TypeError):  # one has over 64 bits
            return _as(int, values, kinds, pl.Int64)
    if are(Real, Decimal, *_FLAGS):
        floats = _as(_float, values, kinds, pl.Float32 if kinds == {np.float32} else pl.Float64)
        largest: Any = floats.cells(slice(None)).abs().max()
        would_round = are(Integral, Decimal) and LARGEST_WHOLE <= largest < 1e38
        if would_round and all(value is None or value == int(value) for value in values):  # ids
            return _as(lambda value: Decimal(int(value)), values, kinds, pl.Decimal(38, 0))
        return floats
    several = (
        issubclass(k, Collection | complex) and not issubclass(k, str | bytes) for k in kinds
    )
    return UnreadableColumn(len(values)) if any(several) else None


def _as(convert: Any, values: list[Any], kinds: set[type], dtype: Any) -> FrameColumn:
    if kinds != {convert}:
        values = [value if value is None else convert(value) for value in values]
    return SeriesColumn(pl.Series(values, dtype=dtype))


def _float(value: Any) -> float:
    """Python refuses to round a vast integer to infinity, but a Decimal does not."""
    return float(Decimal(value) if isinstance(value, int) else value)


def _moments(values: list[Any]) -> FrameColumn:
    """Where the others share a zone, a moment that has none is in it too."""
    zoned = (value.tzinfo for value in values if getattr(value, "tzinfo", None))
    zones = set(map(zone_name, {id(zone): zone for zone in zoned}.values()))
    if not zones:
        return ArrayColumn(dates := np.array(values, "M8[us]"), dates.dtype)
    zone = zones.pop() if len(zones) == 1 else None
    offsets = [v.utcoffset() if getattr(v, "tzinfo", None) else None for v in values]
    naive = [
        v if o is None else v.replace(tzinfo=None) for v, o in zip(values, offsets, strict=True)
    ]
    clocks = pl.Series(np.array(naive, "M8[us]"))
    usual = wall_clock_offsets(clocks, zone) if zone and is_known_zone(zone) else 0
    ahead = pl.Series(offsets, dtype=pl.Duration("us")).to_physical().fill_null(usual)
    return SeriesColumn((clocks.to_physical() - ahead).cast(pl.Datetime("us", "UTC")), zone)


def _labels(values: Any, rows: slice) -> Labels:
    """Most arrays of text hold a few strings many times, often as the same objects, and each need
    be read only once."""
    part = values[rows]
    are_many = len(part) >= _MANY_ROWS and getattr(part, "dtype", None) == np.object_
    if are_many and not can_skip_numba(len(part) * _TEXT_SECONDS, distinct_words.__module__):
        from leastwise.kernels.strings import distinct_strings

        found = None
        if len(set(map(id, part[:_GLANCE]))) < _GLANCE:
            found = distinct_words(
                np.frombuffer(part.tobytes(), np.uintp).astype(np.uint64, copy=False)
            )
        if found := found or distinct_strings(part):
            return Labels(found[0], spellings_of(_text(part[found[1]], slice(None))))
    return Labels.parse(_text(part, slice(None)))


def _text(values: Any, rows: slice) -> pl.Series:
    part: Sequence[Any] = values[rows].tolist() if isinstance(values, np.ndarray) else values[rows]
    try:
        return pl.Series(part, dtype=pl.String)
    except (TypeError, ValueError):  # a NaN or another object is among the text
        plain = [v if type(v) is str and v.isascii() else _spelled(v) for v in part]
        return pl.Series(plain, dtype=pl.String)


def _spelled(value: object) -> str | None:
    if is_gap(value):
        return None
    text = value if isinstance(value, str | bytes) else str(value)  # str() names an enum's member
    encoded = text if isinstance(text, bytes) else str.encode(text, errors="backslashreplace")
    return encoded.decode(errors="backslashreplace")
