"""A line near the best, by the Frisch-Newton interior point method (Portnoy and Koenker 1997).

Each row's slope lies between −below and above, and at the best line the slopes balance:
`Z @ slopes + gradient = 0`. A residual is split into two positive parts. Newton's steps, with
Mehrotra's (1992) correction, shrink the product of each part and the slope's slack on that side.
"""

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.moments.plain_products import plain_products

_MOST_STEPS = 40
_TO_BOUNDARY = 0.9995
_SIDES = np.array([[1.0], [-1.0]])


@np.errstate(all="ignore")
def near_best(
    Z: Floats, residuals: Floats, above: Floats, below: Floats, gradient: Floats, share: float
) -> tuple[Floats, Floats] | None:
    """From a line with these residuals, go to within about a `share` of the least loss. Returns the
    rows' residuals and slopes there, or None if it cannot."""
    slacks = np.array([above, below])
    parts = np.maximum(_SIDES * residuals, 0) + np.abs(residuals).mean() / 4
    for _ in range(_MOST_STEPS):
        residuals, slopes = parts[0] - parts[1], above - slacks[0]
        gap, ratios = np.vdot(slacks, parts), parts / slacks
        if gap < share * np.abs(slopes) @ np.abs(residuals):
            return residuals, slopes
        weights = 1 / ratios.sum(axis=0)
        try:
            inverse = np.linalg.inv(plain_products(Z.T, weights))
        except np.linalg.LinAlgError:
            break
        wanted = -parts  # the change in each product, over its slack
        for is_corrected in (False, True):
            target = wanted[1] - wanted[0]
            move = inverse @ (gradient + Z @ (slopes + weights * target))
            slack_changes = -_SIDES * (weights * (target - move @ Z))
            part_changes = wanted - ratios * slack_changes
            new_slacks, new_parts = _advanced(slacks, slack_changes), _advanced(parts, part_changes)
            if not is_corrected:
                centre = (np.vdot(new_slacks, new_parts) / gap) ** 3 * gap / slacks.size
                wanted = (centre - slack_changes * part_changes) / slacks - parts
        slacks, parts = new_slacks, new_parts
    return None


def _advanced(values: Floats, changes: Floats) -> Floats:
    """By as much of the changes as keeps them all positive."""
    advanced: Floats = values + changes / max(-(changes / values).min() / _TO_BOUNDARY, 1.0)
    return advanced
