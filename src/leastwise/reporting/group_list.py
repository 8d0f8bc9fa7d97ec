"""The groups that a page lists by name. Of a million, it can hold only some."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise.design.keys import KeyIndex, as_text
from leastwise.diagnostics.extremes import largest
from leastwise.fitting.by_column.axes import MISSING
from leastwise.fitting.groups.keys import sorted_codes
from leastwise.kernels.arrays import Array, Indices
from leastwise.reporting.figures.style import short_names

_MOST_CELLS = 8_000
_MOST_GROUPS = 1_000
_EXTREMES = 5  # at each end of a column


class GroupNames:
    """The keys as text."""

    def __init__(self, index: KeyIndex) -> None:
        self.title, self._keys = ", ".join(index.names), [*index.keys().values()]

    def of(self, codes: Array) -> list[str]:
        texts = (as_text(ids.gather(codes)).fill_null(MISSING) for ids in self._keys)
        return short_names([", ".join(parts) for parts in zip(*texts, strict=True)])

    def in_order(self, codes: Indices) -> Indices:
        return codes.take(sorted_codes([ids.gather(codes) for ids in self._keys]).to_numpy())


class GroupList(NamedTuple):
    titles: list[str]
    codes: list[int]
    names: list[str]
    numbers: list[list[float]]  # a row for each group
    among: int


def group_list(names: GroupNames, columns: Sequence[tuple[str, Array]]) -> GroupList:
    """Each column's extremes, and then the groups that are largest in the first column."""
    numbers = [values.astype(float, copy=False) for _, values in columns]
    room = min(_MOST_GROUPS, _MOST_CELLS // len(columns))
    extremes = (largest(sign * values, _EXTREMES) for values in numbers for sign in (1, -1))
    wanted = pl.Series(np.concatenate([*extremes, largest(numbers[0], room)]))
    codes = names.in_order(wanted.unique(maintain_order=True).head(room).to_numpy())
    return GroupList(
        [names.title, *(title for title, _ in columns)],
        codes.tolist(),
        names.of(codes),
        np.column_stack([values[codes] for values in numbers]).tolist(),
        len(numbers[0]),
    )
