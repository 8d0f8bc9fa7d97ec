"""Results as the kind of frame that the caller gave."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from leastwise.sources.arrays.inputs import is_instance


def frame_like(given: Any, columns: Mapping[str, Any], row_for_row: bool = True) -> Any:
    """pandas for pandas and Dask, Arrow for Arrow, and else Polars. NaN becomes a gap.

    If the result is `row_for_row`, it has a pandas frame's index.
    """
    series = (pl.Series(name, values, nan_to_null=True) for name, values in columns.items())
    if is_instance(given, "pyarrow", "Table", "RecordBatch", "RecordBatchReader"):
        return pl.DataFrame([*series]).to_arrow()
    is_pandas = is_instance(given, "pandas", "DataFrame")
    if not (is_pandas or is_instance(given, "dask.dataframe", "DataFrame")):
        return pl.DataFrame([*series])
    import pandas

    own = {k: v.to_pandas().array if isinstance(v, pl.Series) else v for k, v in columns.items()}
    return pandas.DataFrame(own, given.index if is_pandas and row_for_row else None, copy=False)
