"""Some of a table's rows, or the table with more columns, read as it is."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.design.rows import Lines, line_array
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.caching import cached_property
from leastwise.sources.table import Cells, Loader, Table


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


class WithColumns(_View):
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


class TakenRows(_View):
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
