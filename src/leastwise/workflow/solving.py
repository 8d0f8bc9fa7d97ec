"""From a summary to an equation."""

import numpy as np

from ..core.arrays import Floats
from ..core.least_squares import solve
from ..core.moments import Moments
from ..tables.design import Design
from ..tables.schema import Schema
from .equation import Equation
from .method import Method
from .summary import Summary


def scales_of(moments: Moments) -> Floats:
    """What to multiply each term by for a standard deviation of 1; 0 for a constant."""
    deviations = np.sqrt(np.maximum(moments.scatter.diagonal()[:-1], 0) / moments.weight)
    varies = deviations > 1e-15 * np.abs(moments.mean[:-1])
    return np.divide(1, deviations, out=np.zeros(len(deviations)), where=varies)


def solve_summary(schema: Schema, summary: Summary, method: Method) -> Equation:
    """Everything learned, from base levels to scales, comes from this summary's rows alone."""
    design = Design(schema, summary.census)
    moments = summary.moments_of(design)
    assert moments is not None
    if not design.terms:
        return Equation(design, np.zeros(0), float(moments.mean[-1]))
    scales = np.ones(moments.n_features)
    if method.penalty:
        scales = scales_of(moments)
        moments = moments.transform(np.diag(scales))
    solution = solve(moments, method.alpha)
    return Equation(design, solution.coef[0] * scales, float(solution.intercept[0]))
