"""Score a model beside the simplest rival: always guessing the mean, or the plain quantile."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastwise.diagnostics.pinball import PinballScores, PinballSums, PlainQuantile
from leastwise.dispatch import model_within, open_for, quantile_of
from leastwise.kernels.arrays import Floats
from leastwise.metrics import compare_rows
from leastwise.moments.error_sums import Errors, against_guessing
from leastwise.solvers.robust.problem import Passes
from leastwise.sources.arrays.alignment import require_aligned
from leastwise.sources.arrays.dataset import Dataset
from leastwise.sources.arrays.inputs import real_array
from leastwise.sources.arrays.reading import read_predictions
from leastwise.text import table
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
    """A model's scores, with those of the guess in `baseline`. A model of a quantile is judged by
    its `pinball` scores, and any other by its RMSE."""

    baseline: Metrics
    pinball: PinballScores | None = None

    @property
    def baseline_rmse(self) -> float:
        return self.baseline.rmse

    @property
    def improvement(self) -> float:
        """How many times the model's RMSE, or its pinball loss, goes into the baseline's."""
        pinball = self.pinball
        error, baseline = (
            (pinball.loss, pinball.baseline_loss) if pinball else (self.rmse, self.baseline.rmse)
        )
        if error == 0:
            return math.inf if baseline else 1.0
        return baseline / error

    @property
    def verdict(self) -> str:
        if p := self.pinball:
            return against_guessing(p.loss, p.baseline_loss, p.rival, "pinball loss")
        return against_guessing(self.rmse, self.baseline.rmse)

    def __repr__(self) -> str:
        if p := self.pinball:
            cells = [
                ["", "model", p.rival],
                ["pinball loss", f"{p.loss:.6g}", f"{p.baseline_loss:.6g}"],
                ["MAE", f"{self.mae:.6g}", f"{self.baseline.mae:.6g}"],
                ["below the line", p.percent(p.share_below), ""],
                ["on it", p.percent(p.share_on_line), ""],
            ]
            return "\n".join([*table(cells), self.verdict])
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
    have been made. A model of a quantile is scored beside that quantile of `y` instead.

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
    guess = errors.actual_mean if baseline is None else _guesses(baseline, len(errors.mean))
    pinball = None
    if quantile := quantile_of(model):
        from leastwise.sources.arrays.passes import passes_over

        plain = _plain(quantile, baseline, passes_over(rows))
        guess, pinball = np.array([plain.value]), rows.reduce(partial(_pinball, plain)).scores()
    rival = compare_rows(rows, guess=guess)
    return Evaluation(*_scores(errors), Metrics(*_scores(rival)), pinball)


def _plain(quantile: float, baseline: Any, targets: Passes) -> PlainQuantile:
    from leastwise.solvers.robust.quantile.plain import plain_quantile

    given = _one_number(baseline)
    return PlainQuantile(quantile, plain_quantile(targets, quantile) if given is None else given)


def _pinball(plain: PlainQuantile, rows: Dataset) -> PinballSums:
    actual, predicted = (np.asarray(each, np.float64).ravel() for each in (rows.y, rows.X))
    return PinballSums.of(actual, predicted, rows.weights, plain)


def _one_number(baseline: Any) -> float | None:
    return None if baseline is None else float(_guesses(baseline, 1)[0])


def _guesses(baseline: Any, n_targets: int) -> Floats:
    guesses = np.asarray(real_array(baseline, "baseline"), np.float64).ravel()
    if len(guesses) not in (1, n_targets) or not np.isfinite(guesses).all():
        each = ", or one for each target" * (n_targets > 1)
        raise ValueError(f"baseline must be one finite number{each}, such as the training mean.")
    return guesses


def _of_table(model: Any, X: Any, y: Any, sample_weight: Any, baseline: Any) -> Evaluation:
    from leastwise.fitting.tables.predicting.every_row import misses_on_every_row, scorable_targets

    inner = model_within(model)
    assert inner is not None
    guess, equation = _one_number(baseline), inner._fitted.averaging
    with open_for(model, X, y, sample_weight) as (schema, tables):
        if equation.plain:
            plain = _plain(equation.plain.quantile, guess, scorable_targets(schema, tables))
            guess, equation = plain.value, replace(equation, plain=plain)
        score = partial(misses_on_every_row, equation, schema, tables)
        misses, rival, averaged = score(guess or 0.0)
        assert misses.errors is not None
        if guess is None:  # absolute errors about the mean take a second pass
            rival = score(float(misses.errors.actual_mean[0]))[1]
    assert rival.errors is not None
    for sentence in averaged:
        warnings.warn(spelled(sentence), stacklevel=3)
    pinball = misses.pinball.scores() if misses.pinball else None
    return Evaluation(*_scores(misses.errors), Metrics(*_scores(rival.errors)), pinball)


def _scores(errors: Errors) -> tuple[float, float, float, float, float, float]:
    mse = float(errors.mse.mean())
    mae, rmse, r2 = (float(score.mean()) for score in (errors.mae, errors.rmse, errors.r2()))
    return mae, mse, rmse, r2, mse * errors.weight / 2, mse / 2
