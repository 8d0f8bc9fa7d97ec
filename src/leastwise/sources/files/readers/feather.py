"""Arrow's own files and streams, which are also called Feather."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa

from leastwise.errors import InputError
from leastwise.sources.files.paths import File
from leastwise.sources.files.unpacking import is_packed, whole_bytes
from leastwise.sources.frames.arrow import arrow_column
from leastwise.sources.table import Cells, Loader, Table, even_runs, rows_per_batch


class FeatherTable(Table):
    """Read by record batch."""

    typed_by_hand = False

    def __init__(self, source: File) -> None:
        self._source = source
        self._unpacked = whole_bytes(source) if is_packed(source) else None
        with self._open() as (schema, batches, _):
            super().__init__(source.name, schema.names)
            first = next(batches, None) or pa.RecordBatch.from_pylist([], schema)
            self.types = self._frame(first.slice(0, 1), self.names).dtypes
        self._zones = [getattr(kind, "tz", None) for kind in schema.types]

    def zone_of(self, name: str) -> str | None:
        return self._zones[self.names.index(name)]

    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        line, done = 1, 0.0
        with self._open() as (_, batches, file):
            for batch in batches:
                share, done = file.tell() / file.size() - done, file.tell() / file.size()
                for rows in even_runs(batch.num_rows, rows_per_batch(len(columns))):
                    part = batch[rows]
                    weight = share * part.num_rows / batch.num_rows
                    yield partial(self._convert, part, columns, line, weight)
                    line += part.num_rows

    @contextmanager
    def _open(self) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch], pa.NativeFile]]:
        path, unpacked = str(self._source.path), self._unpacked
        try:
            with pa.OSFile(path) if unpacked is None else pa.BufferReader(unpacked) as file:
                self._source.readers.add(file)
                signature = file.read(6)
                file.seek(0)
                if signature == b"ARROW1":
                    reader = pa.ipc.open_file(file)
                    yield (
                        reader.schema,
                        map(reader.get_batch, range(reader.num_record_batches)),
                        file,
                    )
                elif signature.startswith(b"FEA1"):
                    from pyarrow.feather import read_table

                    table = read_table(file)
                    yield table.schema, iter(table.to_batches()), file
                else:
                    reader = pa.ipc.open_stream(file)
                    yield reader.schema, iter(reader), file
        except (pa.ArrowException, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"{self._source.name} is a damaged Arrow file: {reason}") from None

    def _convert(
        self, batch: pa.RecordBatch, columns: Sequence[str], line: int, share: float
    ) -> Cells:
        return Cells(self._frame(batch, columns), np.arange(batch.num_rows) + line, share)

    def _frame(self, batch: pa.RecordBatch, columns: Sequence[str]) -> pl.DataFrame:
        wanted = set(columns)
        return pl.DataFrame(
            arrow_column(array, field).cells(slice(None)).alias(name)
            for name, array, field in zip(self.names, batch.columns, batch.schema, strict=True)
            if name in wanted
        )
