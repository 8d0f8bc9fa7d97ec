"""Arrays side by side, seen as one table of numbers without copying them."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from leastwise.kernels.arrays import FLOAT32, FLOAT64, INT64, Array, Floats, Indices, is_sparse

_KINDS = {np.dtype(np.float64): FLOAT64, np.dtype(np.float32): FLOAT32, np.dtype(np.int64): INT64}
_BLOCK_VALUES = 1 << 16
# Computed float64 values, such as 0.1 + 0.2 beside 0.3, are often a few roundings apart.
FLOAT64_RESOLUTION = 2 * 2.0**-52
EXACT = 2.0**-52
"""The resolution of exact values, such as dates, that were rounded only to store them as floats."""
WHOLE = 0.0
"""The resolution of whole numbers that their dtype holds with no rounding at all."""
LARGEST_WHOLE = 2.0**52  # past this, every float64 is whole
FLOAT32_RESOLUTION = 2.0**-24
_COARSE_RESOLUTIONS = {"f": FLOAT32_RESOLUTION, "e": 2.0**-11}


def resolution_of(dtype: np.dtype[Any]) -> float:
    """The relative rounding error that a value of this type may carry."""
    return _COARSE_RESOLUTIONS.get(dtype.char, FLOAT64_RESOLUTION)


@functools.lru_cache(maxsize=16)
def _resolutions(parts: tuple[tuple[np.dtype[Any], int], ...]) -> Floats:
    resolutions = np.repeat([resolution_of(d) for d, _ in parts], [width for _, width in parts])
    resolutions.flags.writeable = False
    return resolutions


def row_blocks(n: int, p: int, rows: slice = slice(None)) -> Iterator[slice]:
    """Cut these rows of an n × p table into runs small enough to copy."""
    start, stop, _ = rows.indices(n)
    step = max(256, _BLOCK_VALUES // max(1, p) // 256 * 256)
    return (slice(i, min(i + step, stop)) for i in range(start, stop, step))


def canonical(X: Any) -> Any:
    """A float64 CSR matrix with sorted, distinct entries. The caller's is not changed."""
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.astype(np.float64)
        X.sum_duplicates()
    return X if X.dtype == np.float64 else X.astype(np.float64)


class Columns:
    """One- and two-dimensional arrays of equal length, of any real dtype and layout."""

    __slots__ = ("names", "parts", "shape")

    def __init__(self, parts: Sequence[Array], names: Sequence[str] | None = None) -> None:
        self.parts = [part[:, None] if part.ndim == 1 else part for part in parts]
        self.names = names
        rows, width = len(self.parts[0]), 0
        for part in self.parts:
            if len(part) != rows:
                lengths = sorted({len(part) for part in self.parts})
                raise ValueError(f"The columns have different numbers of rows: {lengths}.")
            width += part.shape[1]
        self.shape = (rows, width)

    @classmethod
    def of(cls, X: Array | Columns) -> Columns:
        return X if isinstance(X, Columns) else cls([X])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Indices) -> Columns:
        return Columns([part[rows] for part in self.parts], self.names)

    def beside(self, other: Array) -> Columns:
        return Columns([*self.parts, other], self.names)

    def to_array(self) -> Floats:
        """The values as float64. It may be the caller's own array: do not write to it."""
        if len(self.parts) == 1:
            return np.asarray(self.parts[0], dtype=np.float64)
        return np.concatenate(self.parts, axis=1, dtype=np.float64)

    def resolution(self) -> Floats:
        """The relative rounding error of each column."""
        return _resolutions(tuple([(part.dtype, part.shape[1]) for part in self.parts]))

    def blocks(self, rows: slice = slice(None)) -> Iterator[slice]:
        return row_blocks(*self.shape, rows)

    def layouts(self, rows: slice) -> Iterator[tuple[slice, Indices]]:
        """Describe these rows to a kernel, converting by blocks any dtype that it cannot read.

        A layout has a row for each part: address, bytes between rows, bytes between columns,
        number of columns, kind. It is valid until the next one is asked for.
        """
        readable = all(part.dtype in _KINDS for part in self.parts)
        for run in [rows] if readable else self.blocks(rows):
            parts: list[Array] = []  # frees the last block before the next is made
            parts += [
                part[run] if part.dtype in _KINDS else part[run].astype(np.float64)
                for part in self.parts
            ]
            layout = [(p.ctypes.data, *p.strides, p.shape[1], _KINDS[p.dtype]) for p in parts]
            yield run, np.array(layout, dtype=np.int64)


def dense_rows(X: Any, rows: slice | Indices) -> Floats:
    """Some rows of an array, `Columns` or a sparse matrix. Do not write to the result."""
    return Columns.of(X.tocsr()[rows].toarray() if is_sparse(X) else X[rows]).to_array()
