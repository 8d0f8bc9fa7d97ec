"""Rows that are kept for later, although their owner may write to the arrays meanwhile."""

from copy import copy
from dataclasses import replace

import numpy as np

from leastwise.kernels.arrays import is_sparse
from leastwise.matrices.columns import Columns
from leastwise.sources.arrays.dataset import Dataset

_COPIED_VALUES = 1 << 18


class KeptRows:
    """A copy, except of a large dense X, which would double the memory and the time of a fit."""

    def __init__(self, rows: Dataset) -> None:
        X, self._stride = rows.X, 1
        if is_sparse(X):
            self._copied = X.copy()
        else:
            self._stride = -(-X.shape[0] * X.shape[1] // _COPIED_VALUES)
            self._copied = Columns([part[:: self._stride].copy("K") for part in X.parts], X.names)
        X = X if self._stride > 1 else self._copied
        self.rows = replace(rows, X=X, y=copy(rows.y), weights=copy(rows.weights))

    def looks_unchanged(self) -> bool:
        """In evenly spaced rows. A summary sees all rows, but one vast value can blind it."""
        if self._stride == 1:
            return True
        return all(map(np.array_equal, self.rows.X[:: self._stride].parts, self._copied.parts))
