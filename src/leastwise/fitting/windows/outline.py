"""Long series, thinned for drawing as they stream past.

Time is cut into stretches, and each keeps its lowest and highest value, so a line through them
covers what one through every row would (Jugel, Jerzak, Hackenbroich and Markl 2014). A stretch's
length is a power of two. When times spread further, stretches therefore merge whole.
"""

import math
from typing import NamedTuple

import numpy as np

from leastwise.design.rows import Mask
from leastwise.kernels.arrays import Array, Floats, Indices

MOST_LINES = 8


class Points(NamedTuple):
    time: Floats
    line: Array
    value: Floats
    stderr: Floats

    def take(self, which: Indices | Mask) -> "Points":
        return Points(*(each[which] for each in self))


class Outline:
    """Of one number, such as a coefficient. A stretch with nothing but gaps keeps a gap."""

    def __init__(self, stretches: int) -> None:
        self._stretches, self.is_thinned = stretches, False
        self.points = Points(np.empty(0), np.empty(0, np.int32), np.empty(0), np.empty(0))

    def add(self, new: Points) -> None:
        """The points may come in any order."""
        self.points = points = Points(*map(np.concatenate, zip(self.points, new, strict=True)))
        if self.is_thinned or np.bincount(points.line, minlength=1).max() > 2 * self._stretches:
            cells = stretch_of(points.time, self._stretches) * MOST_LINES + points.line
            kept = np.union1d(_extremes(cells, points.value), _extremes(points.line, points.time))
            self.points, self.is_thinned = points.take(kept), True


def stretch_of(times: Floats, most: int) -> Indices:
    """Each time's stretch, counted from 0 to at most `most`."""
    first, last = float(times.min()), float(times.max())
    if first == last:
        return np.zeros(len(times), np.intp)
    length = 2.0 ** math.ceil(math.log2((last - first) / most))
    return np.asarray(np.floor(times / length) - np.floor(first / length), np.intp)


def _extremes(cells: Array, values: Floats) -> Indices:
    """The places of each cell's lowest and highest value."""
    places = np.full((2, cells.max() + 1), -1)
    places[0, cells] = np.arange(len(cells))  # for a cell of gaps
    for own, extreme in zip(places, (np.fmin, np.fmax), strict=True):
        best = np.full(len(own), np.nan)
        extreme.at(best, cells, values)
        found = np.flatnonzero(values == best[cells])
        own[cells[found]] = found
    return np.extract(places >= 0, places)
