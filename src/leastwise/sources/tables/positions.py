"""Tables whose rows are known by position, so that some can be taken, or columns added."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.rows import Lines, line_array
from leastwise.errors import InputError
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.caching import cached_property
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.source import A
from leastwise.sources.table import Cells, Loader, Table
from leastwise.sources.tables.tables import Advance, Piece, Tables

View = Callable[[Table], Table]


@dataclass(frozen=True)
class RowIndex:
    """The rows of some tables, counted from 0 through them all."""

    tables: Tables
    lines: Sequence[Indices]  # of each table's rows, ascending

    @classmethod
    def of(cls, tables: Tables, wanted: Sequence[str] = ()) -> "RowIndex":
        """Every row for which `predict` has an entry. It takes a pass over one column."""
        runs = tables.add_up("Counting the rows", partial(_lines, tables.options, wanted))
        return cls.of_runs(tables, runs)

    @classmethod
    def of_runs(cls, tables: Tables, runs: Sequence[tuple[int, Indices]]) -> "RowIndex":
        """From the table's position and the lines of each batch."""
        lines: list[list[Indices]] = [[np.arange(0)] for _ in tables.pieces]
        for position, run in runs:
            lines[position].append(run)
        return cls(tables, [*map(np.concatenate, lines)])

    def __len__(self) -> int:
        return sum(map(len, self.lines))

    def by_table(self, values: Any) -> list[Any]:
        """An array with a value for each row, cut into those of each table."""
        return np.split(values, np.cumsum([*map(len, self.lines)])[:-1])

    def take(self, positions: Indices) -> Tables:
        """These rows. Within a table they come in the order given, with any repeats."""
        views, start = list[View](), 0
        for lines in self.lines:
            own = positions[(start <= positions) & (positions < start + len(lines))]
            views.append(partial(_Taken, lines=lines[own - start]))
            start += len(lines)
        return _Viewed.of(self.tables, views)

    def with_columns(self, columns: Mapping[str, Floats], kept: Collection[str] = ()) -> Tables:
        """Each new column hides the one that its name would find, unless that is `kept`."""
        for name, values in columns.items():
            if len(values) != len(self):
                raise InputError(
                    "Found input variables with inconsistent numbers of samples: the table has "
                    f"{len(self):,} rows, and {name} has {len(values):,}."
                )
        parts = {name: self.by_table(values) for name, values in columns.items()}
        views = [
            partial(_Extended, lines=lines, columns={n: p[i] for n, p in parts.items()}, kept=kept)
            for i, lines in enumerate(self.lines)
        ]
        return _Viewed.of(self.tables, views, [*columns])


def _lines(
    options: ReadOptions, wanted: Sequence[str], piece: Piece, advance: Advance
) -> tuple[tuple[int, Indices], ...]:
    table = piece.open(options, wanted)
    name = next(filter(None, map(table.find.get, wanted)), table.names[0])
    loaders = table.loaders([name], piece.groups, [name] if table.is_believed else ())
    return tuple((piece.position, line_array(load().lines)) for load in loaders)


@dataclass(frozen=True)
class _Viewed(Tables):
    """Each piece is seen through a view, wherever the `whole` tables have it read."""

    whole: Tables = field(kw_only=True)
    through: Callable[[Piece], Piece] = field(kw_only=True)

    @classmethod
    def of(cls, whole: Tables, views: Sequence[View], added: Collection[str] = ()) -> "_Viewed":
        through = partial(_through, views, added)
        pieces = [*map(through, whole.pieces)]
        return cls(pieces, whole.options, whole.progress, whole=whole, through=through)

    def add_up(self, label: str, job: Callable[[Piece, Advance], A]) -> A:
        through = self.through  # it travels to the workers, and the tables must not
        whole = replace(self.whole, progress=self.progress)
        return whole.add_up(label, lambda piece, advance: job(through(piece), advance))


def _through(views: Sequence[View], added: Collection[str], piece: Piece) -> Piece:
    def opened(options: ReadOptions, wanted: Sequence[str]) -> Table:
        return views[piece.position](piece.open(options, [n for n in wanted if n not in added]))

    return replace(piece, open=opened)


class _View(Table):
    """A table that is read as another one is."""

    def __init__(self, table: Table, titles: Sequence[str]) -> None:
        for habit in ("line_word", "separator", "typed_by_hand", "is_believed", "first_line"):
            setattr(self, habit, getattr(table, habit))
        super().__init__(table.name, titles, table.notes)
        self._table, self.warnings, self.codes = table, table.warnings, table.codes

    @cached_property
    def types(self) -> list[pl.DataType]:
        return [*map(self.type_of, self.names)]

    def type_of(self, name: str) -> pl.DataType:
        return self._table.type_of(name)

    def zone_of(self, name: str) -> str | None:
        return self._table.zone_of(name)


class RowRange(_View):
    """The rows on some consecutive lines."""

    def __init__(self, table: Table, lines: range) -> None:
        super().__init__(table, table.titles)
        self._lines, self.first_line = lines, max(table.first_line, lines.start)

    def as_stored(self) -> Table:
        stored = RowRange(self._table.as_stored(), self._lines)
        stored.notes, stored.warnings = self.notes, self.warnings
        return stored

    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        for load in self._table.loaders(columns, groups, plain):
            batch = load()
            start, stop = np.searchsorted(batch.lines, [self._lines.start, self._lines.stop])
            if start < stop:
                yield partial(batch.__getitem__, slice(int(start), int(stop)))
            if stop < len(batch.lines):
                return


class _Extended(_View):
    def __init__(
        self, table: Table, lines: Indices, columns: Mapping[str, Floats], kept: Collection[str]
    ) -> None:
        hidden = {table.find.get(name) for name in columns} - set(kept) | set(columns)
        shown = [name for name in table.names if name not in hidden]
        super().__init__(table, [*shown, *columns])
        self._lines = lines
        self._added = dict(zip(self.names[len(shown) :], columns.values(), strict=True))

    def type_of(self, name: str) -> pl.DataType:
        return pl.Float64() if name in self._added else super().type_of(name)

    def zone_of(self, name: str) -> str | None:
        return None if name in self._added else super().zone_of(name)

    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        own = [name for name in plain if name not in self._added]
        for load in self._table.loaders(self._own(columns), groups, own):
            yield lambda load=load: self._extended(load())  # type: ignore[misc]

    def batches(self, columns: Sequence[str]) -> Iterator[Cells]:
        return map(self._extended, self._table.batches(self._own(columns)))

    def _own(self, columns: Sequence[str]) -> list[str]:
        return [name for name in columns if name not in self._added] or self._table.names[:1]

    def _extended(self, batch: Cells) -> Cells:
        rows = _positions(self._lines, batch.lines)
        added = [pl.Series(n, values[rows], nan_to_null=True) for n, values in self._added.items()]
        cells = [column for column in batch.cells if column.name not in self._added]
        ready = {name: values for name, values in batch.ready.items() if name not in self._added}
        return replace(batch, cells=pl.DataFrame([*cells, *added]), ready=ready)


def _positions(lines: Indices, run: Lines) -> slice:
    """Those of consecutive rows."""
    start = int(np.searchsorted(lines, run[0])) if len(run) else 0
    return slice(start, start + len(run))


class _Taken(_View):
    """Its rows are numbered afresh, as in a table of their own, since random splits go by that."""

    def __init__(self, table: Table, lines: Indices) -> None:
        super().__init__(table, table.titles)
        self._lines, self._is_in_order = lines, bool((np.diff(lines) >= 0).all())

    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        # A frame's `ready` columns come in one batch, and taking from it would copy them whole.
        plain = plain if self._is_in_order and not self.is_believed else ()
        loaders = self._table.loaders(columns, groups, plain)
        if self._is_in_order:
            yield from (partial(self._among, load) for load in loaders)
        elif batches := [load() for load in loaders]:  # another order takes them all in memory
            cells = pl.concat([batch.cells for batch in batches], how="vertical_relaxed")
            lines = np.concatenate([line_array(batch.lines) for batch in batches])
            rows = np.searchsorted(lines, self._lines[np.isin(self._lines, lines)])
            before = np.count_nonzero(self._lines < lines.min(initial=np.iinfo(np.int64).max))
            yield lambda: Cells(cells[rows], np.arange(len(rows)) + self.first_line + before, 1.0)

    def batches(self, columns: Sequence[str]) -> Iterator[Cells]:
        """A look at how the cells are written, which all the rows show best."""
        return self._table.batches(columns)

    def _among(self, load: Loader) -> Cells:
        batch, start, stop = load(), 0, 0
        if len(batch.lines):
            start, stop = np.searchsorted(self._lines, [batch.lines[0], batch.lines[-1] + 1])
        lines = self._lines[start:stop]
        cells = batch.cells[np.searchsorted(line_array(batch.lines), lines)]
        lines = lines if self.typed_by_hand else np.arange(start, stop) + self.first_line
        return Cells(cells, lines, batch.share, ragged=batch.ragged)
