"""How far predictions are from the truth, from rows or from their summary."""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.moments.error_sums import Errors, sum_errors
from leastwise.moments.moments import Moments


@dataclass(frozen=True)
class Scores:
    """In the target's units. What is undefined or unknown is ``None``."""

    rows: int
    mae: float | None
    mse: float | None
    rmse: float | None
    r2: float | None
    baseline_rmse: float | None  # of always guessing the mean of the rows that were learned
    mae_is_estimate: bool = False


@dataclass(frozen=True)
class Misses:
    """A model's errors on some rows, and those of guessing its training mean. They add up."""

    errors: Errors | None = None
    baseline: float = 0.0  # the mean's weighted sum of squared errors
    mae_is_estimate: bool = False

    @classmethod
    def of(
        cls, actual: Floats, predicted: Floats, weights: Floats | None, guess: float
    ) -> "Misses":
        """Over the rows that have a prediction."""
        answered = ~np.isnan(predicted)
        if not answered.any():
            return cls()
        weights = None if weights is None else weights[answered]
        errors = sum_errors(actual[answered, None], predicted[answered, None], weights)
        return cls(errors, _baseline(errors, guess))

    @classmethod
    def from_moments(
        cls,
        moments: Moments,
        coef: Floats,
        intercept: float,
        guess: float,
        mae: float = math.nan,
        is_estimate: bool = False,
    ) -> "Misses":
        """A summary has no absolute errors, so their mean comes from elsewhere, or is NaN."""
        errors = Errors(
            moments.count,
            moments.weight,
            np.array([mae * moments.weight]),
            moments.squared_error(coef[None], intercept),
            moments.mean[-1:],
            np.zeros(1),
            np.maximum(moments.scatter[-1, -1:], 0),
        )
        return cls(errors, _baseline(errors, guess), is_estimate)

    @property
    def rows(self) -> int:
        """How many were scored."""
        return self.errors.count if self.errors else 0

    def __add__(self, other: "Misses") -> "Misses":
        if not (self.errors and other.errors):
            return self if self.errors else other
        is_estimate = self.mae_is_estimate or other.mae_is_estimate
        return Misses(self.errors + other.errors, self.baseline + other.baseline, is_estimate)

    def scores(self) -> Scores:
        """R² compares with these rows' own mean, as scikit-learn's does."""
        if self.errors is None:
            return Scores(0, None, None, None, None, None)
        mae, rmse = finite(self.errors.mae[0]), float(self.errors.rmse[0])
        return Scores(
            self.rows,
            mae,
            finite(rmse * rmse),
            finite(rmse),
            finite(self.errors.r2(force_finite=False)[0]),
            finite(math.sqrt(self.baseline / self.errors.weight)),
            self.mae_is_estimate and mae is not None,
        )


def _baseline(errors: Errors, guess: float) -> float:
    gap = errors.actual_mean - guess
    with np.errstate(over="ignore"):
        return float((errors.spread * errors.unit * errors.unit + errors.weight * gap * gap)[0])


def finite(value: float) -> float | None:
    """JSON has no NaN or infinity."""
    return float(value) if math.isfinite(value) else None
