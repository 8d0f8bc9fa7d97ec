"""CSV, TSV and their relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from leastwise.core.wording import counted
from leastwise.tables import limits
from leastwise.tables.decoding import read_blocks
from leastwise.tables.errors import InputError, quoted
from leastwise.tables.header import HEAD_ROWS, find_header
from leastwise.tables.names import name_key
from leastwise.tables.records import Dialect, count_byte
from leastwise.tables.sources import Source
from leastwise.tables.table import Batch, Loader, ReadOptions, Table, check_width

BLOCK_BYTES = 4 << 20
_HEAD_BYTES = 1 << 18
_SNIFFED_CHARACTERS = 8_000
_NO_SEPARATOR = "\x1f"


class DelimitedTable(Table):
    """A text file. Cells are read as text, and what they mean is decided later."""

    line_word = "line"

    def __init__(self, source: Source, options: ReadOptions, wanted: Sequence[str]) -> None:
        self._source, self._encoding = source, options.encoding
        self._first_batch: Batch | None = None
        lines = self._first_lines()
        self._dialect = _find_dialect(lines, options.separator, wanted)
        self.separator = self._dialect.separator
        rows, last_lines = self._first_rows(lines)
        check_width(source.name, max(map(len, rows), default=0))  # before the work on each cell
        header = find_header(rows, wanted)
        if header is None:
            raise InputError(f"{source.name} is empty.")
        self._lines_above = [0, *last_lines][header.first_data_row]
        body = [row for row in rows[header.first_data_row :] if any(map(str.strip, row))]
        titles = _titles(header.titles, body, self.separator)
        super().__init__(source.name, titles)
        # Rows may all end in a separator that the header lacks, or the other way round.
        lengths = Counter(
            len(row)
            for row in body
            if len(row) == len(header.titles)
            or (len(row) >= len(titles) and not "".join(row[len(titles) :]).strip())
        )
        self._fields = max(lengths, key=lengths.__getitem__, default=len(titles))
        last = len(titles) - 1
        self._last_is_filled = all(row[last].strip() for row in body if len(row) == self._fields)
        if header.units_row is not None:
            line = last_lines[header.units_row]
            self.notes.append(f"{self.place(line)} was taken for units and left out.")

    def _first_lines(self) -> list[str]:
        head = b""
        for block, _ in read_blocks(self._source, self._encoding, _HEAD_BYTES):
            head += block
            if len(head) - head.rfind(b"\n") > limits.LINE_BYTES:
                raise self._too_long(head.count(b"\n") + 1)
            if head.count(b"\n") > (HEAD_ROWS if len(head) < BLOCK_BYTES else 3):
                head = head[: head.rfind(b"\n")]
                break
        return list(islice(io.StringIO(head.decode(), newline="\n"), HEAD_ROWS))

    def _first_rows(self, lines: list[str]) -> tuple[list[list[str]], list[int]]:
        """The first rows, and the line on which each ends."""
        rows, last_lines = [], []
        reader = self._reader(self._dialect.squeeze("".join(lines).encode()))
        for row in reader:
            rows.append(row)
            last_lines.append(reader.line_num)
        return rows, last_lines

    def _reader(self, text: bytes) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.LINE_BYTES))
        return csv.reader(
            io.StringIO(text.decode(), newline="\n"),
            delimiter=self._dialect.separator,
            quoting=csv.QUOTE_MINIMAL if self._dialect.quote else csv.QUOTE_NONE,
        )

    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        size = BLOCK_BYTES * min(max(self._fields // 100, 1), 8)
        split = partial(self._split, set(plain))
        line, pending, pending_share = 1, b"", 0.0
        for block, share in read_blocks(self._source, self._encoding, size):
            pending_share += share
            while line <= self._lines_above and b"\n" in block:
                block, line = block.partition(b"\n")[2], line + 1
            if line <= self._lines_above:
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
                raise self._too_long(line + pending.count(b"\n", 0, size // 8))
        if pending and line > self._lines_above:
            whole = pending.removesuffix(b"\n") + b"\n"
            yield partial(split, whole, line, count_byte(whole, b"\n"), pending_share)

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        """The first is looked at several times before any pass, and so is kept."""
        if self._first_batch is None:
            self._first_batch = next(super().batches(columns), None)
        if self._first_batch is not None:
            yield self._first_batch
            yield from (load() for load in islice(self.loaders(columns), 1, None))

    def _split(
        self, plain: set[str], block: bytes, first_line: int, line_count: int, share: float
    ) -> Batch:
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
            return Batch(cells, np.arange(cells.height) + first_line, share)
        records = dialect.measure(block)
        if len(records.lines) != cells.height:
            raise self._bad_quote(block, first_line)
        lines = records.lines + first_line
        keep, remarks = np.ones(cells.height, bool), []
        for index in np.flatnonzero(records.fields != self._fields):
            text = block[records.starts[index] : records.starts[index + 1]]
            row: list[str] = next(self._reader(text), []) if text.strip() else []
            if not "".join(row).strip():
                keep[index] = False
            elif _is_remark(row, self._fields):
                keep[index] = False
                remarks.append(int(lines[index]))
            else:
                self._check_length(row, int(lines[index]))
        return Batch(cells.filter(keep), lines[keep], share, remarks)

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

    def _check_length(self, row: list[str], line: int) -> None:
        """Separators at the end may come and go, as long as no cell can have moved."""
        width = len(self.names)
        ends_in_place = (
            len(row) >= width and row[width - 1].strip() and not "".join(row[width:]).strip()
        )
        if ends_in_place and (len(row) < self._fields or self._last_is_filled):
            return
        if len(row) < self._fields:
            column = self.names[min(len(row), width - 1)]
            problem = f"it ends before column {quoted(column)}. Complete or remove the line"
        else:
            problem = (
                f"it goes on after column {quoted(self.names[-1])}. "
                f"A cell that contains {quoted(self.separator)} needs quotes"
            )
        raise InputError(
            f"{self.place(line)} has {counted(len(row), 'field')} instead of {self._fields}: "
            f"{problem}."
        )

    def _bad_quote(self, block: bytes, first_line: int) -> InputError:
        line = first_line + self._dialect.stray_quote_line(block)
        return InputError(
            f"{self.place(line)} has a quotation mark that does not enclose a cell. Remove it, "
            'or put the cell in quotes and double the mark: "5"" nail".'
        )

    def _too_long(self, line: int) -> InputError:
        return InputError(
            f"{self._source.name}, line {line} is longer than the limit of "
            f"{limits.LINE_BYTES >> 20} MB. Is this a table?"
        )


def _find_dialect(lines: list[str], separator: str | None, wanted: Sequence[str]) -> Dialect:
    filled = [line for line in lines if line.strip()]
    sample = "".join(filled).replace("\0", "")
    sample = sample[: sample.find("\n", _SNIFFED_CHARACTERS, 8 * _SNIFFED_CHARACTERS) + 1 or None]
    sample = sample[: 8 * _SNIFFED_CHARACTERS]
    if separator is None:
        separator = _sniff(sample)
        # One column, headed "Floor area" or holding 1,5, has no separator to find.
        keys = {name_key(name) for name in wanted}
        if filled and {name_key(filled[0].strip().strip('"'))} == keys:
            repeats = any(name_key(filled[0]) in name_key(line) for line in filled[1:])
            separator = separator if repeats else ""
    separator = separator or _NO_SEPARATOR
    edge = re.escape(separator)
    # In 5" nail the mark is an inch, so it only quotes if some cell starts with one.
    quotes = '"' not in sample or re.search(rf'(?m)(?:^|{edge}) *"', sample)
    unquoted = re.sub(r'"[^"]*"', '""', sample)
    padded = separator == " " or 2 * unquoted.count(f"{separator} ") > unquoted.count(separator)
    return Dialect(separator, '"' if quotes else None, padded)


def _sniff(sample: str) -> str:
    candidates = [character for character in ",;\t| " if character in sample]
    if len(candidates) < 2:  # nothing to choose between, and the import takes 0.1 s
        return "".join(candidates)
    import clevercsv

    found = clevercsv.Sniffer().sniff(sample, delimiters=candidates)
    return (found.delimiter or "") if found else ""


def _titles(header: list[str], body: list[list[str]], separator: str) -> list[str]:
    """The header, less the empty columns that trailing separators make."""
    extra = [row[0] for row in body if len(row) == len(header) + 1 and row[-1].strip()]
    if len(set(extra)) == len(body) > 2:  # R and pandas give their row names no title
        are_numbered = any(extra == [str(n + s) for n in range(len(body))] for s in (0, 1))
        if are_numbered or (separator in " \t" and all(name[:1].isalpha() for name in extra)):
            return ["", *header]
    if header[0] == "#" and body and all(len(row) == len(header) - 1 for row in body):
        return header[1:]  # NumPy's savetxt writes the header as a comment
    used = [
        index
        for row in [header, *(row for row in body if len(row) == len(header))]
        for index in [max((i for i, cell in enumerate(row) if cell.strip()), default=0)]
    ]
    return header[: max(used) + 1]


def _is_remark(row: list[str], fields: int) -> bool:
    """A comment or footnote, such as 'Source: ...' or '(1338 rows)'."""
    text = row[0].strip()
    is_prose = len(row) == 1 and fields > 1 and not text[0].isdigit() and " " in text
    return is_prose or bool(re.match(r"#(?![0-9])|```|\x1a|[-=+]{3,}$", text))
