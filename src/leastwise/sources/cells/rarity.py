"""Whether a category with many levels is worth using: firms recur, and products' names do not."""

from dataclasses import replace

import numpy as np
import polars as pl

from leastwise.design.labels import family_of
from leastwise.design.pooling import FEW_ROWS, RARE_ROWS, are_mostly_rare
from leastwise.sources.cells.kinds import (
    FEW_CODES,
    MANY_LEVELS,
    MOST_LEVELS_UNASKED,
    NEAR_UNIQUE,
    Verdict,
)

RARE_LEVELS = "mostly rare levels"
_MOST_CELLS = 50_000
_UNIQUE = 0.99  # of the cells, which leaves too few repeats to count the levels by


def with_rarity(verdict: Verdict, cells: pl.Series, share: float) -> Verdict:
    """From more `cells` than the verdict had. They are this `share` of the column; 0 is unknown."""
    # With twice the rows that make a level common, most rows are in such levels.
    if verdict.levels <= FEW_CODES or verdict.rows > 2 * FEW_ROWS * verdict.levels:
        return verdict
    share *= min(_MOST_CELLS / len(cells), 1)
    counts = cells.head(_MOST_CELLS).cast(pl.String).rename("cell").value_counts()
    gaps = [c for c in counts.filter(pl.col("count") >= FEW_ROWS)["cell"] if not family_of(c)]
    rows = counts.filter(~pl.col("cell").is_in(gaps))["count"].to_numpy().astype(np.intp)
    if 0 < share < 0.999:
        # Chao's (1987) estimate of the number of levels, with its correction for bias.
        once, twice = np.count_nonzero(rows == 1), np.count_nonzero(rows == 2)
        levels = len(rows) + once * (once - 1) / (2 * twice + 2)
        is_worthless = once > _UNIQUE * rows.sum() or rows.sum() / share < RARE_ROWS * levels
    else:
        is_worthless = are_mostly_rare(rows) and 2 * rows[rows >= FEW_ROWS].sum() < rows.sum()
    if is_worthless:
        is_explained = verdict.unusable not in (None, MANY_LEVELS)
        return verdict if is_explained else replace(verdict, unusable=RARE_LEVELS)
    if verdict.unusable in (NEAR_UNIQUE, MANY_LEVELS):
        return replace(verdict, unusable=MANY_LEVELS if len(rows) > MOST_LEVELS_UNASKED else None)
    return verdict
