"""Lists and arrays of Python objects, whose type must be found by looking."""

import datetime
from collections.abc import Collection, Sequence
from decimal import Decimal
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.instants import zone_name
from leastwise.design.labels import Labels, spellings_of
from leastwise.kernels.distinct import distinct_words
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
_WORTH_COMPILING = 100_000  # rows


def object_column(values: Any) -> FrameColumn:
    """Flags, numbers, dates or durations if every value is one, and otherwise text."""
    if not isinstance(next((v for v in values if not _is_gap(v)), None), str | bytes):
        if set(map(type, values)) - {type(None), int} == {float}:
            return ArrayColumn(np.array(values, np.float64), np.dtype(np.float64))
        if column := _typed([None if _is_gap(value) else value for value in values]):
            return column
    return TextColumn(len(values), partial(_text, values), partial(_labels, values))


def _is_gap(value: object) -> bool:
    return bool(value != value) if isinstance(value, _MAY_BE_NAN) else type(value).__name__ in _GAPS


def _typed(values: list[Any]) -> FrameColumn | None:
    kinds = set(map(type, values)) - {type(None)}

    def are(*allowed: Any) -> bool:
        return all(issubclass(kind, allowed) for kind in kinds)

    if not kinds:
        return SeriesColumn(pl.Series(values, dtype=pl.Null))
    if are(datetime.timedelta, np.timedelta64):
        return ArrayColumn(durations := np.array(values, "m8[us]"), durations.dtype)
    if are(datetime.date, np.datetime64):
        return _dates(values, has_times=kinds != {datetime.date})
    if are(*_FLAGS):
        return _as(bool, values, pl.Boolean)
    if are(datetime.time):
        return SeriesColumn(pl.Series(values, dtype=pl.Time))
    if are(Integral) and all(abs(int(value)) < 2**63 for value in filter(None, values)):
        return _as(int, values, pl.Int64)
    if are(Real, Decimal, *_FLAGS):
        return _as(_float, values, pl.Float32 if kinds == {np.float32} else pl.Float64)
    several = (
        issubclass(k, Collection | complex) and not issubclass(k, str | bytes) for k in kinds
    )
    return UnreadableColumn(len(values)) if any(several) else None


def _as(convert: Any, values: list[Any], dtype: Any) -> FrameColumn:
    return SeriesColumn(pl.Series([v if v is None else convert(v) for v in values], dtype=dtype))


def _float(value: Any) -> float:
    """Python refuses to round a vast integer to infinity, but a Decimal does not."""
    return float(Decimal(value) if isinstance(value, int) else value)


def _dates(values: list[Any], has_times: bool) -> FrameColumn:
    zoned = (value.tzinfo for value in values if getattr(value, "tzinfo", None))
    zones = set(map(zone_name, {id(zone): zone for zone in zoned}.values()))
    if zones:
        values = [
            v.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(v, "tzinfo", None) else v
            for v in values
        ]
    column = ArrayColumn(dates := np.array(values, "M8[us]" if has_times else "M8[D]"), dates.dtype)
    column.zone = zones.pop() if len(zones) == 1 else None
    return column


def _labels(values: Any, rows: slice) -> Labels:
    """Most arrays of text point to a few strings many times, and each need be read only once."""
    part = values[rows]
    if len(part) >= _WORTH_COMPILING and getattr(part, "dtype", None) == np.object_:
        addresses = np.frombuffer(part.tobytes(), np.uintp).astype(np.uint64, copy=False)
        if found := distinct_words(addresses):
            return Labels(found[0], spellings_of(_text(part[found[1]], slice(None))))
    return Labels.parse(_text(part, slice(None)))


def _text(values: Any, rows: slice) -> pl.Series:
    part: Sequence[Any] = values[rows].tolist() if isinstance(values, np.ndarray) else values[rows]
    try:
        return pl.Series(part, dtype=pl.String)
    except (TypeError, ValueError):  # a NaN or another object is among the text
        return pl.Series([v if type(v) is str else _spelled(v) for v in part], dtype=pl.String)


def _spelled(value: object) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if _is_gap(value) else str(value)
