"""Minimise Σ w·max(q·r, (q − 1)·r) / Σw + l1·‖coef‖₁, for the quantile q and the residuals r
(Koenker and Bassett 1978)."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.threads import blas_threads
from leastwise.moments.factor import factor_features
from leastwise.solvers.exact.least_squares import shortest
from leastwise.solvers.robust.problem import Problem
from leastwise.solvers.robust.quantile.bandwidth import bandwidth
from leastwise.solvers.robust.quantile.coordinates import Coordinates
from leastwise.solvers.robust.quantile.line import ExactLine
from leastwise.solvers.robust.quantile.passes import Reduction
from leastwise.solvers.solution import Solution

_FEW_VALUES = 5000  # for which BLAS wakes no threads
_UNPROVEN = "Rounding kept the line from being proved the best: some columns are nearly collinear."


def solve_quantile(problem: Problem) -> Solution:
    """Where columns are redundant and there is no penalty, `coef` is the shortest of the best."""
    coordinates = Coordinates.of(problem)
    line, passes = best_line(problem, coordinates)
    solution = solution_of(problem, coordinates, line)
    scale = 0.0 if problem.method.l1 else bandwidth(problem, solution)
    return replace(solution, scale=scale, passes=passes)


def best_line(problem: Problem, coordinates: Coordinates) -> tuple[ExactLine, int]:
    """And how many passes over the rows it took."""
    p = problem.moments.n_features
    if not len(coordinates.free):
        return ExactLine(DoubleDouble.of(np.zeros(p + 1)), np.zeros(p + 1)), 1
    start = ExactLine(DoubleDouble.of(_first_guess(problem, coordinates)), np.zeros(p + 1))
    reduction = Reduction(problem, coordinates, start)
    with blas_threads(1) if problem.moments.count * p > _FEW_VALUES else nullcontext():
        passes = reduction.run()
    return reduction.line, passes


def _first_guess(problem: Problem, coordinates: Coordinates) -> Floats:
    """The given slopes, or those of least squares, through the mean. It only saves pivots."""
    moments, centred = problem.moments, problem.method.fit_intercept
    p, whitener = moments.n_features, coordinates.whitener[:-1]
    slopes = np.zeros(p)
    if coordinates.penalties is None:
        slopes = whitener @ (moments.products(centred).hi[p, :p] @ whitener / moments.weight)
    elif problem.start:
        slopes = problem.start.coef[0]
    intercept = moments.mean[p] - slopes @ (moments.mean[:p] - coordinates.origins)
    return np.append(slopes, intercept * centred)


def solution_of(problem: Problem, coordinates: Coordinates, line: ExactLine) -> Solution:
    method, moments = problem.method, problem.moments
    p, shortfall = (
        moments.n_features,
        _UNPROVEN if len(line.basis) < len(coordinates.free) else None,
    )
    coef, intercept = line.coef[None, :p], line.coef[None, p:]
    if coordinates.origins.any():
        intercept = intercept - coef @ coordinates.origins[:, None]
    rank = None if method.l1 else len(coordinates.free) - method.fit_intercept
    redundant = np.empty(0, np.intp)
    if rank is not None and rank < p:
        factor = factor_features(moments, method.fit_intercept)
        least, redundant = shortest(factor, coef[:, factor.basis])
        if method.fit_intercept:
            intercept = intercept + (coef - least) @ moments.exact_mean[:p, None]
        coef = least
    return Solution(coef.hi.copy(), intercept.hi[0].copy(), rank, redundant, shortfall)
