"""Data frames, seen as tables."""

from typing import Any

import numpy as np
import polars as pl

from leastwise.design.names import unique_names
from leastwise.errors import InputError
from leastwise.sources.tables.table import FrameTable

_NAME = "the data frame"


def frame_names(frame: Any) -> list[str]:
    """The names of the columns of a Polars or pandas frame, or of a dict of columns."""
    is_pandas = hasattr(frame, "iloc") and hasattr(frame, "columns")
    if not (is_pandas or isinstance(frame, dict | pl.DataFrame)):
        raise InputError(
            "This model finds its features by name, so it needs a data frame or a dict of "
            f"columns, not {type(frame).__name__}."
        )
    return unique_names([str(title) for title in _titles(frame)])


def _titles(frame: Any) -> list[Any]:
    return list(frame if isinstance(frame, dict) else frame.columns)


def frame_table(frame: Any) -> FrameTable:
    titles = dict(zip(frame_names(frame), _titles(frame), strict=True))
    columns = {name: _series(frame[title]) for name, title in titles.items()}
    if len(set(map(len, columns.values()))) > 1:
        raise InputError("The columns have different numbers of rows.")
    table = FrameTable(_NAME, pl.DataFrame(columns), list(columns), first_line=0)
    table.typed_by_hand, table.is_believed = False, True
    return table


def _series(column: Any) -> pl.Series:
    if isinstance(column, pl.Series):
        return column
    if getattr(column, "ndim", 1) > 1:
        raise InputError("The data frame has two columns of the same name. Rename one.")
    if hasattr(column, "iloc"):
        return pl.Series(pl.from_pandas(_plain(column)))
    if isinstance(column, np.ndarray) and column.dtype.kind == "M":
        column = column.astype("datetime64[us]")  # Polars lacks seconds and months
    return pl.Series(column if np.ndim(column) else [column], strict=False)


def _plain(column: Any) -> Any:
    """A pandas column in a type that Polars has. Objects can mix numbers and text."""
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    if getattr(column.dtype, "tz", None):
        return column.dt.tz_convert(None)
    return column.astype("string") if column.dtype.kind == "O" else column
