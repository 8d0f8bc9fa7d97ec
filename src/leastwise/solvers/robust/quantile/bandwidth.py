"""How near the line a row must be to tell of the density there, on which errors depend."""

from functools import partial
from statistics import NormalDist

import numpy as np

from leastwise.kernels.arrays import Indices
from leastwise.matrices.columns import row_blocks
from leastwise.solvers.robust.plane import Plane, rounding_error
from leastwise.solvers.robust.problem import Chunk, Problem
from leastwise.solvers.solution import Solution

# A float's leading bits are its bin in a histogram that has 16 for each power of two.
_DROPPED_BITS = 48
_FIRST_BIN, _LAST_BIN = np.array([2.0**-100, 2.0**32]).view(np.int64) >> _DROPPED_BITS
_WIDEST_BLOCK = 8  # columns, past which blocks would have too few rows


def bandwidth(problem: Problem, solution: Solution) -> float:
    """The distance that holds Hall and Sheather's (1988) share of the rows off the line, or 0 if
    most are on it, since the others then say nothing of the density there. It is read from a
    histogram, which is the same however the rows are split."""
    moments, method = problem.moments, problem.method
    unit = float(moments.deviations[-1] or abs(moments.mean[-1]) or 1)
    plane = Plane.of(moments, method.fit_intercept, solution)
    count = partial(_histogram, plane, rounding_error(moments, solution), unit)
    totals = np.cumsum(problem.passes.reduce(count))
    spare = moments.count - (solution.rank or 0) - method.fit_intercept  # beyond those that fix it
    if 2 * totals[-1] < max(spare, 1):
        return 0.0
    wanted = max(totals[-1] * min(2 * _hall_sheather(method.quantile, moments.count), 1), 1)
    found = int(np.searchsorted(totals, wanted))
    before = totals[found - 1] if found else 0
    low, high = ((_FIRST_BIN + found + np.arange(2)) << _DROPPED_BITS).view(np.float64)
    return float(unit * (low + (high - low) * (wanted - before) / (totals[found] - before)))


def _hall_sheather(quantile: float, rows: int) -> float:
    """The share of the rows, on each side of the quantile, that suits a 95% interval."""
    normal = NormalDist()
    z = normal.inv_cdf(quantile)
    shape = 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1)
    return float((normal.inv_cdf(0.975) ** 2 * shape / rows) ** (1 / 3))


def _histogram(plane: Plane, rounding: float, unit: float, chunk: Chunk) -> Indices:
    counts = np.zeros(_LAST_BIN - _FIRST_BIN + 1, np.intp)
    for run in row_blocks(len(chunk.y), min(chunk.X.shape[1], _WIDEST_BLOCK)):
        distances = np.abs(plane.residuals(plane.measured(chunk.X[run]), chunk.y[run]))
        is_off = distances > rounding
        if chunk.weights is not None:
            is_off &= chunk.weights[run] > 0
        bins = (distances[is_off] / unit).view(np.int64) >> _DROPPED_BITS
        counts += np.bincount(bins.clip(_FIRST_BIN, _LAST_BIN) - _FIRST_BIN, minlength=len(counts))
    return counts
