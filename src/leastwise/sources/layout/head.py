"""A file's first rows, and what each of them looks like."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from leastwise.sources.layout.content import (
    GAP,
    VALUE,
    WORD,
    Row,
    contents_of_rows,
    count_filled,
    is_time,
    is_year,
)

HEAD_ROWS = 200
SAMPLE_ROWS, SAMPLE_COLUMNS = 30, 100


@dataclass(frozen=True)
class Head:
    """Some consecutive rows of a file, among which to look for the header."""

    name: str
    line_word: str
    rows: Sequence[Row]
    lines: Sequence[int]  # where each row starts, with one more for the end
    comments: Collection[int] = ()  # these rows are empty, unless they are as wide as the table
    is_spaced: bool = False  # then a sentence has fields too


class RowShapes:
    """How full a head's rows are, and whether they hold numbers or words. Each is known by its
    index."""

    def __init__(self, head: Head, na: Sequence[str]) -> None:
        self._head, self._rows = head, head.rows
        self.filled = [*map(count_filled, head.rows)]
        sizes = sorted(filter(None, self.filled))
        self._width = sizes[len(sizes) * 3 // 4]
        columns = min(max(map(len, head.rows)), SAMPLE_COLUMNS)
        self.contents = contents_of_rows(head.rows, columns, na)
        self.values = (self.contents == VALUE).sum(axis=1)
        if head.is_spaced and self.values.any():
            lengths = Counter(len(head.rows[i]) for i in np.flatnonzero(self.values)[::-1])
            self._width = lengths.most_common(1)[0][0]
        self.full = max(self._width - 1, min(self._width, 2))  # an index column has no title

    def first_full_row(self, line: int) -> int:
        start = bisect_left(self._head.lines, line, hi=len(self._rows) - 1)
        return max(range(start, len(self._rows)), key=self.fullness)

    def fullness(self, index: int) -> int:
        if index in self._head.comments or self.is_sentence(index):
            return 0
        return min(self.filled[index], self.full)

    def is_sentence(self, index: int) -> bool:
        return self._head.is_spaced and len(self._rows[index]) > self._width

    def sample(self, start: int) -> list[int]:
        rows = (i for i in range(start, len(self._rows)) if self.fullness(i) >= min(self.full, 2))
        return [*islice(rows, SAMPLE_ROWS)]

    def valued(self, start: int) -> list[int]:
        """The columns in which most cells from this row on are numbers or dates."""
        contents = self.contents[self.sample(start)]
        is_valued = 2 * (contents == VALUE).sum(axis=0) > (contents != GAP).sum(axis=0)
        return np.flatnonzero(is_valued).tolist()

    def words_over_values(self, index: int) -> int:
        return int((self.contents[index, self.valued(index + 1)] >= WORD).sum())

    def is_data(self, index: int) -> bool:
        if not self.values[index] or index in self._head.comments:
            return False
        if not self.sample(index + 1):
            return not (self.contents[index] >= WORD).any()
        return not self.words_over_values(index)

    def has_years(self, index: int) -> bool:
        """Whether the row's numbers are years, above other numbers."""
        columns = np.flatnonzero(self.contents[index] == VALUE).tolist()
        return len(columns) > 1 and all(is_year(self._rows[index][c]) for c in columns)

    def labels_below(self, index: int) -> tuple[list[int], int]:
        """The rows of units or codes below this one, and the row after them."""
        labels: list[int] = []
        for below in range(index + 1, min(index + 1 + SAMPLE_ROWS, len(self._rows))):
            if self._is_label_row(below, bool(labels)):
                labels.append(below)
            elif self.contents[below].any():
                break
        return labels, max([index, *labels]) + 1

    def _is_label_row(self, index: int, follows_one: bool) -> bool:
        row, contents = self._rows[index], self.contents[index]
        if not contents.any() or len(sample := self.sample(index + 1)) < 2:
            return False
        if self.values[index] and self._counts_columns(index):
            return True
        is_word = contents[0] >= WORD and not any(map(str.isdigit, row[0]))
        if is_word and 2 * sum(is_time(self._rows[i][0]) for i in sample) > len(sample):
            return not re.search(r"(?i)total", row[0])  # 'Frequency' where a date belongs
        return self.has_units(index, follows_one)

    def has_units(self, index: int, follows_one: bool) -> bool:
        if not (self.contents[index] >= WORD).any():
            return False
        row, valued = self._rows[index], self.valued(index + 1)
        if values := int((self.contents[index, valued] == VALUE).sum()):  # a unit may be 1
            return len({row[c] for c in valued if self.contents[index, c] >= WORD}) > 2 * values
        # One word in the only column of numbers is more likely a slip in a real row.
        width = self._width if self._head.is_spaced else len(row)
        is_partial = self.filled[index] < width
        return self.words_over_values(index) >= (1 if follows_one or is_partial else 2)

    def _counts_columns(self, index: int) -> bool:
        """Whether the row is (1), (2), (3), or 1, 2, 3 with a number above a column of text."""
        cells = [cell.strip() for cell in self._rows[index]]
        numbers = [str(number) for number in range(1, len(cells) + 1)]
        if len(cells) < 3:
            return False
        if cells == numbers:
            return bool((self.contents[self.sample(index + 1)] >= WORD).all(axis=0).any())
        return cells == [f"({number})" for number in numbers]
