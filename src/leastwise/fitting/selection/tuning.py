"""Try a grid of penalties on each fold, and choose among them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from leastwise.fitting.selection.folds import leave_each_out
from leastwise.fitting.selection.held_out import errors_from_rows, errors_from_summaries
from leastwise.kernels.arrays import Floats
from leastwise.kernels.jit import start_up
from leastwise.kernels.threads import blas_threads, in_parallel, thread_count
from leastwise.moments.moments import Moments
from leastwise.solvers.centred import CentredTable
from leastwise.solvers.choose import solve, solve_rows, suits_kernel
from leastwise.solvers.exact.ridge_path import ridge_path
from leastwise.solvers.exact.row_space import RowSpace
from leastwise.solvers.lasso.elastic_net import (
    NetSolver,
    RowNetSolver,
    SummaryNetSolver,
    alpha_grid,
)
from leastwise.solvers.method import Method
from leastwise.solvers.solution import Solution
from leastwise.solvers.standardise import Standard
from leastwise.sources.arrays.dataset import Dataset

T = TypeVar("T")
R = TypeVar("R")

_PATH_VALUES = 1 << 21  # coefficients held at once for a fold
_THREADED_FEATURES = 32


def net_solver(rows: Moments | Dataset, fit_intercept: bool) -> NetSolver:
    if isinstance(rows, Moments):
        return SummaryNetSolver(rows, fit_intercept)
    return RowNetSolver(CentredTable(*rows.arrays(), fit_intercept))


def held_out_errors(
    method: Method, alphas: Floats, train: Any, test: Any, solver: NetSolver | None = None
) -> tuple[Floats, bool]:
    """The test rows' weighted sums of squared errors, (alphas, targets), and whether every fit
    converged. Both sets of rows are summaries, or for a lasso, with its one target, datasets.

    The `net_solver` of the training rows may be at hand.
    """
    centred = method.fit_intercept
    if method.penalty == "ridge":
        return errors_from_summaries(train, test, centred, ridge_path(train, alphas, centred)), True
    solver, errors, start, converged = solver or net_solver(train, centred), [], None, True
    step = max(1, _PATH_VALUES // solver.n_features)
    for first in range(0, len(alphas), step):
        path = solver.path(method, alphas[first : first + step], start=start)
        coef, start = path.coef[:, None], path.coef[-1]
        converged &= bool(path.converged.all())
        if isinstance(test, Moments):
            errors.append(errors_from_summaries(train, test, centred, coef))
        else:
            X, y, weights = test.arrays()
            errors.append(errors_from_rows(X, y, weights, coef, solver.intercept(coef)))
    return np.concatenate(errors), converged


def search_net(
    grids: Sequence[tuple[Method, Floats]], folds: Iterable[Iterable[Any]],
    n_features: int, n_jobs: int | None,
) -> tuple[Floats, bool]:  # fmt: skip
    """The test MSE of each method at each of its alphas, (methods, alphas, folds), and whether
    every fit converged. A fold is (train, test), and gets NaN if its test rows have no weight."""

    def run(fold: Iterable[Any], _: int | None) -> tuple[Floats, bool]:
        train, test = fold
        if not (weight := test.weight):
            return np.full((len(grids), len(grids[0][1])), np.nan), True
        solver = net_solver(train, grids[0][0].fit_intercept)
        each = (held_out_errors(*grid, train, test, solver) for grid in grids)
        errors, converged = zip(*each, strict=True)
        return np.array(errors)[:, :, 0] / weight, all(converged)

    is_threaded = n_features >= _THREADED_FEATURES
    # Idle BLAS threads would spin beside ours.
    with blas_threads(1) if is_threaded and start_up.is_loaded else nullcontext():
        results = list(_each_fold(run, folds, n_jobs if is_threaded else 1))
    return np.stack([errors for errors, _ in results], axis=-1), all(done for _, done in results)


def solve_wide_ridges(
    methods: Sequence[Method], trains: Iterable[Dataset], n_jobs: int | None
) -> Iterator[list[Solution]]:
    """For each set of rows that is too wide for a summary, the solution of each method. They
    differ only in alpha."""

    def run(train: Dataset, n_jobs: int | None) -> list[Solution]:
        rows, space = train.arrays(), None
        if suits_kernel(train.X):
            space = RowSpace(*rows, methods[0].fit_intercept, n_jobs, len(methods))
        return [
            (space.solve(method.target_alphas) if space else None)
            or solve_rows(method, *rows, n_jobs)
            or solve(method, train.summarize(n_jobs=n_jobs))
            for method in methods
        ]

    return _each_fold(run, trains, n_jobs)


def _each_fold(
    work: Callable[[T, int | None], R], folds: Iterable[T], n_jobs: int | None
) -> Iterator[R]:
    """`work(fold, n_jobs)` for each, a fold to a thread. One that is left over gets all of them."""
    folds = iter(folds)
    # Until Numba is loaded, threads would only contend for the GIL.
    while batch := list(islice(folds, thread_count(n_jobs) if start_up.is_loaded else 1)):
        if len(batch) == 1:
            yield work(batch[0], n_jobs)
            continue
        with blas_threads(1):
            results = in_parallel(lambda fold: work(fold, 1), batch)
        yield from results


def choose_alpha(
    folds: Sequence[Moments], method: Method, indicators: Mapping[int, int] | None = None
) -> float:
    """The alpha with the least squared error over all the folds, each predicted from the others.

    The folds have one target. Of equals, the largest wins.
    """
    folds = [fold for fold in folds if fold.count]
    if len(folds) < 2:
        raise ValueError("Choosing a penalty takes at least two folds with rows in them.")
    whole, centred = sum(folds[1:], folds[0]), method.fit_intercept
    if method.standardise:
        standard = Standard.of(whole, centred).floored(indicators or {}, method.least_deviation)
        folds, whole = [standard.apply(fold) for fold in folds], standard.apply(whole)
    if method.penalty == "ridge":
        alphas = alpha_grid(1e3 * whole.weight, 111, 1e-11)
    else:
        alphas = alpha_grid(SummaryNetSolver(whole, centred).largest_alpha(), 101, 1e-5)
    rough = replace(method, tol=1e-4, steps=1000)
    pairs = zip(leave_each_out(folds), folds, strict=True)
    return float(alphas[np.argmin(sum(held_out_errors(rough, alphas, *pair)[0] for pair in pairs))])
