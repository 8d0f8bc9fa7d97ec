"""What every kind of table looks like once it is open."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType

import numpy as np
import polars as pl

from leastwise.design import limits
from leastwise.design.labels import Labels
from leastwise.design.names import ColumnFinder, unique_names
from leastwise.design.rows import Lines
from leastwise.errors import InputError
from leastwise.kernels.arrays import Floats
from leastwise.kernels.caching import cached_property

NOTATION_ROWS = 1_000
"""The first rows, from which a column's decimal mark is judged."""


@dataclass(frozen=True)
class Cells:
    """Consecutive rows, with their cells as the file has them."""

    cells: pl.DataFrame
    lines: Lines  # where each row is in the file, counted from 1
    share: float  # of the whole file, for showing progress
    remarks: list[int] = field(default_factory=list)  # lines that were prose, not rows
    # A frame's columns that need no reading. They are not among the `cells`.
    ready: Mapping[str, Floats | Labels] = field(default_factory=dict)
    # What is wrong with each line that is left out for its number of fields.
    ragged: Mapping[int, str] = field(default_factory=dict)

    def __getitem__(self, rows: slice) -> "Cells":
        lines = self.lines[rows]
        return Cells(
            self.cells[rows] if self.cells.width else self.cells,
            lines,
            self.share * len(lines) / max(len(self.lines), 1),
            [] if rows.start else self.remarks,
            {name: values[rows] for name, values in self.ready.items()},
            {} if rows.start else self.ragged,
        )

    def column(self, name: str) -> pl.Series:
        if (values := self.ready.get(name)) is None:
            return self.cells[name]
        return values.cells().alias(name) if isinstance(values, Labels) else pl.Series(name, values)


Loader = Callable[[], Cells]


class Table(ABC):
    """Named columns, read a batch at a time."""

    line_word = "row"
    separator: str | None = None
    typed_by_hand = True  # and so may hold empty rows, totals and a repeated header
    is_believed = False  # whether its types say what its columns are, and each spelling is a level
    first_line = 1  # the number of its first row, if it is not typed by hand
    headings: str | None = None  # the column that names the rows of a transposed table
    # For a category that is stored as numbers with labels: each label's number.
    codes: Mapping[str, Mapping[str, float]] = MappingProxyType({})

    def __init__(self, name: str, titles: Sequence[str], notes: Sequence[str] = ()) -> None:
        if not self.is_believed:  # a frame's unused columns cost nothing
            check_width(name, len(titles))
        self.name = name
        self.titles = list(titles)
        self.names = unique_names(titles)
        self.find = ColumnFinder(self.names, name)
        self.notes = list(notes)
        self.warnings: list[str] = []  # of what in the file was not read

    @cached_property
    def types(self) -> list[pl.DataType]:
        return [pl.String()] * len(self.names)

    def type_of(self, name: str) -> pl.DataType:
        return self.types[self.names.index(name)]

    def zone_of(self, name: str) -> str | None:
        """A column's time zone. It may be an offset, such as +05:30, which no Polars type holds."""
        return getattr(self.type_of(name), "time_zone", None)

    def as_stored(self) -> "Table":
        """For a copy of its rows, in which a categorical's values keep their own type."""
        return self

    def with_keys(self, names: Sequence[str]) -> "Table":
        """Told that these columns are used as they are stored, and so cost no conversion."""
        return self

    @abstractmethod
    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        """For each batch, a call that any thread may make. It gives at least ``columns``.

        ``groups`` picks row groups, which only Parquet has. ``plain`` columns may come already
        read, where that is quicker: a file's text as numbers, and a frame's columns as `ready`.
        """

    def batches(self, columns: Sequence[str]) -> Iterator[Cells]:
        """The batches, one after the other."""
        return (load() for load in self.loaders(columns))

    def glance(self, columns: Sequence[str], plain: Sequence[str]) -> Cells | None:
        """The first batch, if there is one. ``plain`` columns may be among its `ready` ones."""
        return next(self.batches(columns), None)

    def place(self, line: int) -> str:
        """Where a row is, as a message says it."""
        return f"{self.name}, {self.line_word} {line}"


def check_width(name: str, columns: int) -> None:
    """Refuse a table of too many columns."""
    if columns > limits.COLUMNS:
        raise InputError(f"{name} has {columns:,} columns; the limit is {limits.COLUMNS:,}.")


def rows_per_batch(columns: int) -> int:
    """Enough rows to hide the cost of a batch, and few enough to stay small."""
    return max(1_000, min(100_000, 700_000 // max(columns, 1)))


def even_runs(rows: int, least: int) -> list[slice]:
    """Runs of about one size, so that the last is not a few totals alone."""
    step = max(-(-rows // max(rows // least, 1)), 1)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


class WholeTable(Table):
    """A file's table that was read whole."""

    def __init__(
        self,
        name: str,
        frame: pl.DataFrame,
        titles: Sequence[str],
        first_line: int = 1,
        notes: Sequence[str] = (),
        footnotes: Sequence[int] = (),
    ) -> None:
        super().__init__(name, titles, notes)
        self._footnotes = list(footnotes)
        self._frame = frame.rename(dict(zip(frame.columns, self.names, strict=True)))
        self.first_line = first_line
        self.types = frame.dtypes

    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        for rows in even_runs(self._frame.height, rows_per_batch(self._frame.width)):
            cells = self._frame[rows]
            lines = np.arange(cells.height) + self.first_line + rows.start
            remarks = self._footnotes if rows.stop == self._frame.height else []
            batch = Cells(cells, lines, cells.height / self._frame.height, remarks)
            yield lambda batch=batch: batch  # type: ignore[misc]
