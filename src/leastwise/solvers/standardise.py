"""Columns with a mean of 0 and a standard deviation of 1, and the way back."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.moments.column_statistics import ColumnStatistics
from leastwise.moments.moments import Moments


@dataclass(frozen=True)
class Standard:
    """`(column - mean) * scale`. The scale of a constant is 0."""

    means: Floats
    scales: Floats

    @classmethod
    def of(cls, moments: Moments, centred: bool = True) -> Self:
        """From a summary. A model with no intercept is not `centred`: it measures from zero."""
        deviations = moments.deviations if centred else np.sqrt(moments.squares() / moments.weight)
        p = moments.n_features
        scales = np.divide(1, deviations[:p], out=np.zeros(p), where=deviations[:p] > 0)
        return cls(moments.mean[:p] * centred, scales)

    @classmethod
    def of_columns(cls, statistics: ColumnStatistics, centred: bool = True) -> Self:
        """For columns that are too many for a summary. A constant keeps a scale of 1."""
        means, variances, deviations = statistics.describe()
        if centred:
            return cls(means, 1 / deviations)
        squares = variances + means**2
        return cls(np.zeros(len(means)), np.where(squares > 0, squares, 1.0) ** -0.5)

    def floored(self, indicators: Mapping[int, int], least_deviation: float) -> Self:
        """Scale no indicator up by more than one of this deviation, nor any product with it.

        `indicators` leads from a column to the 0/1 column that is a factor of it, or is itself.
        Standardised, a level of one row would be penalised as little as if it were well known.
        """
        scales, excess = self.scales.copy(), self.scales[[*indicators.values()]] * least_deviation
        scales[[*indicators]] /= np.maximum(excess, 1.0)
        return replace(self, scales=scales)

    def apply(self, moments: Moments) -> Moments:
        """The summary of the standardised columns."""
        return moments.transform(np.diag(self.scales), -self.means * self.scales)

    def undo(self, coef: Floats, intercept: Any) -> tuple[Floats, Any]:
        """The same line, or one for each target, in the columns' own units."""
        coef = coef * self.scales
        return coef, intercept - coef @ self.means
