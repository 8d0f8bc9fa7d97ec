"""Cross-validate the elastic net over a grid of penalties."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from leastwise.fitting.selection.folds import Fold, FoldSummaries
from leastwise.fitting.selection.held_out import errors_from_rows, errors_from_summaries
from leastwise.kernels.arrays import Floats
from leastwise.kernels.threads import blas_threads, in_parallel, thread_count
from leastwise.moments.moments import Moments
from leastwise.solvers.centred import CentredTable
from leastwise.solvers.choose import WIDEST_LASSO_SUMMARY, suits_summary
from leastwise.solvers.lasso.elastic_net import (
    NetSolver,
    RowNetSolver,
    SummaryNetSolver,
)
from leastwise.solvers.method import Method
from leastwise.sources.arrays.dataset import Dataset

_PATH_VALUES = 1 << 21  # coefficients held at once for a fold
_THREADED_FEATURES = 32

Trial = Callable[[], tuple[NetSolver, Callable[[Floats], Floats], float]]
"""Prepares a fold: what to learn from, what measures its models' errors, and its test weight."""


class NetSearch:
    """There is one target. `whole` is what the final model learns from."""

    whole: NetSolver

    def __init__(
        self, rows: Dataset, folds: Sequence[Fold], fit_intercept: bool, n_jobs: int | None
    ) -> None:
        self._rows, self._folds, self._fit_intercept, X = rows, folds, fit_intercept, rows.X
        self._threads = thread_count(n_jobs) if X.shape[1] >= _THREADED_FEATURES else 1
        narrow = suits_summary(X, WIDEST_LASSO_SUMMARY)
        self._summaries = FoldSummaries(rows, folds, n_jobs) if narrow else None
        self.moments = self._summaries.whole() if self._summaries else None
        if self.moments:
            self.moments.require_solvable(rows.names)
            self.whole = SummaryNetSolver(self.moments, fit_intercept)
        else:
            self.whole = RowNetSolver(CentredTable(*rows.arrays(), fit_intercept))

    def errors(self, ratios: Floats, grids: Floats, method: Method) -> tuple[Floats, bool]:
        """The test MSE, (ratios, alphas, folds), with a row of `grids` for each ratio; and whether
        every fit converged. A fold whose test rows have no weight gets NaN."""
        step = max(1, _PATH_VALUES // self.whole.n_features)

        def run(trial: Trial) -> tuple[Floats, bool]:
            source, measure, weight = trial()
            errors, converged = np.full(grids.shape, np.nan), True
            for ratio, alphas, out in zip(ratios, grids, errors, strict=True) if weight else ():
                start, each = None, replace(method, l1_ratio=ratio)
                for first in range(0, len(alphas), step):
                    path = source.path(each, alphas[first : first + step], start=start)
                    out[first : first + step] = measure(path.coef[:, None])[:, 0] / weight
                    start, converged = path.coef[-1], converged and bool(path.converged.all())
            return errors, converged

        trials, results = self._trials(), []
        while batch := list(islice(trials, self._threads)):
            if self._threads == 1:
                results.append(run(batch[0]))
                continue
            with blas_threads(1):
                results += in_parallel(run, batch)
        return np.stack([e for e, _ in results], axis=-1), all(done for _, done in results)

    def _trials(self) -> Iterator[Trial]:
        if self._summaries:
            return (functools.partial(self._from_summaries, *pair) for pair in self._summaries)
        return (functools.partial(self._from_rows, fold) for fold in self._folds)

    def _from_summaries(
        self, train: Moments, test: Moments
    ) -> tuple[NetSolver, Callable[[Floats], Floats], float]:
        measure = functools.partial(errors_from_summaries, train, test, self._fit_intercept)
        return SummaryNetSolver(train, self._fit_intercept), measure, test.weight

    def _from_rows(self, fold: Fold) -> tuple[NetSolver, Callable[[Floats], Floats], float]:
        train = self._rows[fold.training_rows(len(self._rows))].arrays()
        source = RowNetSolver(CentredTable(*train, self._fit_intercept))
        X, y, weights = self._rows[fold.test].arrays()

        def measure(coef: Floats) -> Floats:
            return errors_from_rows(X, y, weights, coef, source.intercept(coef))

        return source, measure, len(y) if weights is None else float(weights.sum())
