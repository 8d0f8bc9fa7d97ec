"""The groups' keys as a user sees them: in their own types, and in order."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.keys import KeyIndex, as_positions, as_text
from leastwise.errors import quoted
from leastwise.sources.arrays.inputs import is_instance
from leastwise.sources.frames.holders import column_of
from leastwise.sources.table import Table
from leastwise.wording import listed

KEY_TYPES: dict[str, type[pl.DataType]] = {
    kind.__name__: kind
    for kind in (
        pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64,
        pl.Float32, pl.Float64, pl.Categorical, pl.Time, pl.Duration,
    )
}  # fmt: skip
"""With `pl.Enum`, those that a `KeyIndex` may not give back."""


def key_types(given: Any, table: Table, by: Sequence[str]) -> dict[str, pl.DataType]:
    """Text files and workbooks have none."""
    types = {name: table.type_of(name) for name in by if not table.typed_by_hand}
    for name, dtype in types.items():
        if isinstance(dtype, pl.Enum) and is_instance(given, "pandas", "DataFrame"):
            levels = getattr(given.dtypes.iloc[table.names.index(name)], "categories", [""])
            if (own := column_of(levels).dtype).is_numeric():  # the table has them as text
                types[name] = own
    return {n: t for n, t in types.items() if isinstance(t, (pl.Enum, *KEY_TYPES.values()))}


def typed_keys(index: KeyIndex, types: Mapping[str, pl.DataType]) -> list[pl.Series]:
    """A key stays as it is if a later table had ids that its first type cannot hold."""

    def typed(ids: pl.Series) -> pl.Series:
        dtype = types.get(ids.name, ids.dtype)
        if dtype == ids.dtype:
            return ids
        if dtype == pl.Time:
            own = as_text(ids).str.to_time("%H:%M:%S%.f", strict=False)
        elif dtype == pl.Duration:
            own = (as_text(ids).cast(pl.Float64, strict=False) * 1e6).round().cast(pl.Duration())
        else:
            is_integer = ids.dtype == pl.Int64 and dtype.is_numeric()
            own = (ids if is_integer else as_text(ids)).cast(dtype, strict=False)
        is_distinct = ids.dtype == pl.Int64 or own.n_unique() == ids.n_unique()
        return own if is_distinct and own.null_count() == ids.null_count() else ids

    return [*map(typed, index.keys().values())]


def sorted_codes(keys: Sequence[pl.Series]) -> pl.Series:
    """A gap comes last."""
    if len(keys) == 1 and keys[0].dtype.is_integer() and not keys[0].null_count():
        ids = keys[0].to_numpy()
        if int(ids.max()) - int(low := ids.min()) < min(4 * len(ids), np.iinfo(ids.dtype).max):
            places = np.full(int(ids.max() - low) + 1, -1)  # distinct and dense, so need no sorting
            places[ids - low] = np.arange(len(ids))
            return as_positions(places[places >= 0])
    order = pl.arg_sort_by([each.name for each in keys], nulls_last=True)
    return pl.DataFrame(keys).select(order).to_series()


def look_alikes(index: KeyIndex) -> list[str]:
    """Warnings. Ids may rightly differ only in their case, so keys are never merged."""
    warnings = []
    for name, ids in index.keys().items():
        if ids.dtype != pl.String:
            continue
        ids = ids.drop_nulls().unique()
        plain = ids.str.normalize("NFKC").str.to_lowercase().str.strip_chars(". ")
        if len(shared := plain.filter(plain.is_duplicated()).unique().sort()):
            alike = listed([*map(quoted, ids.filter(plain == shared[0]).sort())])
            more = f", as are {len(shared) - 1:,} more such sets" * (len(shared) > 1)
            warnings.append(
                f"In {quoted(name)}, {alike} are different groups{more}. If they are one, spell "
                "them alike."
            )
    return warnings
