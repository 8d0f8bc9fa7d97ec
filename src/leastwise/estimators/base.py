"""What every linear estimator shares: predicting from `coef_` and `intercept_`, and scoring."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin

from leastwise import metrics
from leastwise.estimators.validation import is_fitted, read_features, read_known_features
from leastwise.matrices.predict import predict
from leastwise.sources.arrays.elsewhere import Elsewhere


class LinearModel(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    coef_: Any
    intercept_: Any
    n_features_in_: int

    def predict(self, X: Any) -> Any:
        """`X @ coef_.T + intercept_`, of shape (rows,), or (rows, targets) if `coef_` is 2-D."""
        if "coef_" in self.__dict__ and not is_fitted(self):  # assigned, as scikit-learn allows
            table, _ = read_features(X, True)
            if table.shape[1] != (width := np.shape(self.coef_)[-1]):
                raise ValueError(f"X has {table.shape[1]} features, but coef_ has {width}.")
        else:
            table, _ = read_known_features(self, X, True)
        return self._predict(table, self.coef_, self.intercept_)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R² of the predictions: 1 is perfect, and 0 is no better than the mean of y."""
        return float(metrics.r2_score(y, self.predict(X), sample_weight=sample_weight))

    def _predict(self, table: Any, coef: Any, intercept: Any) -> Any:
        coef = np.asarray(coef, dtype=np.float64)
        if isinstance(table, Elsewhere):
            return table.predict(coef, intercept)
        n_jobs = getattr(self, "n_jobs", None)
        predictions = predict(
            table, coef.reshape(-1, table.shape[1]), intercept, True, n_jobs=n_jobs
        )
        return predictions[:, 0] if coef.ndim == 1 else predictions

    def __sklearn_is_fitted__(self) -> bool:
        return is_fitted(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
