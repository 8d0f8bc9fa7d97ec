"""Any linear estimator, or a pipeline that ends in one, seen as `table @ coef + intercept`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.estimators.validation import read_features
from leastwise.kernels.arrays import Floats, is_sparse
from leastwise.matrices.columns import Columns
from leastwise.moments.moments import Moments
from leastwise.solvers.exact.least_squares import solve
from leastwise.sources.arrays.inputs import is_instance

MOST_TERMS = 2000


@dataclass(frozen=True)
class LinearForm:
    estimator: Any  # A pipeline's last step.
    table: Any
    terms: list[str]
    coef: Floats
    intercept: float
    scales: Floats  # By which the terms are multiplied before the estimator gets them.

    @property
    def has_intercept(self) -> bool:
        return bool(getattr(self.estimator, "fit_intercept", True) or self.intercept)

    @property
    def penalty(self) -> float:
        alpha = getattr(self.estimator, "alpha_", getattr(self.estimator, "alpha", None))
        unpenalised = alpha is None or getattr(self.estimator, "penalty", "l2") is None
        return 0.0 if unpenalised else float(np.max(np.asarray(alpha)))

    def require_linear(self, X: Floats, predicted: Floats) -> None:
        """Refuse an estimator whose predictions for these rows of the table are any others."""
        size = (np.abs(X) @ np.abs(self.coef)).max() + abs(self.intercept)
        if np.abs(X @ self.coef + self.intercept - predicted).max() > 1e-4 * size:
            raise TypeError(
                f"{type(self.estimator).__name__} does not predict X @ coef_ + intercept_, "
                "so it is not a linear regression."
            )

    def is_least_squares(self, moments: Moments) -> bool:
        best = solve(moments, fit_intercept=self.has_intercept)
        least = moments.squared_error(best.coef, best.intercept)[0]
        error = moments.squared_error(self.coef[None], self.intercept)[0]
        # Within a tenth of a standard error of the optimum, or of it but for rounding.
        return bool(error - least <= 0.01 * least / moments.count + 1e-24 * moments.squares()[-1])


def is_pipeline(model: Any) -> bool:
    return is_instance(model, "sklearn.pipeline", "Pipeline")


def linear_form(model: Any, X: Any, feature_names: Sequence[str] | None) -> LinearForm:
    steps = [step for _, step in model.steps] if is_pipeline(model) else [model]
    estimator = steps.pop()
    if not hasattr(estimator, "coef_"):
        raise TypeError(
            f"{type(estimator).__name__} has no coef_. "
            "Pass a fitted linear model, or a pipeline that ends in one."
        )
    coef = np.ravel(estimator.coef_).astype(np.float64)
    intercept = float(np.ravel(estimator.intercept_)[0])
    # Undo standard scalers, so that the coefficients are in the user's units.
    scales = np.ones(len(coef))
    while steps and hasattr(steps[-1], "with_std"):
        scaler = steps.pop()
        if scaler.with_std:
            coef, scales = coef / scaler.scale_, scales / scaler.scale_
        intercept -= float(coef @ scaler.mean_) if scaler.with_mean else 0.0

    rows = read_features(model[: len(steps)].transform(X) if steps else X, keep_place=False)
    table, names = rows.arrays()[0], rows.names
    if steps and all(hasattr(step, "get_feature_names_out") for step in steps):
        feature_names = model[: len(steps)].get_feature_names_out(feature_names)
    if feature_names is None:
        feature_names = names or [f"x{j}" for j in range(len(coef))]
    terms = [str(name) for name in feature_names]
    if len(terms) != len(coef):
        raise ValueError(f"There are {len(terms)} feature names for {len(coef)} coefficients.")

    if len(terms) > MOST_TERMS:
        kept = np.flatnonzero(coef)
        if not 0 < len(kept) <= MOST_TERMS:
            raise ValueError(
                f"Reports and diagnostics cover 1 to {MOST_TERMS:,} features whose coefficient is "
                f"not zero, and this model has {len(kept):,}. leastwise.evaluate scores any model."
            )
        table = table[:, kept] if is_sparse(table) else Columns([table.to_array()[:, kept]])
        terms, coef, scales = [terms[j] for j in kept], coef[kept], scales[kept]
    return LinearForm(estimator, table, terms, coef, intercept, scales)
