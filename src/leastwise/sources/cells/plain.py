"""One Python value as a frame's cell, where there is no doubt of what `Parser` would make of it."""

import datetime
import functools
import math
import re
from decimal import Decimal
from typing import Any

import numpy as np

from leastwise.design import limits
from leastwise.design.instants import time_zone
from leastwise.design.keys import as_keys, as_text
from leastwise.design.labels import spellings_of
from leastwise.design.schema import Column
from leastwise.sources.frames.objects import is_gap, object_column

LAST_ZONED_YEAR = 2099  # Polars knows of no later change of the clocks
_NUMBERS = (float, int, np.floating, np.integer, Decimal)
_ISO = re.compile(
    r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[+-]\d\d:[0-5]\d)?)?",
    re.ASCII,
)
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_INT64 = range(-(2**63), 2**63)


class NotPlain(ValueError):
    """The value is for `Parser` to read or refuse."""


def needs_judging(column: Column) -> bool:
    """Whether `plain_number` does more with a float or an integer than to convert it."""
    return column.unit == "%" or column.is_vast_integer


def plain_number(column: Column, value: Any) -> float:
    """Less the column's origin."""
    if is_gap(value):
        return math.nan
    if not isinstance(value, _NUMBERS) or isinstance(value, bool | np.timedelta64):
        raise NotPlain
    if column.is_vast_integer:
        if not isinstance(value, int | np.integer) or int(value) not in _INT64:
            raise NotPlain
        value = int(value) - int(column.origin)
    if column.unit == "%" and 0 < abs(value) <= 1:  # it may be a fraction
        raise NotPlain
    return float(value)


def plain_microseconds(column: Column, value: Any) -> float:
    """Since the column's origin, from a date, a time stamp, or one of them in ISO form."""
    if is_gap(value):
        return math.nan
    if column.is_key and (column.zone or type(value) is not datetime.date):  # ids go by their text
        raise NotPlain
    if isinstance(value, str) and _ISO.fullmatch(value) and not column.measure:
        value = datetime.datetime.fromisoformat(value)
    moment = _as_datetime(value)
    if moment.tzinfo is None:
        if column.zone and moment.year > LAST_ZONED_YEAR:
            raise NotPlain
        moment = moment.replace(tzinfo=time_zone(column.zone), fold=0)
    elapsed = moment - _EPOCH - datetime.timedelta(int(column.origin))
    return float(elapsed // datetime.timedelta.resolution)


def _as_datetime(value: Any) -> datetime.datetime:
    if isinstance(value, np.datetime64) and (rounded := value.astype("M8[us]")) == value:
        value = rounded.item()
    if not isinstance(value, datetime.date) or getattr(value, "nanosecond", None):
        raise NotPlain
    if isinstance(value, datetime.datetime):
        return datetime.datetime.combine(value.date(), value.timetz())
    return datetime.datetime(value.year, value.month, value.day)


def plain_spelling(column: Column, value: Any) -> str:
    """Of a level or an id. A gap is empty."""
    if type(value) is int and value in _INT64:
        return str(value)
    if is_gap(value):
        return ""
    if isinstance(value, float | np.floating):
        if value == 0 and math.copysign(1, value) < 0:  # the cache would take it for 0
            raise NotPlain
    elif isinstance(value, datetime.date | np.datetime64):
        if _as_datetime(value).tzinfo:  # a frame spells it in its column's zone
            raise NotPlain
    elif not isinstance(value, str | bool | np.bool_ | np.integer):
        raise NotPlain
    return _spelling(value, column.kind == "key")


@functools.lru_cache(maxsize=1 << 12, typed=True)
def _spelling(value: Any, is_key: bool) -> str:
    if isinstance(value, np.timedelta64) or (type(value) is float and _may_be_widened(value)):
        raise NotPlain
    cells = object_column([value]).cells(slice(None))
    return checked_length(as_text(as_keys(cells))[0] or "" if is_key else spellings_of(cells)[0])


@np.errstate(over="ignore")
def _may_be_widened(value: float) -> bool:
    """Whether it may come from a column of 32 bits, in which it has a shorter spelling."""
    narrow = np.float32(value)
    return float(narrow) == value and float(str(narrow)) != value


def checked_length(spelling: str) -> str:
    if len(spelling) > limits.LEVEL_CHARACTERS:
        raise NotPlain
    return spelling
