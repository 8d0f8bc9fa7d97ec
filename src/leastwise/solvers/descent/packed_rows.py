"""Rows laid out for kernels that visit them one at a time, in any order."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.caching import cached_property
from leastwise.kernels.hashing import unit_interval
from leastwise.kernels.jit import across, optional_kernel
from leastwise.kernels.threads import split_rows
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
        self.entries = len(self.arrays[0])
        self.rows = np.arange(n)
        """The rows in use."""

    def only(self, rows: Indices) -> PackedRows:
        """These rows alone, with no copy of the values."""
        part = copy.copy(self)
        part.rows = rows
        vars(part).pop("shares", None)
        return part

    @cached_property
    def shares(self) -> list[Indices]:
        """The rows, for each thread that a sum over them is worth waking."""
        seconds = (self.entries + 10 * len(self.rows) - 8 * self.n_features) * 2e-10
        return [self.rows[run] for run in split_rows(len(self.rows), seconds)]

    def runs(self, seed: int | None = None) -> Iterable[Indices]:
        """The rows, shuffled if there is a seed, in runs that take a fraction of a second."""
        order = self.rows
        if seed is not None and len(order) > 1:
            order = np.arange(len(order))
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
    if not isinstance(X, (Columns, np.ndarray)):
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


def step_seconds(each_row: float) -> Callable[..., float]:
    """The time that NumPy takes over a kernel whose first arguments are arrays and their rows."""
    return lambda arrays, rows, *_: each_row * len(rows) * (
        (1 if arrays[1] is None else 1.7) + 1e-3 * len(arrays[0]) / (len(arrays[3]) or 1)
    )  # fmt: skip


@optional_kernel(lambda rows, *_: 2e-7 * len(rows))
def _shuffle(rows: Indices, seed: int, out: Indices) -> None:
    """Fisher-Yates, inside out, on SplitMix64: several times as quick as NumPy's. `out` starts as
    0, 1, 2, ..."""
    counters = out.view(np.uint64)
    for i in across(0, len(rows)):
        state = np.uint64(seed) + counters[i] * np.uint64(0x9E3779B97F4A7C15)
        out[i] = unit_interval(state, np.uint64(0)) * (out[i] + 1)
    for i in range(len(rows)):
        j = counters[i]
        out[i] = out[j]
        out[j] = rows[i]
