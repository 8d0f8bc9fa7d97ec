"""What every kernel returns, and how that becomes a summary."""

from dataclasses import dataclass

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Floats
from leastwise.kernels.double_double import DoubleDouble, row_seconds
from leastwise.kernels.jit import across, optional_kernel
from leastwise.kernels.lanes import down
from leastwise.matrices.columns import FLOAT64_RESOLUTION, WHOLE
from leastwise.moments.moments import Moments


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
        mean = DoubleDouble(np.empty((2, len(self.shift))))
        _centre(self.products.parts, self.totals.parts, self.shift, mean.parts)
        weight = self.totals[-1]
        if np.count_nonzero(resolution) < len(resolution):
            # Far from its shift, even a whole column has the arithmetic's own rounding.
            far = (resolution == WHOLE) & (self.squares > 100 * self.products.hi.diagonal())
            resolution = np.where(far, FLOAT64_RESOLUTION, resolution)
        magnitude = np.maximum(np.abs(self.shift) + self.peaks, np.abs(mean.hi))
        return Moments(
            count, n_targets, weight, mean, self.products, resolution, magnitude, self.log_weight
        )


@optional_kernel(lambda products, *_: row_seconds(3, products[0].size / 3))
def _centre(products: Floats, totals: Floats, shift: Floats, mean: Floats) -> None:
    m = len(shift)
    offset = np.empty((2, 1, m))
    for j in across(0, m):
        hi, lo = rounding.divide(totals[0, j], totals[1, j], totals[0, m], totals[1, m])
        offset[0, 0, j], offset[1, 0, j] = hi, lo
        mean[0, j], mean[1, j] = rounding.add(hi, lo, shift[j], 0.0)
    for i in across(0, m):
        hi, lo = down(-totals[0, i]), down(-totals[1, i])
        rounding.add_scaled_row(products, i, hi, lo, offset, 0, 0, m)


def exact_shift(low: Floats, high: Floats) -> Floats:
    """A value to subtract, without rounding, from columns whose values lie this close together.

    It is zero for the others, whose mean is too near their spread to cost many digits. Subtraction
    is exact for any value that lies within half of the shift from it (Sterbenz).
    """
    return np.where(high - low < np.abs(low) / 16, low, 0.0)


def sum_of_logs(weights: Floats | None) -> float:
    if weights is None:
        return 0.0
    blocks = (weights[start : start + 32768] for start in range(0, len(weights), 32768))
    return sum(float(np.log(w if w.min() > 0 else w[w > 0]).sum()) for w in blocks)
