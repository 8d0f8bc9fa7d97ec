"""What every kernel returns, and how that becomes a summary."""

from dataclasses import dataclass

import numpy as np

from leastwise.core.arrays import Floats
from leastwise.core.double_double import DoubleDouble
from leastwise.core.moments import Moments


@dataclass
class Sums:
    """Sums over the rows z of `[X, y] - shift`, with weights w."""

    shift: Floats
    products: DoubleDouble
    """Of w·z·zᵀ."""
    totals: DoubleDouble
    """Of w·z, followed by that of w."""
    peaks: Floats
    """Each column's largest |z| in the rows that have weight. Only precise kernels find it."""
    log_weight: float

    def __post_init__(self) -> None:
        self.squares = self.products.hi.diagonal().copy()

    def centre(self, count: int, n_targets: int, resolution: Floats) -> Moments:
        """Move the origin to the mean. This uses up `products`."""
        totals, weight = self.totals[:-1], self.totals[-1]
        offset = totals / weight
        self.products.add_product(-totals[:, None], offset[None, :])
        mean = offset + self.shift
        magnitude = np.maximum(np.abs(self.shift) + self.peaks, np.abs(mean.hi))
        return Moments(
            count, n_targets, weight, mean, self.products, resolution, magnitude, self.log_weight
        )


def exact_shift(low: Floats, high: Floats) -> Floats:
    """A value to subtract, without rounding, from columns whose values lie this close together.

    It is zero for the others, whose mean is too near their spread to cost many digits. Subtraction
    is exact for any value that lies within half of the shift from it (Sterbenz).
    """
    return np.where(high - low <= np.abs(low) / 16, low, 0.0)


def sum_of_logs(weights: Floats | None) -> float:
    if weights is None:
        return 0.0
    blocks = (weights[start : start + 32768] for start in range(0, len(weights), 32768))
    return sum(float(np.log(w if w.min() > 0 else w[w > 0]).sum()) for w in blocks)
