"""CSV, TSV and their relatives."""

import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from leastwise.design import limits
from leastwise.errors import InputError, quoted
from leastwise.kernels.caching import cached_property
from leastwise.sources.files.decoding import (
    count_byte,
    encoding_hint,
    read_lines,
    too_long,
    whole_text,
)
from leastwise.sources.files.paths import File
from leastwise.sources.files.text.text_layout import find_layout, split_lines
from leastwise.sources.layout.content import WORD, contents_of_rows, count_filled, is_mostly_digits
from leastwise.sources.layout.ending import heading_warning, second_table_warning
from leastwise.sources.layout.header import remedies
from leastwise.sources.layout.transposing import check_size, transposed
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.table import NOTATION_ROWS, Cells, Loader, Table
from leastwise.wording import counted, option

BLOCK_BYTES = 4 << 20
_TITLE_LINES = 5
_IGNORED = "Ignored the words after the last column"
_WITH_POINT = r"^ *[-+]?(?:[0-9]+\.|\.[0-9])[-+0-9eE]* *$"  # not a gap such as n.a.
_Types = dict[str, type[pl.DataType]]  # of the columns that Polars may read as numbers


def open_text(source: File, options: ReadOptions, wanted: Sequence[str]) -> Table:
    table: Table
    if options.transpose:
        text = whole_text(source, options.encoding)
        separators = max(count_byte(text, mark) for mark in (b",", b";", b"\t"))
        check_size(source.name, count_byte(text, b"\n"), max(separators, len(text) // 16))
        rows = [*io.StringIO(text.decode(), newline="\n")]
        dialect, file = split_lines(source.name, rows, 1, options, ())
        table = transposed(file, options, wanted)
        table.separator = dialect.separator
    else:
        table = DelimitedTable(source, options, wanted)
    table.find.remedy = lambda: encoding_hint(source) or remedies()
    return table


class DelimitedTable(Table):
    """A text file. Cells are read as text, and what they mean is decided later."""

    line_word = "line"

    def __init__(self, source: File, options: ReadOptions, wanted: Sequence[str]) -> None:
        self._source, self._encoding = source, options.encoding
        self._layout = layout = find_layout(source, options, wanted)
        super().__init__(source.name, layout.header.titles, layout.header.notes)
        self._dialect, self._fields = layout.dialect, layout.fields
        self._lines = range(layout.header.first_line, options.row_lines.stop)
        self.separator, self._heading = layout.dialect.separator, limits.LINES
        # The first batch, for any pass that cuts the file at the same line.
        self._already_split: dict[tuple[int, int, bool], Cells] = {}

    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        if self._first_batch is not None:
            # Until a point has shown what it means, 1.250 must fail here and reach the parser.
            head = self._first_batch.cells.head(NOTATION_ROWS)
            has_point = any(head[name].str.contains(_WITH_POINT).any() for name in plain)
            yield from self._loaders(dict.fromkeys(plain, pl.Float64 if has_point else pl.Int64))

    def batches(self, columns: Sequence[str]) -> Iterator[Cells]:
        if self._first_batch is not None:
            yield self._first_batch
            yield from (load() for load in islice(self._loaders({}), 1, None))

    @cached_property
    def _first_batch(self) -> Cells | None:
        """It is looked at several times before any pass, and may show where the table ends."""
        return next((load() for load in self._loaders({})), None)

    def _loaders(self, plain: _Types) -> Iterator[Loader]:
        size = BLOCK_BYTES * min(max(self._fields // 100, 1), 8)
        # Each batch has a cost of its own, and numbers take less memory than their text would.
        growth = 2 if size == BLOCK_BYTES and 2 * len(plain) > self._fields else 1
        split = partial(self._split, plain)
        line, pending, pending_share = self._lines.start, b"", 0.0
        for block, share in read_lines(self._source, self._encoding, size, self._lines, growth):
            pending_share += share
            # Some rows stay behind, so that the last batch has enough to judge its totals by.
            most = len(block) - size // 16 if len(pending) + len(block) > size // 2 else 0
            end = self._batch_end(pending, block, max(most, 0))
            if not end and len(pending) + len(block) > limits.LINE_BYTES + size // 8:
                if b"\n" not in (pending + block)[-limits.LINE_BYTES :]:
                    raise too_long(self._source, line + pending.count(b"\n"))
                end = block.rfind(b"\n", 0, max(most, 0)) + 1  # past a quote that is never closed
            if end:
                whole, pending = b"".join([pending, memoryview(block)[:end]]), block[end:]
                line_count = count_byte(whole, b"\n")
                yield partial(split, whole, line, line_count, pending_share, is_last=False)
                line, pending_share = line + line_count, 0.0
            else:
                pending += block
        if pending:
            whole = pending.removesuffix(b"\n") + b"\n"
            yield partial(split, whole, line, count_byte(whole, b"\n"), pending_share, is_last=True)

    def _batch_end(self, pending: bytes, block: bytes, most: int) -> int:
        """Not after a title, so that it stays with its header."""
        last = end = self._dialect.whole_records(pending, block, most)
        for _ in range(_TITLE_LINES):
            start = block.rfind(b"\n", 0, max(end - 1, 0)) + 1
            line = block[start:end].decode(errors="ignore")  # a block may start within a character
            has_cells = self.separator != " " and count_filled(line.split(self.separator)) > 1
            if not end or has_cells or is_mostly_digits(line):
                return end
            end = self._dialect.whole_records(pending, block, end - 1)
        return last

    def _split(
        self, plain: _Types, block: bytes, first_line: int, line_count: int, share: float,
        *, is_last: bool,
    ) -> Cells:  # fmt: skip
        if (place := (first_line, line_count, is_last)) in self._already_split:
            return self._already_split[place]
        split = partial(self._split_records, plain, first_line, line_count, share, is_last)
        if (cells := split(block, {})) is None:
            block, strays = self._dialect.without_stray_quotes(block)
            lines = [first_line + line for line in strays]
            cells = split(block, {line: self._stray_quote(line) for line in lines})
        if cells is None:
            raise InputError(
                f"{self.name} has quotation marks that do not pair, from line {first_line} on."
            )
        if not self._already_split:
            self._already_split[place] = cells
        return cells

    def _split_records(
        self, plain: _Types, first_line: int, line_count: int, share: float, is_last: bool,
        block: bytes, ragged: dict[int, str],
    ) -> Cells | None:  # fmt: skip
        """``None`` if quotes do not pair. The lines that are `ragged` so far are empty."""
        dialect = self._dialect
        block = dialect.squeeze(block)
        if dialect.separator == " " and (b"#" in block or b"%" in block):
            block = re.sub(rb"(?m)^(?:#|%(?= [A-Za-z])) (.*)", _as_one_cell, block)
        cells = self._read(block, plain, cut_long_lines=False)
        # Polars pads short lines in silence, which leaves a gap in the last column.
        is_regular = (
            cells is not None
            and not cells.to_series(-1).null_count()
            and cells.height == line_count
            and not ragged
        )
        if cells is None:
            plain.clear()  # from here on the parser gets the text, and says what is wrong with it
            cells = self._read(block, plain, cut_long_lines=True)
        if cells is None:
            return None
        cells = pl.DataFrame(dict(zip(self.names, cells, strict=False)))
        if is_regular and not is_last:
            return Cells(cells, np.arange(cells.height) + first_line, share)
        records = None if is_regular else dialect.measure(block)
        lines = (np.arange(cells.height) if records is None else records.lines) + first_line
        if len(lines) != cells.height:
            return None
        is_first = first_line == self._lines.start
        end = self._layout.ending.find(cells, is_first=is_first, is_last=is_last)
        if end.is_at_table:
            self._end_before(int(lines[end.rows]), is_first or is_last)
        if end.heading is not None and int(lines[end.heading]) < self._heading:
            self._note_heading(int(lines[end.heading]))
        remarks = lines[list(end.footnotes)].tolist()
        cells, lines = cells[: end.rows], lines[: end.rows]
        if records is None:
            return Cells(cells, lines, share, remarks)
        keep = np.ones(cells.height, bool)
        is_whole, foot = records.fields[: end.rows] == self._fields, end.rows
        if is_last and dialect.separator == " " and is_whole.any():
            foot = int(np.flatnonzero(is_whole)[-1])
        for index in np.flatnonzero(~is_whole):
            text = block[records.starts[index] : records.starts[index + 1]]
            row: list[str] = next(dialect.reader(text), []) if text.strip() else []
            if not "".join(row).strip():
                keep[index] = False
            elif (
                _is_remark(row, self._fields)
                or self._layout.ending.is_title_again(row)
                or (
                    index >= foot and _is_footer(row, self._fields, index == len(records.lines) - 1)
                )
            ):
                keep[index] = False
                remarks.append(int(lines[index]))
            elif problem := self._wrong_length(row, int(lines[index])):
                keep[index], ragged[int(lines[index])] = False, problem
        ragged = {line: ragged[line] for line in sorted(ragged) if line in self._lines}
        if len(ragged) > keep.sum() and is_first:
            raise InputError(  # the layout is in doubt, not these lines
                f"{next(iter(ragged.values()))} Most lines are so: if the table was misread, use "
                f"{option('header')}, {option('rows')} or {option('separator')}."
            )
        return Cells(cells.filter(keep), lines[keep], share, sorted(remarks), ragged=ragged)

    def _note_heading(self, line: int) -> None:
        """Only the first, though batches are read in any order."""
        later, self._heading = heading_warning(self, self._heading), line
        self.warnings[:] = [heading_warning(self, line), *(w for w in self.warnings if w != later)]

    def _end_before(self, line: int, is_in_time: bool) -> None:
        """At a second table. In the middle of a large file, later rows are already being read."""
        if not is_in_time:
            raise InputError(
                f"{self.place(line)} starts a second table. Read the first with "
                f"{option('rows', f':{line - 1}')}, that one with {option('rows', f'{line}:')}, or "
                f"all as one with {option('rows', ':')}."
            )
        self._lines = range(self._lines.start, line)
        self.warnings[:] = dict.fromkeys([*self.warnings, second_table_warning(self, line)])

    def _read(self, block: bytes, plain: _Types, cut_long_lines: bool) -> pl.DataFrame | None:
        """``None`` if a line is too long, a plain number is not one, or quotes do not pair."""
        types = [plain.get(name, pl.String) for name in self.names]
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
                quote_char=self._dialect.quote if b'"' in block else None,  # which is quicker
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
        if self._layout.ends_in_numbers and re.match(r"[A-Za-z]{3}", "".join(row[width:][:1])):
            if not any(note.startswith(_IGNORED) for note in self.notes):
                self.notes.append(f"{_IGNORED}, such as {quoted(row[width])} ({self.place(line)}).")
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

    def _stray_quote(self, line: int) -> str:
        return (
            f"{self.place(line)} has a quotation mark that does not enclose a cell. Remove it, "
            'or put the cell in quotes and double the mark: "5"" nail".'
        )


def _as_one_cell(comment: re.Match[bytes]) -> bytes:
    """With no-break spaces, or its words would be cells."""
    return "\xa0".encode().join([b"#", *comment[1].replace(b'"', b"").split()])


def _is_remark(row: list[str], fields: int) -> bool:
    """A comment or footnote, such as 'Source: ...' or '1338 rows selected.'."""
    text = row[0].strip()
    is_words = (not text[:1].isdigit() and " " in text) or re.match(r"[0-9,]+ (row|record)", text)
    is_prose = len(row) == 1 and fields > 1 and bool(is_words)
    return is_prose or bool(re.match(r"#(?![0-9])|```|\x1a|[-=+_]{3,}$", text))


def _is_footer(row: list[str], fields: int, ends_file: bool) -> bool:
    """Below a table in spaces: a short line of words, or a lone code such as -99.99 above them."""
    if len(row) == 1 and not ends_file:
        return True
    return len(row) < fields and 2 * (contents_of_rows([row], len(row)) >= WORD).sum() > len(row)
