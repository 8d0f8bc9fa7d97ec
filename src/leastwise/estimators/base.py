"""What every linear estimator shares: predicting from `coef_` and `intercept_`, and scoring."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin

from leastwise import metrics
from leastwise.estimators.validation import is_fitted, read_features
from leastwise.kernels.arrays import Floats
from leastwise.sources.arrays.alignment import require_aligned
from leastwise.sources.arrays.dataset import Dataset


class LinearModel(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    coef_: Any
    intercept_: Any
    n_features_in_: int

    def predict(self, X: Any) -> Any:
        """`X @ coef_.T + intercept_`, of shape (rows,), or (rows, targets) if `coef_` is 2-D."""
        assigned = "coef_" in self.__dict__ and not is_fitted(self)  # as scikit-learn allows
        rows = read_features(X, None if assigned else self)
        coef = np.asarray(self.coef_, dtype=np.float64)
        if assigned and rows.X.shape[1] != coef.shape[-1]:
            raise ValueError(f"X has {rows.X.shape[1]} features, but coef_ has {coef.shape[-1]}.")
        return self._predict(rows, coef)

    def _predict(self, rows: Dataset, coef: Floats) -> Any:
        return rows.predict(coef, self.intercept_, getattr(self, "n_jobs", None))

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R² of the predictions: 1 is perfect, and 0 is no better than the mean of y."""
        require_aligned(self, X, y, sample_weight)
        return float(metrics.r2_score(y, self.predict(X), sample_weight=sample_weight))

    def __sklearn_is_fitted__(self) -> bool:
        return is_fitted(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
