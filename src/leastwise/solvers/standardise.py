"""Columns with a mean of 0 and a standard deviation of 1, and the way back."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from leastwise.kernels.arrays import Floats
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

    def apply(self, moments: Moments) -> Moments:
        """The summary of the standardised columns."""
        return moments.transform(np.diag(self.scales), -self.means * self.scales)

    def undo(self, coef: Floats, intercept: Any) -> tuple[Floats, Any]:
        """The same line, or one for each target, in the columns' own units."""
        coef = coef * self.scales
        return coef, intercept - coef @ self.means
