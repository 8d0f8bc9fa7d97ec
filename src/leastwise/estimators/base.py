"""What every linear estimator shares: predicting from `coef_` and `intercept_`, and scoring."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from leastwise import metrics
from leastwise.estimators import onnx_steps
from leastwise.estimators.saving import SavedEstimator
from leastwise.estimators.validation import is_fitted, read_features, require_fitted
from leastwise.fitting.target_groups import prediction_origin
from leastwise.kernels.arrays import Floats
from leastwise.sources.arrays.alignment import require_aligned
from leastwise.sources.arrays.dataset import Dataset
from leastwise.storage.estimators import version_3 as stored
from leastwise.storage.estimators.fits import live_equation, stored_equation


class LinearModel(RegressorMixin, SavedEstimator):  # type: ignore[misc]
    coef_: Any
    intercept_: Any
    n_features_in_: int

    def predict(self, X: Any) -> Any:
        """`X @ coef_.T + intercept_`, of shape (rows,), or (rows, targets) if `coef_` is 2-D."""
        assigned = "coef_" in self.__dict__ and not is_fitted(self)  # as scikit-learn allows
        rows = read_features(X, None if assigned else self)
        coef = np.asarray(self.coef_, np.float64, order="C")  # BLAS rounds by the layout
        if assigned and rows.X.shape[1] != coef.shape[-1]:
            raise ValueError(f"X has {rows.X.shape[1]} features, but coef_ has {coef.shape[-1]}.")
        return self._predict(rows, coef)

    def _predict(self, rows: Dataset, coef: Floats) -> Any:
        return rows.predict(coef, self.intercept_, getattr(self, "n_jobs", None))

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R² of the predictions: 1 is perfect, and 0 is no better than the mean of y."""
        require_aligned(self, X, y, sample_weight)
        return float(metrics.r2_score(y, self.predict(X), sample_weight=sample_weight))

    def onnx_shape_calculator(self) -> Any:
        """For skl2onnx."""
        require_fitted(self)
        return onnx_steps.shape_calculator(len(np.atleast_2d(self.coef_)))

    def onnx_converter(self) -> Any:
        """For skl2onnx."""
        coef = np.array(self.coef_, np.float64, ndmin=2)
        origin, intercept = prediction_origin(getattr(self, "_fits", ()), coef, self.intercept_)
        centring = [] if origin is None else [("Sub", origin)]
        return onnx_steps.converter([*centring, ("MatMul", coef.T), ("Add", intercept)])

    def _store(self, contents: stored.Contents) -> None:
        contents.equation = stored_equation(self.coef_, self.intercept_)

    def _restore(self, contents: stored.Contents) -> None:
        self.coef_, self.intercept_ = live_equation(contents)

    def __sklearn_is_fitted__(self) -> bool:
        return is_fitted(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
