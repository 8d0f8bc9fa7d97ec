"""The lasso and the elastic net, with the penalty chosen by cross-validation."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from leastwise.estimators.elastic_net import ElasticNet, net_method
from leastwise.estimators.inference import warn_if_short
from leastwise.estimators.tuned import TunedModel, mean_over_folds, read_grid, split
from leastwise.estimators.validation import (
    check_n_jobs,
    check_number,
    read_rows,
    with_one_target,
)
from leastwise.fitting.selection.folds import FoldSummaries
from leastwise.fitting.selection.tuning import net_solver, search_net
from leastwise.kernels.arrays import Floats
from leastwise.solvers.choose import WIDEST_LASSO_SUMMARY, suits_summary
from leastwise.solvers.lasso.elastic_net import alpha_grid, unconverged
from leastwise.storage.estimators import version_3 as stored
from leastwise.storage.estimators.values import live_array, required, stored_array


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNetCV(TunedModel):
    """`ElasticNet`, with the alpha and `l1_ratio` of least mean squared error over the folds.

    Parameters
    ----------
    l1_ratio : One ratio, or several to choose among.
    alphas : The alphas to try, or how many. They then fall on a log scale, from the least that
        sets every coefficient to zero, to `eps` times that.
    cv : The number of folds (None is 5), a scikit-learn splitter, or (train, test) pairs.
    fit_intercept, positive, tol, max_iter, n_jobs : As for `ElasticNet`.
    precompute, copy_X, selection, random_state, verbose : Accepted as in scikit-learn.

    Attributes
    ----------
    alpha_, l1_ratio_ : What was chosen. Of equals, the largest alpha wins.
    alphas_ : What was tried, largest first, with a row for each ratio if their grids differ.
    mse_path_ : The test errors, (ratios, alphas, folds), without any axis of length 1.
    coef_, intercept_, dual_gap_, n_iter_ : Of the final fit, to all the rows.
    """

    dual_gap_, n_iter_ = ElasticNet.dual_gap_, ElasticNet.n_iter_

    l1_ratio: ArrayLike = 0.5
    eps: float = 1e-3
    alphas: ArrayLike = 100
    fit_intercept: bool = True
    precompute: Any = "auto"
    max_iter: int = 1000
    tol: float = 1e-4
    cv: Any = None
    copy_X: bool = True
    verbose: int = 0
    n_jobs: int | None = None
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose the penalty, then fit all the rows. Weights apply to the fits and to the test
        errors. `groups` goes to the splitter."""
        check_n_jobs(self.n_jobs)
        method, ratios = net_method(self), read_grid("l1_ratio", self.l1_ratio, 1)
        given = self._given(ratios)
        rows = read_rows(self, X, y, sample_weight)
        if rows.n_targets > 1:
            raise ValueError(f"y has {rows.n_targets} targets. Tune a model for each.")
        rows = with_one_target(rows)
        folds = split(self.cv, X, y, groups, len(rows))
        pairs: Iterable[Iterable[Any]]
        if suits_summary(rows.X, WIDEST_LASSO_SUMMARY):
            pairs = summaries = FoldSummaries(rows, folds, self.n_jobs)
            (moments := summaries.whole()).require_solvable(rows.names)
        else:  # each fold's rows are gathered by the thread that works on them
            sides = ((fold.training_rows(len(rows)), fold.test) for fold in folds)
            moments, pairs = None, (map(rows.__getitem__, pair) for pair in sides)
        whole = net_solver(moments or rows, method.fit_intercept)
        if isinstance(given, int):
            largest = whole.largest_alpha(method.positive)
            grids = np.array(
                [alpha_grid(largest / ratio, given, float(self.eps)) for ratio in ratios]
            )
        else:
            grids = np.tile(given, (len(ratios), 1))

        methods = [replace(method, l1_ratio=float(ratio), tuned=True) for ratio in ratios]
        trials = list(zip(methods, grids, strict=True))
        errors, converged = search_net(trials, pairs, whole.n_features, self.n_jobs)
        if not converged:
            warn_if_short(method, unconverged(method, "Some of the fits to the folds"))
        best = np.unravel_index(mean_over_folds(errors).argmin(), grids.shape)
        method = replace(methods[best[0]], alpha=float(grids[best]))
        solution = whole.solve(method) if method.l1 and not moments else None
        self._learn(method, rows, [moments] if moments else (), solution)
        self.alpha_, self.l1_ratio_, self.mse_path_ = (
            method.alpha,
            method.l1_ratio,
            np.squeeze(errors),
        )
        self.alphas_ = grids if isinstance(given, int) and len(ratios) > 1 else grids[0]
        return self

    def _store(self, contents: stored.Contents) -> None:
        super()._store(contents)
        alpha, alphas, errors = map(stored_array, (self.alpha_, self.alphas_, self.mse_path_))
        contents.tuning = stored.Tuning(alpha, None, float(self.l1_ratio_), alphas, errors)

    def _restore(self, contents: stored.Contents) -> None:
        super()._restore(contents)
        tuning = required(contents.tuning, "tuning")
        self.alpha_ = live_array(tuning.alpha).item()
        self.l1_ratio_ = required(tuning.l1_ratio, "l1_ratio")
        self.alphas_ = live_array(required(tuning.alphas, "grid"))
        self.mse_path_ = live_array(required(tuning.mse_path, "path"))

    def _given(self, ratios: Floats) -> int | Floats:
        """How many alphas to make, or those that were given, largest first."""
        if not isinstance(self.alphas, numbers.Integral):
            return np.sort(read_grid("alphas", self.alphas))[::-1]
        check_number("alphas", self.alphas, 1, whole=True)
        check_number("eps", self.eps, 1e-300, 1)
        if not ratios.all():
            raise ValueError(
                "With l1_ratio=0 no alpha sets every coefficient to zero, so there is nowhere to "
                "start a grid. List the alphas, or use RidgeCV."
            )
        return int(self.alphas)


@dataclass(eq=False, repr=False, kw_only=True)
class LassoCV(ElasticNetCV):
    """`Lasso`, with the alpha of least mean squared error over the folds.

    The parameters and attributes are those of `ElasticNetCV`, with `l1_ratio` fixed at 1.
    """

    l1_ratio: float = field(default=1.0, init=False)
