"""Sizes of errors that a few vast ones do not change, for judging a model of Huber's loss."""

from dataclasses import dataclass

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.moments.medians import NORMAL_MEDIAN, median_of

_SWAMPED = 2.0  # times the RMSE that normal errors with their median would have


@dataclass(frozen=True)
class MedianErrors:
    """The weighted median size of a model's errors, and of those of always guessing the median."""

    error: float
    baseline: float

    def is_swamped(self, rmse: float | None) -> bool:
        """Whether a few far rows make up most of this RMSE."""
        return rmse is None or rmse > _SWAMPED * self.error / NORMAL_MEDIAN + 1e-9 * self.baseline


def median_errors(
    actual: Floats, predicted: Floats, weights: Floats | None, guess: float
) -> MedianErrors | None:
    """Over the rows that have a prediction, if any has."""
    if not (answered := np.isfinite(predicted)).any():
        return None
    weights = None if weights is None else weights[answered]
    misses = (np.abs(actual[answered] - each) for each in (predicted[answered], guess))
    return MedianErrors(*(median_of(each, weights) for each in misses))
