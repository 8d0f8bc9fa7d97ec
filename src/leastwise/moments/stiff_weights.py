"""Weights so unequal that a few rows outweigh all the others, as when they pin a fit to a point.

Each direction that is fitted takes up one such row, and its rounding noise with it. What is left
must be judged against the noise of the light rows (see Björck 1996, on stiff problems).
"""

import math

import numpy as np

from leastwise.errors import InputError
from leastwise.kernels.arrays import Floats

_STIFF = 1e4  # how many times the heavy rows outweigh the rest
_UNSEEN = 1e24  # from about a million times this, a summary has no digits of the rest
SWAMPED = 1e22  # and from this, under ten
_FEW = 100  # rows


def are_uneven(count: int, weight: float, log_weight: float) -> bool:
    """A quick sign of stiff weights: their mean is over twice their geometric mean."""
    return weight > 0 and math.log(weight) - math.log(2 * count) > log_weight / count


def heaviest_weights(weights: Floats, most: int, others: float = 0.0) -> Floats | None:
    """The `most` largest, falling, then the sum of the rest and `others`. None if not stiff.

    More are listed if they hide the rest, since they may be too alike to fix every direction.
    """
    if 2 * max(most, _FEW) * weights.max() < weights.sum():
        return None
    falling = np.sort(weights)[::-1]
    if most < (heavy := int(np.count_nonzero(falling[:_FEW] > falling[0] / _STIFF**2))):
        light = falling[heavy:].sum() + others
        most = heavy if 0 < light < falling[0] / SWAMPED else most
    rest = falling[most:].sum() + others
    return np.append(falling[:most], rest) if _STIFF * rest < falling[:most].sum() else None


def may_hide_rows(heaviest: Floats | None, centred: bool) -> bool:
    """Whether the light rows have few digits in the products. Centring takes out one heavy row."""
    return heaviest is not None and 0 < heaviest[-1] < heaviest[int(centred)] / SWAMPED


def require_seen_weights(heaviest: Floats | None) -> None:
    if heaviest is not None and 0 < heaviest[-1] < heaviest[0] / _UNSEEN:
        raise InputError(
            f"A row has over {_UNSEEN:g} times the weight of all but a few others together, so "
            "rounding would hide those. Lower its weight: far less pins the line to a row."
        )


def noise_share(heaviest: Floats | None, absorbed: int) -> float:
    """The share of the rounding noise that is left once so many rows are fitted exactly."""
    if heaviest is None:
        return 1.0
    # Fitting the heavy rows' noise disturbs the light ones, hence the wide margin.
    return min(
        1.0, float(_STIFF * heaviest[min(absorbed, len(heaviest) - 1) :].sum() / heaviest.sum())
    )
