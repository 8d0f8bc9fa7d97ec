"""Rows that add up other rows.

'Total' and 'Average' are also brands, grades and the start of titles, so a row's numbers must bear
the word out.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.design.names import name_key
from leastwise.design.rows import Mask, Rows
from leastwise.design.schema import Schema
from leastwise.kernels.arrays import Floats, Indices
from leastwise.sources.cells.parser import Parsed
from leastwise.sources.cells.total_labels import (
    ALL_OR_BLANK,
    GRAND_TOTAL,
    STATISTIC,
    TOTAL_ALONE,
    TOTAL_IN_PHRASE,
    cells_matching,
    may_label_totals,
)

_LABEL_COLUMNS = 3
_SUMMED_COLUMNS = 5
_FOOT_ROWS, _HEAD_ROWS = 10, 50
_TOLERANCE = 1e-5  # cells are rounded for show, and their total is not
_BY_ACCIDENT = 1e-3  # a match that is less likely than this bears a label out
_UNLABELLED = 1e-5  # and one less likely than this needs no label
_FURTHER_SIGN = 2e-3  # the chance of each sign of a total, beyond the first
_INDEPENDENT = 0.1  # the least eigenvalue of the columns' correlations
_OUTSIZED = 4  # times the other rows; in a series that doubles, each row is about their sum


@dataclass(frozen=True)
class _Sums:
    """For each column, of one set of rows or of several."""

    count: Floats
    total: Floats
    squares: Floats

    @classmethod
    def of(cls, values: Floats) -> "_Sums":
        total = values.sum(-1)
        count = np.full(total.shape, values.shape[-1])
        if np.isnan(total).any():
            gaps = np.isnan(values)
            values = np.where(gaps, 0, values)
            count, total = count - gaps.sum(-1), values.sum(-1)
        return cls(count, total, np.einsum("...i,...i", values, values))

    def plus(self, other: "_Sums", sign: int = 1) -> "_Sums":
        return _Sums(
            self.count + sign * other.count,
            self.total + sign * other.total,
            self.squares + sign * other.squares,
        )

    @property
    def mean(self) -> Floats:
        return self.total / np.maximum(self.count, 1)

    @property
    def spread(self) -> Floats:
        """Zero if the values are all alike."""
        square = self.squares / np.maximum(self.count, 1)
        variance = square - self.mean**2
        return np.sqrt(np.where(variance > 1e-12 * square, variance, 0))


@np.errstate(all="ignore")
def _chances(claimed: Floats, rows: _Sums, ordinary: _Sums) -> tuple[Floats, Floats]:
    """For each cell, roughly how likely an ordinary one is to come as near to the rows' sum, and
    to their mean. It is 1 for a cell that is neither, even allowing for its last digit."""
    is_round = np.isclose(claimed, [claimed.round(digits) for digits in range(7)], 1e-12, 0)
    unit = 10.0 ** -is_round.argmax(axis=0) * is_round.any(axis=0)
    slack = np.maximum(unit / 2, _TOLERANCE * np.abs(claimed))
    distance = (claimed - ordinary.mean) / ordinary.spread
    chance = np.fmin(2 * slack / ordinary.spread / (1 + distance**2), 1)
    # Sparse columns repeat their one value, and the mean of a constant is that constant.
    is_repeat = np.isclose(rows.squares, rows.total**2, 1e-9, 0)
    is_sum = (np.abs(claimed - rows.total) <= slack) & ~is_repeat
    is_mean = (np.abs(claimed - rows.mean) <= slack) & (rows.spread > 0)
    return np.where(is_sum & (claimed != 0), chance, 1), np.where(is_mean, chance, 1)


def _summed(rows: Rows, schema: Schema) -> list[Floats]:
    """A few columns of numbers, the target first."""
    columns = [column for column in schema.columns if column.kind == "number"]
    if schema.columns[0].kind != "number":  # zeros are never taken for a total
        return [np.zeros(len(rows))]
    return [rows.numbers[column.name] for column in columns[:_SUMMED_COLUMNS]]


def labelled_totals(parsed: Parsed, schema: Schema) -> Mask:
    """Rows with such a word where a number belongs, or whose numbers bear the word out."""
    totals = np.zeros(len(parsed.rows), bool)
    for fault in parsed.faults:
        words = fault.cells.gather(fault.positions).cast(pl.String)
        totals[fault.positions] |= may_label_totals(words)
    for cells in _label_columns(parsed):
        has_few_values = cells.name in parsed.rows.labels
        if not may_label_totals(cells.unique() if has_few_values else cells).any():
            continue
        named = may_label_totals(cells)
        totals |= cells_matching(cells, GRAND_TOTAL)
        found = (
            cells.filter(named)
            .str.to_lowercase()
            .str.extract_groups(TOTAL_IN_PHRASE)
            .struct.unnest()
        )
        words = found.select(pl.coalesce(pl.all())).to_series()
        values = np.array(_summed(parsed.rows, schema))
        for word in words.unique(maintain_order=True):
            positions = np.flatnonzero(named)[(words == word).to_numpy()]
            # Other words may be totals too, or levels whose rows are part of the sum.
            own = totals.copy()
            own[positions] = True
            if _add_up(values, own | named, positions) or _add_up(values, own, positions):
                totals = own
    return totals


def _add_up(values: Floats, is_label: Mask, positions: Indices) -> bool:
    """Whether most of these rows are the sum or mean of the run above, the run below, or all."""
    claimed, others = values[:, positions].T, np.where(is_label, np.nan, values)
    run, filled, everything = np.cumsum(is_label), np.nan_to_num(others), _Sums.of(others)
    count, total, squares = (
        np.array([np.bincount(run, column) for column in part], float).T
        for part in (~np.isnan(others), filled, filled**2)
    )
    sides = (run[positions] - 1, run[positions])
    runs = [_Sums(count[side], total[side], squares[side]) for side in sides]
    # A total that is in a batch without its rows shows only by its size.
    telling = np.abs(claimed[:, 0]) > _OUTSIZED * np.abs(filled[0]).max()
    telling &= everything.count[0] >= _FOOT_ROWS and everything.spread[0] > 0
    for rows in (*runs, everything):
        as_sum, as_mean = _chances(claimed, rows, everything)
        telling |= np.minimum(as_sum, as_mean).prod(axis=1) < _BY_ACCIDENT
        if len(positions) >= 3 and (as_sum < 1).any(axis=1).mean() > 0.7:
            return True  # small counts, each of which could be an accident
    return bool(telling.mean() > 0.5)


def _label_columns(parsed: Parsed) -> list[pl.Series]:
    quantities = set(map(name_key, parsed.rows.numbers))
    text = [
        c for c in parsed.batch.cells if c.dtype == pl.String and name_key(c.name) not in quantities
    ]
    return text[:_LABEL_COLUMNS]


class RunningTotals:
    """Adds up a file's rows, to find the totals at its head and foot, whatever they are called."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._sums = _Sums(np.zeros(1), np.zeros(1), np.zeros(1))
        self._head, self._first_line = np.zeros((1, 0)), 0

    def add(self, rows: Rows) -> None:
        """Take in the next rows."""
        columns = _summed(rows, self._schema)
        if not self._head.size:
            self._head = np.array([column[:_HEAD_ROWS] for column in columns])
            self._first_line = int(rows.lines[0])
        each = [(sums.count, sums.total, sums.squares) for sums in map(_Sums.of, columns)]
        self._sums = self._sums.plus(_Sums(*np.transpose(each)))

    def at_the_foot(self, parsed: Parsed, rows: Rows) -> Mask:
        """Which of the last rows added, which came from ``parsed``, are totals. They are then
        taken out of the sums."""
        totals = np.zeros(len(rows), bool)
        last = rows[-_FOOT_ROWS:]
        values = np.array(_summed(last, self._schema))
        at = np.searchsorted(parsed.batch.lines, last.lines)
        is_total = _called_totals(parsed, at, np.isnan(values[0]))
        from_each = np.where(np.tri(len(last), dtype=bool).T[:, None], values, np.nan)
        above = self._sums.plus(_Sums.of(from_each), -1)
        adds_up = np.minimum(*_chances(values.T, above, above))[:, 0] < 1
        for start in np.flatnonzero(adds_up).tolist():
            body = self._sums.plus(_Sums.of(values[:, start:]), -1)
            matches = np.minimum(*_chances(values.T[start:], body, body))[:, 0] < 1
            chance = min(_chance_of_sum(row, body, self._head) for row in values.T[start:])
            closes = (matches | is_total[start:] | np.isnan(values[0, start:])).all()
            limit = 1 if _has_hint(parsed, int(at[start])) else _UNLABELLED
            if chance < (limit if closes else _UNLABELLED * _FURTHER_SIGN):
                is_total[start:] |= matches
                break
        if self._sums.count[0] - is_total.sum() >= 3:
            totals[-len(last) :] = is_total
            self._sums = self._sums.plus(_Sums.of(values[:, is_total]), -1)
        return totals

    def at_the_head(self) -> int | None:
        """The line of the first row, if it is the total of all the others."""
        first, others = self._head[:, :1], self._head[:, 1:]
        chance = _chance_of_sum(first[:, 0], self._sums.plus(_Sums.of(first), -1), others)
        return self._first_line if chance < _UNLABELLED else None


@np.errstate(all="ignore")
def _chance_of_sum(row: Floats, body: _Sums, first_rows: Floats) -> float:
    """Roughly how likely an ordinary row is to look as much like the sum of the `body`."""
    chances = _chances(row, body, body)[0]
    if chances[0] == 1 or body.count[0] < 3:
        return 1
    sample = np.nan_to_num(first_rows[chances < 1, : int(body.count[0])])
    # Round numbers meet more often, and columns that move together match together.
    steps = np.gcd.reduce(np.fmod(sample, 1e15).astype(np.int64), axis=1).clip(1)
    together = np.nan_to_num(np.atleast_2d(np.corrcoef(sample))) if sample.shape[1] > 2 else [[1]]
    signs = np.linalg.matrix_rank(together, _INDEPENDENT)
    signs += (np.isnan(row) & (body.count >= max(body.count[0], _FOOT_ROWS))).any()
    signs += row[0] ** 2 > _OUTSIZED * body.squares[0] and body.count[0] >= _FOOT_ROWS
    if signs == len(sample) == 1:  # one match alone is not enough
        return _BY_ACCIDENT
    return float((chances[chances < 1] * steps).min() * _FURTHER_SIGN ** (signs - 1))


def _has_hint(parsed: Parsed, row: int) -> bool:
    """Whether it is the first row to have a label such as 'All', or to lack one."""
    hints = (cells_matching(cells.fill_null(""), ALL_OR_BLANK) for cells in _label_columns(parsed))
    return any(hinted[row] and not hinted[:row].any() for hinted in hints)


def _called_totals(parsed: Parsed, at: Indices, lacks_target: Mask) -> Mask:
    """Which of the file's last rows belong to a closing block of labels that no other row has."""
    called = np.zeros(len(at), bool)
    for cells in _label_columns(parsed):
        tail = cells[int(at[0]) :]
        bare, statistic = cells_matching(tail, TOTAL_ALONE), cells_matching(tail, STATISTIC)
        # Alone, 'Max' is a name and 'SD' a state.
        in_company = statistic & ((statistic.sum() > 1) | (bare.cumsum() > 0))
        for row in np.flatnonzero((bare | in_company)[at - at[0]]):
            called[row] |= (cells == cells[int(at[row])]).sum() == 1
    return called & np.logical_and.accumulate((called | lacks_target)[::-1])[::-1]
