"""Tell a column's real spread from the rounding of its values."""

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.matrices.columns import FLOAT64_RESOLUTION

_RANK_TOLERANCE = 1e-13


def noise_level(squares: Floats, spread: Floats, resolution: Floats | float) -> Floats:
    """The sum of squares, for each column, that rounding its values could account for.

    It scales with the column, so rank does not depend on units. It covers the dtype's rounding,
    and that of values that were computed or printed. Each is held to a share of the column's
    deviation, because a small real spread on a vast mean is not noise.
    """
    stored = np.minimum(resolution**2 * squares, 1e-2 * spread)
    computed = np.minimum(_RANK_TOLERANCE**2 * squares, 1e-6 * spread)
    noise: Floats = np.maximum(np.maximum(stored, computed), FLOAT64_RESOLUTION**2 * squares)
    return noise


def standard_deviations(
    mean: Floats, variance: Floats, resolution: Floats | float = FLOAT64_RESOLUTION
) -> Floats:
    """Zero for a constant column: one whose variance rounding could account for."""
    varies = variance > noise_level(variance + mean * mean, variance, resolution)
    return np.sqrt(np.where(varies, variance, 0.0))
