"""Terms with a mean of 0 and a standard deviation of 1, and the way back."""

from dataclasses import dataclass

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.moments.moments import Moments


@dataclass(frozen=True)
class Standard:
    """``(term - mean) * scale``. The scale of a constant is 0."""

    means: Floats
    scales: Floats

    @classmethod
    def of(cls, moments: Moments) -> "Standard":
        """From the rows of a summary."""
        variances = moments.scatter.diagonal()[:-1] / moments.weight
        return cls.from_variances(moments.mean[:-1], variances)

    @classmethod
    def from_variances(cls, means: Floats, variances: Floats) -> "Standard":
        """A spread that is only rounding counts as none."""
        deviations = np.sqrt(np.maximum(variances, 0))
        varies = deviations > 1e-15 * np.abs(means)
        return cls(means, np.divide(1, deviations, out=np.zeros(len(means)), where=varies))

    def apply(self, moments: Moments) -> Moments:
        """The summary of the standardised terms."""
        return moments.transform(np.diag(self.scales), -self.means * self.scales)

    def undo(self, coef: Floats, intercept: float) -> tuple[Floats, float]:
        """The same line, in the user's units."""
        coef = coef * self.scales
        return coef, float(intercept - coef @ self.means)
