"""Rows as terms of a piecewise linear loss."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices, is_sparse
from leastwise.kernels.hashing import Words, mix, unit_interval
from leastwise.matrices.columns import Columns, dense_rows
from leastwise.solvers.robust.problem import Chunk

_HASHED_ROWS = 16


@dataclass(frozen=True)
class Hinges:
    """A row with the residual r costs `above`·r if r > 0, and else −`below`·r."""

    X: Any
    """`Columns` or a CSR matrix."""
    y: Floats
    above: Floats
    below: Floats
    ids: Words
    """The same in every pass."""

    @classmethod
    def concatenate(cls, parts: Sequence[Hinges]) -> Hinges:
        if len(parts) == 1:
            return parts[0]
        if any(is_sparse(part.X) for part in parts):
            from scipy.sparse import csr_array, vstack

            blocks = [part.X if is_sparse(part.X) else part.X.to_array() for part in parts]
            X = vstack([*map(csr_array, blocks)], format="csr")
        else:
            X = Columns([np.concatenate([part.X.to_array() for part in parts])])
        names = "y", "above", "below", "ids"
        return cls(X, *(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | Indices) -> Hinges:
        arrays: list[Array] = [self.y, self.above, self.below, self.ids]
        return Hinges(self.X[rows], *(np.ascontiguousarray(each[rows]) for each in arrays))

    def without_repeats(self) -> Hinges:
        """With one row for those that identical chunks gave, which no jitter tells apart."""
        _, firsts, which = np.unique(self.ids, return_index=True, return_inverse=True)
        first, own = firsts[which], np.arange(len(self))
        repeats = np.flatnonzero(first != own)
        if not len(repeats):
            return self
        X = self.X if is_sparse(self.X) else self.X.to_array()
        differences = np.ravel((X[repeats] != X[first[repeats]]).sum(axis=1))
        others = repeats[(differences > 0) | (self.y[repeats] != self.y[first[repeats]])]
        first[others] = others
        above, below = np.zeros((2, len(self)))
        np.add.at(above, first, self.above)
        np.add.at(below, first, self.below)
        return replace(self, above=above, below=below)[np.flatnonzero(first == own)]


@dataclass(frozen=True)
class PinballRows:
    """A chunk's pinball loss. It makes hinges a slice at a time, of the rows that have weight."""

    chunk: Chunk
    quantile: float
    first_id: int = 0

    @classmethod
    def of_part(cls, chunk: Chunk, quantile: float) -> PinballRows:
        """A chunk does not know its place among the others, so its ids come from its values."""
        rows = dense_rows(chunk.X, slice(_HASHED_ROWS))
        digest = zlib.crc32(chunk.y.tobytes()) << 32 | zlib.crc32(rows.tobytes())
        return cls(chunk, quantile, int(mix(np.array([digest], np.uint64))[0]) >> 2)

    def __len__(self) -> int:
        return len(self.chunk.y)

    def __getitem__(self, rows: slice) -> Hinges:
        X, y, given = self.chunk
        ids = np.arange(*rows.indices(len(y)), dtype=np.uint64) + np.uint64(self.first_id)
        weights = np.ones(len(ids)) if given is None else given[rows]
        above, below = self.quantile * weights, (1 - self.quantile) * weights
        hinges = Hinges(X[rows], np.ascontiguousarray(y[rows]), above, below, ids)
        return hinges if given is None or weights.all() else hinges[np.flatnonzero(weights)]


def jitter_of(ids: Words) -> Floats:
    """A random target for each row, which settles the side of one that is on the line."""
    jitter: Floats = unit_interval(ids, np.uint64(0))
    return jitter


@dataclass(frozen=True)
class LinearLoss:
    """Rows that are taken to stay on their side of the line, so that their loss is linear."""

    gradient: Floats
    """The rate at which it falls with each coefficient."""
    total: float = 0.0
    """The sum of the sizes of their slopes, which bounds the gradient's rounding."""

    def __add__(self, other: LinearLoss) -> LinearLoss:
        return LinearLoss(self.gradient + other.gradient, self.total + other.total)
