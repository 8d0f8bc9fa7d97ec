"""Telling a measurement that the table is sorted by from a rising id, by the target."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from leastwise.kernels.arrays import Floats
from leastwise.sources.cells.kinds import RESPONDENT_NAME, RISING_ID, Verdict
from leastwise.sources.cells.numbers import parse_formatted
from leastwise.sources.cells.quantities import parse_quantities
from leastwise.sources.table import Table

_ROWS, _MOST_COLUMNS = 5_000, 50
_PLAIN = 4  # standard errors


def sorted_measurements(
    table: Table, target: str, names: Sequence[str], verdicts: Mapping[str, Verdict | None]
) -> list[str]:
    """The rising ids that are not named as such, and plainly predict the target in the first rows
    beside the other numbers."""
    numbers = {n: v for n in (target, *names) if (v := verdicts[n]) and v.kind == "number"}
    rising = [n for n in names if n in numbers and numbers[n].unusable == RISING_ID]
    if not (rising := [name for name in rising if not RESPONDENT_NAME.search(name)]):
        return []
    others = [name for name in names if name in numbers and not numbers[name].unusable]
    used = [target, *rising, *others[:_MOST_COLUMNS]]
    if (batch := next(iter(table.batches(used)), None)) is None:
        return []
    rows = np.column_stack([_values(batch.cells[n].head(_ROWS), numbers.get(n)) for n in used])
    rows = rows[np.isfinite(rows[:, : len(rising) + 1]).all(axis=1)]
    steps = np.diff(rows, axis=0)
    if (steps[:, 0] >= 0).all() or (steps[:, 0] <= 0).all():
        rows = steps  # any id follows a sorted target, but only a measurement's steps do
    if len(rows) < 10:
        return []
    rows = np.ma.masked_invalid(rows)
    rows = (rows - rows.mean(axis=0)).filled(0)
    beside = rows[:, len(rising) + 1 :][:, : len(rows) // 4]
    return [n for j, n in enumerate(rising, 1) if _predicts(rows[:, j], rows[:, 0], beside)]


def _values(cells: pl.Series, verdict: Verdict | None) -> Floats:
    if cells.dtype != pl.String:
        return cells.to_physical().cast(pl.Float64).to_numpy()
    if verdict and verdict.measure:
        return parse_quantities(cells, verdict.measure, ".").to_numpy()
    return parse_formatted(cells, ".").fill_null(parse_formatted(cells, ",")).to_numpy()


def _predicts(x: Floats, y: Floats, beside: Floats) -> bool:
    """By the t statistic of their partial correlation. All are centred."""
    basis, pair = np.linalg.qr(beside)[0], np.column_stack([x, y])
    x, y = (pair - basis @ (basis.T @ pair)).T
    explained = (x @ y) ** 2
    left = (x @ x) * (y @ y) - explained
    return bool(explained * (len(x) - basis.shape[1] - 2) > _PLAIN**2 * left)
