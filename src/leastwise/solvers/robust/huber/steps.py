"""One step towards Huber's fit, and how much of it to take.

Take the `Sums` a (inside), b (outside), Q (squares) and A = Σ w − capped, and G = Σ w·x·xᵀ over the
rows inside. While no row changes sides, moving the plane by s·u and the scale to s·t gives

    s·(A·t + (Q − 2·a·u + u·G·u) / t − 2·b·u) + a constant,

which is least at u = G⁻¹·(a + t·b) and t² = (Q − a·G⁻¹·a) / (A − b·G⁻¹·b). So a step is exact once
the sides are right, as in the finite Newton method of Madsen and Nielsen (1990).

If over 1 − 1/epsilon² of the rows lie exactly on a plane, the best scale may be zero, and the loss
is then that of least absolute errors. A scale that fell at once would leave the plane stuck on the
wrong rows, so it falls only as fast as the plane can follow.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from leastwise.kernels.arrays import Floats
from leastwise.solvers.robust.huber.bracket import MOST_TRIALS, Bracket
from leastwise.solvers.robust.huber.sums import Point

LEAST_SCALE = 256  # times the rounding error of a residual
LEAST_RATIO = 1e-5
_MOST_RATIO = 4.0
_FALLING = 0.1  # a smaller t means that the scale may be on its way to zero
_CAUTIOUS_RATIO = 0.2  # the least t until the plane has caught up
_FIRST_RATIO = 0.03  # the least after that, which each step squares
_CAUGHT_UP, _LEVEL = 1e-3, 1e-9


class Slopes(NamedTuple):
    """The objective at a point, and its a, b, Q and A. The penalty's gradient is part of b."""

    point: Point
    inside: Floats
    outside: Floats
    squares: float
    net_weight: float
    value: float

    def descent(self, change: Floats) -> float:
        """Half the rate at which the objective falls along this change of the plane."""
        return float((self.inside + self.outside) @ change)

    def along(self, step: Step) -> float:
        """The objective's derivative."""
        of_scale = (self.net_weight - self.squares) * (step.scale - step.start.point.scale)
        return of_scale - 2 * self.descent(step.change)


class Curvature(NamedTuple):
    """`root.T @ root` is the inverse of G, in the coordinates of these `changes`. No row inside
    bears on the flat directions, and there `flat_root` gives the step of reweighted squares."""

    changes: Floats
    root: Floats
    flat_root: Floats


class Step(NamedTuple):
    start: Slopes
    change: Floats
    flat_change: Floats  # the direction of a part of that
    scale: float
    size: float  # the root mean square of the changes in the predictions and the scale, in scales
    imbalance: float  # the size of the plane's gradient at the start, on the same measure

    def end(self, share: float = 1.0) -> Point:
        plane, scale, epsilon = self.start.point
        scale = (1 - share) * scale + share * self.scale
        return Point(plane.moved(share * self.change), scale, epsilon)

    @property
    def shows_in_objective(self) -> bool:
        """One vast outlier can take all the objective's digits. Its derivative keeps them."""
        return -self.start.along(self) > 1e-11 * self.start.value

    def is_good_enough(self, end: Slopes) -> bool:
        first, last = self.start.along(self), end.along(self)
        if last <= 0 or first >= 0:
            return True
        if self.shows_in_objective:
            return self.start.value - end.value > -first / 4
        return last < -first / 2

    def best_part(self, end: Slopes, slopes_at: Callable[[Point], Slopes]) -> Point:
        """Near the least of the objective, along a step that went too far."""
        best, first = self.start, self.start.along(self)
        bracket = Bracket(0.0, first, 1.0, end.along(self))
        for _ in range(MOST_TRIALS):
            there = slopes_at(self.end(share := bracket.guess))
            slope = there.along(self)
            if slope <= 0 or (self.shows_in_objective and there.value < best.value):
                best = there
                if abs(slope) < -first / 10:
                    break
            bracket.narrow(share, slope)
        return best.point


class Stepper:
    """Proposes steps, as boldly as the last ones have earned."""

    def __init__(self, weight: float) -> None:
        self._norm = math.sqrt(weight)
        self._least_ratio = _FIRST_RATIO
        self._flat_length = 1.0  # in reweighted steps, which are safe but often far too short

    def step(self, here: Slopes, curvature: Curvature, noise: float) -> Step:
        """`noise` is the rounding error of a residual, in scales."""
        (changes, root, flat), scale = curvature, here.point.scale
        inside, outside = changes @ here.inside, changes @ here.outside
        a, b, downhill = root @ inside, root @ outside, inside + outside
        across = (flat @ downhill) @ flat * self._flat_length
        if not (is_sloped := across @ downhill > _LEVEL * self._size(across) * self._norm**2):
            across[:] = 0
        unexplained, net_weight = (
            max(here.squares - float(a @ a), 0.0),
            here.net_weight - float(b @ b),
        )
        is_bounded = net_weight * _MOST_RATIO**2 > unexplained
        t = math.sqrt(unexplained / net_weight) if is_bounded else _MOST_RATIO
        if t < _FALLING:
            t = max(t, self._fall(math.inf if is_sloped else self._size((a + b) @ root), noise))
        t = max(t, min(LEAST_SCALE * noise, 1.0))
        u = (a + t * b) @ root + across
        size, change = math.hypot(self._size(u), t - 1), scale * (u @ changes)
        return Step(here, change, across @ changes, scale * t, size, self._size(downhill))

    def learn(self, step: Step, end: Slopes, was_whole: bool) -> None:
        before, after = (slopes.descent(step.flat_change) for slopes in (step.start, end))
        if not was_whole or after < 0:
            self._flat_length = max(self._flat_length / 4, 1.0)
        elif after > before / 2 > 0:
            self._flat_length *= 4

    def _size(self, whitened: Floats) -> float:
        return math.sqrt(whitened @ whitened) / self._norm

    def _fall(self, lag: float, noise: float) -> float:
        """The least t, for a plane that is this far from the best one at the present scale."""
        if lag > max(_CAUGHT_UP, 4 * noise):
            self._least_ratio = _FIRST_RATIO
            return 1.0 if lag > 1 else _CAUTIOUS_RATIO
        least, self._least_ratio = self._least_ratio, max(self._least_ratio**2, LEAST_RATIO)
        return least
