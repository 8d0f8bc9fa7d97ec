"""The estimators that wrap a `Fit`, and so have `summary` and `predict_interval`."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from leastwise.estimators.base import LinearModel
from leastwise.estimators.scored_rows import scored_rows
from leastwise.estimators.validation import (
    Header,
    check_choice,
    check_number,
    feature_names,
    read_features,
    read_rows,
    remember_columns,
    require_fitted,
)
from leastwise.fitting.fading import half_life_of
from leastwise.fitting.fit import Fit
from leastwise.fitting.target_groups import fit_each, joined_solution, prediction_origin
from leastwise.fitting.unsummarised import deferred_summaries
from leastwise.inference.covariance.choice import Cov
from leastwise.inference.distributions import check_level
from leastwise.inference.summary_table import Summary
from leastwise.kernels.arrays import Floats
from leastwise.moments.moments import Moments
from leastwise.solvers.choose import can_keep_rows, solve_rows
from leastwise.solvers.method import Method
from leastwise.solvers.solution import Solution
from leastwise.sources.arrays.alignment import require_same_order
from leastwise.sources.arrays.dataset import Dataset
from leastwise.sources.arrays.inputs import read_weights
from leastwise.storage.estimators import version_3 as stored
from leastwise.storage.estimators.fits import live_fits, stored_fit


class solved_attribute:
    """A fitted attribute that is worked out when read. Assigning to it overrides it."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read
        self.__doc__ = read.__doc__

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        require_fitted(estimator)  # its error is also an AttributeError
        return self._read(estimator)


def warn_if_short(method: Method, shortfall: str | None) -> None:
    if shortfall:
        is_lasso = method.penalty == "lasso"
        remedy = "Raise max_iter or alpha." if is_lasso else "Add a ridge penalty, or raise it."
        warnings.warn(f"{shortfall} {remedy}", ConvergenceWarning, stacklevel=4)


class InferringModel(LinearModel):
    n_jobs: int | None
    _fits: list[Fit]
    """One for each of the header's groups of targets, which is nearly always one."""
    _header: Header
    _needs_rows_in_memory = False
    _squeezes_coef = True
    """Whether one target's `coef_` has one dimension however y was shaped, as in scikit-learn."""

    @solved_attribute
    def coef_(self) -> Any:
        """(features,) for one target, or (targets, features)."""
        coef = self._solution.coef
        return coef[0] if self._header.flat or (self._squeezes_coef and len(coef) == 1) else coef

    @solved_attribute
    def intercept_(self) -> Any:
        """A number, or (targets,) if y had two dimensions. It is 0.0 if none was fitted."""
        if not self._fit.method.fit_intercept:
            return 0.0
        return self._solution.intercept[0 if self._header.flat else ...]

    @property
    def _fit(self) -> Fit:
        """For what does not depend on the target."""
        return self._fits[0]

    @property
    def _solution(self) -> Solution:
        """`predict` may not change the estimator's own attributes, so the fits hold this."""
        if not self._fits[0].is_solved:
            warn_if_short(self._fit.method, joined_solution(self._fits).shortfall)
        return joined_solution(self._fits)

    def _learn(
        self, method: Method, rows: Dataset, summaries: Sequence[Moments] = (),
        solution: Solution | None = None, start: Floats | None = None,
    ) -> None:  # fmt: skip
        """Fit these rows alone, whose summaries or solution may be at hand."""
        header = Header.of(rows)
        if not (summaries or solution) and rows.is_in_memory:
            solution = solve_rows(method, *rows.arrays(), self.n_jobs, start)
        if summaries or solution is None:
            summaries = summaries or rows.summarize_groups((), self.n_jobs)
            groups = header.groups if len(summaries) > 1 else [slice(None)]
            fits = fit_each(method, summaries, groups, solution)
            for fit, moments, group in zip(fits, summaries, groups, strict=True):
                moments.require_solvable(rows.names)
                fit.solve(None if start is None else start[group])
        elif can_keep_rows(rows.X):
            fits = fit_each(method, deferred_summaries(rows, self.n_jobs), header.groups, solution)
        else:
            fits = [Fit(method, None, solution)]
        warn_if_short(method, joined_solution(fits).shortfall)
        self._adopt(fits, header)
        self.coef_, self.intercept_ = self.coef_, self.intercept_

    def _adopt(self, fits: list[Fit], header: Header) -> None:
        self.__dict__.pop("coef_", None)
        self.__dict__.pop("intercept_", None)
        self._fits = fits
        remember_columns(self, header)

    def _store(self, contents: stored.Contents) -> None:
        super()._store(contents)
        contents.fits = tuple(map(stored_fit, self._fits))
        contents.is_line_kept = bool(vars(self).keys() & {"coef_", "intercept_"})

    def _restore(self, contents: stored.Contents) -> None:
        super()._restore(contents)
        self._fits = live_fits(contents)
        if self.coef_.size != self._solution.coef.size:
            raise ValueError("its coefficients do not go with its targets")
        if not contents.is_line_kept:  # as after `partial_fit`, from which no fit starts warm
            del self.coef_, self.intercept_

    def _predict(self, rows: Dataset, coef: Floats) -> Any:
        origin, intercept = prediction_origin(getattr(self, "_fits", ()), coef, self.intercept_)
        return rows.predict(coef, intercept, self.n_jobs, origin)

    def summary(
        self,
        X: Any = None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        cov: str = "nonrobust",
        groups: Any = None,
        order: ArrayLike | None = None,
        level: float = 0.95,
        target: int | None = None,
    ) -> Summary:
        """The coefficients and the fit, with errors, tests and intervals where they are valid.

        It needs no rows, so it also serves streams and merged models. A weight is a precision, as
        in R's `lm`: it does not add to the number of rows, and a weight of zero drops its row.

        Parameters
        ----------
        X, y, sample_weight : The rows that were learned. Only robust errors need them.
        cov : "HC0" to "HC3" for errors that allow the noise to differ from row to row;
            "cluster" for noise that is shared within groups; "HAC:4" for Newey–West's, with 4 lags.
        groups : Each row's cluster, in one or two columns; or for "HAC", its unit in a panel.
        order : Each row's time, for "HAC". By default the rows are in order.
        level : Of the confidence intervals.
        target : Which column of y, if it had several.
        """
        require_fitted(self)
        kind = Cov.parse(cov)
        check_level(level)
        if isinstance(sample_weight, str):
            raise ValueError(f"Pass the kind of errors by name: cov={sample_weight!r}.")
        terms, k = feature_names(self), len(self._solution.coef)
        if target is None and k > 1:
            raise ValueError(f"This model has {k} targets. Choose one, as in summary(target=0).")
        target = target or 0
        check_number("target", target, 0, k - 1, whole=True)

        within = target
        for fit in self._fits:
            if within < len(fit.solution.coef):
                break
            within -= len(fit.solution.coef)
        if groups is not None and kind.kind not in ("cluster", "HAC"):
            raise ValueError("groups go with cov='cluster', or with a cov such as 'HAC:4'.")
        if order is not None and kind.kind != "HAC":
            raise ValueError("order goes with a cov such as 'HAC:4'.")
        if kind.is_classical:
            return fit.summary(terms, level, within)
        if half_life_of(fit):
            raise ValueError(
                "A model with a half_life has only classical errors. For robust ones, fit without "
                "it, and with sample_weight=0.5 ** (age / half_life)."
            )
        fit.errors(within)  # or say why it has none
        if X is None:
            raise ValueError(f"Robust errors need the rows again: call summary(X, y, cov={cov!r}).")
        require_same_order(X=X, groups=groups, order=order)
        rows = read_rows(self, X, y, sample_weight, first=False)
        if rows.n_targets != k:
            raise ValueError(f"y must have the {k} targets that the model learned.")
        kind, read = scored_rows(kind, rows, target, groups, order)
        robust = fit.measure_errors(kind, read, within, n_jobs=self.n_jobs)
        for warning in robust.warnings:
            warnings.warn(warning, stacklevel=2)
        return fit.with_errors(robust).summary(terms, level, within)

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
        probability `level`. `sample_weight` is the new observations' precision. By default it is
        the mean weight of the rows that were learned.
        """
        rows = read_features(X, self, keep_place=False)
        table, _, _ = rows.arrays("An interval")
        check_choice("kind", kind, ["observation", "mean"])
        require_same_order(X=X, sample_weight=sample_weight)
        weights = read_weights(sample_weight, table.shape[0])
        margins = np.hstack([fit.margins(table, level, kind, weights) for fit in self._fits])
        predictions = self._predict(rows, np.asarray(self.coef_, np.float64, order="C"))
        for row in np.flatnonzero(np.isnan(margins[:, 0]))[:1]:
            names, redundant = feature_names(self), self._fit.require_uncertainty().redundant
            raise ValueError(
                f"Row {row} (counting from 0) breaks a relation that held in every training row, "
                f"among {[names[j] for j in redundant]}. The data cannot bound its prediction."
            )
        margins = margins.reshape(predictions.shape)
        return predictions - margins, predictions + margins
