"""Rows that add up other rows.

'Total' and 'Average' can also be ordinary categories, so the word alone is not enough.
"""

import numpy as np
import polars as pl

from leastwise.core.arrays import Floats, Indices
from leastwise.tables.names import name_key
from leastwise.tables.parser import Parsed
from leastwise.tables.rows import Mask, Rows
from leastwise.tables.schema import Column, Schema

_WORD = "totals?|totaux|totale|totaal|sum|summe|gesamt|average|avg|mean"
_CERTAIN = r"(?i)^\s*(?:sub[- ]?totals?|grand totals?)\b"
_BARE = rf"(?i)^\s*(?:{_WORD})\s*:?\s*$"
_PHRASE = rf"(?i)^\s*({_WORD})\b|\b(totals?)\s*:?\s*$|{_CERTAIN}"
_LABEL_COLUMNS = 3
_SUMMED_COLUMNS = 5
_FOOT_ROWS = 6
_TOLERANCE = 1e-5  # cells are rounded for show, and their total is not


def labelled_totals(parsed: Parsed, target: Column, empty: Mask) -> Mask:
    """Rows with such a word where a number belongs, or whose cells bear the word out."""
    totals = np.zeros(len(parsed.rows), bool)
    for fault in parsed.faults:
        words = fault.cells.gather(fault.positions).cast(pl.String)
        totals[fault.positions] |= _matches(words, _PHRASE)
    for cells in _label_columns(parsed):
        named = _matches(cells, _PHRASE)
        if not named.any():
            continue
        totals |= _matches(cells, _CERTAIN)
        if any(
            ((other.is_null().to_numpy() & ~empty) == named).all() for other in parsed.batch.cells
        ):
            totals |= named  # they, and no other rows, leave a column blank
        found = cells.filter(named).str.to_lowercase().str.extract_groups(_PHRASE).struct.unnest()
        word = found.select(pl.coalesce(pl.all(), pl.lit(""))).to_series().to_numpy()
        positions = np.flatnonzero(named)
        adds_up = _adds_up(parsed.rows.as_written(target), named | totals, positions)
        for each in set(word):
            if adds_up[word == each].mean() > 0.5:
                totals[positions[word == each]] = True
    return totals


def _adds_up(values: Floats, is_label: Mask, positions: Indices) -> Mask:
    """Whether each of these rows is the sum or mean of the run above, the run below, or all."""
    counted = ~is_label & ~np.isnan(values)
    run = np.cumsum(is_label)
    sums, sizes = (np.bincount(run, part) for part in (np.where(counted, values, 0), counted))
    claimed, below = values[positions], run[positions]
    found = np.zeros(len(positions), bool)
    for total, size in (
        (sums[below - 1], sizes[below - 1]),
        (sums[below], sizes[below]),
        (sums.sum(), sizes.sum()),
    ):
        for value in (total, total / np.maximum(size, 1)):
            found |= (size >= 2) & (claimed != 0) & np.isclose(claimed, value, _TOLERANCE, 0)
    return found


def _label_columns(parsed: Parsed) -> list[pl.Series]:
    quantities = set(map(name_key, parsed.rows.numbers))
    text = [
        c for c in parsed.batch.cells if c.dtype == pl.String and name_key(c.name) not in quantities
    ]
    return text[:_LABEL_COLUMNS]


def _matches(cells: pl.Series, pattern: str) -> Mask:
    return cells.str.contains(pattern).fill_null(False).to_numpy()


class RunningTotals:
    """Adds up a file's rows, to find the totals at its foot."""

    def __init__(self, schema: Schema) -> None:
        self._columns = [c for c in schema.columns if c.kind == "number"][:_SUMMED_COLUMNS]
        self._sums = np.zeros(len(self._columns))  # the target's first
        self._count = 0

    def add(self, rows: Rows) -> None:
        """Take in the next rows."""
        self._count += len(rows)
        for position, column in enumerate(self._columns):
            total = rows.as_written(column).sum()
            self._sums[position] += np.nansum(rows.as_written(column)) if np.isnan(total) else total

    def at_the_foot(self, parsed: Parsed, rows: Rows) -> Mask:
        """Which of the last rows added, which came from ``parsed``, are totals."""
        totals = np.zeros(len(rows), bool)
        above, is_foot = self._sums.copy(), True
        labels = [(_matches(c, _BARE), _matches(c, _PHRASE), c) for c in _label_columns(parsed)]
        for back in range(1, min(_FOOT_ROWS, len(rows), self._count - 3) + 1):
            values = np.array([rows[-back:].as_written(column)[0] for column in self._columns])
            above -= np.nan_to_num(values)
            at = int(np.searchsorted(parsed.batch.lines, rows.lines[-back]))
            # Small counts can match by chance, and so one match alone is not enough either.
            is_sum = (np.abs(values) >= 10) & np.isclose(values, above, _TOLERANCE, 0)
            agrees = (is_sum | np.isnan(values))[1:].any() or any(p[at] for _, p, _ in labels)
            is_alone = any(bare[at] and (c == c[at]).sum() == 1 for bare, _, c in labels)
            totals[-back] = (is_sum[0] and agrees) or (is_foot and is_alone)
            is_foot = is_foot and bool(totals[-back] or np.isnan(values[0]))
        return totals
