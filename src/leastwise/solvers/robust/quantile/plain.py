"""The quantile of the target alone, which is the best line of no columns."""

import math

import numpy as np

from leastwise.matrices.columns import Columns
from leastwise.moments.moments import Moments
from leastwise.moments.summarize import summarize
from leastwise.solvers.method import Method
from leastwise.solvers.robust.problem import Chunk, InBatches, Passes, Problem
from leastwise.solvers.robust.quantile.coordinates import Coordinates
from leastwise.solvers.robust.quantile.solve import best_line


def plain_quantile(passes: Passes, quantile: float, moments: Moments | None = None) -> float:
    """The least target that has this share of the weight at or below it. X is not used, and the
    rows' `moments` save a pass."""
    if whole := passes.whole:
        return float(np.quantile(whole.y, quantile, method="inverted_cdf", weights=whole.weights))
    moments = (moments or passes.reduce(_summarize_target)).select([])
    if not moments.count:
        return math.nan
    method = Method(loss="quantile", quantile=quantile)
    problem = Problem(method, moments, InBatches(passes, _without_columns), np.empty(0))
    return float(best_line(problem, Coordinates.of(problem))[0].coef.hi[0])


def _summarize_target(chunk: Chunk) -> Moments:
    return summarize(chunk.y[:, None], chunk.y, chunk.weights)


def _without_columns(chunk: Chunk) -> Chunk:
    return chunk._replace(X=Columns([np.empty((len(chunk.y), 0))]))
