"""Scores for a model of a quantile, whose rival is the plain quantile of the target."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.kernels.arrays import Floats

_ROUNDING = 2.0**-46  # of the size of the targets and predictions


class PlainQuantile(NamedTuple):
    """The guess that takes no model."""

    quantile: float
    value: float


@dataclass(frozen=True)
class PinballScores:
    """Weighted means over some rows."""

    quantile: float
    loss: float
    baseline_loss: float  # of always guessing the plain quantile
    share_below: float
    share_on_line: float

    @property
    def rival(self) -> str:
        return "the median" if self.quantile == 0.5 else f"the plain {self.quantile:.12g} quantile"

    def percent(self, share: float) -> str:
        """With enough digits to compare it with the quantile."""
        return f"{share:.{-math.floor(math.log10(min(self.quantile, 1 - self.quantile)) + 0.1)}%}"


@dataclass(frozen=True)
class PinballSums:
    """They add up."""

    quantile: float
    weight: float
    sums: Floats
    """For each of the scores, in order."""

    @classmethod
    def of(
        cls, actual: Floats, predicted: Floats, weights: Floats | None, plain: PlainQuantile
    ) -> PinballSums:
        residuals, sizes = actual - predicted, np.abs(predicted)
        rounding = _ROUNDING * (np.abs(actual) + sizes.sum() / max(len(sizes), 1))
        each = (
            pinball_losses(residuals, plain.quantile),
            pinball_losses(actual - plain.value, plain.quantile),
            residuals < -rounding,
            np.abs(residuals) <= rounding,
        )
        weights = np.ones(len(actual)) if weights is None else weights
        sums = np.array([np.einsum("n,n", weights, values) for values in each])
        return cls(plain.quantile, float(weights.sum()), sums)

    def __add__(self, other: PinballSums) -> PinballSums:
        return PinballSums(self.quantile, self.weight + other.weight, self.sums + other.sums)

    def scores(self) -> PinballScores | None:
        """None if they overflow."""
        means = self.sums / self.weight
        return PinballScores(self.quantile, *means.tolist()) if np.isfinite(means).all() else None


def pinball_losses(residuals: Floats, quantile: float) -> Floats:
    return np.maximum(quantile * residuals, (quantile - 1) * residuals)
