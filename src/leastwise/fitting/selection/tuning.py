"""Choose a penalty from nothing but a summary of each fold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.fitting.selection.folds import leave_each_out
from leastwise.fitting.selection.held_out import errors_from_summaries
from leastwise.moments.moments import Moments
from leastwise.solvers.exact.ridge_path import ridge_path
from leastwise.solvers.lasso.elastic_net import SummaryNetSolver, alpha_grid
from leastwise.solvers.method import Method
from leastwise.solvers.standardise import Standard


def choose_alpha(folds: Sequence[Moments], method: Method) -> float:
    """The alpha with the least squared error over all the folds, each predicted from the others.

    The folds have one target. Of equals, the largest wins.
    """
    folds = [fold for fold in folds if fold.count]
    if len(folds) < 2:
        raise ValueError("Choosing a penalty takes at least two folds with rows in them.")
    whole, centred = sum(folds[1:], folds[0]), method.fit_intercept
    if method.standardise:
        standard = Standard.of(whole, centred)
        folds, whole = [standard.apply(fold) for fold in folds], standard.apply(whole)
    if method.penalty == "ridge":
        alphas = alpha_grid(1e3 * whole.weight, 111, 1e-11)
    else:
        alphas = alpha_grid(SummaryNetSolver(whole, centred).largest_alpha(), 101, 1e-5)
    errors, rough = np.zeros(len(alphas)), replace(method, tol=1e-4, steps=1000)
    for train, test in zip(leave_each_out(folds), folds, strict=True):
        if method.penalty == "ridge":
            coef = ridge_path(train, alphas, centred)
        else:
            coef = SummaryNetSolver(train, centred).path(rough, alphas).coef[:, None]
        errors += errors_from_summaries(train, test, centred, coef)[:, 0]
    return float(alphas[errors.argmin()])
