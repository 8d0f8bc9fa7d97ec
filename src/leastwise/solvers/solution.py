"""What every solver returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from leastwise.kernels.arrays import Floats, Indices


@dataclass(frozen=True)
class Solution:
    coef: Floats
    """(targets, features)"""
    intercept: Floats
    """(targets,)"""
    rank: int | None = None
    """How many directions the data and the penalty determine; None if it was not worked out."""
    redundant: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    """The features that are constant or part of an exact dependency."""
    shortfall: str | None = None
    """A sentence, if the solver stopped short of the optimum. The caller adds the remedy."""
    losses: Sequence[float] = ()
    """After each step of a gradient descent."""
    dual_gap: Floats | float = 0.0
    """The most by which each target's objective can be above its minimum, for the lasso."""
    passes: Floats | float = 1.0
    """The lasso's work on each target, in passes over all the columns. Or a robust
    solver's steps."""
    scale: float | None = None
    """Of the noise, as Huber's loss estimates it. For a quantile, the bandwidth of its errors."""
    plain_quantile: float | None = None
    """Of the target alone, which a table's quantile has to beat."""
