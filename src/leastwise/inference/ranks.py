"""Ranks, for correlations that no outlier or bend can sway."""

import numpy as np

from leastwise.kernels.arrays import Floats


def ranks_of(values: Floats) -> Floats:
    """Centred, with ties sharing their mean."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    centred: Floats = (counts.cumsum() - counts / 2)[codes] - len(values) / 2
    return centred


def correlation(first: Floats, second: Floats) -> float:
    """Spearman's, of two sets of ranks. It is 0 if either is constant."""
    return float(first @ second / (((first @ first) * (second @ second)) ** 0.5 or 1))
