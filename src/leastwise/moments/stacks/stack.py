"""Many small summaries side by side, so that arithmetic runs across them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.double_double import DoubleDouble, Operand
from leastwise.matrices.columns import EXACT, WHOLE
from leastwise.moments.moments import Moments
from leastwise.moments.stacks.running import prepend
from leastwise.moments.stacks.triangles import entries, entry

Recipe = Mapping[int, Operand]
"""A new column as a sum over the columns `[1, X]`: a factor for each, or one for each summary.
The integer 1 stands for a column as it is."""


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
        mean = self.mean
        squares: Floats = mean * self.weight
        squares *= mean
        squares += self.spread
        return squares

    def __add__(self, other: MomentStack) -> MomentStack:
        """The summaries of both sets of rows, place by place. The coarser resolution holds."""
        merged = DoubleDouble(other.triangles.parts.copy())
        own = np.ascontiguousarray(self.triangles.parts)
        prepend(own, np.arange(len(self)), np.ones(len(self)), merged.parts)
        resolution = np.maximum(self.resolution, other.resolution)
        return MomentStack(merged, self.count + other.count, resolution)

    def total(self) -> MomentStack:
        """The one summary of all the rows."""
        stack = self
        while (n := len(stack)) > 1:
            odd = stack[np.arange(1, n + 1, 2) % n]
            odd.triangles.parts[:, :, n // 2 :], odd.count[n // 2 :] = 0, 0
            stack = stack[::2] + odd
        return stack

    def select(self, features: Sequence[int]) -> MomentStack:
        """Of these features, in this order, and the target. -1 is all zeros."""
        if [*features] == [*range(self.n_features)]:
            return self
        columns = np.array([-1, *features, self.n_features]) + 1
        is_absent, (i, j) = np.append(False, columns[1:] == 0), np.tril_indices(len(columns))
        triangles = self.triangles[entries(self.n_features + 2)[columns[i], columns[j]]]
        triangles.parts[:, is_absent[i] | is_absent[j]] = 0
        resolution = np.where(is_absent[1:, None], WHOLE, self.resolution[columns[1:] - 1])
        return MomentStack(triangles, self.count, resolution)

    def transform(self, recipes: Sequence[Recipe]) -> MomentStack:
        """The summaries that these new features would have had. The target stays as it is."""
        if all([*map(type, r.values())] == [int] and 0 not in r for r in recipes):
            return self.select([next(iter(recipe)) - 1 for recipe in recipes])
        size, n = self.n_features + 2, len(self)
        recipes = [*recipes, {size - 1: 1}]

        def mixed(rows: DoubleDouble) -> DoubleDouble:
            out = DoubleDouble(np.zeros((2, len(recipes), *rows.shape[1:])))
            for k, recipe in enumerate(recipes):
                for j in filter(None, recipe):
                    out[k] += rows[j] * recipe[j]
            return out

        halfway = mixed(self.triangles[entries(size)])
        square = DoubleDouble(np.zeros((2, len(recipes) + 1, len(recipes) + 1, n)))
        square[0, 0], square[1:, 0] = self.triangles[0], halfway[:, 0]
        square[1:, 1:] = mixed(halfway.T)
        for k, recipe in enumerate(recipes, 1):
            if 0 in recipe:
                square[k, 0] += recipe[0]
        resolution = np.full((len(recipes), self.resolution.shape[1]), EXACT)
        for own, recipe in zip(resolution, recipes, strict=True):
            for j in filter(None, recipe):
                np.maximum(own, self.resolution[j - 1], out=own)
        return MomentStack(square[np.tril_indices(len(recipes) + 1)], self.count, resolution)

    def about_zero(self) -> MomentStack:
        """With means of zero, and the products about zero in place of the scatter."""
        mean, triangles = self.triangles[self.mean_entries], self.triangles.copy()
        sums, (i, j) = mean * self.triangles[0], np.tril_indices(self.n_features + 1)
        triangles[entry(i + 1, j + 1)] += sums[i] * mean[j]
        triangles.parts[:, self.mean_entries] = 0
        return replace(self, triangles=triangles)
