"""How far predictions are from the truth, from rows or from their summary."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats
from ..core.moments import Moments
from .equation import Equation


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
class Errors:
    """Weighted sums over some rows, which add up."""

    rows: int = 0
    weight: float = 0.0
    mean: float = 0.0  # of the target
    scatter: float = 0.0  # of the target about that mean
    squared: float = 0.0
    absolute: float = 0.0
    baseline: float = 0.0  # squared error of the mean that the model learned

    @classmethod
    def of(
        cls, equation: Equation, actual: Floats, predicted: Floats, weights: Floats | None
    ) -> "Errors":
        """Over the rows that have a prediction."""
        answered = ~np.isnan(predicted)
        if not answered.any():
            return cls()
        actual, misses = actual[answered], np.abs(actual - predicted)[answered]
        w = np.ones(len(actual)) if weights is None else weights[answered]
        weight = float(w.sum())
        mean = float(actual[0] + (w * (actual - actual[0])).sum() / weight)
        with np.errstate(over="ignore"):
            scatter, squared = (float((w * gap**2).sum()) for gap in (actual - mean, misses))
        baseline = _baseline(equation, weight, mean, scatter)
        return cls(len(w), weight, mean, scatter, squared, float((w * misses).sum()), baseline)

    @classmethod
    def from_moments(cls, equation: Equation, moments: Moments, mae: float) -> "Errors":
        """A summary has no absolute errors, so their mean comes from elsewhere, or is NaN."""
        weight, mean, scatter = moments.weight, moments.mean[-1], max(moments.scatter[-1, -1], 0)
        squared = moments.squared_error(equation.coef[None], equation.intercept)[0]
        baseline = _baseline(equation, weight, mean, scatter)
        return cls(moments.count, weight, mean, scatter, squared, mae * weight, baseline)

    def __add__(self, other: "Errors") -> "Errors":
        if not (self.rows and other.rows):
            return self if self.rows else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        return Errors(
            self.rows + other.rows,
            weight,
            self.mean + gap * other.weight / weight,
            self.scatter + other.scatter + gap * gap * self.weight * other.weight / weight,
            self.squared + other.squared,
            self.absolute + other.absolute,
            self.baseline + other.baseline,
        )

    def scores(self, mae_is_estimate: bool = False) -> Scores:
        """There must be a row. R² compares with these rows' own mean, as scikit-learn's does."""
        mse = self.squared / self.weight
        r2 = 1 - self.squared / self.scatter if self.scatter else math.nan
        values = (
            self.absolute / self.weight,
            mse,
            mse**0.5,
            r2,
            (self.baseline / self.weight) ** 0.5,
        )
        mae, mse_, rmse, r2_, baseline = map(finite, values)
        return Scores(
            self.rows, mae, mse_, rmse, r2_, baseline, mae_is_estimate and mae is not None
        )


def _baseline(equation: Equation, weight: float, mean: float, scatter: float) -> float:
    gap = mean - equation.design.means[equation.design.schema.target.name]
    return scatter + weight * gap * gap


def finite(value: float) -> float | None:
    """JSON has no NaN or infinity."""
    return float(value) if math.isfinite(value) else None
