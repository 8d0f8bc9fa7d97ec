"""Lazy frames, database results and Arrow streams, each seen as a query that yields chunks."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakSet

import polars as pl

from leastwise.errors import InputError
from leastwise.sources.arrays.inputs import is_instance

USED_UP = "A stream can be read only once: open it or run its query again."
_MOST_PARTS = 256  # of one chunk, since each has a cost of its own, whatever its rows
_started: WeakSet[Any] = WeakSet()  # a reader that was left halfway would yield its other rows

Chunks = Generator[Any, None, None]


@dataclass(frozen=True)
class Query:
    """Rows that are not in memory. Nothing is read until it runs."""

    empty: Any  # a frame with its columns and no rows
    run: Callable[[Sequence[int], int], Chunks]
    """Given the positions of some columns and a size: frames of those, of about that many rows."""
    is_stream: bool = False  # whether it runs only once, and so makes every column
    is_stable: bool = False  # whether each run is sure to give the same rows in the same order
    name: str | None = None  # as messages call it, if not as any frame


def query_of(given: Any) -> Query | None:
    """None if `given` is nothing of the kind."""
    if isinstance(given, Query):
        return given
    if isinstance(given, pl.LazyFrame):
        return Query(pl.DataFrame(schema=given.collect_schema()), partial(_run_lazy, given))
    if is_instance(given, "duckdb", "DuckDBPyRelation"):
        return Query(given.limit(0).to_arrow_table(), partial(_run_relation, given))
    if is_instance(given, "pyarrow.dataset", "Dataset"):
        return Query(given.schema.empty_table(), partial(_run_dataset, given), is_stable=True)
    if (reader := _reader_of(given)) is None:
        return None
    if reader in _started:
        raise InputError(f"This stream has already been read. {USED_UP}")
    return Query(reader.schema.empty_table(), partial(_run_reader, reader), is_stream=True)


def _reader_of(given: Any) -> Any:
    if is_instance(given, "pyarrow", "RecordBatchReader"):
        return given
    if is_instance(given, "pyarrow.dataset", "Scanner"):
        return given.to_reader()
    if is_instance(given, "duckdb", "DuckDBPyConnection"):
        return given.to_arrow_reader()
    if is_instance(given, "adbc_driver_manager.dbapi", "Cursor"):
        return given.fetch_record_batch()
    if hasattr(type(given), "__arrow_c_stream__") and not _is_column(given):
        import pyarrow as pa

        return pa.RecordBatchReader.from_stream(given)
    return None


def _is_column(given: object) -> bool:
    is_series = isinstance(given, pl.Series) or is_instance(given, "pandas", "Series")
    return is_series or is_instance(given, "pyarrow", "ChunkedArray")


def _run_lazy(frame: pl.LazyFrame, positions: Sequence[int], rows: int) -> Chunks:
    yield from frame.select(pl.nth(positions)).collect_batches(chunk_size=rows)


def _run_relation(relation: Any, positions: Sequence[int], rows: int) -> Chunks:
    projected = relation.project(", ".join(f"#{position + 1}" for position in positions))
    with closing(projected.to_arrow_reader(rows)) as reader:  # an open one blocks its connection
        yield from evened(reader, rows)


def _run_dataset(dataset: Any, positions: Sequence[int], rows: int) -> Chunks:
    titles = [dataset.schema.names[position] for position in positions]
    batches = dataset.to_batches(  # with threads, a scan reads ahead without limit
        titles, batch_size=rows, use_threads=False, batch_readahead=1, fragment_readahead=1
    )
    yield from evened(batches, rows)


def _run_reader(reader: Any, positions: Sequence[int], rows: int) -> Chunks:
    _started.add(reader)
    with closing(reader):
        yield from evened((batch.select(positions) for batch in reader), rows)


def evened(batches: Iterable[Any], rows: int) -> Chunks:
    """Small batches joined and large ones cut, into chunks of `rows` to twice that, and a rest."""
    import pyarrow as pa

    parts, count = [], 0
    for batch in batches:
        for start in range(0, len(batch), rows):
            parts.append(batch.slice(start, rows))
            if (count := count + len(parts[-1])) >= rows:
                yield pa.Table.from_batches(parts)
                parts, count = [], 0
            elif len(parts) > _MOST_PARTS:
                parts = pa.Table.from_batches(parts).combine_chunks().to_batches()
    if parts:
        yield pa.Table.from_batches(parts)
