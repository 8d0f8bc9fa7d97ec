"""Ridge regression, with the penalty chosen by leave-one-out or by folds."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer

from leastwise.estimators.baseline import FixedRegressor
from leastwise.estimators.inference import warn_if_short
from leastwise.estimators.tuned import (
    TunedModel,
    follows_from_squares,
    mean_over_folds,
    read_grid,
    score_from_squares,
    split,
)
from leastwise.estimators.validation import check_choice, check_flag, check_n_jobs, read_rows
from leastwise.fitting.selection.folds import Fold, FoldSummaries
from leastwise.fitting.selection.leave_one_out import leave_one_out
from leastwise.fitting.selection.tuning import held_out_errors, solve_wide_ridges
from leastwise.kernels.arrays import Array, Floats, is_sparse
from leastwise.kernels.threads import blas_threads
from leastwise.moments.moments import MAX_COLUMNS, Moments
from leastwise.solvers.choose import suits_summary
from leastwise.solvers.exact.ridge_path import ridge_path
from leastwise.solvers.exact.row_space import RowSpace
from leastwise.solvers.method import Method
from leastwise.sources.arrays.dataset import Dataset
from leastwise.storage.estimators import version_3 as stored
from leastwise.storage.estimators.values import live_array, required, stored_array


class _Search(NamedTuple):
    scores: Floats
    """(alphas,), or (alphas, targets) if each target has its own."""
    summaries: Sequence[Moments] = ()
    space: RowSpace | None = None
    results: Floats | None = None


@dataclass(eq=False, repr=False)
class RidgeCV(TunedModel):
    """`Ridge`, with the alpha that predicts unseen rows best.

    Parameters
    ----------
    alphas : The penalties to try. Of equals, the first wins.
    cv : None for exact leave-one-out, or a number of folds, a splitter, or (train, test) pairs.
    scoring : A scikit-learn scorer or its name. None is the negative mean squared error for
        leave-one-out, and the mean R² for folds.
    alpha_per_target : Choose an alpha for each target. For leave-one-out only.
    store_cv_results : Keep each row's weighted squared error, or with `scoring` its prediction, in
        `cv_results_`, of shape (rows, alphas) or (rows, targets, alphas). For leave-one-out only.
    fit_intercept, n_jobs : As for `Ridge`.
    gcv_mode : Accepted as in scikit-learn, where it picks an algorithm.

    Attributes
    ----------
    alpha_, best_score_ : The winner and its score.
    """

    alphas: ArrayLike = (0.1, 1.0, 10.0)
    _: KW_ONLY
    fit_intercept: bool = True
    scoring: Any = None
    cv: Any = None
    gcv_mode: str | None = None
    store_cv_results: bool = False
    alpha_per_target: bool = False
    n_jobs: int | None = None

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose the penalty, then fit all the rows. Weights apply to the fits and to the scores.
        `groups` goes to the splitter."""
        alphas = self._check(groups)
        rows = read_rows(self, X, y, sample_weight)
        with blas_threads(1) if self.n_jobs == 1 else nullcontext():
            if self.cv is None:
                search = self._leave_one_out(rows, alphas)
            else:
                search = self._score_folds(rows, alphas, split(self.cv, X, y, groups, len(rows)))
        if np.isnan(search.scores).all(axis=0).any():
            raise ValueError(f"scoring={self.scoring!r} gave NaN for every alpha.")
        best = alphas[np.nanargmax(search.scores, axis=0)]
        solution = search.space.solve(best) if search.space else None
        self._learn(self._method(best), rows, search.summaries, solution)
        self.alpha_, self.best_score_ = best, np.nanmax(search.scores, axis=0)
        self.__dict__.pop("cv_results_", None)
        if search.results is not None:
            self.cv_results_ = search.results.T[:, 0] if rows.y.ndim == 1 else search.results.T
        return self

    def _store(self, contents: stored.Contents) -> None:
        super()._store(contents)
        contents.tuning = stored.Tuning(stored_array(self.alpha_), stored_array(self.best_score_))

    def _restore(self, contents: stored.Contents) -> None:
        super()._restore(contents)
        tuning = required(contents.tuning, "tuning")
        self.alpha_ = live_array(tuning.alpha)
        self.best_score_ = live_array(required(tuning.best_score, "score"))

    def _method(self, alpha: ArrayLike = ()) -> Method:
        each, centred = tuple(np.ravel(alpha).tolist()), bool(self.fit_intercept)
        return Method(penalty="ridge", target_alphas=each, tuned=True, fit_intercept=centred)

    def _check(self, groups: ArrayLike | None) -> Floats:
        check_n_jobs(self.n_jobs)
        check_flag("fit_intercept", self.fit_intercept)
        check_choice("gcv_mode", self.gcv_mode, (None, "auto", "svd", "eigen"))
        get_scorer(self.scoring)
        for option in ("store_cv_results", "alpha_per_target"):
            if check_flag(option, getattr(self, option)) and self.cv is not None:
                raise ValueError(f"{option}=True is for leave-one-out only. Set cv=None.")
        alphas = read_grid("alphas", self.alphas)
        if self.cv is None and not alphas.all():
            raise ValueError("Leave-one-out needs every alpha to be above zero. Or set cv=5.")
        if self.cv is None and groups is not None:
            raise ValueError("Leave-one-out ignores groups. Use them with cv=GroupKFold().")
        return alphas

    def _leave_one_out(self, rows: Dataset, alphas: Floats) -> _Search:
        X, y, weights = rows.arrays("Leave-one-out, unlike RidgeCV(cv=5),")
        kept = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        n, p = len(kept), X.shape[1]
        if n < 2:
            raise ValueError("Leave-one-out needs at least 2 rows with weight, not n_samples=1.")
        if min(n, p) > MAX_COLUMNS:
            raise ValueError(
                f"Exact leave-one-out needs at most {MAX_COLUMNS:,} rows or {MAX_COLUMNS:,} "
                f"features, and X has {n:,} and {p:,}. Use folds: RidgeCV(cv=5)."
            )
        summaries, space = [], None
        if n > p:
            summaries = rows.summarize_groups((), self.n_jobs)
            keep, each = self.store_cv_results or self.scoring is not None, []
            for part, moments in zip(rows.split_targets(), summaries, strict=True):
                moments.require_solvable(rows.names)
                each.append(
                    leave_one_out(part, moments, alphas, self.fit_intercept, keep, self.n_jobs)
                )
            squares, residuals = (_side_by_side(arrays) for arrays in zip(*each, strict=True))
        else:
            space = RowSpace(X, y, weights, self.fit_intercept, self.n_jobs, len(alphas))
            squares, residuals = space.leave_one_out(alphas)

        per_target = self.alpha_per_target and y.shape[1] > 1
        if self.scoring is None:
            scores, results = -squares / len(y), None
            if residuals is not None and self.store_cv_results:
                results = np.square(residuals, out=residuals)
                results *= 1 if weights is None else weights
            return _Search(scores if per_target else scores.mean(axis=1), summaries, space, results)
        assert residuals is not None
        results = np.subtract(y.T, residuals, out=residuals)
        actual, weights = rows.y[kept], None if weights is None else weights[kept]
        pairs = [(results[:, t, kept], actual[:, t]) for t in range(y.shape[1] * per_target)]
        scores = np.array([
            [self._score(_Echo(), p.T.reshape(truth.shape), truth, weights) for p in predictions]
            for predictions, truth in pairs or [(results[:, :, kept], actual)]
        ]).T  # fmt: skip
        stored = results if self.store_cv_results else None
        return _Search(scores if per_target else scores[:, 0], summaries, space, stored)

    def _score_folds(self, rows: Dataset, alphas: Floats, folds: Sequence[Fold]) -> _Search:
        n = len(rows)
        scoring = "r2" if self.scoring is None else self.scoring
        scores = np.empty((len(alphas), len(folds)))
        if not suits_summary(rows.X):
            rows.require_finite()
            methods = [self._method(alpha) for alpha in alphas]
            trains = (rows[fold.training_rows(n)] for fold in folds)
            solved = solve_wide_ridges(methods, trains, self.n_jobs)
            for column, fold, solutions in zip(scores.T, folds, solved, strict=True):
                for method, solution in zip(methods, solutions, strict=True):
                    warn_if_short(method, solution.shortfall)
                lines = ((solution.coef, solution.intercept) for solution in solutions)
                column[:] = self._score_lines(lines, rows, fold)
            return _Search(mean_over_folds(scores))

        parts = rows.split_targets()
        summaries = [FoldSummaries(part, folds, self.n_jobs) for part in parts]
        wholes, shares = [each.whole() for each in summaries], [part.n_targets for part in parts]
        for whole in wholes:
            whole.require_solvable(rows.names)
        for column, fold, *pairs in zip(scores.T, folds, *summaries, strict=True):
            if follows_from_squares(scoring):
                errors = [held_out_errors(self._method(), alphas, *pair)[0] for pair in pairs]
                each = map(partial(score_from_squares, scoring), errors, (t for _, t in pairs))
                column[:] = np.divide(shares, sum(shares)) @ list(each)
            else:
                each_group = (self._lines(train, alphas) for train, _ in pairs)
                coef, intercepts = map(_side_by_side, zip(*each_group, strict=True))
                column[:] = self._score_lines(zip(coef, intercepts, strict=True), rows, fold)
        return _Search(mean_over_folds(scores), wholes)

    def _lines(self, train: Moments, alphas: Floats) -> tuple[Floats, Floats]:
        coef, p = ridge_path(train, alphas, self.fit_intercept), train.n_features
        return coef, (train.mean[p:] - coef @ train.mean[:p]) * self.fit_intercept

    def _score_lines(
        self, lines: Iterator[tuple[Floats, Floats]], rows: Dataset, fold: Fold
    ) -> list[float] | float:
        rows.arrays(f"scoring={self.scoring!r}, unlike R² and the squared errors,")
        test = rows[fold.test]
        X, y, weights = test.X, test.y, test.weights
        if weights is not None and not weights.any():
            return np.nan
        X = X if is_sparse(X) else X.to_array()
        models = (
            FixedRegressor(c[0], i[0]) if y.ndim == 1 else FixedRegressor(c, i) for c, i in lines
        )
        return [self._score(model, X, y, weights) for model in models]

    def _score(self, model: Any, X: Any, y: Array, weights: Floats | None) -> float:
        weighted = {} if weights is None else {"sample_weight": weights}
        if self.scoring is None:
            return float(model.score(X, y, **weighted))
        return float(get_scorer(self.scoring)(model, X, y, **weighted))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _side_by_side(groups: Sequence[Any]) -> Any:
    """Join the arrays, (alphas, targets, ...), of the groups of targets. They may all be None."""
    return groups[0] if len(groups) == 1 or groups[0] is None else np.concatenate(groups, axis=1)


class _Echo(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Hands a scorer predictions that are already made."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions
