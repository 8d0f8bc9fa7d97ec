"""Quantile regression on many columns, of which the line needs few (column generation).

A line on some columns is the best on all of them if no other column's gradient exceeds its
penalty. Else the worst offenders join, and it is solved again.
"""

from dataclasses import replace

import numpy as np

from leastwise.kernels.arrays import Floats, is_sparse
from leastwise.matrices.columns import Columns
from leastwise.moments.column_statistics import column_statistics
from leastwise.moments.summarize import summarize
from leastwise.solvers.method import Method
from leastwise.solvers.robust.problem import Chunk, InMemory, Problem
from leastwise.solvers.robust.quantile.coordinates import Coordinates
from leastwise.solvers.robust.quantile.hinges import PinballRows
from leastwise.solvers.robust.quantile.line import ExactLine
from leastwise.solvers.robust.quantile.nearby import signed_distances
from leastwise.solvers.robust.quantile.solve import best_line, solution_of
from leastwise.solvers.solution import Solution

_LEAST_JOINING = 20
_GRADIENT_ROUNDING = 1e-13  # of the size of its terms


def solve_wide(method: Method, rows: Chunk, penalty_scales: Floats, n_jobs: int | None) -> Solution:
    """With no penalty, this is one of the best lines, but not the shortest."""
    X, y, weights = rows
    X = X.tocsc() if is_sparse(X) else X.to_array()
    means, variances, _ = column_statistics(rows.X, weights).describe()
    origins = means * method.fit_intercept
    spreads = np.sqrt(variances + (means - origins) ** 2)
    penalties = method.l1 * (len(y) if weights is None else weights.sum()) * penalty_scales
    coef, columns = np.zeros((1, X.shape[1])), np.array([spreads.argmax()])
    while True:
        part = X[:, columns].tocsr() if is_sparse(X) else Columns([X[:, columns]])
        problem = Problem(
            method, summarize(part, y, weights, n_jobs=n_jobs), InMemory(Chunk(part, y, weights)),
            penalty_scales[columns], Solution(coef[:, columns], np.zeros(1)), n_jobs,
        )  # fmt: skip
        coordinates = Coordinates.of(problem)
        line, _ = best_line(problem, coordinates)
        solution = solution_of(problem, coordinates, line)
        coef[:, columns] = solution.coef
        slopes = _slopes(PinballRows(Chunk(part, y, weights), method.quantile), line, coordinates)
        if is_sparse(X):
            gradient, sizes = slopes @ X - slopes.sum() * origins, np.hypot(spreads, origins)
        else:
            gradient = sum(slopes[run] @ (X[run] - origins) for run in rows.X.blocks())
            sizes = spreads
        excess = np.abs(gradient) - penalties - _GRADIENT_ROUNDING * np.abs(slopes).sum() * sizes
        excess[columns] = 0
        offenders = np.flatnonzero((excess > 0) & (spreads > 0))
        if solution.shortfall or not len(offenders):
            return replace(solution, coef=coef, rank=None, redundant=columns[:0])
        offenders = offenders[np.argsort(-excess[offenders] / spreads[offenders])]
        columns = np.append(columns, offenders[: max(_LEAST_JOINING, np.count_nonzero(coef))])


def _slopes(rows: PinballRows, line: ExactLine, coordinates: Coordinates) -> Floats:
    """Each row's share of the gradient at the best line: the solution of the dual program."""
    hinges, slopes = rows[:], np.zeros(len(rows))
    is_above = signed_distances(line, hinges, coordinates)[0] > 0
    slopes[hinges.ids] = np.where(is_above, hinges.above, -hinges.below)
    is_row = line.basis < len(rows)
    slopes[line.basis[is_row]] = line.duals[is_row]
    return slopes
