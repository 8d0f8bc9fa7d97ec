"""Score a model on rows that it has not seen, fold by fold."""

import time
from collections import defaultdict
from typing import Any

import numpy as np
import sklearn
from numpy.typing import ArrayLike
from sklearn import model_selection
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable
from sklearn.utils.validation import has_fit_parameter

from leastwise.estimators.streaming import SummaryModel
from leastwise.estimators.tuned import SCORES_OF_SQUARES, named_scorers, score_from_squares, split
from leastwise.estimators.validation import Header
from leastwise.fitting.fit import Fit
from leastwise.fitting.selection.folds import FoldSummaries
from leastwise.fitting.selection.held_out import errors_from_summaries
from leastwise.kernels.arrays import Floats
from leastwise.moments.moments import Moments
from leastwise.solvers.choose import suits_summary
from leastwise.sources.arrays.alignment import require_same_order
from leastwise.sources.arrays.dataset import Dataset, Selection
from leastwise.sources.arrays.inputs import in_memory, place_of, read_weights


def cross_validate(
    estimator: Any = None,
    X: Any = None,
    y: Any = None,
    cv: Any = 5,
    *,
    groups: ArrayLike | str | None = None,
    scoring: Any = None,
    sample_weight: ArrayLike | None = None,
    return_train_score: bool = False,
    return_estimator: bool = False,
    n_jobs: int | None = None,
    model: Any = None,
    **options: Any,
) -> dict[str, Any]:
    """scikit-learn's `cross_validate`, with its results, from one pass over the rows.

    `LinearRegression`, `Ridge`, `Lasso` and `ElasticNet` are solved from a summary of each fold.
    Any other model is refitted for each fold, as it is if `options` holds more of scikit-learn's
    arguments. The model itself is left as it is.

    A `Model` takes a table as X, and is fitted again to each fold with all its options.

    Parameters
    ----------
    estimator, model : The model, under either name.
    cv : The number of folds, which are runs of rows; a splitter; or (train, test) pairs.
    groups : For the splitter. With a `Model`, it may be a column's name.
    scoring : A scikit-learn scorer or its name, or a list or dict of them. None is R².
    sample_weight : Weights for the fits and for the scores.

    Returns
    -------
    A dict with an entry for each fold under "test_score" (or "test_NAME" for several scorers),
    "fit_time" and "score_time"; and if asked for, "train_score" and "estimator".

    >>> from leastwise import LinearRegression
    >>> cross_validate(LinearRegression(), [[1], [2], [3], [4]], [3, 5, 7, 9], cv=2)["test_score"]
    array([1., 1.])
    """
    if (estimator is None) == (model is None) or X is None:
        raise TypeError("Give one model and its rows, as in cross_validate(model, X, y).")
    model = estimator if model is None else model
    require_same_order(X=X, y=y, sample_weight=sample_weight, groups=groups)
    sides = ("test", "train") if return_train_score else ("test",)
    if hasattr(model, "report_data"):  # A Model, whose class would import Polars.
        from leastwise.estimators.table_folds import cross_validate_model

        return cross_validate_model(
            model, X, y, cv, groups, scoring, sample_weight, sides, return_estimator, **options
        )
    if not options and _is_solved_from_summary(model):
        rows, _ = model._read(X, y, sample_weight, first=True)
        is_narrow = suits_summary(rows.X, rows.X.shape[0] * 2 // 3)  # a fold learns from fewer rows
        if is_narrow and len(rows.split_targets()) == 1:
            results = _from_summaries(model, X, y, rows, cv, groups, scoring, sides, n_jobs)
            return _without(results, estimator=not return_estimator)

    is_routed = sklearn.get_config()["enable_metadata_routing"]
    options |= {"cv": cv, "n_jobs": n_jobs, "params": dict(options.get("params") or {})}
    if groups is not None:
        (options["params"] if is_routed else options)["groups"] = groups
    if sample_weight is None:
        options |= {"return_train_score": return_train_score, "return_estimator": return_estimator}
        return model_selection.cross_validate(model, X, y, scoring=scoring, **options)  # type: ignore[no-any-return]

    # scikit-learn weights its scores only under a global setting, so it does the fits alone.
    weights = in_memory(sample_weight)
    if not place_of(weights):
        sized = X if y is None else y
        weights = read_weights(weights, sized.shape[0] if hasattr(sized, "shape") else len(sized))
    return_indices = options.pop("return_indices", False)
    model = _asking_for_weights(model) if is_routed else model
    names = ["sample_weight"] if is_routed else _weight_names(model)
    options["params"] = dict.fromkeys(names, weights) | options["params"]
    fits = model_selection.cross_validate(
        model, X, y, scoring=lambda *_: 0.0, return_estimator=True, return_indices=True, **options
    )
    scorer, scores = _RowScorer(model, X, y, weights, scoring), defaultdict(list)
    for fold, fitted in enumerate(fits["estimator"]):
        start = time.perf_counter()
        for side in sides:
            for name, score in scorer(fitted, fits["indices"][side][fold]).items():
                scores[f"{side}_{name}"].append(score)
        fits["score_time"][fold] = time.perf_counter() - start
    results = _without(fits, test_score=True) | {k: np.array(v) for k, v in scores.items()}
    return _without(results, estimator=not return_estimator, indices=not return_indices)


def _weight_names(model: Any) -> list[str]:
    """The arguments of `fit` that weight a model: in a pipeline, each step that takes weights."""
    if not isinstance(model, Pipeline):
        return ["sample_weight"]
    *earlier, (last, final) = model.steps
    names = [f"{last}__{name}" for name in _weight_names(final)]
    weighted = (name for name, step in earlier if has_fit_parameter(step, "sample_weight"))
    return [*(f"{name}__sample_weight" for name in weighted), *names]


def _asking_for_weights(model: Any) -> Any:
    """For metadata routing: a copy in which each step takes weights, unless it was told not to."""
    model = clone(model)
    for step in (model, *model.get_params().values()):
        if hasattr(step, "set_fit_request") and has_fit_parameter(step, "sample_weight"):
            request = getattr(step.get_metadata_routing(), "fit", None)
            if request is None or request.requests.get("sample_weight") is None:
                step.set_fit_request(sample_weight=True)
    return model


def _is_solved_from_summary(model: Any) -> bool:
    """A model that forgets, or that fits, predicts or scores in its own way, must be asked to."""
    if not isinstance(model, SummaryModel) or model._half_life():
        return False
    return all(
        getattr(type(model), name) is getattr(SummaryModel, name)
        for name in ("fit", "predict", "score")
    )


def _from_summaries(
    model: SummaryModel, X: Any, y: ArrayLike, rows: Dataset, cv: Any, groups: ArrayLike | None,
    scoring: Any, sides: tuple[str, ...], n_jobs: int | None,
) -> dict[str, Any]:  # fmt: skip
    n, named = len(rows), named_scorers(scoring, SCORES_OF_SQUARES)
    if not named:
        rows.arrays(f"scoring={scoring!r}, unlike R² and the squared errors,")
    scorer = None if named else _RowScorer(model, X, y, rows.weights, scoring)
    folds = split(cv, X, y, groups, n)
    start = time.perf_counter()
    summaries = FoldSummaries(rows, folds, n_jobs or model.n_jobs)
    shared, start = (time.perf_counter() - start) / len(folds), time.perf_counter()
    results, fitted = defaultdict(list), []
    for fold, (train, test) in zip(folds, summaries, strict=True):
        train.require_solvable(rows.names)
        fitted.append(fit := clone(model))
        fit._adopt([Fit(fit._method(train.n_targets), train)], Header.of(rows))
        coef = fit._solution.coef[None]
        results["fit_time"].append(shared + time.perf_counter() - start)
        start = time.perf_counter()
        for side, moments in zip(sides, (test, train), strict=False):
            if scorer:
                scores = scorer(fit, fold.test if side == "test" else fold.training_rows(n))
            else:
                errors = errors_from_summaries(train, moments, fit.fit_intercept, coef)[0]
                scores = _score_summary(named, errors, moments)
            for name, score in scores.items():
                results[f"{side}_{name}"].append(score)
        results["score_time"].append(time.perf_counter() - start)
        start = time.perf_counter()
    return {name: np.array(values) for name, values in results.items()} | {"estimator": fitted}


def _score_summary(named: dict[str, str], errors: Floats, rows: Moments) -> dict[str, float]:
    return {name: float(score_from_squares(how, errors, rows)) for name, how in named.items()}


class _RowScorer:
    def __init__(self, model: Any, X: Any, y: ArrayLike, weights: Any, scoring: Any) -> None:
        tables = (np.asarray(data) if isinstance(data, list | tuple) else data for data in (X, y))
        self._tables = [getattr(table, "iloc", table) for table in indexable(*tables)]
        self._weights, self._scorer = weights, check_scoring(model, scoring)

    def __call__(self, model: Any, rows: Selection) -> dict[str, float]:
        weighted = {} if self._weights is None else {"sample_weight": self._weights[rows]}
        weightless = weighted and not weighted["sample_weight"].any()
        tables = (None if table is None else table[rows] for table in self._tables)
        with sklearn.config_context(enable_metadata_routing=False):  # every score is weighted
            scores = self._scorer(model, *tables, **({} if weightless else weighted))
        named = scores if isinstance(scores, dict) else {"score": scores}
        return dict.fromkeys(named, np.nan) if weightless else named


def _without(results: dict[str, Any], **unwanted: bool) -> dict[str, Any]:
    return {name: values for name, values in results.items() if not unwanted.get(name)}
