"""Tables whose rows are known by position, so that some can be taken, or columns added."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.design.rows import line_array
from leastwise.errors import InputError
from leastwise.kernels.arrays import Floats, Indices
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.source import A
from leastwise.sources.table import Table
from leastwise.sources.tables.tables import Advance, Piece, Tables
from leastwise.sources.views import TakenRows, WithColumns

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
            views.append(partial(TakenRows, lines=lines[own - start]))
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
            partial(
                WithColumns, lines=lines, columns={n: p[i] for n, p in parts.items()}, kept=kept
            )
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
