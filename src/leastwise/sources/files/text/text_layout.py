"""What the first lines of a text file show: its dialect, its header, and the width of a row."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from leastwise.design import limits
from leastwise.design.names import name_key
from leastwise.errors import InputError
from leastwise.sources.files.decoding import read_lines, too_long
from leastwise.sources.files.paths import File
from leastwise.sources.files.text.records import Dialect
from leastwise.sources.files.text.sniffing import find_dialect
from leastwise.sources.layout.content import WORD, Row, contents_of_rows, count_filled
from leastwise.sources.layout.ending import Ending
from leastwise.sources.layout.head import HEAD_ROWS, Head
from leastwise.sources.layout.header import Header, find_header, head_starts
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.table import check_width

_HEAD_BYTES, _LONG_HEAD_BYTES = 1 << 18, 4 << 20
_MOST_COMMENTS = 5_000
_COMMENT = re.compile(r"#(?![0-9]|N/A)|%(?=\s)")


@dataclass(frozen=True)
class Layout:
    """How a text file holds its table."""

    dialect: Dialect
    header: Header
    fields: int  # in a row, counting those that trailing separators make
    last_is_filled: bool  # whether every row so far has a value in the last column
    ends_in_numbers: bool  # between spaces, so that words after them can have moved no cell
    ending: Ending


def find_layout(source: File, options: ReadOptions, wanted: Sequence[str]) -> Layout:
    """``wanted`` names help find the header."""
    header = None
    for start in head_starts(options):
        lines = first_lines(source, options.encoding, start)
        dialect, head = split_lines(source.name, lines, start, options, wanted)
        check_width(source.name, max(map(len, head.rows), default=0))  # before work on each cell
        if (header := find_header(head, wanted, options)) and header.has_wanted:
            break
    if header is None:
        raise InputError(f"{source.name} is empty{f' from line {start} on' * (start > 1)}.")
    body = [row for row in header.body if any(map(str.strip, row))]
    titles = header.titles
    if header.row is not None:
        written = lines[head.lines[header.row] - start :]
        titles = _titles(titles, body, dialect.separator, written)
    # Rows may all end in a separator that the header lacks, or the other way round.
    lengths = Counter(
        len(row)
        for row in body
        if len(row) == max(len(header.titles), len(titles))
        or (len(row) >= len(titles) and not count_filled(row[len(titles) :]))
    )
    fields = max(lengths, key=lengths.__getitem__, default=len(titles))
    lasts = [row[len(titles) - 1 : len(titles)] for row in body if len(row) == fields]
    may_end_in_remarks = head.is_spaced and 2 * len(lasts) > len(body)
    return Layout(
        dialect,
        replace(header, titles=titles, body=()),
        fields,
        all(map(count_filled, lasts)),
        may_end_in_remarks and bool((contents_of_rows(lasts, 1, options.na) < WORD).all()),
        Ending.of(head, header, options, len(titles), lines[: header.first_line - start]),
    )


def first_lines(source: File, encoding: str | None, start: int) -> list[str]:
    """From line `start`: any comments, and the lines that show the table's layout."""
    head, enough = b"", HEAD_ROWS
    for block, _ in read_lines(source, encoding, _HEAD_BYTES, range(start, limits.LINES)):
        head += block
        if len(head) - head.rfind(b"\n") > limits.LINE_BYTES:
            raise too_long(source, start + head.count(b"\n"))
        enough = HEAD_ROWS + _MOST_COMMENTS * head.startswith((b"#", b"%"))
        if head.count(b"\n") > (enough if len(head) < _LONG_HEAD_BYTES else 3):
            head = head[: head.rfind(b"\n")]
            break
    lines = list(islice(io.StringIO(head.decode(), newline="\n"), enough))
    return lines[: _count_comments(lines) + HEAD_ROWS]


def split_lines(
    name: str, lines: list[str], start: int, options: ReadOptions, wanted: Sequence[str]
) -> tuple[Dialect, Head]:
    """The rows of these lines. A comment above them keeps its cells if it could be the header."""
    count = _count_comments(lines)
    dialect = find_dialect(lines[count:], options.separator, wanted)
    rows, starts = list[Row](), [*range(start, start + count + 1)]
    reader = dialect.reader(dialect.squeeze("".join(lines[count:]).encode()))
    for row in reader:
        rows.append(row)
        starts.append(start + count + reader.line_num)
    widths = Counter(len(row) for row in rows if any(map(str.strip, row)))
    width, keys = max(widths, key=widths.__getitem__, default=0), {*map(name_key, wanted)}
    keeps_mark = options.defaults.early_rules
    comments = [
        _as_header(line, dialect, width, keys, keeps_mark or count == start == 1, keeps_mark)
        for line in lines[:count]
    ]
    is_spaced = dialect.separator == " "
    return dialect, Head(name, "line", [*comments, *rows], starts, range(count), is_spaced)


def _count_comments(lines: list[str]) -> int:
    """The lines at the top that are comments, or empty ones among them."""
    others = (i for i, line in enumerate(lines) if line.strip() and not _COMMENT.match(line))
    count = next(others, 0)  # if every line starts so, it is their first cell that does
    while count and not lines[count - 1].strip():
        count -= 1
    return count


def _as_header(
    line: str, dialect: Dialect, width: int, keys: set[str], is_alone: bool, keeps_mark: bool
) -> Row:
    """A comment's cells, if they are as many as a row's. NumPy writes its header so."""
    row: list[str] = next(dialect.reader(dialect.squeeze(line.encode())), [])
    if dialect.separator == " " and row[:1] in (["#"], ["%"]):
        # Among other comments, the mark is not the name of a column of row numbers.
        return row if is_alone and len(row) == width else row[1:] * (len(row) == width + 1)
    if not row or abs(len(row) - width) > is_alone:  # a header may lack a trailing separator
        return []
    bare = row[0].lstrip("# ")
    is_mark = row[0].startswith("# ") and not (keeps_mark or bare.startswith("of "))
    if name_key(row[0]) not in keys and (is_mark or name_key(bare) in keys):
        row[0] = bare
    return row


def _titles(header: list[str], body: list[Row], separator: str, lines: list[str]) -> list[str]:
    """With one for row names, and less the empty columns that trailing separators make.

    `lines` start at the header's.
    """
    if _has_row_names(header, body, separator, lines):
        return ["", *header]
    rows = [header, *(row for row in body if len(row) == len(header))]
    used = (i for i in reversed(range(len(header))) if any(row[i].strip() for row in rows))
    return header[: next(used, 0) + 1]


def _has_row_names(header: Row, body: list[Row], separator: str, lines: list[str]) -> bool:
    """R and pandas give them no title, so that each row has a field more than the header."""
    longer = [row for row in body if len(row) == len(header) + 1]
    names = [row[0] for row in longer]
    is_mostly_filled = 2 * sum(bool(row[-1].strip()) for row in longer) > len(longer)
    if not (len(set(names)) == len(names) > 0.7 * len(body) and is_mostly_filled):
        return False
    if any(names == [str(n + first) for n in range(len(names))] for first in (0, 1)):
        return True
    rows = [line for line in lines[1:] if line.strip()][: len(longer)]
    if rows and all(line.startswith('"') for line in rows) and lines[0].startswith('"'):
        return True
    if separator == " " and lines[0].startswith(" " * len(names[0])):
        return True
    # 1,234 without quotes would make a field more too.
    splits_numbers = separator == "," and any(
        all(re.fullmatch(r"\W*\d+,\d[\d.]*\W*", f"{a},{b}") for a, b in zip(*pair, strict=True))
        for pair in pairwise(zip(*longer, strict=True))
    )
    is_text = all(name[:1].isalpha() for name in names) or all(r.startswith('"') for r in rows)
    return len(names) > 2 and is_text and not splits_numbers
