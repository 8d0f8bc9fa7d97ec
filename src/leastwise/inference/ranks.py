"""Ranks, for correlations that no outlier or bend can sway."""

import numpy as np

from leastwise.kernels.arrays import Floats


def ranks_of(values: Floats) -> Floats:
    """Centred, with ties sharing their mean."""
    order, count = values.argsort(), len(values)
    ordered, centred = values[order], np.empty(count)
    is_new = np.ones(count + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:-1])
    edges = is_new.nonzero()[0]
    starts, stops = edges[:-1], edges[1:]
    centred[order] = ((starts + stops - count) / 2).repeat(stops - starts)
    return centred


def correlation(first: Floats, second: Floats) -> float:
    """Spearman's, of two sets of ranks. It is 0 if either is constant."""
    return float(first @ second / (((first @ first) * (second @ second)) ** 0.5 or 1))
