"""The weighted median, and the deviation that it implies."""

import numpy as np

from leastwise.kernels.arrays import Floats

NORMAL_MEDIAN = 0.6745  # of the size of a standard normal value


def median_of(values: Floats, weights: Floats | None = None) -> float:
    if weights is None:
        return float(np.median(values))
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def typical_size(errors: Floats, weights: Floats | None = None) -> float:
    """The deviation of normal errors that have the same median size."""
    return median_of(np.abs(errors), weights) / NORMAL_MEDIAN
