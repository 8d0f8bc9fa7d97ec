"""A query as a table. It runs once, and its rows are spooled while they may be read again."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import polars as pl

from leastwise.errors import InputError
from leastwise.sources.tables.frames import frame_table
from leastwise.sources.tables.queries import USED_UP, Chunks, Query
from leastwise.sources.tables.spool import Spool
from leastwise.sources.tables.table import Cells, Loader, ReadOptions, Table, rows_per_batch
from leastwise.sources.tables.tables import Piece, Tables
from leastwise.wording import counted, option


class ChunkedTable(Table):
    """A table that comes as a series of frames, with the columns of this `empty` one."""

    typed_by_hand, is_believed = False, True

    def __init__(self, empty: Any) -> None:
        like = frame_table(empty)
        if not like.names:
            raise InputError("The table has no columns.")
        super().__init__(like.name, like.titles)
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

    def numbered(self, cells: pl.DataFrame, before: int, share: float = 0.0) -> Cells:
        return Cells(cells, np.arange(cells.height) + self.first_line + before, share)


def cells_of(chunk: Any, names: Sequence[str]) -> pl.DataFrame:
    """A frame's columns, typed as any frame's are, under these names. It must have a row."""
    table = frame_table(chunk)
    cells = pl.concat(batch.cells for batch in table.batches(table.names))
    return cells[table.names].rename(dict(zip(table.names, names, strict=True)))


class QueryTable(ChunkedTable):
    """Looks and passes share one run of the query, so they all see the same rows in one order.

    `batches` is taken for a look, which a pass will follow, and `loaders` for a pass.
    """

    def __init__(self, query: Query) -> None:
        super().__init__(query.empty)
        self.is_read_again = True  # after the next pass
        self._query, self._cleanup = query, ExitStack()
        self._rest: Chunks | None = None
        self._held: set[str] = set()  # the columns that this run can still give from its first row

    def close(self) -> None:
        """Stop the query, and remove the spool."""
        self._cleanup.close()

    def batches(self, columns: Sequence[str]) -> Iterator[Cells]:
        return self._read(columns, keep=True)

    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        return (partial(lambda cells: cells, c) for c in self._read(columns, self.is_read_again))

    def _read(self, columns: Sequence[str], keep: bool) -> Iterator[Cells]:
        self.asked.update(columns)
        if not self._held or not self._held.issuperset(columns):
            self._start()
        before = 0
        for place in count():
            if (cells := self._chunk(place, before, keep and not self._query.is_stable)) is None:
                return
            yield self.numbered(cells, before)
            before += cells.height

    def _start(self) -> None:
        query, positions = self._query, self.positions()
        if query.is_stream and self._rest:
            raise InputError(
                f"The rows are needed again, since the terms are too many to solve at once. "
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

    def _chunk(self, place: int, before: int, keep: bool) -> pl.DataFrame | None:
        """The first stays in memory as it came, so that a look at it writes and loses nothing."""
        if 0 < place <= len(self._spool):
            return self._spool[place - 1]
        if (chunk := self._next(before) if place else self._first) is None:
            return None
        used = [i for i, name in enumerate(self._names) if name in self.asked] or [0]
        names = [self._names[i] for i in used]
        cells = cells_of(chunk if names == self._names else chunk.select(used), names)
        if place and keep:
            self._spool.append(cells)
            self._held.intersection_update(names)
        elif place:
            self._held.clear()
        return cells

    def _next(self, before: int) -> Any:
        assert self._rest
        with reading(before):
            return next(filter(len, self._rest), None)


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
        self.table.is_read_again = False
