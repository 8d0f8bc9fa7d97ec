"""Choose a penalty from nothing but a summary of each fold."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from leastwise.fitting.selection.folds import leave_each_out
from leastwise.fitting.selection.held_out import errors_from_summaries
from leastwise.moments.moments import Moments
from leastwise.solvers.exact.ridge_path import ridge_path
from leastwise.solvers.lasso.elastic_net import NetOptions, SummaryNetSolver, alpha_grid


def choose_alpha(folds: Sequence[Moments], penalty: Literal["ridge", "lasso"]) -> float:
    """The alpha with the least squared error over all the folds, each predicted from the others.

    The folds have one target, and standardised features. The alpha is for `solve` if the penalty
    is ridge, and for `solve_elastic_net` if it is the lasso. Of equals, the largest wins.
    """
    folds = [fold for fold in folds if fold.count]
    if len(folds) < 2:
        raise ValueError("Choosing a penalty takes at least two folds with rows in them.")
    whole = sum(folds[1:], folds[0])
    if penalty == "ridge":
        alphas = alpha_grid(1e3 * whole.weight, 111, 1e-11)
    else:
        alphas = alpha_grid(SummaryNetSolver(whole).largest_alpha(), 101, 1e-5)
    errors = np.zeros(len(alphas))
    for train, test in zip(leave_each_out(folds), folds, strict=True):
        if penalty == "ridge":
            coef = ridge_path(train, alphas)
        else:
            coef = SummaryNetSolver(train).path(alphas, 1.0, NetOptions()).coef[:, None]
        errors += errors_from_summaries(train, test, True, coef)[:, 0]
    return float(alphas[errors.argmin()])
