"""Decide whether sums taken in float64 are accurate enough, or must be taken again precisely.

Their errors are small beside each column's sum of squares. So they are small in every direction
if the features are well conditioned, and they stay so whatever is merged in later, because more
rows never shrink the scatter in any direction.
"""

from collections.abc import Callable

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.moments.factor import conditioning
from leastwise.moments.factors.base import WELL_CONDITIONED
from leastwise.moments.moments import Moments

_NEAR_PERFECT = 1e-6  # of a target's variance left unexplained
_LIMITS = "limits"


def is_accurate(squares: Floats, moments: Moments, measure: Callable[[Floats], Floats]) -> bool:
    """Whether a batch's fast summary can stand. `squares` are its sums about the shift.

    A near-perfect fit would lose its residual in the rounding. Then `measure(coef)` goes back to
    the rows for the centred sum of squared residuals, and the targets' sums are set to agree.
    """
    p, spread = moments.n_features, moments.scatter.diagonal()
    in_range = (moments.squares() > 1e-290) | (moments.magnitude == 0)
    if not (in_range & np.isfinite(squares) & (squares <= 16 * spread)).all():
        return False
    least_eigenvalue, coef = _assess(moments)
    if coef is None:
        return False
    if (moments.cache[_LIMITS][1][p:] < spread[p:]).any():
        targets = np.arange(p, len(spread))
        residual = measure(coef)
        if _has_tiny_effect(moments, coef, residual, least_eigenvalue):
            return False
        excess = moments.residual_scatter(moments.contrast(coef)) - residual
        moments.exact_scatter[targets, targets] = moments.exact_scatter[targets, targets] - excess
    return True


def _has_tiny_effect(
    moments: Moments, coef: Floats, residual: Floats, least_eigenvalue: float
) -> bool:
    """Whether a real effect is so small beside the target that rounding took its later digits."""
    p, deviation = moments.n_features, np.sqrt(moments.scatter.diagonal())
    varies = deviation[:p] > 0
    # The intercept is a prediction at zero, whose error grows with its distance from the mean.
    distance = np.linalg.norm(moments.mean[:p][varies] / deviation[:p][varies])
    intercept = (moments.mean[p:] - coef @ moments.mean[:p]) / np.hypot(
        moments.weight**-0.5, distance
    )
    effect, whole = np.abs(np.column_stack([coef * deviation[:p], intercept])), deviation[p:, None]
    chance = 6 * np.sqrt(residual[:, None] / (moments.count * least_eigenvalue))
    real = effect > np.maximum(chance, 1e-14 * whole / least_eigenvalue)
    return bool((real & (effect < 1e-6 * whole)).any())


def unchecked_squares(earlier: Moments) -> Floats | None:
    """The sums of squares that fast batches may add to this summary with no check of their own.

    It is assessed again only when little is left and the rows have doubled, which is seldom.
    """
    spread = earlier.scatter.diagonal()
    assessed_at, limits = earlier.cache.get(_LIMITS, (0, None))
    if earlier.count >= 2 * assessed_at and (limits is None or (limits <= 2 * spread).any()):
        _assess(earlier)
        limits = earlier.cache[_LIMITS][1]
    return None if limits is None else limits - spread


def keep_limits(earlier: Moments, merged: Moments) -> None:
    if _LIMITS in earlier.cache:
        merged.cache[_LIMITS] = earlier.cache[_LIMITS]


def _assess(moments: Moments) -> tuple[float, Floats | None]:
    """Note how large each column's sum of squares may be before float64 rounding in it matters.
    Returns the summary's `conditioning`."""
    p, spread = moments.n_features, moments.scatter.diagonal()
    least_eigenvalue, coef = conditioning(moments)
    limits = None
    if coef is not None:
        unexplained = spread[p:] - np.einsum("kp,kp->k", coef, moments.scatter[p:, :p])
        of_features = spread[:p] * (least_eigenvalue / WELL_CONDITIONED)
        limits = np.concatenate([of_features, unexplained / _NEAR_PERFECT])
    moments.cache[_LIMITS] = (moments.count, limits)
    return least_eigenvalue, coef
