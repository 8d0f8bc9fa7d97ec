"""What a kernel finds out about columns while their rows are in the cache, besides products."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leastwise.kernels.arrays import Array, Floats, Indices

Groups = NDArray[np.uint8]
SKIPPED = 255
GAP = -math.e  # stands for NaN in a row's hash
BUCKETS = 8192
LOW, HIGH, TOTAL, WEIGHT, PRESENT = range(5)


class Grouping(NamedTuple):
    """Each row's group, which is below `size` or else `SKIPPED`, and its weight."""

    groups: Groups | None = None
    size: int = 1
    weights: Floats | None = None  # contiguous

    def weights_in(self, group: int) -> Floats | None:
        """Zero for the rows of other groups."""
        if self.groups is None:
            return self.weights
        return np.where(self.groups == group, 1.0 if self.weights is None else self.weights, 0.0)


class Scanned(NamedTuple):
    """A column of float64 numbers, or of integer codes."""

    values: Array
    scale: float = 0.0  # of a number in the row's hash
    levels: Floats | None = None  # what each code adds to the row's hash


class Scan:
    """`scan_rows` fills in all but the columns. A row's hash mixes the bits of a sum over
    the first `hashed` of them."""

    rows: Indices
    """In each group."""
    numbers: Floats
    """(groups, columns, 5): `LOW`, `HIGH`, weighted `TOTAL`, `WEIGHT` and number `PRESENT`, of the
    values that are not NaN."""
    counts: Indices
    """(groups, codes): the rows with each code. A column's begin at its place in `starts`."""
    hash_total: int
    """Over all rows, modulo 2⁶⁴."""
    buckets: Indices
    """How many hashes leave each remainder, among the rows that are not skipped."""
    copies: Floats
    """(columns, wanted): the numbers in the `wanted` rows, which are in rising order."""

    def __init__(self, columns: Sequence[Scanned], hashed: int, wanted: Indices) -> None:
        self.columns, self.hashed, self.wanted, self.starts = columns, hashed, wanted, [0]
        for column in columns:
            self.starts.append(self.starts[-1] + (column.levels is not None and len(column.levels)))
