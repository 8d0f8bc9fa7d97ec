"""Tables in which each row is a variable. They are read whole."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import polars as pl

from leastwise.design import limits
from leastwise.errors import InputError
from leastwise.sources.layout.content import VALUE, contents_of_rows, count_filled
from leastwise.sources.layout.head import HEAD_ROWS, Head
from leastwise.sources.layout.header import find_header
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.table import Table, WholeTable
from leastwise.wording import counted, listed, option

_SAMPLE_COLUMNS = 200


def check_size(name: str, rows: int, cells: int) -> None:
    if rows > limits.COLUMNS or cells > limits.WORKBOOK_CELLS:
        raise InputError(
            f"{name} is past the limit for {option('transpose', True)}: {limits.COLUMNS:,} rows "
            f"and {limits.WORKBOOK_CELLS:,} cells."
        )


def head_of(table: Table) -> Head:
    """All of a table whose format names its columns, with the names as row 0."""
    rows, lines = [tuple(table.titles)], [0]
    for batch in table.batches(table.names):
        if any(dtype.is_nested() or dtype == pl.Duration for dtype in batch.cells.dtypes):
            raise InputError(f"{table.name} holds lists or durations, which cannot be transposed.")
        rows += batch.cells.select(table.names).cast(pl.String).fill_null("").rows()
        lines += map(int, batch.lines)
        check_size(table.name, len(rows), len(rows) * len(table.names))
    return Head(table.name, table.line_word, rows, [*lines, lines[-1] + 1])


def transposed(file: Head, options: ReadOptions, wanted: Sequence[str]) -> WholeTable:
    """`file` holds every row. The options' lines are the file's, before it is turned."""
    kept, notes = _variables(file, options)
    columns = [*zip_longest(*(file.rows[index] for index in kept), fillvalue="")]
    head = Head(file.name, "column", columns[:HEAD_ROWS], range(1, HEAD_ROWS + 2))
    turned = replace(options, header="none" if options.header == "none" else None, rows=None)
    if (header := find_header(head, wanted, turned)) is None:
        raise InputError(f"{file.name} is empty.")
    cells = pl.DataFrame(
        pl.Series(str(index), [row[place] or None for row in body], pl.String)
        for body in [columns[header.first_line - 1 :]]
        for place, index in enumerate(kept)
    )
    table = WholeTable(file.name, cells, header.titles, header.first_line, notes + header.notes)
    table.line_word, first = "column", cells.to_series()
    if first.is_unique().all() and first.str.contains(r"\pL{3}").all():
        table.headings = table.names[0]
    return table


def _variables(file: Head, options: ReadOptions) -> tuple[list[int], list[str]]:
    """The rows to turn, and a note on the titles and footnotes between and below them."""
    filled = [*map(count_filled, file.rows)]
    if not (sizes := sorted(filter(None, filled))):
        return [], []
    full, given = sizes[len(sizes) * 3 // 4], options.header_lines
    rows = [i for i, size in enumerate(filled) if size and i not in file.comments]
    top = [i for i in rows if file.lines[i] in given] or [
        i for i in rows if filled[i] >= full - 1 and filled[i] >= min(full, 2)
    ][:1]
    rows = [i for i in rows if top and i > top[-1] and file.lines[i] in options.row_lines]
    columns = min(max(map(len, file.rows)), _SAMPLE_COLUMNS)
    contents = contents_of_rows([file.rows[i][1:] for i in rows], columns - 1)
    remarks = {
        index
        for index, row in zip(rows, contents, strict=True)
        if 2 * filled[index] <= full and not (row == VALUE).any()
    }
    kept = [*top, *(index for index in rows if index not in remarks)]
    widths = sorted(len(file.rows[index]) for index in kept)
    for index in kept:
        row, width = file.rows[index], widths[len(widths) // 2]
        if len(row) < width - 1 or count_filled(row[width:]) or len(row) < min(width, full):
            raise InputError(
                f"{file.name}, {file.line_word} {file.lines[index]} has "
                f"{counted(len(row), 'field')} instead of {width}. Complete it, or choose the "
                f"lines with {option('header')} and {option('rows')}."
            )
    if not (lines := [file.lines[index] for index in sorted(remarks)]):
        return kept, []
    word = file.line_word + "s" * (len(lines) > 1)
    return kept, [f"Left out {word} {listed(lines)} of {file.name}, with no numbers to transpose."]
