"""The tables of one call, as a source of batches."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from leastwise.design.schema import Schema
from leastwise.kernels.pipeline import map_ahead
from leastwise.kernels.threads import blas_threads, thread_count
from leastwise.sources.cells.parser import Parser
from leastwise.sources.files.formats import open_table
from leastwise.sources.files.paths import File
from leastwise.sources.source import A
from leastwise.sources.tables.batches import Batch, in_runs
from leastwise.sources.tables.observations import Observations, read_observations
from leastwise.sources.tables.table import ReadOptions, Table

_MOST_BATCHES = 4  # in work at once, which bounds the memory on any number of cores

Progress = Callable[[str, int, float], None]
"""Told what is being done, how many rows it has read, and which share of the work that is."""
Advance = Callable[[int, float], None]
"""Told of each batch's number of rows, and its share of the table."""


@dataclass(frozen=True)
class Piece:
    """A table, or some row groups of a Parquet file. It can be pickled, and so read anywhere."""

    file: File
    groups: range | None = None


@dataclass(frozen=True)
class Tables:
    """Tables whose columns have no roles yet."""

    files: Sequence[File]
    options: ReadOptions
    progress: Progress | None = None

    def open(self, position: int, wanted: Sequence[str]) -> Table:
        """`wanted` names help find the header."""
        return open_table(self.files[position], self.options, wanted)

    def read(self, label: str, schema: Schema, *, strict: bool = True) -> "TableSource":
        """Unless `strict`, an unreadable feature only skips its row."""
        return TableSource(self, label, Reader(schema, self.options.with_na(schema.na), strict))

    def reduce(self, label: str, reader: "Reader", of: Callable[[Batch], A]) -> A:
        watch = self.watch(label)
        totals = (reader.reduce(of, Piece(file), watch(file)) for file in self.files)
        return reduce(operator.add, totals)

    def watch(self, label: str) -> Callable[[File], Advance]:
        """Start counting a pass. Each file weighs as much as its size."""
        sizes = [file.path.stat().st_size for file in self.files]
        rows_read, done = 0, 0.0

        def advance(file: File, rows: int, share: float) -> None:
            nonlocal rows_read, done
            rows_read += rows
            done += share * sizes[file.position] / max(sum(sizes), 1)
            if self.progress:
                self.progress(label, rows_read, done)

        return lambda file: partial(advance, file)


@dataclass(frozen=True)
class Reader:
    """Turns a piece into batches, in this process or on a worker."""

    schema: Schema
    options: ReadOptions
    strict: bool

    def map(self, of: Callable[[Batch], Any], piece: Piece, advance: Advance) -> Iterator[Any]:
        """`of(batch)` for each of at least one batch, in order, worked out on several threads."""
        schema, threads = self.schema, thread_count()
        table = open_table(piece.file, self.options, [column.name for column in schema.columns])
        parser = Parser(table, schema.columns, self.options)
        parts = read_observations(
            parser, parser.loaders(piece.groups), schema, threads, strict=self.strict
        )

        def work(run: list[Observations]) -> tuple[Any, int, float]:
            batch = Batch.join(run, table, piece.file.position, schema)
            run.clear()  # frees the parts, now that they are copied
            return of(batch), len(batch.read), batch.share

        with blas_threads(1):
            runs = in_runs(parts, schema)
            for result, rows, share in map_ahead(work, runs, min(threads, _MOST_BATCHES), spare=0):
                advance(rows, share)
                yield result

    def reduce(self, of: Callable[[Batch], A], piece: Piece, advance: Advance) -> A:
        total: A = reduce(operator.add, self.map(of, piece, advance))
        return total


@dataclass(frozen=True)
class TableSource:
    """The `Source` of tables."""

    tables: Tables
    label: str
    reader: Reader

    def reduce(self, of: Callable[[Batch], A]) -> A:
        return self.tables.reduce(self.label, self.reader, of)

    def map(self, of: Callable[[Batch], Any]) -> Iterator[Any]:
        """`of(batch)` for each batch in turn, always in this process."""
        watch = self.tables.watch(self.label)
        for file in self.tables.files:
            yield from self.reader.map(of, Piece(file), watch(file))
