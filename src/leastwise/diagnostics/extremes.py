"""Which rows a random sample must not lose: the farthest, by each measure that a report uses."""

from collections.abc import Iterable

import numpy as np

from leastwise.kernels.arrays import Floats, Indices

KEPT = 100  # by each measure
_CHECKED = 20


def largest(sizes: Floats, count: int) -> Indices:
    """The positions of at most `count` sizes, largest first. NaN is no size."""
    places = np.argpartition(-sizes, count)[:count] if count < len(sizes) else np.arange(len(sizes))
    places = np.sort(places[~np.isnan(sizes[places])])
    return places[np.argsort(-sizes[places], kind="stable")]


def farthest(measures: Iterable[Floats], count: int = KEPT) -> Indices:
    """The ascending positions of the rows that are among the largest by any measure."""
    return np.unique(np.concatenate([largest(sizes, count) for sizes in measures]))


def measures_of_misses(miss: Floats, residual: Floats, weights: Floats | None) -> list[Floats]:
    """Both tails of the residuals as the fit weighs them, and the misses as the reader sees them.
    A `miss` is in the target's units, and is the `residual` unless the target is logged."""
    weighed = residual if weights is None else residual * np.sqrt(weights)
    plain = [] if weights is None and miss is residual else [np.abs(miss), np.abs(residual)]
    return [weighed, -weighed, *plain]


def suspects(residual: Floats, weights: Floats | None, remoteness: Floats | None) -> Indices:
    """The rows that are most likely to steer a fit, by their targets or by their features."""
    size = np.abs(residual) if weights is None else np.abs(residual) * np.sqrt(weights)
    return farthest([size] if remoteness is None else [size, remoteness], _CHECKED)
