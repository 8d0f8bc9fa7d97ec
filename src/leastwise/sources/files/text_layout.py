"""What the first lines of a text file show: its dialect, its header, and the width of a row."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from leastwise.design import limits
from leastwise.design.names import name_key
from leastwise.errors import InputError
from leastwise.sources.files.decoding import read_blocks
from leastwise.sources.files.header import HEAD_ROWS, find_header
from leastwise.sources.files.paths import File
from leastwise.sources.files.records import Dialect
from leastwise.sources.tables.table import ReadOptions, check_width

_HEAD_BYTES, _LONG_HEAD_BYTES = 1 << 18, 4 << 20
_SNIFFED_CHARACTERS = 8_000
_NO_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Layout:
    """How a text file holds its table."""

    dialect: Dialect
    titles: list[str]
    lines_above: int  # the first row of data
    fields: int  # in a row, counting those that trailing separators make
    last_is_filled: bool  # whether every row so far has a value in the last column
    units_line: int | None


def find_layout(source: File, options: ReadOptions, wanted: Sequence[str]) -> Layout:
    """``wanted`` names help find the header."""
    lines = _first_lines(source, options.encoding)
    dialect = _find_dialect(lines, options.separator, wanted)
    rows, last_lines = [], [0]
    reader = dialect.reader(dialect.squeeze("".join(lines).encode()))
    for row in reader:
        rows.append(row)
        last_lines.append(reader.line_num)
    check_width(source.name, max(map(len, rows), default=0))  # before the work on each cell
    header = find_header(rows, wanted)
    if header is None:
        raise InputError(f"{source.name} is empty.")
    body = [row for row in rows[header.first_data_row :] if any(map(str.strip, row))]
    starts_quoted = lines[-1].startswith('"')
    titles = _titles(header.titles, body, dialect.separator, starts_quoted)
    # Rows may all end in a separator that the header lacks, or the other way round.
    lengths = Counter(
        len(row)
        for row in body
        if len(row) == len(header.titles)
        or (len(row) >= len(titles) and not "".join(row[len(titles) :]).strip())
    )
    fields = max(lengths, key=lengths.__getitem__, default=len(titles))
    return Layout(
        dialect,
        titles,
        last_lines[header.first_data_row],
        fields,
        all(row[len(titles) - 1].strip() for row in body if len(row) == fields),
        None if header.units_row is None else last_lines[header.units_row + 1],
    )


def too_long(source: File, line: int) -> InputError:
    """The error for a line past the limit."""
    return InputError(
        f"{source.name}, line {line} is longer than the limit of "
        f"{limits.LINE_BYTES >> 20} MB. Is this a table?"
    )


def _first_lines(source: File, encoding: str | None) -> list[str]:
    head = b""
    for block, _ in read_blocks(source, encoding, _HEAD_BYTES):
        head += block
        if len(head) - head.rfind(b"\n") > limits.LINE_BYTES:
            raise too_long(source, head.count(b"\n") + 1)
        if head.count(b"\n") > (HEAD_ROWS if len(head) < _LONG_HEAD_BYTES else 3):
            head = head[: head.rfind(b"\n")]
            break
    return list(islice(io.StringIO(head.decode(), newline="\n"), HEAD_ROWS))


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


def _titles(
    header: list[str], body: list[list[str]], separator: str, starts_quoted: bool
) -> list[str]:
    """The header, less the empty columns that trailing separators make."""
    extra = [row[0] for row in body if len(row) == len(header) + 1 and row[-1].strip()]
    if len(set(extra)) == len(body) > 2:  # R and pandas give their row names no title
        are_numbered = any(extra == [str(n + s) for n in range(len(body))] for s in (0, 1))
        are_text = starts_quoted or all(name[:1].isalpha() for name in extra)
        if are_numbered or (separator in " \t" and are_text):
            return ["", *header]
    if header[0] == "#" and body and all(len(row) == len(header) - 1 for row in body):
        return header[1:]  # NumPy's savetxt writes the header as a comment
    used = [
        index
        for row in [header, *(row for row in body if len(row) == len(header))]
        for index in [max((i for i, cell in enumerate(row) if cell.strip()), default=0)]
    ]
    return header[: max(used) + 1]
