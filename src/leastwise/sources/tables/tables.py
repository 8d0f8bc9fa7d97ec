"""The tables of one call, as a source of batches."""

import operator
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import chain, islice
from typing import Any, ClassVar

from leastwise.design.schema import Schema
from leastwise.errors import InputError
from leastwise.kernels.pipeline import map_ahead
from leastwise.kernels.threads import blas_threads, single_threaded, thread_count
from leastwise.sources.cells.parser import Parser
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.source import A
from leastwise.sources.table import Table
from leastwise.sources.tables.batches import Batch, in_runs
from leastwise.sources.tables.observations import Observations, read_observations
from leastwise.sources.tables.odd_cells import OddCells, UnreadableError

_MOST_BATCHES = 4  # in work at once, which bounds the memory on any number of cores

Progress = Callable[[str, int, float], None]
"""Told what is being done, how many rows it has read, and which share of the work that is."""
Advance = Callable[[int, float], None]
"""Told of each batch's number of rows, and its share of the table."""


@dataclass(frozen=True)
class Piece:
    """A table, or some row groups of one, that can be opened as often as needed."""

    name: str
    position: int  # of the table, among those of one call
    size: float  # its weight in the progress
    open: Callable[[ReadOptions, Sequence[str]], Table]  # the wanted names help find the header
    groups: range | None = None
    # What the last pass parsed, if that was little enough to keep, and who read it.
    kept: list[tuple["Reader", Table, list[Observations]]] = field(
        default_factory=list, init=False, compare=False
    )

    @property
    def short_name(self) -> str:
        """Without its folder, for pages and models, which are shared."""
        return os.path.basename(self.name)  # noqa: PTH119


@dataclass(frozen=True)
class Tables:
    """Files or a frame, whose columns have no roles yet. Here they are read in this process."""

    pieces: Sequence[Piece]  # one for each table
    options: ReadOptions
    progress: Progress | None = None
    is_read_later: bool = False  # whether the caller makes a pass after a fit's last
    kept_values: int = 1 << 19  # the most that stay in memory, to spare the next pass parsing them

    is_distributed: ClassVar[bool] = False  # whether workers read them, and not this process

    @property
    def size(self) -> float:
        return sum([piece.size for piece in self.pieces]) or 1

    def open(self, position: int, wanted: Sequence[str]) -> Table:
        return self.pieces[position].open(self.options, wanted)

    def for_model(self, schema: Schema) -> "Tables":
        """To be opened as the model's own files were."""
        return replace(self, options=self.options.for_model(schema))

    def read(
        self, label: str, schema: Schema, *, strict: bool = True, any_size: bool = False
    ) -> "TableSource":
        """Unless `strict`, an unreadable feature only skips its row."""
        allowance = self.kept_values * (self.can_be_read and not self.is_distributed) / self.size
        reader = Reader(schema, self.options.for_model(schema), strict, any_size, allowance)
        return TableSource(self, label, reader)

    def expect_last_pass(self) -> None:
        """Told that no pass will follow the next, so that a stream need not be spooled."""

    @property
    def can_be_read(self) -> bool:
        """False once a stream's last pass is made."""
        return True

    def add_up(self, label: str, job: Callable[[Piece, Advance], A]) -> A:
        """The sum of a job over the pieces, in order, wherever they are read."""
        watch = self.watch(label)
        return reduce(operator.iadd, (job(piece, watch(piece)) for piece in self.pieces))

    def watch(self, label: str) -> Callable[[Piece], Advance]:
        """Start counting a pass."""
        rows_read, done, whole = 0, 0.0, self.size

        def advance(piece: Piece, rows: int, share: float) -> None:
            nonlocal rows_read, done
            rows_read, done = rows_read + rows, done + share * piece.size / whole
            if self.progress:
                self.progress(label, rows_read, done)

        return lambda piece: partial(advance, piece)


@dataclass(frozen=True)
class Reader:
    """Turns a piece into batches, in this process or on a worker."""

    schema: Schema
    options: ReadOptions
    strict: bool
    # Whether the work takes no more memory for a larger batch.
    any_size: bool = field(default=False, compare=False)
    # The values that it may keep, for each unit of a piece's size.
    allowance: float = field(default=0.0, compare=False)
    lenient: bool = False  # whether it goes on past what is unreadable, whatever the options say

    def map(self, of: Callable[[Batch], Any], piece: Piece, advance: Advance) -> Iterator[Any]:
        """`of(batch)` for each of at least one batch, in order, worked out on several threads."""
        schema, (table, parts) = self.schema, self._parsed(piece)

        def work(run: list[Observations]) -> tuple[Any, int, float]:
            rows, share = sum(len(part.rows) for part in run), sum(part.share for part in run)
            batch = Batch(run.copy(), table, piece.position, schema, self.strict)
            run.clear()  # so that the batch can free the parts
            return of(batch), rows, share

        def work_alone(run: list[Observations]) -> tuple[Any, int, float]:
            with single_threaded():
                return work(run)

        runs = in_runs(parts, schema, table.is_believed, self.any_size)
        ahead = deque(islice(runs, 2))
        if len(ahead) == 1:  # its kernels may have all the threads
            result, rows, share = work(ahead.pop())
            advance(rows, share)
            yield result
            return
        runs = chain((ahead.popleft() for _ in range(2)), runs)
        with blas_threads(1):
            threads = min(thread_count(), _MOST_BATCHES)
            for result, rows, share in map_ahead(work_alone, runs, threads, spare=0):
                advance(rows, share)
                yield result

    def _parsed(self, piece: Piece) -> tuple[Table, Iterator[Observations]]:
        for reader, table, kept in piece.kept:
            if reader == self:
                return table, iter(kept)
        piece.kept.clear()
        table = piece.open(self.options, [column.name for column in self.schema.columns])
        parser = Parser(table, self.schema.columns, self.options)
        parts = read_observations(
            parser, parser.loaders(piece.groups), self.schema, thread_count(), strict=self.strict,
            lenient=self.lenient or parser.skips_unreadable,
        )  # fmt: skip
        return table, self._keeping(parts, piece, table)

    def _keeping(
        self, parts: Iterator[Observations], piece: Piece, table: Table
    ) -> Iterator[Observations]:
        """It gives up as soon as the share that has been read shows that all would not fit."""
        kept: list[Observations] | None = []
        values, share = 0, 0.0
        for part in parts:
            values, share = values + len(part.rows) * len(self.schema.columns), share + part.share
            if values >= self.allowance * piece.size * min(1.25 * share or 1, 1):
                kept = None
            elif kept is not None:
                kept.append(part)
            yield part
        if kept is not None:
            piece.kept.append((self, table, kept))

    def reduce(self, of: Callable[[Batch], A], piece: Piece, advance: Advance) -> A:
        total: A = reduce(operator.iadd, self.map(of, piece, advance))
        return total


@dataclass(frozen=True)
class TableSource:
    """The `Source` of tables."""

    tables: Tables
    label: str
    reader: Reader

    def reduce(self, of: Callable[[Batch], A]) -> A:
        try:
            return self.tables.add_up(self.label, partial(self.reader.reduce, of))
        except UnreadableError:
            # That tells of one batch. A stream, or a worse fault, may prevent a full count.
            odd = OddCells()
            with suppress(InputError):
                odd = self.leniently("Counting unreadable cells").reduce(_odd_cells)
            if odd.unreadable or odd.ragged.count:
                raise odd.error() from None
            raise

    def leniently(self, label: str | None = None) -> "TableSource":
        """The same rows, with unreadable cells as gaps and without ragged lines."""
        return TableSource(self.tables, label or self.label, replace(self.reader, lenient=True))

    def map(self, of: Callable[[Batch], Any]) -> Iterator[Any]:
        """`of(batch)` for each batch in turn, always in this process."""
        watch = self.tables.watch(self.label)
        for piece in self.tables.pieces:
            yield from self.reader.map(of, piece, watch(piece))


def _odd_cells(batch: Batch) -> OddCells:
    return batch.observed.odd
