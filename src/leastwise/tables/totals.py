"""Rows of a spreadsheet that are not observations: totals, empty rows, the header again."""

import re

import numpy as np
import polars as pl

from .names import name_key
from .parser import Parsed
from .rows import Mask, Rows
from .schema import Schema

_WORD = "totals?|totaux|totale|totaal|sum|summe|gesamt|average|avg|mean"
_CERTAIN = r"(?i)^\s*(?:sub[- ]?totals?|grand totals?)\b"
_BARE = rf"(?i)^\s*(?:{_WORD})\s*:?\s*$"
_PHRASE = rf"(?i)^\s*(?:{_WORD})\b|\b(?:sub)?totals?\s*:?\s*$"
_LABEL_COLUMNS = 3
_SUMMED_COLUMNS = 5


def empty_rows(parsed: Parsed, target: str) -> Mask:
    """Rows with nothing in any cell, or only a rule of dashes."""
    empty = np.isnan(parsed.rows.numbers[target])
    if empty.any():
        blank = pl.all().cast(pl.String).fill_null("").str.contains(r"^[\s=_+-]*$")
        cells = parsed.batch.cells.filter(empty).select(pl.all_horizontal(blank))
        empty[empty] = cells.to_series().to_numpy()
    return empty


def repeated_headers(parsed: Parsed, target: str) -> Mask:
    """The header once more, as where files were joined."""
    repeated = np.zeros(len(parsed.rows), bool)
    for fault in parsed.faults:
        if fault.column.name == target:
            for position in fault.positions[:10_000].tolist():
                repeated[position] = name_key(str(fault.cells[position])) == name_key(target)
    return repeated


def labelled_totals(parsed: Parsed, empty: Mask) -> Mask:
    """Rows that say that they are totals. 'Total' and 'Average' can be ordinary categories, so
    the word must stand where a number belongs, or in a row that leaves out what others have."""
    totals = np.zeros(len(parsed.rows), bool)
    for fault in parsed.faults:
        words = fault.cells.gather(fault.positions).cast(pl.String)
        totals[fault.positions] |= _matches(words, f"{_PHRASE}|{_CERTAIN}")
    for cells in _label_columns(parsed):
        named = _matches(cells, f"{_PHRASE}|{_CERTAIN}")
        if named.any():
            totals |= _matches(cells, _CERTAIN)
            for other in parsed.batch.cells:
                gaps = other.is_null().to_numpy() & ~empty
                if (gaps == named).all():
                    totals |= gaps
    return totals


def _label_columns(parsed: Parsed) -> list[pl.Series]:
    quantities = set(map(name_key, parsed.rows.numbers))
    first = parsed.batch.cells.get_columns()[:_LABEL_COLUMNS]
    return [c for c in first if c.dtype == pl.String and name_key(c.name) not in quantities]


def _matches(cells: pl.Series, pattern: str) -> Mask:
    return cells.str.contains(pattern).fill_null(False).to_numpy()


class RunningTotals:
    """Adds up a file's rows, to tell whether its last row is the sum of the others."""

    def __init__(self, schema: Schema) -> None:
        self._target = schema.target.name
        self._columns = [c for c in schema.columns if c.kind == "number"][:_SUMMED_COLUMNS]
        self._last: dict[str, float] = {}
        self._sums: dict[str, float] = {}
        self._count = 0

    def add(self, rows: Rows) -> None:
        """Take in the next rows."""
        self._count += len(rows)
        for column in self._columns:
            name = column.name
            values = rows.as_written(column)
            total = values.sum()
            total = np.nansum(values) if np.isnan(total) else total
            self._sums[name] = self._sums.get(name, 0.0) + float(total)
            self._last[name] = float(values[-1])

    def ends_in_total(self, parsed: Parsed, position: int) -> bool:
        """Whether the last row added, at ``position`` of its batch, is a total."""
        if self._count < 4:
            return False
        row = parsed.batch.cells.row(position, named=True)
        words = {name: cell for name, cell in row.items() if isinstance(cell, str)}
        labels = [name for name, cell in words.items() if re.match(_BARE, cell)]
        leads = labels and labels[0] == next(name for name in row if row[name] is not None)
        if leads and _matches(parsed.batch.cells[labels[0]], _BARE).sum() == 1:
            return True
        sums = {name for name, last in self._last.items() if self._is_sum(name, last)}
        blank = {name for name, last in self._last.items() if np.isnan(last)}
        return self._target in sums and bool(labels or (sums | blank) - {self._target})

    def _is_sum(self, name: str, last: float) -> bool:
        above = self._sums[name] - last
        # Cells are rounded for show and the total is not, but small counts can match by chance.
        return abs(last) >= 10 and abs(above - last) <= 1e-5 * abs(last)
