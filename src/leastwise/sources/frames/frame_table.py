"""Data frames, seen as tables."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.names import tidy, title_of
from leastwise.errors import InputError, quoted
from leastwise.kernels.caching import cached_property
from leastwise.sources.arrays.alignment import require_same_order
from leastwise.sources.arrays.inputs import is_instance, shared_runs
from leastwise.sources.frames.columns import FrameColumn
from leastwise.sources.frames.holders import column_of, from_arrow, is_scalar
from leastwise.sources.table import Cells, Loader, Table, even_runs, rows_per_batch

_NAME = "the data frame"
_NO_CELLS = pl.DataFrame()
_CONVERTED_AT_ONCE = 1 << 18  # values, unless that is a tiny share of the frame
_TINY_SHARE = 1 / 256


def is_frame(given: Any) -> bool:
    """A pandas or Polars frame, an Arrow table or batch, a dict of columns, or records."""
    return (
        isinstance(given, Mapping | pl.DataFrame)
        or is_instance(given, "pandas", "DataFrame")
        or is_instance(given, "pyarrow", "Table", "RecordBatch")
        or (isinstance(given, np.ndarray | np.void) and bool(given.dtype.names))
        or are_records(given)
    )


def are_records(given: Any) -> bool:
    """Whether it is a list with a dict for each row, as JSON has tables."""
    is_list = isinstance(given, list | tuple) and bool(given)
    return is_list and all(isinstance(row, Mapping) for row in given)


def with_index_levels(given: Any, names: Iterable[Any]) -> Any:
    """With those of these names that are levels of a pandas frame's index as columns too."""
    if not is_instance(given, "pandas", "DataFrame"):
        return given
    absent = (name for name in names if isinstance(name, str) and name not in given.columns)
    levels = {
        name: given.index.get_level_values(name) for name in absent if name in given.index.names
    }
    return given.assign(**levels) if levels else given


def frame_table(frame: Any) -> "Frame":
    """The table of anything that `is_frame`."""
    if isinstance(frame, pl.DataFrame):
        return Frame(frame.columns, lambda i: column_of(frame.to_series(i)))
    if is_instance(frame, "pandas", "DataFrame"):
        # pandas' own shortcut takes a tenth of the time of making a Series, but it is private.
        values_at = getattr(frame, "_get_column_array", lambda i: frame.iloc[:, i])
        return Frame(frame.columns.tolist(), lambda i: column_of(values_at(i)))
    if is_instance(frame, "pyarrow", "Table", "RecordBatch"):
        return Frame(frame.column_names, lambda i: from_arrow(frame.column(i), frame.field(i)))
    if isinstance(frame, list | tuple):
        keys = list(dict.fromkeys(chain.from_iterable(frame)))
        return Frame(keys, lambda i: column_of([row.get(keys[i]) for row in frame]))
    if not isinstance(frame, Mapping):
        frame = {name: frame[name] for name in frame.dtype.names}
    series = {f"table[{k!r}]": v for k, v in frame.items() if is_instance(v, "pandas", "Series")}
    require_same_order(**series)
    given = list(frame.values())
    scalars = [i for i, values in enumerate(given) if is_scalar(values)]
    for i in scalars:
        given[i] = np.ma.atleast_1d(given[i]) if isinstance(given[i], np.ndarray) else [given[i]]
    return Frame(list(frame), lambda i: column_of(given[i]), scalars)


class Frame(Table):
    """A table in the caller's memory. No column is looked at until it is asked for."""

    typed_by_hand, is_believed, first_line = False, True, 0

    def __init__(
        self, labels: Sequence[Any], read: Callable[[int], FrameColumn], scalars: Sequence[int] = ()
    ) -> None:
        super().__init__(_NAME, [*map(title_of, labels)])
        self._read, self._scalars = read, {self.names[i] for i in scalars}
        self._positions = {name: i for i, name in enumerate(self.names)}
        self._copies = Counter(map(tidy, self.titles))
        self._columns: dict[str, FrameColumn] = {}
        self._keys: set[str] = set()
        self._whole: dict[str, pl.Series] = {}  # so that each pass need not convert them

    @cached_property
    def types(self) -> list[pl.DataType]:
        return [*map(self.type_of, self.names)]

    def type_of(self, name: str) -> pl.DataType:
        return self._column(name).dtype

    def zone_of(self, name: str) -> str | None:
        return self._column(name).zone

    def whole_column(self, name: str) -> pl.Series:
        return self._column(name).cells(slice(None))

    def with_keys(self, names: Sequence[str]) -> "Frame":
        same = copy.copy(self)
        same._keys = set(names)
        return same

    def _column(self, name: str) -> FrameColumn:
        if name not in self._columns:
            self._columns[name] = self._read(self._positions[name])
        return self._columns[name]

    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        for name in columns:
            if (title := tidy(self.titles[self._positions[name]])) and self._copies[title] > 1:
                raise InputError(
                    f"The data frame has two columns of the same name, {quoted(title)}. Rename one."
                )
        if not (height := self._height(columns)):
            return
        # Text is coded here, on every thread, and not by whichever batch comes first.
        whole = (name for name in plain if self._column(name).rows == height)
        quick = {name for name in whole if self._column(name).ready(slice(0)) is not None}
        for rows in self._runs(height, columns, quick):
            yield partial(self._load, columns, quick, rows, height)

    def glance(self, columns: Sequence[str], plain: Sequence[str]) -> Cells | None:
        return next((load() for load in self.loaders(columns, None, plain)), None)

    def _height(self, columns: Sequence[str]) -> int:
        heights = {name: self._column(name).rows for name in columns if name not in self._scalars}
        if len(set(heights.values())) > 1:
            few, many = (pick(heights, key=heights.__getitem__) for pick in (min, max))
            raise InputError(
                f"The columns have different numbers of rows: {quoted(few)} has "
                f"{heights[few]:,}, and {quoted(many)} has {heights[many]:,}."
            )
        return next(iter(heights.values()), 1)

    def _runs(self, height: int, columns: Sequence[str], quick: set[str]) -> list[slice]:
        """As few as can be read without a copy, or else small ones."""
        if not quick:
            step = rows_per_batch(len(columns))
        elif converted := len(set(columns) - quick - self._keys):
            values = max(_CONVERTED_AT_ONCE, int(_TINY_SHARE * height * len(columns)))
            step = max(values // converted, rows_per_batch(len(columns)) // 4)
        else:
            chunks = [chunks for name in quick if (chunks := self._column(name).chunks)]
            if runs := shared_runs(chunks, height):
                return runs
            step = rows_per_batch(len(columns))
        return even_runs(height, step)

    def _load(self, columns: Sequence[str], quick: set[str], rows: slice, height: int) -> Cells:
        lines, cells, ready = range(height)[rows], {}, {}
        for name in columns:
            column = self._column(name)
            if column.rows < height:  # a scalar
                cells[name] = column.cells(slice(1)).new_from_index(0, len(lines))
            elif name in quick and (values := column.ready(rows)) is not None:
                ready[name] = values
            elif len(lines) == height:
                if name not in self._whole:
                    self._whole[name] = column.cells(rows)
                cells[name] = self._whole[name]
            else:
                cells[name] = column.cells(rows)
        return Cells(
            pl.DataFrame(cells) if cells else _NO_CELLS, lines, len(lines) / height, ready=ready
        )
