"""Models to measure others against: the mean, and a line drawn by hand."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from leastwise.estimators.base import LinearModel
from leastwise.estimators.validation import (
    Header,
    is_fitted,
    read_features,
    read_rows,
    read_to_learn,
    remember_columns,
)
from leastwise.kernels.arrays import Floats
from leastwise.metrics import compare
from leastwise.sources.arrays.inputs import real_array


class _Baseline(LinearModel):
    _needs_rows_in_memory = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        tags.target_tags.multi_output = True
        return tags


class MeanRegressor(_Baseline):
    """Predict the weighted mean of the training targets, whatever the features.

    The mean is in `intercept_`, and `coef_` is all zeros.

    >>> MeanRegressor().fit([[1], [2]], [10, 20]).predict([[99]])
    array([15.])
    """

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the mean of y. X is only checked."""
        rows = read_rows(self, X, y, sample_weight)
        rows.require_finite()
        mean = compare(y, y, sample_weight).actual_mean
        self.intercept_ = mean[0] if rows.y.ndim == 1 else mean
        self.coef_ = np.zeros((*rows.y.shape[1:], rows.X.shape[1]))
        remember_columns(self, Header.of(rows))
        return self


class FixedRegressor(_Baseline):
    """A line that you choose. It learns nothing, and predicts with or without a call to `fit`.

    Parameters
    ----------
    coef : One number for every column, (features,), or (targets, features).
    intercept : One number, or (targets,).

    >>> FixedRegressor(coef=2, intercept=1).predict([[3]])
    array([7.])
    """

    def __init__(self, coef: ArrayLike = 0.0, intercept: ArrayLike = 0.0) -> None:
        self.coef = coef
        self.intercept = intercept

    def fit(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Check the data, and note its columns."""
        rows = read_to_learn(self, X, y, None if y is None else sample_weight, first=True)
        rows.require_finite()
        targets = () if y is None else tuple(rows.y.shape[1:])
        self.coef_, self.intercept_ = self._line(rows.X.shape[1], targets)
        remember_columns(self, Header.of(rows))
        return self

    def predict(self, X: Any) -> Any:
        if is_fitted(self):
            return super().predict(X)
        rows = read_features(X)
        return rows.predict(*self._line(rows.X.shape[1], ()))

    def _line(self, n_features: int, targets: tuple[int, ...]) -> tuple[Floats, Any]:
        coef, intercept = real_array(self.coef, "coef"), real_array(self.intercept, "intercept")
        if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
            raise ValueError("coef and intercept must be finite.")
        if coef.ndim > 2 or (coef.ndim and coef.shape[-1] != n_features):
            raise ValueError(f"coef has shape {coef.shape}, but X has {n_features} features.")
        targets = coef.shape[:-1] or targets or intercept.shape[: intercept.size > 1]
        if intercept.size != 1 and intercept.shape != targets:
            raise ValueError(f"intercept has shape {intercept.shape}: give one for each target.")
        full = np.full((*targets, n_features), coef, dtype=np.float64)
        return full, np.full(targets, intercept.squeeze(), dtype=np.float64)[()]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.target_tags.required = False
        return tags
