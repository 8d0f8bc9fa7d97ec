"""Many small summaries side by side, so that arithmetic runs across them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.jit import inlined
from leastwise.moments.moments import Moments


@inlined
def entry(i: Any, j: Any) -> Any:
    """The place of (i, j), where j ≤ i, in a lower triangle that is stored row by row."""
    return i * (i + 1) // 2 + j


def entries(size: int) -> Indices:
    """The place of every (i, j) of a symmetric matrix."""
    i, j = np.indices((size, size))
    return np.asarray(entry(np.maximum(i, j), np.minimum(i, j)))


@dataclass(frozen=True, eq=False)
class MomentStack:
    """The `Moments` of one target and the same features, for each of n sets of rows.

    Each is a triangle over the columns `[1, X, y]`, numbered from 0. Its `entry` (0, 0) is the
    weight, (i, 0) the mean of column i, and (i, j) the scatter. An empty summary is all zeros.
    """

    triangles: DoubleDouble
    """(entries, n)"""
    count: Indices
    """(n,): rows with a weight above zero."""
    resolution: Floats
    """Of the columns `[X, y]`: (columns, n), or (columns, 1) if it is the same in all."""

    @classmethod
    def of(cls, summaries: Sequence[Moments]) -> MomentStack:
        size = summaries[0].n_features + 2
        square = np.empty((2, size, size, len(summaries)))
        for k, each in enumerate(summaries):
            square[:, 0, 0, k], square[:, 1:, 0, k] = each.exact_weight.parts, each.exact_mean.parts
            square[:, 1:, 1:, k] = each.exact_scatter.parts
        return cls(
            DoubleDouble(square)[np.tril_indices(size)],
            np.array([each.count for each in summaries]),
            np.column_stack([each.resolution for each in summaries]),
        )

    def __len__(self) -> int:
        return len(self.count)

    def __getitem__(self, which: slice | Indices) -> MomentStack:
        resolution = self.resolution[:, which] if self.resolution.shape[1] > 1 else self.resolution
        return MomentStack(self.triangles[:, which], self.count[which], resolution)

    def moments(self, k: int, log_weight: float = 0.0) -> Moments:
        square = self.triangles[entries(self.n_features + 2), k]
        mean, resolution = square[1:, 0], self[k : k + 1].resolution[:, 0].copy()
        return Moments(
            int(self.count[k]), 1, square[0, 0], mean, square[1:, 1:], resolution, np.abs(mean.hi),
            log_weight,
        )  # fmt: skip

    @property
    def n_features(self) -> int:
        return len(self.resolution) - 1

    @property
    def weight(self) -> Floats:
        return self.triangles.hi[0]  # type: ignore[no-any-return]

    @property
    def mean_entries(self) -> Indices:
        return entry(np.arange(1, self.n_features + 2), 0)  # type: ignore[no-any-return]

    @property
    def diagonal_entries(self) -> Indices:
        return self.mean_entries + np.arange(1, self.n_features + 2)

    @property
    def mean(self) -> Floats:
        """(columns, n)"""
        return self.triangles.hi[self.mean_entries]

    @property
    def spread(self) -> Floats:
        """(columns, n): each one's weighted sum of squares about its mean."""
        return self.triangles.hi[self.diagonal_entries]

    def squares(self) -> Floats:
        """(columns, n): each one's weighted sum of squares about zero."""
        squares: Floats = np.square(self.mean)
        squares *= self.weight
        squares += self.spread
        return squares

    def about_zero(self) -> MomentStack:
        """With means of zero, and the products about zero in place of the scatter."""
        mean, triangles = self.triangles[self.mean_entries], self.triangles.copy()
        sums, (i, j) = mean * self.triangles[0], np.tril_indices(self.n_features + 1)
        triangles[entry(i + 1, j + 1)] += sums[i] * mean[j]
        triangles.parts[:, self.mean_entries] = 0
        return replace(self, triangles=triangles)
