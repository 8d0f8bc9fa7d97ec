"""A query as a table. It runs once, and its rows are spooled while they may be read again."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any

import polars as pl

from leastwise.errors import InputError
from leastwise.sources.frames.frame_table import frame_table
from leastwise.sources.queries.query import USED_UP, Chunks, Query
from leastwise.sources.queries.spool import Spool
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.table import Cells, Loader, Table, rows_per_batch
from leastwise.sources.tables.tables import Piece, Tables
from leastwise.wording import counted, option


class ChunkedTable(Table):
    """A table that comes as a series of frames, with the columns of this `empty` one."""

    typed_by_hand, is_believed = False, True

    def __init__(self, empty: Any, name: str | None = None) -> None:
        like = frame_table(empty)
        if not like.names:
            raise InputError("The table has no columns.")
        super().__init__(name or like.name, like.titles)
        self.types, self.first_line = like.types, like.first_line
        self._zones = {name: like.zone_of(name) for name in like.names}
        self.asked: set[str] = set()  # every column that has been named so far

    def zone_of(self, name: str) -> str | None:
        return self._zones[name]

    @property
    def piece(self) -> Piece:
        return Piece(self.name, 0, 1, self._opened)

    def _opened(self, _: ReadOptions, wanted: Sequence[str]) -> "ChunkedTable":
        self.asked.update(filter(None, map(self.find.get, wanted)))
        return self

    def positions(self) -> list[int]:
        """Of the columns that have been asked for. There is at least one, to count the rows by."""
        return [i for i, name in enumerate(self.names) if name in self.asked] or [0]


def loaders_of(
    chunk: Any, columns: Sequence[str], plain: Sequence[str], before: int
) -> Iterator[Loader]:
    """A frame's batches, with its rows numbered on from the `before` that precede it."""

    def moved(load: Loader) -> Cells:
        lines = (batch := load()).lines
        return replace(batch, lines=range(before + lines[0], before + lines[-1] + 1), share=0.0)

    table = frame_table(chunk)
    return (partial(moved, load) for load in table.loaders(columns or table.names[:1], None, plain))


def cells_of(chunk: Any) -> pl.DataFrame:
    """A frame's columns, typed as any frame's are. It must have a row."""
    table = frame_table(chunk)
    return pl.concat(batch.cells for batch in table.batches(table.names))


class QueryTable(ChunkedTable):
    """Looks and passes share one run of the query, so they all see the same rows in one order.

    `batches` is taken for a look, which a pass will follow, and `loaders` for a pass.
    """

    def __init__(self, query: Query) -> None:
        super().__init__(query.empty, query.name)
        self.is_read_again = True  # after the next pass
        self.is_stable = query.is_stable
        self._query, self._cleanup = query, ExitStack()
        self._rest: Chunks | None = None
        self._held: set[str] = set()  # the columns that this run can still give from its first row

    def close(self) -> None:
        """Stop the query, and remove the spool."""
        self._cleanup.close()

    def batches(self, columns: Sequence[str]) -> Iterator[Cells]:
        return (load() for load in self._read(columns, (), keep=True))

    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        return self._read(columns, plain, self.is_read_again)

    def _read(self, columns: Sequence[str], plain: Sequence[str], keep: bool) -> Iterator[Loader]:
        self.asked.update(columns)
        if not self._held or not self._held.issuperset(columns):
            self._start()
        before = 0
        for place in count():
            if (chunk := self._chunk(place, before, keep and not self._query.is_stable)) is None:
                return
            yield from loaders_of(chunk, columns, plain, before)
            before += len(chunk)

    def _start(self) -> None:
        query, positions = self._query, self.positions()
        if query.is_stream and self._rest:
            raise InputError(
                "The rows are needed again, as they are when a model proves to have many terms. "
                f"{USED_UP} Then give {option('solver', 'exact')} or {option('solver', 'sgd')}."
            )
        self.close()
        positions = [*range(len(self.names))] if query.is_stream else positions
        self._names = [self.names[position] for position in positions]
        self._rest = query.run(positions, rows_per_batch(len(positions)))
        self._cleanup.enter_context(closing(self._rest))
        self._spool = self._cleanup.enter_context(closing(Spool()))
        self._first, self._held = self._next(0), set(self._names)
        if self._first is None and query.is_stream:
            raise InputError(f"The stream has no rows, or has already been read. {USED_UP}")

    def _chunk(self, place: int, before: int, keep: bool) -> Any:
        """The first stays in memory as it came, so that a look at it writes and loses nothing."""
        if 0 < place <= len(self._spool):
            return self._spool[place - 1]
        if (chunk := self._next(before) if place else self._first) is None:
            return None
        if place and keep:
            used = [name for name in self._names if name in self.asked] or self._names[:1]
            self._spool.append(
                chunk := cells_of(chunk.select(used) if self._query.is_stream else chunk)
            )
            self._held.intersection_update(chunk.columns)
        elif place:
            self._held.clear()
        return chunk

    def _next(self, before: int) -> Any:
        assert self._rest
        with reading(before):
            chunk = next(filter(len, self._rest), None)
        if isinstance(chunk, pl.DataFrame):
            return chunk.rename(dict(zip(chunk.columns, self._names, strict=True)))
        return None if chunk is None else chunk.rename_columns(self._names)


@contextmanager
def reading(before: int = 0) -> Iterator[None]:
    """Each library has errors of its own, and none of them says how far it got."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        when = f" after {counted(before, 'row')}" if before else ""
        raise InputError(f"Reading the table failed{when}: {error}") from error


@dataclass(frozen=True)
class Queried(Tables):
    """The table of one query."""

    table: QueryTable = field(kw_only=True)

    def expect_last_pass(self) -> None:
        self.table.is_read_again = self.is_read_later

    @property
    def can_be_read(self) -> bool:
        return self.table.is_read_again or self.table.is_stable
