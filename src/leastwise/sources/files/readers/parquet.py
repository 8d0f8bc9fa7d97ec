"""Parquet files, read by row group."""

import base64
import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from leastwise.errors import InputError
from leastwise.sources.files.paths import File
from leastwise.sources.files.unpacking import is_packed, whole_bytes
from leastwise.sources.frames.arrow import keeps_order, readable_type
from leastwise.sources.table import Cells, Loader, Table, rows_per_batch


class ParquetTable(Table):
    """A Parquet file. A column of a categorical type comes as an Enum, or a Categorical."""

    typed_by_hand = False

    def __init__(self, source: File) -> None:
        self._source = source
        self._unpacked = whole_bytes(source) if is_packed(source) else None
        with self._open() as file:
            schema, metadata = file.schema_arrow, file.metadata
            super().__init__(source.name, schema.names)
            if len(set(self.titles)) < len(self.titles):
                raise InputError(f"{source.name} has two columns of the same name. Rename one.")
            types, categorical = pl.Schema(_readable(schema)), _categorical_titles(file)
        self.group_rows = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
        # PyArrow reads most categoricals as plain values: only text keeps its dictionary.
        self._decoded = {
            title
            for title, dtype in types.items()
            if title in categorical
            and (dtype.is_numeric() or dtype in (pl.String, pl.Date, pl.Datetime))
        }
        self._levels: dict[tuple[str, range], pl.Series] = {}
        self.types = [pl.Categorical() if t in self._decoded else types[t] for t in self.titles]
        self._stored_types = types.dtypes()
        self._zones = [getattr(kind, "tz", None) for kind in schema.types]

    def zone_of(self, name: str) -> str | None:
        return self._zones[self.names.index(name)]

    def as_stored(self) -> Table:
        stored = copy.copy(self)
        stored.types, stored._decoded = self._stored_types, set()
        return stored

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(
                self._source.path if self._unpacked is None else pa.BufferReader(self._unpacked),
                pre_buffer=False,
                buffer_size=1 << 18,  # without it, a row group is read whole however large it is
                coerce_int96_timestamp_unit="us",  # nanoseconds overflow outside 1677 to 2262
            ) as file:
                self._source.readers.add(file)
                yield file
        except (pa.ArrowException, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"{self._source.name} is a damaged Parquet file: {reason}") from None

    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        groups = range(len(self.group_rows)) if groups is None else groups
        wanted = set(columns)
        names = {t: name for t, name in zip(self.titles, self.names, strict=True) if name in wanted}
        line = 1 + sum(self.group_rows[: groups.start])
        with self._open() as file:
            levels = {t: self._sorted_levels(file, t, groups) for t in self._decoded & set(names)}
            rows = rows_per_batch(len(names) // 3)  # about a summary's, which saves joining them
            for cells in file.iter_batches(rows, list(groups), list(names)):
                yield partial(self._convert, cells, names, levels, line)
                line += cells.num_rows

    def _sorted_levels(self, file: pq.ParquetFile, title: str, groups: range) -> pl.Series:
        """The values of a categorical whose own order cannot be read."""
        if (title, groups) not in self._levels:
            levels = pl.Series()
            for cells in file.iter_batches(rows_per_batch(1), list(groups), [title]):
                levels = _frame(cells)[title].drop_nulls().unique().append(levels).unique()
            self._levels[title, groups] = levels.sort()
        return self._levels[title, groups]

    def _convert(
        self, cells: pa.RecordBatch, names: dict[str, str], levels: dict[str, pl.Series], line: int
    ) -> Cells:
        frame = _frame(cells)
        enums = [_enum(frame[t], values) for t, values in levels.items()]
        enums += [
            _enum(frame[field.name], pl.Series(cells[field.name].dictionary))
            for field in cells.schema
            if _has_order(field)
        ]
        frame = (frame.with_columns(enums) if enums else frame).rename(names)
        return Cells(frame, np.arange(frame.height) + line, frame.height / sum(self.group_rows))


def _categorical_titles(file: pq.ParquetFile) -> set[str]:
    """Parquet has no such type, so writers record it in Arrow's schema or pandas' metadata."""
    if stored := (file.metadata.metadata or {}).get(b"ARROW:schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
        return {field.name for field in schema if pa.types.is_dictionary(field.type)}
    columns = (file.schema_arrow.pandas_metadata or {}).get("columns", ())
    return {str(column["name"]) for column in columns if column["pandas_type"] == "categorical"}


def _has_order(field: pa.Field) -> bool:
    """Whether a dictionary lists text in its type's order."""
    return (
        pa.types.is_dictionary(field.type)
        and field.type.value_type in (pa.string(), pa.large_string())
        and keeps_order(field)
    )


def _enum(cells: pl.Series, levels: pl.Series) -> pl.Series:
    names = levels.cast(pl.String)
    if cells.dtype == pl.Categorical:
        return cells.cast(pl.Enum(names))
    return cells.replace_strict(levels, names, return_dtype=pl.Enum(names))


def _frame(cells: pa.RecordBatch) -> pl.DataFrame:
    if not (schema := _readable(cells.schema)).equals(cells.schema, check_metadata=True):
        arrays = [getattr(array, "storage", array) for array in cells.columns]
        cells = pa.RecordBatch.from_arrays(arrays, schema=schema)
    return pl.DataFrame(cells)


def _readable(schema: pa.Schema) -> pa.Schema:
    return pa.schema((field.name, readable_type(field.type)) for field in schema)
