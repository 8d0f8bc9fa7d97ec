"""Which of a file's first rows name the columns, and where the data begins."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

from leastwise.design.names import name_key
from leastwise.errors import InputError, quoted
from leastwise.sources.layout.content import (
    Row,
    count_filled,
)
from leastwise.sources.layout.head import SAMPLE_COLUMNS, SAMPLE_ROWS, Head, RowShapes
from leastwise.sources.layout.titles import HeaderBlock
from leastwise.sources.read_options import ReadOptions
from leastwise.wording import listed, option

_SEARCHED_ROWS = 100


@dataclass(frozen=True)
class Header:
    """The columns' titles, and what the rows around them show."""

    titles: list[str]
    first_line: int  # of the data
    body: Sequence[Row]  # the rows of the head that lie below the header
    valued: list[int]  # the first columns that hold numbers or dates
    row: int | None = None  # of the head, which has the names
    has_wanted: bool = False
    notes: list[str] = field(default_factory=list)


def remedies() -> str:
    """For a name that is not among a table's."""
    return (
        f"If the names are on another line, give it with {option('header')}; if they run down a "
        f"column, add {option('transpose', True)}."
    )


def head_starts(options: ReadOptions) -> list[int]:
    """The lines from which to look, until a header has a wanted name."""
    if options.header_lines:
        return [options.header_lines.start]
    start = options.row_lines.start
    if options.header == "none":
        return [start]
    return [start - SAMPLE_ROWS, 1] if start > _SEARCHED_ROWS else [1]


def find_header(head: Head, wanted: Sequence[str], options: ReadOptions) -> Header | None:
    """Find the header below any title lines; ``None`` if every row is empty.

    The columns that the caller wants are the best evidence, since names may be numbers (years)
    and a title may be as wide as the table. Next best is the first row that is about full.
    """
    if not any(map(count_filled, head.rows)):
        return None
    search = _Search(head, wanted, options)
    if options.header_lines:
        return search.given_header()
    if options.header == "none":
        return search.no_header(search.first_allowed_row)
    return search.header()


class _Search:
    """Weighs the rows' shapes against the names that are wanted, and the user's options."""

    def __init__(self, head: Head, wanted: Sequence[str], options: ReadOptions) -> None:
        self._head, self._rows, self._wanted, self._options = head, head.rows, wanted, options
        self._keys = {name_key(name) for name in wanted}
        self._shapes = RowShapes(head, options.na)

    def header(self) -> Header:
        index = self._likeliest_row()
        if self._hits(index):
            self._refuse_row_label(index)
        elif self._is_numbered(start := self.first_allowed_row):
            return self.no_header(start)
        elif self._shapes.is_data(index) and not self._shapes.has_years(index):
            if not (index - 1 in self._head.comments and self._shapes.filled[index - 1]):
                return self.no_header(index)
            index -= 1
        below, end = self._shapes.labels_below(index)
        if self._options.defaults.early_rules:
            below = [
                row for row in below if row == index + 1 and self._shapes.has_units(row, False)
            ]
            return self._header([index], index, below, index + 1 + len(below))
        block = [*self._parts_above(index), index, *below]
        return self._header(block, max(block, key=self._as_names), below, end)

    def given_header(self) -> Header:
        count = bisect_left(self._head.lines, self._options.header_lines.stop, hi=len(self._rows))
        block = [index for index in range(count) if self._shapes.filled[index]]
        if not block:
            raise InputError(
                f"{self._head.name} has no names where {option('header', self._options.header)} "
                "says. Empty lines count too."
            )
        main = max(reversed(block), key=self._as_names)
        return self._header(block, main, *self._shapes.labels_below(count - 1))

    def no_header(self, index: int) -> Header:
        head, width = self._head, len(self._rows[index])
        while (
            index
            and head.lines[index - 1] >= self._first_allowed
            and len(self._rows[index - 1]) == width
            and self._shapes.is_data(index - 1)
        ):
            index -= 1  # a row with many gaps
        line = max(head.lines[index], self._first_allowed)
        note = (
            f"{head.name} has no header: its rows start at {head.line_word} {line}, and its "
            f"columns are numbered ({option('header')})."
        )
        notes = [] if self._options.header == "none" else [note]
        return Header(
            [""] * width, line, self._rows[index:], self._shapes.valued(index), notes=notes
        )

    @property
    def first_allowed_row(self) -> int:
        return self._shapes.first_full_row(self._first_allowed)

    @property
    def _first_allowed(self) -> int:
        return self._options.row_lines.start

    def _hits(self, index: int) -> int:
        return len(self._keys & {name_key(cell) for cell in self._rows[index]})

    def _as_names(self, index: int) -> tuple[int, int, int]:
        return (
            self._hits(index),
            self._shapes.filled[index],
            len({*map(str.strip, self._rows[index])}),
        )

    def _likeliest_row(self) -> int:
        """The first of the best, or the nearest above the rows that the user chose."""

        def evidence(index: int) -> tuple[int, int]:
            hits = 0 if self._shapes.is_sentence(index) else self._hits(index)
            if (
                hits
                and index in self._head.comments
                and self._shapes.is_data(self._shapes.first_full_row(1))
            ):
                # Or a header further down would cut off the rows above it.
                return hits, self._shapes.full
            return hits, self._shapes.fullness(index)

        chosen = bisect_left(self._head.lines, self._first_allowed, hi=len(self._rows))
        count = max(chosen, len(self._head.comments)) + _SEARCHED_ROWS
        candidates = range(min(len(self._rows), count))
        if not chosen:
            for index in candidates[:10]:
                if evidence(index) == (len(self._keys), self._shapes.full):
                    return index
        found = [*map(evidence, candidates)]
        best = max(found)
        rows = [index for index in candidates if found[index] == best]
        if not (chosen and best[0]):
            return rows[0]
        data = next((index for index in candidates[chosen:] if self._shapes.is_data(index)), chosen)
        return max((index for index in rows if index <= data), default=rows[0])

    def _is_numbered(self, index: int) -> bool:
        """Whether the caller wants 'column 3' of a row that has more values than stray words."""
        row = self._rows[index]
        return self._shapes.values[index] > self._shapes.words_over_values(index) and any(
            cell.strip() and f"column {number}" in self._keys for number, cell in enumerate(row, 1)
        )

    def _parts_above(self, index: int) -> range:
        """The rows of a header that is wrapped, or has names for groups of columns."""
        top = index
        while (
            top
            and len(self._rows[top - 1]) == len(self._rows[index])
            and self._shapes.fullness(top - 1) > 1
            and not (self._shapes.is_data(top - 1) and not self._shapes.has_years(top - 1))
        ):
            top -= 1
        return range(top, index)

    def _refuse_row_label(self, index: int) -> None:
        """Refuse a table in which the wanted names run down a column of text."""
        row, top = self._rows[index], self._shapes.first_full_row(1)
        column = next(c for c, cell in enumerate(row) if name_key(cell) in self._keys)
        if self._options.defaults.early_rules or (index == top and len(self._keys) == 1):
            return
        if 2 * self._shapes.values[index] < self._shapes.contents[index].astype(bool).sum():
            return
        labels = {name_key(other[column]) for other in self._rows if len(other) > column}
        is_text = self._keys <= labels and column not in self._shapes.valued(top + 1)
        if is_text and column < SAMPLE_COLUMNS and not self._shapes.has_years(index):
            head = self._head
            raise InputError(
                f"{head.name}, {head.line_word} {head.lines[index]}: {quoted(row[column])} is "
                f"the label of a row. If the series run across, add {option('transpose', True)}; "
                f"if this is the header, {option('header', head.lines[index])}."
            )

    def _header(self, block: list[int], main: int, labels: list[int], end: int) -> Header:
        """`end` is the row after the `labels`."""
        head, titles = self._head, self._titles(block, main, labels)
        first_line, notes = head.lines[end], []
        if self._first_allowed > head.lines[main]:
            first_line = max(self._first_allowed, self._options.header_lines.stop)
        skipped = range(max(self._first_allowed, head.lines[main] + 1), first_line)
        if lines := [head.lines[i] for i in labels if head.lines[i] in skipped]:
            which = f"s {listed(lines)} were" if lines[1:] else f" {lines[0]} was"
            notes = [f"{head.name}, {head.line_word}{which} taken for units or codes and left out."]
        has_wanted = bool(self._keys & {*map(name_key, titles)})
        body, valued = self._rows[end:], self._shapes.valued(end)
        return Header(titles, first_line, body, valued, main, has_wanted, notes)

    def _titles(self, block: list[int], main: int, labels: list[int]) -> list[str]:
        head, titles, last = self._head, list(self._rows[main]), self._rows[block[-1]]
        # As pandas writes a frame with two levels of names: the index's has a row of its own.
        names_index = block[-1] in labels and not count_filled(last[1:])
        block = block[:-1] if names_index else block
        is_given = bool(self._options.header_lines)
        if head.is_spaced or not is_given:
            block = [i for i in block if len(self._rows[i]) == len(titles)]
        if len(block) > 1:
            rows, lines = [self._rows[i] for i in block], [head.lines[i] for i in block]
            joining = HeaderBlock(rows, block.index(main), join_all=is_given)
            titles = joining.titles(self._wanted, head.name, lines)
        is_free = len(labels) in (2, 3) or not titles[0].strip()
        if names_index and is_free and not {name_key(titles[0]), "column 1"} & self._keys:
            titles[0] = last[0]
        return titles
