"""How far predictions are from the truth, with scikit-learn's signatures.

`y_true` and `y_pred` have shape (rows,) or (rows, targets), and are compared in float64.
`multioutput` says what to do with several targets: "uniform_average" their scores, return the
"raw_values", or average them with an array of weights.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastwise.diagnostics.pinball import pinball_losses
from leastwise.kernels.arrays import Floats
from leastwise.moments.error_sums import Errors, Only, sum_errors
from leastwise.sources.arrays.dataset import Dataset
from leastwise.sources.arrays.inputs import as_matrix
from leastwise.sources.arrays.reading import read_predictions

__all__ = [
    "cost",
    "half_sum_of_squares",
    "mean_absolute_error",
    "mean_pinball_loss",
    "mean_squared_error",
    "r2_score",
    "root_mean_squared_error",
]


def mean_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: str | ArrayLike = "uniform_average",
) -> Any:
    """MAE: the mean size of the errors, in the target's units.

    >>> mean_absolute_error([1, 2, 3], [1, 2, 6])
    1.0
    """
    return _average(compare(y_true, y_pred, sample_weight, "absolute").mae, multioutput)


def mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: str | ArrayLike = "uniform_average",
) -> Any:
    """MSE: the mean of the squared errors, which least squares minimises."""
    return _average(compare(y_true, y_pred, sample_weight, "squared").mse, multioutput)


def root_mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: str | ArrayLike = "uniform_average",
) -> Any:
    """RMSE: the square root of the MSE, in the target's units."""
    return _average(compare(y_true, y_pred, sample_weight, "squared").rmse, multioutput)


def half_sum_of_squares(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: str | ArrayLike = "uniform_average",
) -> Any:
    """SSE / 2, whose gradient is the delta rule's step."""
    errors = compare(y_true, y_pred, sample_weight, "squared")
    return _average(errors.mse * errors.weight / 2, multioutput)


def cost(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: str | ArrayLike = "uniform_average",
) -> Any:
    """MSE / 2, whose gradient is batch gradient descent's step."""
    return _average(compare(y_true, y_pred, sample_weight, "squared").mse / 2, multioutput)


def mean_pinball_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    alpha: float = 0.5,
    multioutput: str | ArrayLike = "uniform_average",
) -> Any:
    """The loss of predictions of the quantile `alpha`. At 0.5 it is half the MAE.

    >>> mean_pinball_loss([1, 2], [3, 2], alpha=0.75)
    0.25
    """
    if not 0 <= alpha <= 1:
        raise ValueError(f"alpha must be from 0 to 1, not {alpha!r}.")
    rows = read_predictions(y_true, y_pred, sample_weight)
    weight = compare_rows(rows, "absolute").weight  # which checks the values
    return _average(rows.reduce(partial(_pinball_totals, alpha)) / weight, multioutput)


def _pinball_totals(quantile: float, rows: Dataset) -> Any:
    residuals = np.subtract(as_matrix(rows.y), as_matrix(rows.X), dtype=np.float64)
    losses = pinball_losses(residuals, quantile)
    return losses.sum(axis=0) if rows.weights is None else rows.weights @ losses


def r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: str | ArrayLike = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """R²: the share of the mean's squared error that the predictions remove.

    It is 1 for perfect predictions, 0 for the mean, and negative for worse. A constant target
    scores 1 if predicted perfectly and otherwise 0, or NaN and -inf with `force_finite=False`.
    `multioutput` may also be "variance_weighted".
    """
    errors = compare(y_true, y_pred, sample_weight)
    if errors.count < 2:
        warnings.warn("R² is not well-defined with less than two samples.", stacklevel=2)
        return float("nan")
    if isinstance(multioutput, str) and multioutput == "variance_weighted":
        spread = errors.spread * (errors.unit / np.max(errors.unit)) ** 2
        multioutput = spread if spread.any() else "uniform_average"
    return _average(errors.r2(force_finite), multioutput)


def compare(y_true: Any, y_pred: Any, sample_weight: Any, only: Only = None) -> Errors:
    """Check the inputs, and take the sums from which every metric follows."""
    return compare_rows(read_predictions(y_true, y_pred, sample_weight), only)


def compare_rows(rows: Dataset, only: Only = None, guess: Floats | None = None) -> Errors:
    """The errors of the predictions, or of one `guess` for every row."""
    errors = rows.reduce(partial(_errors, only, guess))
    if not errors.weight:
        raise ValueError("There are no rows to score: none were given, or all weights are zero.")
    return errors


def _errors(only: Only, guess: Floats | None, rows: Dataset) -> Errors:
    actual, predicted = as_matrix(rows.y), as_matrix(rows.X)
    if actual.shape != predicted.shape:
        raise ValueError(f"y_true has {actual.shape[1]} targets, and y_pred {predicted.shape[1]}.")
    predicted = predicted if guess is None else np.broadcast_to(guess, actual.shape)
    return sum_errors(actual, predicted, rows.weights, only)


def _average(scores: Floats, multioutput: str | ArrayLike | None) -> Any:
    if multioutput is None or isinstance(multioutput, str):
        if multioutput == "raw_values":
            return scores
        if multioutput in (None, "uniform_average"):
            return sum(scores.tolist()) / len(scores)
        raise ValueError(
            f"multioutput must be 'uniform_average', 'raw_values' or weights, not {multioutput!r}."
        )
    weights = np.asarray(multioutput, dtype=np.float64)
    if weights.shape != scores.shape or not (weights >= 0).all() or not 0 < weights.sum() < np.inf:
        raise ValueError(f"multioutput needs a weight, zero or more, for {len(scores)} targets.")
    return float(np.average(scores, weights=weights))
