"""Rows laid out for kernels that visit them one at a time, in any order."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.jit import kernel
from leastwise.matrices.checks import out_of_range, require_finite
from leastwise.matrices.columns import Columns

_ENTRIES_AT_ONCE = 1 << 24  # between two looks for Ctrl-C
_DENSE_ENOUGH = 1 / 3

RowArrays = tuple[Array, Array | None, Array | None, Floats, Floats]
"""What a kernel takes: CSR's data, indices and row starts, then y and the weights or none."""


class PackedRows:
    """X (an array, `Columns` or a sparse matrix), one target, and checked weights or None.

    X is copied unless it is CSR, or a C-ordered array of floats.
    """

    def __init__(self, X: Any, y: Array, weights: Floats | None = None) -> None:
        self.X, self.y, self.weights = X, y, weights
        n, self.n_features = X.shape
        self.arrays: RowArrays = (
            *_entries(X),
            _frozen(np.ascontiguousarray(y, np.float64)),
            _NO_WEIGHTS if weights is None else _frozen(weights),
        )
        self.rows = np.arange(n)
        """The rows in use."""

    def only(self, rows: Indices) -> PackedRows:
        """These rows alone, with no copy of the values."""
        part = copy.copy(self)
        part.rows = rows
        return part

    @property
    def entries(self) -> int:
        return len(self.arrays[0])

    def runs(self, seed: int | None = None) -> Iterable[Indices]:
        """The rows, shuffled if there is a seed, in runs that take a fraction of a second."""
        order = self.rows
        if seed is not None and len(order) > 1:
            order = np.empty_like(order)
            _shuffle(self.rows, seed, order)
        if self.entries + 8 * len(order) <= _ENTRIES_AT_ONCE:
            return (order,)
        return np.array_split(order, 1 + (self.entries + 8 * len(order)) // _ENTRIES_AT_ONCE)

    def require_finite(self) -> None:
        require_finite(self.X, "X")
        require_finite(self.y, "y")

    def refuse(self) -> ValueError:
        """The error for rows whose squares did not add up to a finite number."""
        self.require_finite()
        return out_of_range("X or y", too_large=True)


PackedBatches = Callable[[], Iterator[PackedRows]]
"""Reads all the rows afresh, a batch at a time."""


def _entries(X: Any) -> tuple[Array, Array | None, Array | None]:
    if not isinstance(X, Columns | np.ndarray):
        X = X.tocsr()
        if X.nnz < _DENSE_ENOUGH * X.shape[0] * X.shape[1]:
            from leastwise.matrices.columns import canonical

            X = canonical(X)
            data = np.ascontiguousarray(X.data, np.float64)
            return _frozen(data), _frozen(X.indices), _frozen(X.indptr)
        X = X.toarray()
    table = Columns.of(X)
    values = table.parts[0]
    if len(table.parts) > 1 or not values.flags.c_contiguous or values.dtype not in _FLOATS:
        single = all(part.dtype == np.float32 for part in table.parts)
        values = np.empty(table.shape, np.float32 if single else np.float64)
        for run in table.blocks():
            np.concatenate([part[run] for part in table.parts], axis=1, out=values[run])
    return _frozen(values), None, None


def _frozen(array: Array) -> Array:
    """A flat, read-only view. Numba would compile again for an array that can be written to."""
    view = array.ravel()
    view.setflags(write=False)
    return view


_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_NO_WEIGHTS = _frozen(np.empty(0))


@kernel
def _shuffle(rows: Indices, seed: int, out: Indices) -> None:
    """Fisher-Yates, inside out, on SplitMix64: several times as quick as NumPy's."""
    state = np.uint64(seed)
    for i in range(len(rows)):
        state += np.uint64(0x9E3779B97F4A7C15)
        bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        j = np.uint64(np.int64(np.int64(bits >> np.uint64(12)) * 2.0**-52 * (i + 1)))
        out[i] = out[j]
        out[j] = rows[i]
