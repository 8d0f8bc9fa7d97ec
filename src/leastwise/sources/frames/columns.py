"""A frame's column, left as the caller holds it until some of its rows are asked for."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.labels import Labels
from leastwise.kernels.arrays import Array, Floats
from leastwise.kernels.pipeline import map_ahead
from leastwise.kernels.threads import thread_count

_CODED_AT_ONCE = 1 << 17  # rows


class FrameColumn(ABC):
    """Values of one type, which Polars names whatever library holds them."""

    dtype: pl.DataType
    rows: int
    zone: str | None = None
    # The lengths of its stretches of float64, if it can be read without a copy.
    chunks: Sequence[int] | None = None

    @abstractmethod
    def cells(self, rows: slice) -> pl.Series: ...

    def ready(self, rows: slice) -> Floats | Labels | None:
        """The rows as a model takes them, if that is quicker than by way of `cells`."""
        return None


class SeriesColumn(FrameColumn):
    def __init__(self, series: pl.Series, zone: str | None = None) -> None:
        self._series, self.dtype, self.rows = series, series.dtype, len(series)
        self.zone = zone or getattr(self.dtype, "time_zone", None)
        if self.dtype == pl.Float64 and not series.null_count():
            self.chunks = series.chunk_lengths()

    def cells(self, rows: slice) -> pl.Series:
        return self._series[rows]

    def ready(self, rows: slice) -> Floats | None:
        return None if self.chunks is None else self.cells(rows).to_numpy()


class ArrayColumn(FrameColumn):
    """NumPy's numbers, dates and durations, or an array whose slices turn into those."""

    def __init__(self, values: Any, stored: np.dtype[Any]) -> None:
        self._values, self.rows, self._stored = values, len(values), stored
        if stored.kind in "mM" and np.datetime_data(stored) not in _POLARS_UNITS[stored.kind]:
            self._stored = np.dtype(f"{stored.kind}8[us]")
        elif stored.char == "g":  # long double
            self._stored = np.dtype(np.float64)
        if stored == np.float64 and type(values) is np.ndarray and values.flags.aligned:
            self.chunks = [self.rows]
        self.dtype = _polars_type(self._stored.newbyteorder("="))

    def cells(self, rows: slice) -> pl.Series:
        stored = self._stored.newbyteorder("=")
        return pl.Series(np.require(self._values[rows], stored, ["C", "A", "E"]))

    def ready(self, rows: slice) -> Floats | None:
        return None if self.chunks is None else self._values[rows]


@functools.cache
def _polars_type(stored: np.dtype[Any]) -> pl.DataType:
    return pl.Series(np.empty(0, stored)).dtype


_POLARS_UNITS = {
    "m": [("ms", 1), ("us", 1), ("ns", 1)],
    "M": [("ms", 1), ("us", 1), ("ns", 1), ("D", 1)],
}


class MaskedColumn(FrameColumn):
    def __init__(self, column: FrameColumn, mask: Array) -> None:
        self._column, self._mask, self.dtype, self.rows = column, mask, column.dtype, column.rows

    def cells(self, rows: slice) -> pl.Series:
        mask = self._mask[rows]
        places = pl.Series(np.arange(len(mask))).scatter(np.flatnonzero(mask), None)
        return self._column.cells(rows).gather(places)


class TextColumn(FrameColumn):
    """Text, or categories in no order. It is coded once, into a byte or two for each row."""

    def __init__(
        self,
        rows: int,
        cells: Callable[[slice], pl.Series],
        code: Callable[[slice], Labels] | None = None,
        dtype: pl.DataType = pl.String(),  # noqa: B008
    ) -> None:
        self.rows, self.dtype, self._cells = rows, dtype, cells
        self._code = code or (lambda rows: Labels.parse(cells(rows)))
        self._labels: Labels | None = None

    def cells(self, rows: slice) -> pl.Series:
        return self._cells(rows)

    def ready(self, rows: slice) -> Labels:
        if self._labels is None and self.rows <= _CODED_AT_ONCE:
            self._labels = self._code(slice(None))
        elif self._labels is None:
            runs = (slice(at, at + _CODED_AT_ONCE) for at in range(0, self.rows, _CODED_AT_ONCE))
            self._labels = Labels.join(map_ahead(self._code, runs, thread_count()), self.rows)
        return self._labels[rows]


class CategoricalColumn(FrameColumn):
    """Its spellings are in the order of the type's levels."""

    def __init__(self, labels: Labels) -> None:
        self._labels, self.rows = labels, len(labels.codes)
        self.dtype = pl.Enum([*filter(None, dict.fromkeys(labels.spellings))])

    def cells(self, rows: slice) -> pl.Series:
        return self._labels[rows].cells(self.dtype)

    def ready(self, rows: slice) -> Labels:
        return self._labels[rows]


class UnreadableColumn(FrameColumn):
    """Lists, bytes and the like. It can be set aside or left unused, and no more."""

    dtype = pl.List(pl.Null)

    def __init__(self, rows: int) -> None:
        self.rows = rows

    def cells(self, rows: slice) -> pl.Series:
        return pl.Series([[]], dtype=self.dtype).new_from_index(0, len(range(self.rows)[rows]))


def polars_column(series: pl.Series, zone: str | None = None) -> FrameColumn:
    dtype = series.dtype
    if isinstance(dtype, pl.BaseExtension):
        return polars_column(series.ext.storage())
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        return UnreadableColumn(len(series))
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return TextColumn(len(series), series.__getitem__, dtype=dtype)
    return SeriesColumn(series, zone)
