"""Ids in a model file."""

from typing import Any

import polars as pl

from leastwise.design.instants import time_zone
from leastwise.design.keys import KeyIndex, as_text
from leastwise.storage.version_3 import Ids

_TYPES: dict[str, Any] = {"integer": pl.Int64, "flag": pl.Boolean, "date": pl.Date}


def stored_ids(index: KeyIndex) -> dict[str, Ids]:
    """For each column, its ids in the order of their codes."""

    def stored(ids: pl.Series) -> Ids:
        if isinstance(dtype := ids.dtype, pl.Datetime):
            return Ids(dtype.time_unit, ids.to_physical().to_list(), dtype.time_zone)
        name: Any = next((name for name, kind in _TYPES.items() if dtype == kind), "text")
        return Ids(name, (as_text(ids) if name == "text" else ids.cast(pl.Int64)).to_list())

    return {name: stored(ids) for name, ids in index.keys().items()}


def live_ids(stored: dict[str, Ids]) -> KeyIndex:
    """Raises ValueError for ids that are not of their type, or not distinct."""

    def live(ids: Ids) -> pl.Series:
        if ids.type == "text":
            return pl.Series(ids.values, dtype=pl.String)
        time_zone(ids.zone)
        dtype = (
            pl.Datetime(ids.type, ids.zone) if ids.type in ("ms", "us", "ns") else _TYPES[ids.type]
        )
        return pl.Series(ids.values, dtype=pl.Int64).cast(dtype)

    try:
        table = pl.DataFrame({name: live(ids) for name, ids in stored.items()})
    except (TypeError, OverflowError, pl.exceptions.PolarsError):
        raise ValueError("its ids do not go with their types or each other") from None
    if not table.height or len(index := KeyIndex.of(table.to_dict())) < table.height:
        raise ValueError("its ids are missing or repeated")
    return index
