"""Parquet files, read by row group."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from leastwise.errors import InputError
from leastwise.sources.files.paths import File
from leastwise.sources.tables.table import Cells, Loader, Table, rows_per_batch


class ParquetTable(Table):
    """A Parquet file."""

    typed_by_hand = False

    def __init__(self, source: File) -> None:
        self._source = source
        with self._open() as file:
            super().__init__(source.name, file.schema_arrow.names)
            if len(set(self.titles)) < len(self.titles):
                raise InputError(f"{source.name} has two columns of the same name. Rename one.")
            self.types, metadata = pl.Schema(_readable(file.schema_arrow)).dtypes(), file.metadata
        self.group_rows = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            # Without a buffer size, a row group is read whole however large it is.
            with pq.ParquetFile(self._source.path, pre_buffer=False, buffer_size=1 << 18) as file:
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
            for cells in file.iter_batches(rows_per_batch(len(names)), list(groups), list(names)):
                yield partial(self._convert, cells, names, line)
                line += cells.num_rows

    def _convert(self, cells: pa.RecordBatch, names: dict[str, str], line: int) -> Cells:
        if not (schema := _readable(cells.schema)).equals(cells.schema, check_metadata=True):
            arrays = [getattr(array, "storage", array) for array in cells.columns]
            cells = pa.RecordBatch.from_arrays(arrays, schema=schema)
        frame = pl.DataFrame(cells).rename(names)
        return Cells(frame, np.arange(frame.height) + line, frame.height / sum(self.group_rows))


def _readable(schema: pa.Schema) -> pa.Schema:
    return pa.schema((field.name, _readable_type(field.type)) for field in schema)


def _readable_type(kind: pa.DataType) -> pa.DataType:
    """Polars lacks extension types, 256-bit decimals, and zones such as +05:30."""
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):
        return pa.timestamp(kind.unit, "UTC")
    return pa.string() if pa.types.is_decimal256(kind) else kind
