"""Arrow's columns. Only a table that PyArrow holds, or pandas, loads this module."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from leastwise.design.instants import is_known_zone
from leastwise.design.labels import Labels, spellings_of
from leastwise.sources.cells.durations import DAYS_A_MONTH
from leastwise.sources.frames.columns import (
    CategoricalColumn,
    FrameColumn,
    TextColumn,
    UnreadableColumn,
    polars_column,
)


def arrow_column(values: Any, field: pa.Field | None = None) -> FrameColumn:
    """From an array or a chunked one. A table's `field` may say that its levels have no order."""
    array = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    kind = array.type
    if kind in (pa.large_string(), pa.string()):
        return TextColumn(len(array), lambda rows: pl.Series(array[rows]), partial(_coded, array))
    if isinstance(kind, pa.BaseExtensionType):
        return arrow_column(pa.chunked_array([c.storage for c in array.chunks], kind.storage_type))
    if pa.types.is_run_end_encoded(kind):
        from pyarrow.compute import run_end_decode

        return arrow_column(run_end_decode(array))
    if pa.types.is_dictionary(kind):
        return _categorical(array, field is None or keeps_order(field))
    if pa.types.is_nested(kind):
        return UnreadableColumn(len(array))
    if pa.types.is_interval(kind):
        return arrow_column(pa.chunked_array(map(_durations, array.chunks), pa.duration("us")))
    readable = pa.float64() if pa.types.is_decimal256(kind) else readable_type(kind)
    array = array if readable == kind else array.cast(readable)
    return polars_column(pl.Series(pl.from_arrow(array, rechunk=False)), getattr(kind, "tz", None))


def readable_type(kind: pa.DataType) -> pa.DataType:
    """Polars lacks extension types, 256-bit decimals, and zones such as +05:30."""
    kind = getattr(kind, "storage_type", kind)
    if (zone := getattr(kind, "tz", None)) and (zone[0] in "+-" or not is_known_zone(zone)):
        return pa.timestamp(kind.unit, "UTC")
    return pa.string() if pa.types.is_decimal256(kind) else kind


def is_from_pandas(kind: pa.DataType) -> bool:
    """Periods and intervals are stored in types that only pandas can read."""
    return str(getattr(kind, "extension_name", "")).startswith("pandas.")


def keeps_order(field: pa.Field) -> bool:
    """Whether a dictionary is in its type's order. Polars' Categorical has none."""
    return not any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ())


def _durations(intervals: pa.Array) -> pa.Array:
    """PyArrow has no cast from intervals, so this reads their buffer."""
    layout = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
    parts = np.frombuffer(intervals.buffers()[1] or b"", layout, intervals.offset + len(intervals))
    parts = parts[intervals.offset :]
    days = DAYS_A_MONTH * parts["months"].astype(np.int64) + parts["days"]
    gaps = intervals.is_null().to_numpy(zero_copy_only=False)
    return pa.array(
        days.astype("m8[D]") + (parts["nanoseconds"] // 1000).astype("m8[us]"), mask=gaps
    )


def _coded(array: pa.ChunkedArray, rows: slice) -> Labels:
    chunks = array[rows].dictionary_encode(null_encoding="encode").chunks
    if not chunks:
        return Labels(np.empty(0, np.intp), [])
    codes = pa.chunked_array([chunk.indices for chunk in chunks]).to_numpy()
    return Labels(codes, [text or "" for text in chunks[-1].dictionary.to_pylist()])


def _categorical(array: pa.ChunkedArray, is_ordered: bool) -> FrameColumn:
    kind = array.type.value_type
    if not is_from_pandas(kind) and isinstance(arrow_column(pa.nulls(0, kind)), UnreadableColumn):
        return UnreadableColumn(len(array))

    def labels(chunk: pa.DictionaryArray) -> Labels:
        if is_from_pandas(kind):
            levels = [*map(str, chunk.dictionary.to_pandas())]
        else:
            levels = spellings_of(arrow_column(chunk.dictionary).cells(slice(None)))
        codes = chunk.indices
        if codes.null_count or pa.types.is_uint64(codes.type):
            codes, levels = codes.cast(pa.int32()).fill_null(len(levels)), [*levels, ""]
        return Labels(codes.to_numpy(), levels)

    whole = Labels.join(map(labels, array.chunks), len(array))
    if is_ordered:
        return CategoricalColumn(whole)
    dtype = pl.Categorical()
    return TextColumn(len(array), lambda rows: whole[rows].cells(dtype), whole.__getitem__, dtype)
