"""Columns that are worked out a block of rows at a time, and so never held whole."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.matrices.columns import FLOAT64_RESOLUTION, Columns

_BLOCK_VALUES = 1 << 19


def computed_blocks(columns: int, rows: slice) -> Iterator[slice]:
    """Runs long enough to hide the cost of a NumPy call on each column."""
    step = max(_BLOCK_VALUES // max(columns, 8) // 128 * 128, 2048)
    return (slice(i, min(i + step, rows.stop)) for i in range(rows.start, rows.stop, step))


class Computed(Columns):
    """`compute` gives the float64 columns of any rows."""

    __slots__ = ("_compute",)

    def __init__(
        self, shape: tuple[int, int], compute: Callable[[slice | Indices], Sequence[Floats]]
    ) -> None:
        self.shape, self.names, self._compute = shape, None, compute

    def __getitem__(self, rows: slice | Indices) -> Columns:
        return Columns(self._compute(rows))

    def resolution(self) -> Floats:
        return np.full(self.shape[1], FLOAT64_RESOLUTION)

    def layouts(self, rows: slice) -> Iterator[tuple[slice, Indices]]:
        for run in computed_blocks(self.shape[1], rows):
            for _, layout in self[run].layouts(slice(None)):
                yield run, layout


class Coded(NamedTuple):
    """Columns of which at most one is non-zero in a row, such as the levels of a category."""

    codes: Array
    columns: Indices  # the one that each code stands for; -1 for none
    values: Floats | None  # None for ones


class Indicators(NamedTuple):
    """`size` columns, in families. The columns of each come after those of the one before."""

    size: int
    of: Callable[[slice], Sequence[Coded]]
