"""How near the line a row must be to tell of the density there, on which errors depend."""

from functools import partial
from statistics import NormalDist

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.matrices.columns import row_blocks
from leastwise.matrices.predict import predict
from leastwise.solvers.robust.problem import Chunk, Problem
from leastwise.solvers.robust.quantile.coordinates import Coordinates

# A float's leading bits are its bin in a histogram that has 16 for each power of two.
_DROPPED_BITS = 48
_FIRST_BIN, _LAST_BIN = np.array([2.0**-100, 2.0**32]).view(np.int64) >> _DROPPED_BITS
_ROUNDING = 2.0**-48  # of the size of a residual's terms


def bandwidth(problem: Problem, coordinates: Coordinates, coef: Floats) -> float:
    """The distance that holds Hall and Sheather's (1988) share of the rows off the line, or 0 if
    there are none. It is read from a histogram, which is the same however the rows are split."""
    moments, quantile, p = problem.moments, problem.method.quantile, len(coef) - 1
    origins, unit = coordinates.origins, float(moments.deviations[p] or abs(moments.mean[p]) or 1)
    rounding = _ROUNDING * float(np.abs(coef) @ (coordinates.sizes + np.append(abs(origins), 0)))
    count = partial(_histogram, coef / unit, origins, unit, rounding / unit, problem.n_jobs)
    totals = np.cumsum(problem.passes.reduce(count))
    if not totals[-1]:
        return 0.0
    wanted = max(totals[-1] * min(2 * hall_sheather(quantile, moments.count), 1.0), 1.0)
    found = int(np.searchsorted(totals, wanted))
    before = totals[found - 1] if found else 0
    low, high = ((_FIRST_BIN + found + np.arange(2)) << _DROPPED_BITS).view(np.float64)
    return float(unit * (low + (high - low) * (wanted - before) / (totals[found] - before)))


def hall_sheather(quantile: float, rows: int) -> float:
    """The share of the rows, on each side of the quantile, that suits a 95% interval."""
    normal = NormalDist()
    z = normal.inv_cdf(quantile)
    shape = 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1)
    return float((normal.inv_cdf(0.975) ** 2 * shape / rows) ** (1 / 3))


def _histogram(
    coef: Floats, origins: Floats, unit: float, rounding: float, n_jobs: int | None, chunk: Chunk
) -> Indices:
    counts = np.zeros(_LAST_BIN - _FIRST_BIN + 1, np.intp)
    origin = origins if origins.any() else None
    fitted = predict(chunk.X, coef[None, :-1], coef[-1], n_jobs=n_jobs, origin=origin)[:, 0]
    for run in row_blocks(len(fitted), 1):
        distances = np.abs(chunk.y[run] / unit - fitted[run])
        is_off = distances > rounding
        if chunk.weights is not None:
            is_off &= chunk.weights[run] > 0
        bins = distances[is_off].view(np.int64) >> _DROPPED_BITS
        counts += np.bincount(bins.clip(_FIRST_BIN, _LAST_BIN) - _FIRST_BIN, minlength=len(counts))
    return counts
