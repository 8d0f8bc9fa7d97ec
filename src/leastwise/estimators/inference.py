"""`summary` and `predict_interval`, for the estimators that keep a summary of their rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from leastwise.estimators.base import LinearModel
from leastwise.estimators.validation import (
    check_choice,
    check_number,
    feature_names,
    read_known_features,
    read_rows,
    require_fitted,
)
from leastwise.inference.distributions import critical_t
from leastwise.inference.robust import LEVERAGE_POWERS, robust_covariance
from leastwise.inference.summary_table import Summary
from leastwise.inference.tabulate import describe, tabulate
from leastwise.kernels.arrays import Floats
from leastwise.sources.arrays.elsewhere import Elsewhere
from leastwise.sources.arrays.inputs import as_matrix, read_weights

if TYPE_CHECKING:
    from leastwise.estimators.learned import Learned

PENALISED = (
    "A penalty pulls the coefficients toward zero, so the usual errors, intervals and p-values "
    "would be invalid. LinearRegression gives them."
)


class InferringModel(LinearModel):
    _learned: Learned

    def _why_no_inference(self) -> str | None:
        """None only if the coefficients are those of plain least squares."""
        return PENALISED

    def summary(
        self,
        X: Any = None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        cov: Literal["nonrobust", "HC0", "HC1", "HC2", "HC3"] = "nonrobust",
        level: float = 0.95,
        target: int | None = None,
    ) -> Summary:
        """The coefficients and the fit, with errors, tests and intervals where they are valid.

        It needs no rows, so it also serves streams and merged models. A weight is a precision, as
        in R's `lm`: it does not add to the number of rows, and a weight of zero drops its row.

        Parameters
        ----------
        X, y, sample_weight : The rows that were learned. Only robust errors need them.
        cov : "HC0" to "HC3" for errors that allow the noise to differ from row to row.
        level : Of the confidence intervals.
        target : Which column of y, if it had several.
        """
        require_fitted(self)
        check_choice("cov", cov, ["nonrobust", *LEVERAGE_POWERS])
        critical_t(level, 1)
        if isinstance(sample_weight, str):
            raise ValueError(f"Pass the kind of errors by name: cov={sample_weight!r}.")
        learned, terms = self._learned, feature_names(self)
        k = learned.moments.n_targets
        if target is None and k > 1:
            raise ValueError(f"This model has {k} targets. Choose one, as in summary(target=0).")
        target = target or 0
        check_number("target", target, 0, k - 1, whole=True)

        if reason := self._why_no_inference():
            if cov != "nonrobust":
                raise ValueError(reason)
            intercept = learned.solution.intercept if learned.fit_intercept else None
            coef = learned.solution.coef
            return describe(learned.moments, terms, coef, intercept, reason, target=target)
        if cov == "nonrobust":
            return tabulate(learned.uncertainty, terms, target, level)
        if X is None:
            raise ValueError(f"Robust errors need the rows again: call summary(X, y, cov={cov!r}).")
        table, targets, weights, _ = read_rows(self, X, y, sample_weight, first=False)
        if isinstance(table, Elsewhere):
            table.refuse("Finding robust errors")
        if as_matrix(targets).shape[1] != k:
            raise ValueError(f"y must have the {k} targets that the model learned.")
        robust = robust_covariance(
            learned.uncertainty, target, cov, table, as_matrix(targets)[:, target], weights,
            getattr(self, "n_jobs", None),
        )  # fmt: skip
        return tabulate(learned.uncertainty, terms, target, level, cov, robust)

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        *,
        kind: Literal["observation", "mean"] = "observation",
        sample_weight: ArrayLike | None = None,
    ) -> tuple[Floats, Floats]:
        """(lower, upper), each shaped like `predict(X)`.

        The interval holds a new "observation" at each row, or the "mean" of all such, with
        probability `level`. `sample_weight` is the new observations' precision, 1 by default.
        """
        table, _ = read_known_features(self, X)
        check_choice("kind", kind, ["observation", "mean"])
        if reason := self._why_no_inference():
            raise ValueError(reason)
        fit = self._learned.uncertainty
        if not fit.df_residual:
            raise ValueError(
                "The model has as many terms as rows, so nothing is left to measure noise by. "
                "An interval needs more rows or fewer features."
            )
        predictions = self._predict(table, self.coef_, self.intercept_)
        weights = read_weights(sample_weight, table.shape[0])
        precision = None if kind == "mean" else 1.0 if weights is None else weights
        margins = fit.margins(table, level, precision)
        for row in np.flatnonzero(np.isnan(margins[:, 0]))[:1]:
            names = feature_names(self)
            raise ValueError(
                f"Row {row} (counting from 0) breaks a relation that held in every training row, "
                f"among {[names[j] for j in fit.redundant]}. The data cannot bound its prediction."
            )
        margins = margins.reshape(predictions.shape)
        return predictions - margins, predictions + margins
