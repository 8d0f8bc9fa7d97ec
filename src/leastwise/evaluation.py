"""Score a model beside the simplest rival: always guessing the mean."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastwise.metrics import compare_rows
from leastwise.moments.error_sums import Errors, against_the_mean
from leastwise.sources.arrays.alignment import (
    require_aligned,
)
from leastwise.sources.arrays.reading import read_predictions


@dataclass(frozen=True)
class Metrics:
    """The metrics of one set of predictions, averaged over the targets."""

    mae: float
    mse: float
    rmse: float
    r2: float
    half_sum_of_squares: float
    cost: float


@dataclass(frozen=True, repr=False)
class Evaluation(Metrics):
    """A model's scores, with those of the mean in `baseline`."""

    baseline: Metrics

    @property
    def baseline_rmse(self) -> float:
        return self.baseline.rmse

    @property
    def improvement(self) -> float:
        """How many times the model's RMSE goes into the baseline's."""
        if self.rmse == 0:
            return math.inf if self.baseline.rmse else 1.0
        return self.baseline.rmse / self.rmse

    @property
    def verdict(self) -> str:
        return against_the_mean(self.rmse, self.baseline.rmse)

    def __repr__(self) -> str:
        labels = {"mae": "MAE", "mse": "MSE", "rmse": "RMSE", "r2": "R²"}
        labels |= {"half_sum_of_squares": "SSE / 2", "cost": "MSE / 2"}
        rows = [
            f"{label:8}{getattr(self, name):>14.6g}{getattr(self.baseline, name):>14.6g}"
            for name, label in labels.items()
        ]
        return "\n".join([f"{'model':>22}{'the mean':>14}", *rows, self.verdict])


def evaluate(
    model: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    baseline: ArrayLike | None = None,
) -> Evaluation:
    """Score any fitted model that has `predict`, beside guessing the mean of `y`.

    For held-out rows, pass the training mean as `baseline`: it is the guess that could really
    have been made.
    """
    require_aligned(model, X, y, sample_weight)
    rows = read_predictions(y, model.predict(X), sample_weight)
    errors = compare_rows(rows)
    guess = errors.actual_mean if baseline is None else np.asarray(baseline, dtype=np.float64)
    rival = compare_rows(rows, guess=guess)
    return Evaluation(*_scores(errors), baseline=Metrics(*_scores(rival)))


def _scores(errors: Errors) -> tuple[float, float, float, float, float, float]:
    mse = float(errors.mse.mean())
    mae, rmse, r2 = (float(score.mean()) for score in (errors.mae, errors.rmse, errors.r2()))
    return mae, mse, rmse, r2, mse * errors.weight / 2, mse / 2
