"""Which of a file's first rows names the columns, and where the data begins."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from leastwise.design.missing import is_missing_number
from leastwise.design.names import name_key
from leastwise.sources.cells.numbers import looks_like_number

HEAD_ROWS = 200
Row = Sequence[str]


@dataclass(frozen=True)
class HeaderRows:
    """The columns' titles, and the rows around them."""

    titles: list[str]
    first_data_row: int
    units_row: int | None = None


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> HeaderRows | None:
    """Find the header below any title lines; ``None`` if every row is empty.

    The columns that the caller wants are the best evidence, since names may be numbers (years)
    and a title may be as wide as the table. Next best is the first row that is about full.
    """
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        return None
    sizes = sorted(size for size in filled if size)
    body = sizes[len(sizes) * 3 // 4]
    full = max(body - 1, min(body, 2))  # an index column has no title
    keys = {name_key(name) for name in wanted}

    def evidence(index: int) -> tuple[int, int]:
        return len(keys & {name_key(cell) for cell in rows[index]}), min(filled[index], full)

    candidates = range(min(len(rows), HEAD_ROWS // 2))
    index = next((i for i in candidates[:10] if evidence(i) == (len(keys), full)), None)
    index = max(candidates, key=evidence) if index is None else index
    titles = list(rows[index])
    if not evidence(index)[0] and _numbers(titles).all() and not _are_years(titles):
        return HeaderRows([""] * len(titles), index)
    if _is_units_row(rows[index + 1 : index + 12]):
        return HeaderRows(titles, index + 2, index + 1)
    return HeaderRows(titles, index + 1)


def _numbers(row: Row) -> pl.Series:
    return looks_like_number(pl.Series(row, dtype=pl.String))


def _are_years(row: Row) -> bool:
    return all(len(cell) == 4 and cell.startswith(("19", "20")) for cell in row)


def _is_units_row(rows: Sequence[Row]) -> bool:
    """Whether the first row has words and no number, above columns of numbers."""
    if len(rows) < 3 or _numbers(rows[0]).any():
        return False
    first = rows[0]
    below = [_numbers(row).to_list() for row in rows[1:] if len(row) >= len(first)]
    numeric = [i for i in range(len(first)) if 2 * sum(row[i] for row in below) > len(below)]
    words = [i for i in numeric if not is_missing_number(first[i])]
    # One word in the only column of numbers is more likely a slip in a real row.
    return len(words) >= 2 or (bool(words) and not all(cell.strip() for cell in first))
