"""Gather what the diagnostics and the report need from an estimator and rows in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from leastwise.diagnostics.pinball import PlainQuantile
from leastwise.diagnostics.ridge_trade_off import Penalty
from leastwise.diagnostics.scores import Misses, Scores
from leastwise.dispatch import loss_of, quantile_of
from leastwise.estimators.robust import RobustModel
from leastwise.estimators.sampled_rows import AnsweredRows
from leastwise.estimators.streaming import SummaryModel
from leastwise.estimators.validation import check_number, column_names, read_features
from leastwise.fitting.by_column.arrays import view_of_line
from leastwise.fitting.evidence import OTHER_ROWS, are_same_rows, evidence_of, report_data_of
from leastwise.fitting.fading import FadingFit
from leastwise.fitting.fit import Fit
from leastwise.fitting.report_data import ReportData, judged_by_medians
from leastwise.kernels.arrays import Floats, Indices, is_sparse
from leastwise.matrices.columns import Columns
from leastwise.moments.moments import Moments
from leastwise.moments.summarize import summarize
from leastwise.solvers.exact.least_squares import solve
from leastwise.solvers.method import Method
from leastwise.solvers.robust.problem import Chunk, InMemory
from leastwise.solvers.robust.quantile.plain import plain_quantile
from leastwise.solvers.solution import Solution
from leastwise.sources.arrays.alignment import require_aligned, require_same_order
from leastwise.sources.arrays.inputs import as_matrix, read_targets, read_weights, require_same_rows
from leastwise.splitting import train_test_split
from leastwise.wording import rounded

MOST_TERMS = 2000
_FEWEST_TO_SPLIT = 10


@dataclass(frozen=True)
class _Line:
    """A model seen as `table @ coef + intercept`."""

    estimator: Any  # A pipeline's last step.
    table: Any
    terms: list[str]
    coef: Floats
    intercept: float
    scales: Floats  # By which the terms are multiplied before the estimator gets them.


class _Guesses(NamedTuple):
    """What the model has to beat."""

    mean: float
    plain: PlainQuantile | None


class _HeldOut(NamedTuple):
    rows: Indices | None  # Their positions, if they are among the rows that were given.
    actual: Floats
    predicted: Floats
    scores: Scores


def examine_estimator(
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
) -> ReportData:
    """Score, summarise and sample the rows. `leastwise.report` describes the parameters."""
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
    line = _line(model, X, feature_names)
    moments = summarize(line.table, actual, weights)

    answered = AnsweredRows(line.table, actual, predicted, weights)
    used, sample = answered.used, answered.sample
    _require_linear(line, sample.X, predicted[sample.row])

    # Only a model that keeps a summary can tell whether these are the rows that it learned.
    learned = moments
    if isinstance(model, SummaryModel | RobustModel) and model._fit.moments:
        learned = model._fit.moments if model.n_features_in_ == len(line.terms) else moments
        if isinstance(model._fit, FadingFit) and learned is not moments:
            learned = model._fit.effective_moments
    is_training = are_same_rows(learned, moments)
    held_out, notes, guesses = None, [], _guesses(model, actual, weights)
    if y_test is not None:
        held_out = _hold_out(model, X_test, _one_target(y_test), guesses)
    elif not is_training:
        notes.append(OTHER_ROWS)
    elif test_size and len(used) >= _FEWEST_TO_SPLIT:
        held_out, note = _refit(model, X, actual, weights, test_size, random_state)
        notes.append(note)

    fit_intercept = bool(getattr(line.estimator, "fit_intercept", True) or line.intercept)
    penalty = _penalty(line.estimator)
    exact = not penalty and _is_least_squares(line, learned, fit_intercept)
    target = target or str(getattr(y, "name", None) or (column_names(y) or ["y"])[0])
    method = Method(
        "exact" if exact else "gd",
        penalty="ridge" if penalty else None,
        fit_intercept=fit_intercept,
        loss=loss_of(line.estimator),
    )
    losses = getattr(line.estimator, "loss_curve_", ())
    fit = Fit(method, learned, Solution(line.coef[None], np.array([line.intercept]), losses=losses))
    train, test = (
        Misses.of(actual, predicted, weights, *guesses).scores(),
        held_out.scores if held_out else None,
    )
    if (
        isinstance(model, RobustModel)
        and is_training
        and learned is not moments
        and model._measure()
    ):
        fit = model._fit
    name = type(line.estimator).__name__
    evidence = evidence_of(
        fit, line.terms, target, sample, train, test, (), None if is_training else moments
    )
    suspects = answered.suspects(moments.deviations[:-1])
    unseen, others = np.full(len(actual), np.nan), None
    if held_out and held_out.rows is not None:
        unseen[held_out.rows] = held_out.predicted
    elif held_out:
        table = _line(model, X_test, feature_names).table
        tested = AnsweredRows(table, held_out.actual, held_out.predicted)
        others = tested.predictions("X_test, row", held_out.predicted)
    data = report_data_of(
        fit,
        replace(evidence, suspects=suspects),
        target=target,
        training=answered.predictions("row", unseen, suspects),
        held_out=others,
        penalty=Penalty(penalty, line.scales) if penalty else None,
        view_of=partial(view_of_line, fit, line.terms, line.table, used, sample.X, is_training),
        method=f"{name}, α = {rounded(penalty)}" if penalty else name,
        rows_skipped=len(actual) - len(used),
        notes=notes,
        rows_label=("All rows" if y_test is None else "Training rows")
        if is_training
        else "Given rows",
    )
    if method.loss != "huber":
        return data
    return judged_by_medians(data, (held_out.actual, held_out.predicted) if held_out else None)


def _guesses(model: Any, y: Floats, weights: Floats | None) -> _Guesses:
    plain, mean = None, float(np.average(y, weights=weights))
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


def _line(model: Any, X: Any, feature_names: Sequence[str] | None) -> _Line:
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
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
    return _Line(estimator, table, terms, coef, intercept, scales)


def _require_linear(line: _Line, X: Floats, predicted: Floats) -> None:
    size = np.abs(X) @ np.abs(line.coef) + abs(line.intercept)
    if np.any(np.abs(X @ line.coef + line.intercept - predicted) > 1e-4 * size.max()):
        raise TypeError(
            f"{type(line.estimator).__name__} does not predict X @ coef_ + intercept_, "
            "so it is not a linear regression."
        )


def _penalty(estimator: Any) -> float:
    alpha = getattr(estimator, "alpha_", getattr(estimator, "alpha", None))
    unpenalised = alpha is None or getattr(estimator, "penalty", "l2") is None
    return 0.0 if unpenalised else float(np.max(np.asarray(alpha)))


def _is_least_squares(line: _Line, moments: Moments, fit_intercept: bool) -> bool:
    best = solve(moments, fit_intercept=fit_intercept)
    least = moments.squared_error(best.coef, best.intercept)[0]
    error = moments.squared_error(line.coef[None], line.intercept)[0]
    # Within a tenth of a standard error of the optimum, or of it but for rounding.
    return bool(error - least <= 0.01 * least / moments.count + 1e-24 * moments.squares()[-1])


def _refit(
    model: Any, X: Any, y: Floats, weights: Floats | None, test_size: float, seed: int
) -> tuple[_HeldOut | None, str]:
    """Score some rows with a copy of the model that is fitted to the others."""
    X_rest, X_test, rest, test = train_test_split(
        X, np.arange(len(y)), test_size=test_size, random_state=seed
    )
    step = f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""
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
