"""What every kind of file looks like once it is open."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.design import limits
from leastwise.design.names import ColumnFinder, unique_names
from leastwise.errors import InputError
from leastwise.wording import option

Decimal = Literal[".", ","]
DateOrder = Literal["day-first", "month-first", "year-first"]


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about the files. Whatever is ``None`` is found from the file."""

    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    decimal: Decimal | None = None
    dates: DateOrder | None = None
    na: tuple[str, ...] = ()
    first_year: int | None = None

    def __post_init__(self) -> None:
        separator = self.separator
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise InputError(
                f"{option('separator')} takes one character, such as a tab or a space."
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(
                f"{option('decimal')} takes point or comma, which in Python are '.' and ','."
            )
        if self.dates not in (None, *get_args(DateOrder)):
            raise InputError(f"{option('dates')} takes day-first, month-first or year-first.")
        if self.first_year is not None and self.first_year not in range(1000, 9901):
            raise InputError(f"{option('first_year')} takes a year in full, such as 1930.")

    def with_na(self, codes: Sequence[str]) -> "ReadOptions":
        """These options, with a model's codes for 'missing' too."""
        return replace(self, na=tuple(dict.fromkeys((*codes, *self.na))))


@dataclass(frozen=True)
class Cells:
    """Consecutive rows, with their cells as the file has them."""

    cells: pl.DataFrame
    lines: NDArray[np.int64]  # where each row is in the file, counted from 1
    share: float  # of the whole file, for showing progress
    remarks: list[int] = field(default_factory=list)  # lines that were prose, not rows


Loader = Callable[[], Cells]


class Table(ABC):
    """Named columns, read a batch at a time."""

    line_word = "row"
    separator: str | None = None
    typed_by_hand = True  # and so may hold empty rows, totals and a repeated header
    is_believed = False  # whether its types say what its columns are, and each spelling is a level
    first_line = 1  # the number of its first row, if it is not typed by hand

    def __init__(self, name: str, titles: Sequence[str], notes: Sequence[str] = ()) -> None:
        check_width(name, len(titles))
        self.name = name
        self.titles = list(titles)
        self.names = unique_names(titles)
        self.find = ColumnFinder(self.names, name)
        self.types: list[pl.DataType] = [pl.String()] * len(titles)
        self.notes = list(notes)

    @abstractmethod
    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        """For each batch, a call that any thread may make. It gives at least ``columns``.

        ``groups`` picks row groups, which only Parquet has. ``plain`` columns of text may come as
        numbers, where that is quicker.
        """

    def batches(self, columns: Sequence[str]) -> Iterator[Cells]:
        """The batches, one after the other."""
        return (load() for load in self.loaders(columns))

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


class FrameTable(Table):
    """A table that is already in memory."""

    def __init__(
        self,
        name: str,
        frame: pl.DataFrame,
        titles: Sequence[str],
        first_line: int = 1,
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__(name, titles, notes)
        self._frame = frame.rename(dict(zip(frame.columns, self.names, strict=True)))
        self.first_line = first_line
        self.types = frame.dtypes

    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        height = self._frame.height
        batches = max(height // rows_per_batch(self._frame.width), 1)
        step = max(-(-height // batches), 1)  # even, so that the last is not a few totals alone
        for start in range(0, height, step):
            cells = self._frame.slice(start, step)
            lines = np.arange(cells.height) + self.first_line + start
            batch = Cells(cells, lines, cells.height / self._frame.height)
            yield lambda batch=batch: batch  # type: ignore[misc]
