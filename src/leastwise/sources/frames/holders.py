"""A column from whatever holds it: NumPy, pandas, Polars, Arrow or a list."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.instants import zone_name
from leastwise.design.labels import Labels, spellings_of
from leastwise.sources.arrays.inputs import in_memory, is_instance
from leastwise.sources.frames.columns import (
    ArrayColumn,
    CategoricalColumn,
    FrameColumn,
    MaskedColumn,
    UnreadableColumn,
    polars_column,
)
from leastwise.sources.frames.objects import object_column


def is_scalar(values: object) -> bool:
    """Whether it stands for the same value in every row."""
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        return True
    return getattr(values, "ndim", 1) == 0


def column_of(values: Any) -> FrameColumn:
    if isinstance(values, pl.Series):
        return (
            object_column(values.to_list()) if values.dtype.is_object() else polars_column(values)
        )
    if isinstance(values, list):
        return object_column(values)
    if isinstance(values, np.ndarray):
        return _numpy_column(values)
    if is_instance(values, "pandas", "Series", "Index"):
        is_numpy = isinstance(values.dtype, np.dtype)
        return _numpy_column(values.values) if is_numpy else _pandas_column(values.array)
    if is_instance(values, "pandas.api.extensions", "ExtensionArray"):
        return _pandas_column(values)
    if is_instance(values, "pyarrow", "Array", "ChunkedArray"):
        return from_arrow(values)
    if hasattr(values, "__array__"):
        return _numpy_column(np.asarray(in_memory(values)))
    return object_column(list(values))


def from_arrow(values: Any, field: Any = None) -> FrameColumn:
    from leastwise.sources.frames.arrow import arrow_column, is_from_pandas

    if is_from_pandas(values.type):
        return column_of(values.to_pandas())
    return arrow_column(values, field)


def _numpy_column(values: Any) -> FrameColumn:
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1 or values.dtype.kind in "cV":
        return UnreadableColumn(len(values))
    data, are_objects = np.asarray(values), values.dtype.kind in "OUST"
    if type(values) is not np.ndarray and np.ma.is_masked(values):
        if are_objects:
            return object_column(values.tolist())
        return MaskedColumn(ArrayColumn(data, data.dtype), values.mask)
    return object_column(data) if are_objects else ArrayColumn(data, data.dtype)


def _pandas_column(array: Any) -> FrameColumn:
    """From one of pandas' extension arrays."""
    pandas, dtype = sys.modules["pandas"], array.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        return _categorical(array.codes, dtype.categories)
    if isinstance(dtype, pandas.SparseDtype):
        stored = np.result_type(dtype.subtype, np.asarray(array[:0]).dtype)
        if stored.kind in "fiub" and not (stored.kind != "f" and pandas.isna(dtype.fill_value)):
            return ArrayColumn(array, stored)
    elif isinstance(dtype, pandas.PeriodDtype):
        return _numpy_column(np.asarray(array.to_timestamp()))
    elif isinstance(array, pandas.arrays.ArrowExtensionArray):
        return from_arrow(array.__arrow_array__())
    elif isinstance(dtype, pandas.DatetimeTZDtype) or dtype.kind in "fiub":
        import pyarrow as pa

        if zone := getattr(dtype, "tz", None):
            array = array.tz_convert(zone_name(zone) or "UTC")
        return from_arrow(pa.array(array))
    return _numpy_column(np.asarray(array))


def _categorical(codes: Any, categories: Any) -> FrameColumn:
    levels = column_of(categories)
    if isinstance(levels, UnreadableColumn) or is_instance(categories, "pandas", "PeriodIndex"):
        spellings = [*map(str, categories)]
    else:
        spellings = spellings_of(levels.cells(slice(None)))
    if codes.min(initial=0) < 0:  # pandas leaves room in the codes' type for one more
        return CategoricalColumn(Labels(codes + 1, ["", *spellings]))
    return CategoricalColumn(Labels(codes, spellings))
