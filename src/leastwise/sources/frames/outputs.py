"""Results as the kind of frame that the caller gave."""

from collections.abc import Mapping
from typing import Any, Literal

import polars as pl

from leastwise.sources.arrays.inputs import is_instance

FrameKind = Literal["polars", "pandas", "arrow"]


def frame_kind(given: Any) -> FrameKind:
    """pandas for pandas and Dask, Arrow for Arrow, and else Polars."""
    if is_instance(given, "pyarrow", "Table", "RecordBatch", "RecordBatchReader"):
        return "arrow"
    is_pandas = any(is_instance(given, name, "DataFrame") for name in ("pandas", "dask.dataframe"))
    return "pandas" if is_pandas else "polars"


def frame_like(given: Any, columns: Mapping[str, Any]) -> Any:
    """A result that is row for row, and so has a pandas frame's index."""
    index = given.index if is_instance(given, "pandas", "DataFrame") else None
    return frame_of(frame_kind(given), columns, index)


def frame_of(kind: FrameKind, columns: Mapping[str, Any], index: Any = None) -> Any:
    """NaN becomes a gap."""
    if kind != "pandas":
        frame = pl.DataFrame([pl.Series(k, v, nan_to_null=True) for k, v in columns.items()])
        return frame.to_arrow() if kind == "arrow" else frame
    import pandas

    own = {k: v.to_pandas().array if isinstance(v, pl.Series) else v for k, v in columns.items()}
    return pandas.DataFrame(own, index, copy=False)
