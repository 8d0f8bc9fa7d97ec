"""Where a table ends before its file does: at a second table, or at footnotes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.design.names import name_key
from leastwise.design.rows import Mask
from leastwise.sources.layout.content import (
    MONTH,
    PHRASE,
    VALUE,
    WORD,
    YEAR,
    Contents,
    Row,
    are_years,
    contents_of,
    count_filled,
    is_time,
    is_year,
)
from leastwise.sources.layout.head import Head
from leastwise.sources.layout.header import Header
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.table import Table
from leastwise.wording import option

_MOST_COLUMNS = 8
_FOOT_ROWS = 500
_PERIOD = rf"^{YEAR}( Q[1-4]| (?i:{MONTH})|)$"


@dataclass(frozen=True)
class End:
    """How many rows belong to the table, and what follows them."""

    rows: int
    footnotes: Sequence[int] = ()
    is_at_table: bool = False
    heading: int | None = None  # the first row that titles the rows below it


@dataclass(frozen=True)
class Ending:
    """Tells a table's rows from others by a few columns that should hold numbers or dates."""

    columns: list[int]
    names: Row  # the header, as it is written
    opening: frozenset[str]  # the rows around it, which come again where files were joined
    options: ReadOptions
    is_spaced: bool  # then a title has many cells
    is_commented: bool  # whether the header is a comment

    @classmethod
    def of(
        cls, head: Head, header: Header, options: ReadOptions, width: int, lines: Row = ()
    ) -> "Ending":
        """The `lines` above the data include the comments, of which the `head` has no cells."""
        above = [*head.rows[: len(head.rows) - len(header.body)], *([line] for line in lines)]
        names = () if header.row is None else head.rows[header.row]
        columns = [column for column in header.valued if column < width][:_MOST_COLUMNS]
        return cls(
            [] if options.defaults.early_rules else columns,
            [*[""] * (width - len(names)) * head.is_spaced, *names],
            frozenset(_text(row[:width]) for row in above),
            options,
            head.is_spaced,
            header.row in head.comments,
        )

    def find(self, cells: pl.DataFrame, *, is_first: bool, is_last: bool) -> End:
        """In a batch of a file's rows, the empty ones included."""
        heading = None
        # Lines that the user chose up to the last are one table.
        if self.columns and not self.options.has_last_line and self.options.rows != ":":
            is_data, contents = self._rows_of_data(cells)
            row = self._second_table(cells, is_data, contents, is_first, is_last)
            heading = self._heading(cells[:row], is_data[:row], contents[:row], is_first)
            if row is not None:
                return End(row, is_at_table=True, heading=heading)
        footnotes = self._footnotes(cells) if is_last else []
        return End(min(footnotes, default=cells.height), footnotes, heading=heading)

    def is_title_again(self, row: Row) -> bool:
        return _text(row) in self.opening - {"", _text(self.names)}

    def _second_table(
        self, cells: pl.DataFrame, is_data: Mask, contents: Contents, is_first: bool, is_last: bool
    ) -> int | None:
        """The row at which one starts."""
        edges = np.flatnonzero(np.diff(is_data, prepend=True, append=True)).reshape(-1, 2)
        words = np.cumsum(np.append(0, (contents >= WORD).any(axis=1) | _are_comments(cells)))
        labels = cells.to_series(0)
        for start, stop in edges.tolist():
            if (is_first and not start) or (is_last and stop == cells.height):
                continue
            has_header = words[stop] > words[start] or self._has_years
            is_inside = start > 0 and stop < cells.height
            if (is_inside and _is_other_period(labels[start - 1], labels[stop])) or (
                has_header and self._starts_table(_rows(cells[start:stop]), contents[start:stop])
            ):
                filled = (i for i, row in enumerate(_rows(cells[start:stop])) if count_filled(row))
                return int(start + next(filled, stop - start))
        return _other_frequency(labels)

    def _heading(
        self, cells: pl.DataFrame, is_data: Mask, contents: Contents, is_first: bool
    ) -> int | None:
        """Between rows of data: a comment, or a line with one cell of text. In a column of labels
        that could be a row of gaps, unless an empty line sets it apart."""
        is_between = ~is_data & (is_data[::-1].cumsum()[::-1] > 0)
        at = np.flatnonzero(is_between & (is_data.cumsum() >= is_first))
        if cells.width < 2 or not len(at):
            return None
        others, has_words = cells[at], (contents[at] >= WORD).any(axis=1)
        filled = others.select(pl.sum_horizontal(pl.all().cast(pl.String).str.contains(r"\w")))
        counts = filled.to_series().to_numpy()
        is_apart = np.isin(at - 1, at[counts == 0])
        is_heading = (counts == 1) & (has_words | is_apart | _are_comments(others))
        is_heading |= self.is_spaced & has_words & is_apart
        for row in at[is_heading][:_FOOT_ROWS].tolist():
            if not self._is_in_opening(_rows(cells[row : row + 1])[0]):
                return int(row)
        return None

    def _is_in_opening(self, row: Row) -> bool:
        """A comment with more commas than a row has lost its end."""
        return any(line.startswith(_text(row)) for line in self.opening)

    def _footnotes(self, cells: pl.DataFrame) -> list[int]:
        """The rows with text, from the first of the notes that follow the last row of data."""
        if not self.columns:
            return []
        foot = cells[-_FOOT_ROWS:]
        is_data, contents = self._rows_of_data(foot)
        if not is_data.any():
            return []
        start, is_apart = int(np.flatnonzero(is_data)[-1]) + 1, False
        notes: list[int] = []
        for index, row in enumerate(_rows(foot[start:]), start):
            words = {
                row[c]
                for c, kind in zip(self.columns, contents[index], strict=True)
                if kind >= WORD
            }
            is_apart = is_apart or not _text(row)
            # A full row with a number, or with one remark such as 'not known', is still a row.
            is_full = count_filled(row) == len(row)
            remarks = 0 if is_full and VALUE in contents[index] else len(words)
            is_prose = PHRASE in contents[index] and (remarks > 1 or not is_full)
            is_lone_phrase = count_filled(row) == 1 and " " in row[0].strip()
            is_note = notes or is_prose or remarks > 2 or (is_apart and (words or is_lone_phrase))
            if is_note and count_filled(row):
                notes.append(cells.height - foot.height + index)
        return notes

    @property
    def _has_years(self) -> bool:
        names = [self.names[column] for column in self.columns if column < len(self.names)]
        return len(names) > 1 and all(map(is_year, names))

    def _rows_of_data(self, cells: pl.DataFrame) -> tuple[Mask, Contents]:
        """Those with no more words than values in the `columns`, and what these hold."""
        columns = [cells.to_series(column) for column in self.columns]
        contents = np.full((cells.height, len(columns)), VALUE, np.int8)
        doubtful = np.zeros(cells.height, bool)
        for column in columns[:2]:  # where these are plain numbers, the rest need no look
            doubtful |= column.cast(pl.Float64, strict=False).is_null().to_numpy()
        if doubtful.any():
            found = [contents_of(column.filter(doubtful), self.options.na) for column in columns]
            contents[doubtful] = np.transpose(found)
        values = (contents == VALUE).sum(axis=1)
        words = (contents == WORD).sum(axis=1) + 2 * (contents == PHRASE).sum(axis=1)
        is_data: Mask = (values > 0) & ((words <= values) | self._has_time(cells, words > values))
        is_data &= ~_are_comments(cells)
        if self._has_years:
            is_data &= ~np.logical_and.reduce([are_years(column) for column in columns])
        return is_data, contents

    def _has_time(self, cells: pl.DataFrame, among: Mask) -> Mask:
        """A row that starts with a date is an observation, whatever else it holds."""
        found = np.zeros(cells.height, bool)
        if self.columns[0] == 0 and among.any():
            labels = cells.to_series(0).filter(among).cast(pl.String).fill_null("")
            found[among] = [len(text) > 4 and " " not in text and is_time(text) for text in labels]
        return found

    def _starts_table(self, rows: Sequence[Row], contents: Contents) -> bool:
        """Whether rows between data are a title and the header again, or another header with two
        of these: an empty line, a title, and several names. Rows of odd cells are neither."""
        is_titled = is_apart = False
        repeats = [bool(_text(row)) and _text(row) == _text(self.names) for row in rows]
        for row, kinds, is_repeat in zip(rows, contents, repeats, strict=True):
            if is_repeat:
                return is_titled
            if not _text(row):
                is_apart = True
            elif row[0].startswith("#"):
                if (is_apart or is_titled) and self._is_other_header(row, kinds, is_titled):
                    return True
                is_titled |= not self._is_in_opening(row)
            elif _text(row) not in self.opening:
                names = self._count_names(row, kinds)
                if names and not any(repeats) and is_apart + is_titled + (names > 1) > 1:
                    return True
                is_short = 2 * count_filled(row) <= max(len(row), 2)
                is_titled |= is_short or self.is_spaced or (is_apart and names > 1)
        return False

    def _is_other_header(self, comment: Row, kinds: Contents, is_titled: bool) -> bool:
        """Between spaces, any sentence of the right length has a word for each column. So unless
        the file has shown such a header, some names must be in their places: one if there is a
        title, and otherwise half."""
        if not self.is_spaced:
            return count_filled(comment) == len(comment) and self._count_names(comment, kinds) > 1
        cells = " ".join(comment)[1:].split()
        same = sum(_text([a]) == _text([b]) for a, b in zip(cells, self.names, strict=False))
        least = 0 if self.is_commented else 1 if is_titled else len(cells) / 2
        is_new = not self._is_in_opening(comment)
        return is_new and len(cells) == len(self.names) > same >= least

    def _count_names(self, row: Row, kinds: Contents) -> int:
        """In the `columns`: words that all differ, or years at even steps."""
        cells = [row[column] for column, kind in zip(self.columns, kinds, strict=True) if kind]
        if self._has_years:
            years = [*map(int, filter(is_year, cells))]
            return len({*years}) * (len({*np.diff(years)}) == 1)
        return len(cells) * (VALUE not in kinds and len({*cells}) == len(cells))


def second_table_warning(table: Table, line: int) -> str:
    return (
        f"{table.place(line)} starts a second table, which was left out. "
        f"{option('rows', f'{line}:')} reads that one, and {option('rows', ':')} reads them as one."
    )


def heading_warning(table: Table, line: int) -> str:
    return (
        f"{table.place(line)} may be a heading, and the rows below it were read with those above. "
        f"{option('rows', f':{line - 1}')} reads only those above, and {option('rows', ':')} all."
    )


def _are_comments(cells: pl.DataFrame) -> Mask:
    """The rows that have a comment and nothing else."""
    if cells.width < 2 or cells.dtypes[0] != pl.String or not cells.to_series(1).null_count():
        return np.zeros(cells.height, bool)
    is_alone = cells.to_series(0).str.contains(r"^#\s") & cells.to_series(1).is_null()
    return is_alone.fill_null(False).to_numpy()


def _is_other_period(before: object, after: object) -> bool:
    """Whether months, such as 202412, give way to years or days."""
    labels = [str(label).strip().removesuffix(".0") for label in (before, after)]
    return len(labels[0]) != len(labels[1]) and all(x.isdigit() and is_time(x) for x in labels)


def _other_frequency(labels: pl.Series) -> int | None:
    """Where 2024 gives way to 1990 Q1, or that to 1990 JAN, with no line between them."""
    if labels.dtype != pl.String or not labels.head(9).str.contains(_PERIOD).any():
        return None
    endings = labels.str.extract(_PERIOD).str.len_chars()  # a length for each frequency
    is_first = endings == endings.drop_nulls()[0]
    others = (~is_first).arg_true()
    return int(others[0]) if len(others) and not is_first[others[0] :].any() else None


def _rows(cells: pl.DataFrame) -> list[Row]:
    return [["" if cell is None else str(cell) for cell in row] for row in cells.iter_rows()]


def _text(row: Row) -> str:
    return re.sub(r"[\W_]", "", name_key("".join(row)))
