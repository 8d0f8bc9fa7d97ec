"""CSV, TSV and their relatives."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from leastwise.design import limits
from leastwise.errors import InputError, quoted
from leastwise.sources.files.decoding import read_blocks
from leastwise.sources.files.paths import File
from leastwise.sources.files.records import count_byte
from leastwise.sources.files.text_layout import find_layout, too_long
from leastwise.sources.tables.table import Cells, Loader, ReadOptions, Table
from leastwise.wording import counted

BLOCK_BYTES = 4 << 20


class DelimitedTable(Table):
    """A text file. Cells are read as text, and what they mean is decided later."""

    line_word = "line"

    def __init__(self, source: File, options: ReadOptions, wanted: Sequence[str]) -> None:
        self._source, self._encoding = source, options.encoding
        self._first_batch: Cells | None = None
        self._layout = layout = find_layout(source, options, wanted)
        super().__init__(source.name, layout.titles)
        self._dialect, self._fields = layout.dialect, layout.fields
        self.separator = layout.dialect.separator
        if layout.units_line:
            self.notes.append(f"{self.place(layout.units_line)} was taken for units and left out.")

    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        size = BLOCK_BYTES * min(max(self._fields // 100, 1), 8)
        split = partial(self._split, set(plain))
        lines_above = self._layout.lines_above
        line, pending, pending_share = 1, b"", 0.0
        for block, share in read_blocks(self._source, self._encoding, size):
            pending_share += share
            while line <= lines_above and b"\n" in block:
                block, line = block.partition(b"\n")[2], line + 1
            if line <= lines_above:
                continue
            # Some rows stay behind, so that the last batch has enough to judge its totals by.
            most = len(block) - size // 16 if len(pending) + len(block) > size // 2 else 0
            if end := self._dialect.whole_records(pending, block, max(most, 0)):
                whole, pending = b"".join([pending, memoryview(block)[:end]]), block[end:]
                line_count = count_byte(whole, b"\n")
                yield partial(split, whole, line, line_count, pending_share)
                line, pending_share = line + line_count, 0.0
            elif len(pending := pending + block) > limits.LINE_BYTES + size // 8:
                if b"\n" in pending[size // 8 : limits.LINE_BYTES]:  # lines end, but no record does
                    raise self._bad_quote(pending, line)
                raise too_long(self._source, line + pending.count(b"\n", 0, size // 8))
        if pending and line > lines_above:
            whole = pending.removesuffix(b"\n") + b"\n"
            yield partial(split, whole, line, count_byte(whole, b"\n"), pending_share)

    def batches(self, columns: Sequence[str]) -> Iterator[Cells]:
        """The first is looked at several times before any pass, and so is kept."""
        if self._first_batch is None:
            self._first_batch = next(super().batches(columns), None)
        if self._first_batch is not None:
            yield self._first_batch
            yield from (load() for load in islice(self.loaders(columns), 1, None))

    def _split(
        self, plain: set[str], block: bytes, first_line: int, line_count: int, share: float
    ) -> Cells:
        dialect = self._dialect
        block = dialect.squeeze(block)
        cells = self._read(block, plain, cut_long_lines=False)
        # Polars pads short lines in silence, which leaves a gap in the last column.
        is_regular = (
            cells is not None
            and not cells.to_series(-1).null_count()
            and cells.height == line_count
        )
        if cells is None:
            plain.clear()  # from here on the parser gets the text, and says what is wrong with it
            cells = self._read(block, plain, cut_long_lines=True)
        if cells is None:
            raise self._bad_quote(block, first_line)
        cells = pl.DataFrame(dict(zip(self.names, cells, strict=False)))
        if is_regular:
            return Cells(cells, np.arange(cells.height) + first_line, share)
        records = dialect.measure(block)
        if len(records.lines) != cells.height:
            raise self._bad_quote(block, first_line)
        lines = records.lines + first_line
        keep, remarks, ragged = np.ones(cells.height, bool), [], {}
        for index in np.flatnonzero(records.fields != self._fields):
            text = block[records.starts[index] : records.starts[index + 1]]
            row: list[str] = next(dialect.reader(text), []) if text.strip() else []
            if not "".join(row).strip():
                keep[index] = False
            elif _is_remark(row, self._fields):
                keep[index] = False
                remarks.append(int(lines[index]))
            elif problem := self._wrong_length(row, int(lines[index])):
                keep[index], ragged[int(lines[index])] = False, problem
        if len(ragged) > keep.sum() and first_line == self._layout.lines_above + 1:
            raise InputError(next(iter(ragged.values())))  # the layout is in doubt, not these lines
        return Cells(cells.filter(keep), lines[keep], share, remarks, ragged=ragged)

    def _read(self, block: bytes, plain: set[str], cut_long_lines: bool) -> pl.DataFrame | None:
        """``None`` if a line is too long, a plain number is not one, or quotes do not pair."""
        types = [pl.Float64 if name in plain else pl.String for name in self.names]
        types += [pl.String] * (self._fields - len(types))
        # Polars takes the width from the first line, whatever the schema says, so a block that
        # might begin oddly is given a line of the right width.
        separator, first = self._dialect.separator, block[: block.find(b"\n")]
        is_typical = first.count(separator.encode()) == self._fields - 1 and b'"' not in first
        needs_ruler = not (is_typical and first.lstrip(b"-")[:1].isdigit())
        ruler = (separator.join("0" * self._fields) + "\n").encode() * needs_ruler
        try:
            return pl.read_csv(
                ruler + block,
                has_header=False,
                schema={str(position): dtype for position, dtype in enumerate(types)},
                separator=self._dialect.separator,
                quote_char=self._dialect.quote,
                truncate_ragged_lines=cut_long_lines,
            ).slice(int(needs_ruler))
        except pl.exceptions.ComputeError:
            return None

    def _wrong_length(self, row: list[str], line: int) -> str | None:
        """Separators at the end may come and go, as long as no cell can have moved."""
        width = len(self.names)
        ends_in_place = (
            len(row) >= width and row[width - 1].strip() and not "".join(row[width:]).strip()
        )
        if ends_in_place and (len(row) < self._fields or self._layout.last_is_filled):
            return None
        if len(row) < self._fields:
            problem = f"it ends before column {quoted(self.names[min(len(row), width - 1)])}"
        else:
            problem = (
                f"it goes on after column {quoted(self.names[-1])}. "
                f"A cell that contains {quoted(self.separator)} needs quotes"
            )
        return (
            f"{self.place(line)} has {counted(len(row), 'field')} instead of {self._fields}: "
            f"{problem}."
        )

    def _bad_quote(self, block: bytes, first_line: int) -> InputError:
        line = first_line + self._dialect.stray_quote_line(block)
        return InputError(
            f"{self.place(line)} has a quotation mark that does not enclose a cell. Remove it, "
            'or put the cell in quotes and double the mark: "5"" nail".'
        )


def _is_remark(row: list[str], fields: int) -> bool:
    """A comment or footnote, such as 'Source: ...' or '1338 rows selected.'."""
    text = row[0].strip()
    is_words = (not text[:1].isdigit() and " " in text) or re.match(r"[0-9,]+ (row|record)", text)
    is_prose = len(row) == 1 and fields > 1 and bool(is_words)
    return is_prose or bool(re.match(r"#(?![0-9])|```|\x1a|[-=+]{3,}$", text))
