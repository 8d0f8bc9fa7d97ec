"""Gather what the diagnostics and the report need from an estimator and rows in memory."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from leastwise.diagnostics.checks import diagnose
from leastwise.diagnostics.column_advice import advice_for_columns
from leastwise.diagnostics.findings import Diagnostics
from leastwise.diagnostics.pinball import PlainQuantile
from leastwise.diagnostics.scores import Misses, Scores
from leastwise.dispatch import loss_of, quantile_of
from leastwise.estimators.linear_form import LinearForm, is_pipeline, linear_form
from leastwise.estimators.robust import RobustModel
from leastwise.estimators.sampled_rows import AnsweredRows
from leastwise.estimators.streaming import SummaryModel
from leastwise.estimators.validation import check_number, column_names
from leastwise.fitting.evidence import OTHER_ROWS, are_same_rows, evidence_of
from leastwise.fitting.fading import FadingFit
from leastwise.fitting.fit import Fit
from leastwise.kernels.arrays import Floats, Indices
from leastwise.moments.moments import Moments
from leastwise.moments.summarize import summarize
from leastwise.solvers.method import Method
from leastwise.solvers.robust.problem import Chunk, InMemory
from leastwise.solvers.robust.quantile.plain import plain_quantile
from leastwise.solvers.solution import Solution
from leastwise.sources.arrays.alignment import require_aligned, require_same_order
from leastwise.sources.arrays.inputs import as_matrix, read_targets, read_weights, require_same_rows
from leastwise.splitting import train_test_split

_FEWEST_TO_SPLIT = 10

RowsLabel = Literal["All rows", "Training rows", "Given rows"]


class _Guesses(NamedTuple):
    """What the model has to beat."""

    mean: float
    plain: PlainQuantile | None


class _HeldOut(NamedTuple):
    rows: Indices | None  # Their positions, if they are among the rows that were given.
    actual: Floats
    predicted: Floats
    scores: Scores


class Examination:
    """An estimator's rows, scored, summarised and sampled."""

    def __init__(
        self,
        model: Any,
        X: Any,
        y: ArrayLike | None,
        *,
        sample_weight: ArrayLike | None = None,
        X_test: Any = None,
        y_test: ArrayLike | None = None,
        test_size: float = 0.2,
        random_state: int = 42,
        feature_names: Sequence[str] | None = None,
        target: str | None = None,
    ) -> None:
        """`leastwise.report` describes the parameters."""
        if X is None or y is None:
            raise TypeError("Give the rows that the model was fitted to, as X and y.")
        check_number("test_size", test_size, 0, 0.9)
        if (X_test is None) != (y_test is None):
            raise ValueError("Give both X_test and y_test, or neither.")
        require_aligned(model, X, y, sample_weight)
        require_same_order(X_test=X_test, y_test=y_test)
        actual, predicted = _one_target(y), _one_target(model.predict(X))
        require_same_rows(X=len(predicted), y=len(actual))
        weights = read_weights(sample_weight, len(actual))
        self.line = line = linear_form(model, X, feature_names)
        self.test_line = partial(linear_form, model, X_test, feature_names)
        moments = summarize(line.table, actual, weights)
        self.rows = rows = AnsweredRows(line.table, actual, predicted, weights)
        line.require_linear(rows.sample.X, predicted[rows.sample.row])

        learned = _learned_summary(model, line)
        self.is_training = is_training = learned is None or are_same_rows(learned, moments)
        held_out, self.notes, guesses = None, [], _guesses(model, actual, weights)
        if y_test is not None:
            held_out = _hold_out(model, X_test, _one_target(y_test), guesses)
        elif not is_training:
            self.notes.append(OTHER_ROWS)
        elif test_size and len(rows.used) >= _FEWEST_TO_SPLIT:
            held_out, note = _refit(model, X, actual, weights, test_size, random_state)
            self.notes.append(note)
        self.held_out = held_out
        seen: RowsLabel = "All rows" if y_test is None else "Training rows"
        self.rows_label: RowsLabel = seen if is_training else "Given rows"

        if learned and is_training and _has_own_errors(model, line):
            self.fit: Fit = model._fit
        else:
            self.fit = _as_fit(line, learned or moments)
        self.evidence = evidence_of(
            self.fit, line.terms,
            target or str(getattr(y, "name", None) or (column_names(y) or ["y"])[0]),
            rows.sample, Misses.of(actual, predicted, weights, *guesses).scores(),
            held_out.scores if held_out else None, (), None if is_training else moments,
        )  # fmt: skip
        if len(rows.sample.row) < len(rows.used):
            suspects = rows.suspects(moments.deviations[:-1])
            self.evidence = replace(self.evidence, suspects=suspects)

    def diagnostics(self) -> Diagnostics:
        found = diagnose(self.evidence, self.rows_label).spelled()
        return found.advised(advice_for_columns(self.evidence, found))


def _learned_summary(model: Any, line: LinearForm) -> Moments | None:
    """Only a model that keeps one can tell whether some rows are those that it learned."""
    if not isinstance(model, SummaryModel | RobustModel) or model.n_features_in_ != len(line.terms):
        return None
    fit = model._fit
    return fit.effective_moments if fit.moments and isinstance(fit, FadingFit) else fit.moments


def _has_own_errors(model: Any, line: LinearForm) -> bool:
    """Whether the model's own fit can stand for it, given the rows that it learned."""
    if isinstance(model, RobustModel):
        return bool(model._measure())
    fit = model._fit
    if (
        fit.fades
        or not fit.method.is_least_squares
        or fit.method.fit_intercept != line.has_intercept
    ):
        return False
    own = [*fit.solution.intercept.tolist(), *fit.solution.coef.ravel().tolist()]
    return own == [line.intercept, *line.coef.tolist()]  # they may have been assigned to


def _as_fit(line: LinearForm, moments: Moments) -> Fit:
    method = Method(
        "exact" if not line.penalty and line.is_least_squares(moments) else "gd",
        penalty="ridge" if line.penalty else None,
        fit_intercept=line.has_intercept,
        loss=loss_of(line.estimator),
    )
    losses = getattr(line.estimator, "loss_curve_", ())
    return Fit(
        method, moments, Solution(line.coef[None], np.array([line.intercept]), losses=losses)
    )


def _guesses(model: Any, y: Floats, weights: Floats | None) -> _Guesses:
    plain, mean = None, float(y.sum() / len(y) if weights is None else weights @ y / weights.sum())
    if quantile := quantile_of(model):
        plain = PlainQuantile(quantile, plain_quantile(InMemory(Chunk(None, y, weights)), quantile))
    return _Guesses(mean, plain)


def _one_target(y: object) -> Floats:
    targets = as_matrix(read_targets(y))
    if targets.shape[1] > 1:
        raise ValueError(
            f"Reports and diagnostics cover one target, and there are {targets.shape[1]}. "
            "Fit a model to the column that you want to study."
        )
    return np.asarray(targets[:, 0], dtype=np.float64)


def _refit(
    model: Any, X: Any, y: Floats, weights: Floats | None, test_size: float, seed: int
) -> tuple[_HeldOut | None, str]:
    """Score some rows with a copy of the model that is fitted to the others."""
    X_rest, X_test, rest, test = train_test_split(
        X, np.arange(len(y)), test_size=test_size, random_state=seed
    )
    step = f"{model.steps[-1][0]}__" if is_pipeline(model) else ""
    rest_weights, test_weights = (None, None) if weights is None else (weights[rest], weights[test])
    try:
        keywords = {} if weights is None else {f"{step}sample_weight": rest_weights}
        copy = clone(model).fit(X_rest, y[rest], **keywords)
        guesses = _guesses(model, y[rest], rest_weights)
        held_out = _hold_out(copy, X_test, y[test], guesses, test_weights, test)
    except ValueError as error:  # Such as a category that only the held-out rows have.
        return None, f"A copy of the model could not be scored on held-out rows: {error}"
    return held_out, (
        f"A random {test_size:.0%} of the rows were held out from a copy of the model, to score "
        "it. The coefficients come from all the rows."
    )


def _hold_out(
    model: Any,
    X: Any,
    actual: Floats,
    guesses: _Guesses,
    weights: Floats | None = None,
    rows: Indices | None = None,
) -> _HeldOut:
    predicted = _one_target(model.predict(X))
    require_same_rows(X_test=len(predicted), y_test=len(actual))
    scores = Misses.of(actual, predicted, read_weights(weights, len(actual)), *guesses).scores()
    used = slice(None) if weights is None else np.flatnonzero(weights)
    return _HeldOut(None if rows is None else rows[used], actual[used], predicted[used], scores)
