"""How far predictions are from the truth, from rows or from their summary."""

import math
from dataclasses import dataclass, replace

import numpy as np

from leastwise.diagnostics.median_errors import MedianErrors
from leastwise.diagnostics.pinball import PinballScores, PinballSums, PlainQuantile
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
    pinball: PinballScores | None = None  # for a model of a quantile
    medians: MedianErrors | None = None  # for one of Huber's loss, if far rows swamp the RMSE

    @property
    def error(self) -> float | None:
        """The score by which the model is judged."""
        if self.medians:
            return self.medians.error
        return self.pinball.loss if self.pinball else self.rmse

    @property
    def baseline_error(self) -> float | None:
        """That of always guessing the `rival`."""
        if self.medians:
            return self.medians.baseline
        return self.pinball.baseline_loss if self.pinball else self.baseline_rmse

    @property
    def error_name(self) -> str:
        return "pinball loss" if self.pinball else "median error" if self.medians else "RMSE"

    @property
    def rival(self) -> str:
        return self.pinball.rival if self.pinball else "the median" if self.medians else "the mean"

    @property
    def gain(self) -> float | None:
        """R², or its like for a quantile (Koenker and Machado 1999)."""
        if self.medians:
            return 1 - min(self.medians.error / self.medians.baseline, 1e100) ** 2
        if not self.pinball:
            return self.r2
        baseline = self.pinball.baseline_loss
        return 1 - self.pinball.loss / baseline if baseline else None


def with_medians(*pairs: tuple[Scores | None, MedianErrors | None]) -> list[Scores | None]:
    """A model's scores, all judged by their medians if any RMSE is swamped and all can be."""
    known = [(scores, medians) for scores, medians in pairs if scores]
    is_able = all(medians and medians.baseline > 0 for _, medians in known)
    uses = is_able and any(found and found.is_swamped(scores.rmse) for scores, found in known)
    return [scores and replace(scores, medians=found if uses else None) for scores, found in pairs]


@dataclass(frozen=True)
class Misses:
    """A model's errors on some rows, and those of guessing its training mean. They add up."""

    errors: Errors | None = None
    baseline: float = 0.0  # the mean's weighted sum of squared errors
    mae_is_estimate: bool = False
    pinball: PinballSums | None = None

    @classmethod
    def of(
        cls, actual: Floats, predicted: Floats, weights: Floats | None, guess: float,
        plain: PlainQuantile | None = None,
    ) -> "Misses":  # fmt: skip
        """Over the rows that have a prediction. A model of a quantile has a `plain` one to beat."""
        answered = ~np.isnan(predicted)
        if not answered.any():
            return cls()
        weights = None if weights is None else weights[answered]
        actual, predicted = actual[answered], predicted[answered]
        errors = sum_errors(actual[:, None], predicted[:, None], weights)
        pinball = PinballSums.of(actual, predicted, weights, plain) if plain else None
        return cls(errors, _baseline(errors, guess), pinball=pinball)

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
        errors, baseline = self.errors + other.errors, self.baseline + other.baseline
        pinball = self.pinball + other.pinball if self.pinball and other.pinball else None
        return Misses(errors, baseline, is_estimate, pinball)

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
            self.pinball.scores() if self.pinball else None,
        )


def _baseline(errors: Errors, guess: float) -> float:
    gap = errors.actual_mean - guess
    with np.errstate(over="ignore"):
        return float((errors.spread * errors.unit * errors.unit + errors.weight * gap * gap)[0])


def finite(value: float) -> float | None:
    """JSON has no NaN or infinity."""
    return float(value) if math.isfinite(value) else None
