"""Summaries that forget: a row's weight halves with every `half_life` rows that follow it.

The newest row keeps its weight and the old ones shrink, so nothing grows however long it runs.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Floats
from leastwise.kernels.double_double import DoubleDouble, row_seconds
from leastwise.kernels.jit import inlined, optional_kernel
from leastwise.moments.moments import Moments

FADED = 1e-250  # a sum of squares, well before its products with other columns underflow
_FADED_SHARE = 1e-40  # of what it would be at the column's own size, however small that is


def decay(half_lives: Any) -> DoubleDouble:
    """2^−half_lives. Near 1, what it lacks of 1 has full precision, so errors do not pile up."""
    is_near_1 = np.less(half_lives, 1)
    rest = np.where(is_near_1, np.expm1(-math.log(2) * half_lives), np.exp2(-half_lives))
    return DoubleDouble(np.array(rounding.add(1.0 * is_near_1, 0.0, rest, 0.0)))


def reweighted(moments: Moments, factor: DoubleDouble, log_factor: float) -> Moments:
    """With every weight times a factor, whose logarithm is known even where it underflows."""
    heaviest = None if moments.heaviest is None else moments.heaviest * factor.hi
    return replace(
        moments,
        exact_weight=moments.exact_weight * factor,
        exact_scatter=moments.exact_scatter * factor,
        log_weight=moments.log_weight + moments.count * log_factor,
        heaviest=heaviest if heaviest is not None and heaviest.any() else None,
    )


def faded(moments: Moments, half_lives: float) -> Moments:
    return reweighted(moments, decay(half_lives), -math.log(2) * half_lives)


def followed_by(earlier: Moments, later: Moments, half_life: float) -> Moments:
    """The summary of both, each of which is faded as of its own last row."""
    if not (earlier.count and later.count):
        return earlier + later
    merged = faded(earlier, later.count / half_life) + later
    _clear_faded(
        merged.weight, merged.exact_mean.parts, merged.exact_scatter.parts, merged.magnitude
    )
    return replace(merged)  # without what it had cached


@inlined
def has_faded(squares: Any, weight: Any, magnitude: Any) -> Any:
    """Whether all that a column ever varied by is so long ago that it is about to underflow."""
    return squares < np.minimum(FADED, _FADED_SHARE * weight * magnitude * magnitude)


@inlined
def clear_faded(weight: float, mean: Floats, scatter: Floats, magnitude: Floats) -> None:
    """Make such columns exactly constant."""
    for j in range(len(magnitude)):
        if has_faded(scatter[0, j, j], weight, magnitude[j]):
            for part in range(2):
                for i in range(len(magnitude)):
                    scatter[part, i, j] = scatter[part, j, i] = 0.0
            if has_faded(weight * mean[0, j] * mean[0, j], weight, magnitude[j]):
                mean[0, j] = mean[1, j] = magnitude[j] = 0.0


_clear_faded = optional_kernel(lambda weight, mean, *_: row_seconds(mean.size, 1))(clear_faded)
