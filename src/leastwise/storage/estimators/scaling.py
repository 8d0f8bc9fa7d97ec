"""A scaler in a model file."""

from typing import Any

import numpy as np

from leastwise.kernels.double_double import DoubleDouble
from leastwise.moments.column_statistics import ColumnStatistics
from leastwise.storage.arrays import packed, unpacked
from leastwise.storage.estimators import version_3 as stored
from leastwise.storage.estimators.fits import live_header
from leastwise.storage.estimators.values import live_array, required, stored_array


def stored_scaling(seen: ColumnStatistics, mean: Any, variance: Any, scale: Any) -> stored.Scaling:
    """The last three are kept as they are, since they may have been assigned to."""
    mean, variance, scale = (v if v is None else stored_array(v) for v in (mean, variance, scale))
    arrays = seen.weight, seen.exact_mean.parts, seen.scatter, seen.resolution, seen.peak
    return stored.Scaling(mean, variance, scale, stored.ColumnStatistics(*map(packed, arrays)))


def live_scaling(contents: stored.Contents) -> tuple[ColumnStatistics, list[Any]]:
    """The statistics; and the mean, the variance and the scale, each of which may be None."""
    scaling, p = required(contents.scaling, "scaling"), live_header(contents).n_features
    seen = scaling.statistics
    weight, scatter, resolution, peak = (
        unpacked(values, p) for values in (seen.weight, seen.scatter, seen.resolution, seen.peak)
    )
    kept = scaling.mean, scaling.variance, scaling.scale
    used: list[Any] = [values and live_array(values) for values in kept]
    if weight.min() < 0 or any(np.shape(values) not in ((), (1,), (p,)) for values in used):
        raise ValueError("its scaling does not go with its features")
    mean = DoubleDouble(unpacked(seen.mean, 2, p))
    return ColumnStatistics(weight, mean, scatter, resolution, peak), used
