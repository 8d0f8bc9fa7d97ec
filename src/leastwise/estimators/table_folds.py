"""Cross-validation of a `Model`, with scikit-learn's splitters and scorers."""

import numbers
import time
import warnings
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import sklearn
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing

from leastwise.design.schema import Schema
from leastwise.dispatch import open_for
from leastwise.errors import InputError
from leastwise.estimators.table_regressor import TableRegressor
from leastwise.estimators.tuned import SCORES_OF_SQUARES, named_scorers, split
from leastwise.fitting.selection.folds import Fold, read_folds
from leastwise.fitting.tables.predicting.every_row import misses_on_every_row
from leastwise.fitting.tables.refitting import FoldFits, indexed
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.kernels.arrays import Floats, Indices
from leastwise.model import Model
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.tables.positions import RowIndex
from leastwise.sources.tables.tables import Advance, Piece, Tables

_MAE = "neg_mean_absolute_error"


def cross_validate_model(
    model: Model, table: Any, y: Any, cv: Any, groups: Any, scoring: Any, sample_weight: Any,
    sides: tuple[str, ...], return_estimator: bool, *, return_indices: bool = False,
    error_score: Any = np.nan,
) -> dict[str, Any]:  # fmt: skip
    """`leastwise.cross_validate` describes the parameters."""
    results, fitted, indices = defaultdict(list), [], defaultdict(list)
    also = [groups] if isinstance(groups, str) else []
    with open_for(model, table, y, sample_weight, also) as (schema, tables):
        scorer = _Scorer(schema, tables, table, scoring)
        index, n = scorer.index, len(scorer.index)
        groups = _groups(index, groups) if isinstance(groups, str) else groups
        X = table if _is_indexable(table) else np.empty((n, 1))
        folds = _folds(cv, X, scorer.actual, groups)
        start = time.perf_counter()
        fits = FoldFits(model._fitted, schema, index, folds, return_estimator)
        shared, failures, scores = (time.perf_counter() - start) / len(folds), [], []
        for number, fold in enumerate(folds):
            start, fit = time.perf_counter(), None
            try:
                fit = fits.fit(number)
            except InputError as error:
                failures.append(error)
                if error_score == "raise" or len(failures) == len(folds):
                    raise
            results["fit_time"].append(shared + time.perf_counter() - start)
            start = time.perf_counter()
            chosen = {"train": fold.training_rows(n), "test": fold.test}
            rows = {side: np.arange(n)[selection] for side, selection in chosen.items()}
            scores.append(
                {
                    f"{side}_{name}": score
                    for side in sides
                    for name, score in scorer(fit, rows[side]).items()
                }
                if fit
                else None
            )
            results["score_time"].append(time.perf_counter() - start)
            fitted.append(Model(fit) if fit and return_estimator else None)
            for side in rows if return_indices else ():
                indices[side].append(rows[side])
    if failures:
        message = f"{len(failures)} of {len(folds)} fits failed, and score {error_score}."
        warnings.warn(f"{message} {failures[0]}", FitFailedWarning, stacklevel=3)
    for key in dict.fromkeys(key for each in scores for key in each or ()):
        results[key] = [error_score if each is None else each.get(key, np.nan) for each in scores]
    found: dict[str, Any] = {key: np.array(values) for key, values in results.items()}
    found |= {"estimator": fitted} if return_estimator else {}
    return found | ({"indices": {s: tuple(r) for s, r in indices.items()}} if indices else {})


def _folds(cv: Any, X: Any, y: Floats, groups: Any) -> list[Fold]:
    """Shuffled training rows keep their order, on which a fit's own random splits depend."""
    if cv is None or isinstance(cv, numbers.Integral):
        return split(cv, X, y, groups, len(y))
    pairs = list(check_cv(cv).split(X, y, **({} if groups is None else {"groups": groups})))
    folds, every = read_folds(pairs, len(y)), np.arange(len(y))
    trains = (every[np.asarray(train)] for train, _ in pairs)
    return [
        fold._replace(train=train) if (np.diff(train) < 0).any() else fold
        for fold, train in zip(folds, trains, strict=True)
    ]


def _is_indexable(table: Any) -> bool:
    """Whether it is a pandas or Polars frame in memory."""
    return hasattr(table, "__array__") and hasattr(table, "to_numpy")


def _groups(index: RowIndex, name: str) -> Any:
    """A column's values, as text unless they are stored as numbers or dates."""
    tables = index.take(np.arange(len(index)))
    job = partial(_column, name, tables.options)
    return np.concatenate(tables.add_up("Reading the groups", job))


def _column(name: str, options: ReadOptions, piece: Piece, advance: Advance) -> tuple[Any, ...]:
    table, parts = piece.open(options, [name]), []
    [found] = table.find([name])
    for load in table.loaders([found], piece.groups):
        cells = load().cells[found]
        is_ordered = cells.dtype.is_numeric() or cells.dtype.is_temporal()
        parts.append((cells if is_ordered else cells.cast(pl.String).fill_null("")).to_numpy())
    return tuple(parts)


class _Scorer:
    """Scores a fit on those of some rows that have a target and a weight."""

    def __init__(self, schema: Schema, tables: Tables, table: Any, scoring: Any) -> None:
        self._table = table
        self.index, self.actual, self._weights = indexed(schema, tables)
        self._named = named_scorers(scoring, [*SCORES_OF_SQUARES, _MAE])
        self._scorer = check_scoring(TableRegressor(), scoring)

    def __call__(self, fit: TableFit, rows: Indices) -> dict[str, float]:
        if not len(rows := rows[~np.isnan(self.actual[rows])]):
            return dict.fromkeys(self._named, np.nan)
        if not self._named:
            return self._by_scorer(fit, rows)
        taken = self.index.take(np.sort(rows))
        errors = misses_on_every_row(fit.averaging, fit.schema, taken)[0].errors
        assert errors is not None
        scores = {
            "r2": errors.r2() if errors.count > 1 else np.array([np.nan]),
            "neg_mean_squared_error": -(errors.rmse**2),
            "neg_root_mean_squared_error": -errors.rmse,
            _MAE: -errors.mae,
        }
        return {name: float(scores[how][0]) for name, how in self._named.items()}

    def _by_scorer(self, fit: TableFit, rows: Indices) -> dict[str, float]:
        estimator = _Fitted()._adopt(Model(fit), [*fit.schema.column])
        if _is_indexable(self._table):
            X = _safe_indexing(self._table, rows)
        else:
            X = self.index.take(rows := np.sort(rows))
        weighted = {} if self._weights is None else {"sample_weight": self._weights[rows]}
        with sklearn.config_context(enable_metadata_routing=False):  # every score is weighted
            scores = self._scorer(estimator, X, self.actual[rows], **weighted)
        return scores if isinstance(scores, dict) else {"score": scores}


class _Fitted(TableRegressor):
    """A fold's model, for a scorer. New levels are to be expected, so it does not warn of them."""

    def predict(self, X: Any) -> Any:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return super().predict(X)
