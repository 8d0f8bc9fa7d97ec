"""Score a model beside the simplest rival: always guessing the mean."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastwise.dispatch import model_within, open_for
from leastwise.metrics import compare_rows
from leastwise.moments.error_sums import Errors, against_the_mean
from leastwise.sources.arrays.alignment import (
    require_aligned,
)
from leastwise.sources.arrays.reading import read_predictions
from leastwise.wording import spelled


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
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    baseline: ArrayLike | None = None,
) -> Evaluation:
    """Score any fitted model that has `predict`, beside guessing the mean of `y`.

    For held-out rows, pass the training mean as `baseline`: it is the guess that could really
    have been made.

    A `Model` or a `TableRegressor` finds its target and weights in the table X, unless they are
    given. Every row with a target is scored, with averages where the model has no rule.
    """
    if model_within(model) is not None:
        return _of_table(model, X, y, sample_weight, baseline)
    if y is None:
        raise TypeError("Give the targets too, as in evaluate(model, X, y).")
    require_aligned(model, X, y, sample_weight)
    rows = read_predictions(y, model.predict(X), sample_weight)
    errors = compare_rows(rows)
    guess = errors.actual_mean if baseline is None else np.asarray(baseline, dtype=np.float64)
    rival = compare_rows(rows, guess=guess)
    return Evaluation(*_scores(errors), baseline=Metrics(*_scores(rival)))


def _of_table(model: Any, X: Any, y: Any, sample_weight: Any, baseline: Any) -> Evaluation:
    from leastwise.fitting.tables.every_row import misses_on_every_row

    inner = model_within(model)
    assert inner is not None
    if baseline is not None and not (np.size(baseline) == 1 and np.isfinite(baseline).all()):
        raise ValueError("baseline must be one finite number, such as the training mean.")
    with open_for(model, X, y, sample_weight) as (schema, tables):
        score = partial(misses_on_every_row, inner._fitted.averaging, schema, tables)
        misses, rival, averaged = score(0.0 if baseline is None else float(np.ravel(baseline)[0]))
        assert misses.errors is not None
        if baseline is None:  # absolute errors about the mean take a second pass
            rival = score(float(misses.errors.actual_mean[0]))[1]
    assert rival.errors is not None
    for sentence in averaged:
        warnings.warn(spelled(sentence), stacklevel=3)
    return Evaluation(*_scores(misses.errors), baseline=Metrics(*_scores(rival.errors)))


def _scores(errors: Errors) -> tuple[float, float, float, float, float, float]:
    mse = float(errors.mse.mean())
    mae, rmse, r2 = (float(score.mean()) for score in (errors.mae, errors.rmse, errors.r2()))
    return mae, mse, rmse, r2, mse * errors.weight / 2, mse / 2
