"""The quantiles of scaled errors, as they change along the predictions.

Of n exchangeable errors, the kth largest is passed by a new one with probability k / (n + 1), as in
conformal prediction. That is applied in bins of the predictions (Vovk's Mondrian form), as far as
the bins differ by more than chance.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.kernels.arrays import Floats, Indices

_SHARES = (0.25, 0.175, 0.1, 0.075, 0.05, 0.025, 0.01, 0.005, 0.0025, 0.001, 0.0005)
_BIN_ROWS, _MOST_BINS = 80, 20
_SMALL_BIN_ROWS, _FEW_BINS = 35, 5  # fewer bins miss a bend, which is worse than their noise
_FEWEST_BEYOND = 2.0  # rows that a bin must expect past a quantile, to have a say in it
_SWEEPS = 3

Table = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Tails:
    """At each knot, the values that each share of the errors falls below, and above."""

    shares: tuple[float, ...]  # falling
    knots: tuple[float, ...]  # predictions, rising
    lower: Table  # [share][knot]
    upper: Table

    def at(self, predictions: Floats, share: float) -> Floats:
        """(2, rows): each row's lower and upper quantile."""
        places = -np.log(self.shares)
        parts = [np.interp(-np.log(share), places, each) for each in np.eye(len(places))]
        sides = np.array(parts) @ np.array([self.lower, self.upper])
        if len(self.knots) == 1:
            return np.broadcast_to(sides, (2, len(predictions)))
        return np.array([np.interp(predictions, self.knots, side) for side in sides])


def learn_tails(errors: Floats, predictions: Floats, is_local: bool = True) -> Tails:
    """They reach as far as the errors do. Unless `is_local`, they are the same at every row."""
    count, order = len(errors), np.argsort(predictions, kind="stable")
    errors, predictions = errors[order], predictions[order]
    few = min(count // _SMALL_BIN_ROWS, _FEW_BINS)
    bins = min(max(count // _BIN_ROWS, few, 1), _MOST_BINS) if is_local else 1
    knots = np.unique(predictions[((np.arange(bins) + 0.5) * count / bins).astype(int)])
    inner = np.searchsorted(predictions, knots[:-1] / 2 + knots[1:] / 2)
    edges = np.array([0, *inner, count])
    least = 1 / (count + 1)
    shares = (*(share for share in _SHARES if share > least), least)
    lower, upper = (
        sign * _upper_quantiles(sign * errors, predictions, knots, edges, shares)
        for sign in (-1, 1)
    )
    lower, upper = np.minimum(lower, upper[0]), np.maximum(upper, lower[0])
    if not (np.ptp(lower, axis=1).any() or np.ptp(upper, axis=1).any()):
        knots, lower, upper = knots[:1], lower[:, :1], upper[:, :1]
    return Tails(shares, tuple(knots.tolist()), _table(lower), _table(upper))


def _upper_quantiles(
    errors: Floats, predictions: Floats, knots: Floats, edges: Indices, shares: tuple[float, ...]
) -> Floats:
    """From the middle outwards, each curve starting from the last, so that the far tail keeps the
    shape that more rows gave."""
    curve, curves = np.zeros(len(knots)), list[Floats]()

    def excess() -> Floats:
        is_level = curve.min() == curve.max()
        return np.asarray(errors - (curve[0] if is_level else np.interp(predictions, knots, curve)))

    for share in shares:
        left = excess()
        curve = curve + (shift := _passed_by(left, share))
        groups = _grouped(edges, share)
        sizes = np.diff(edges[groups])
        seen = np.add.reduceat(left > shift, edges[groups[:-1]], dtype=np.intp) / sizes
        if trust := _trust(seen, sizes, share):
            wanted = share + (1 - trust) * (seen - share)
            for _ in range(_SWEEPS):  # moving a knot also moves its neighbours' rows
                parts = np.split(excess(), edges[groups[1:-1]])
                curve = curve + np.repeat([*map(_passed_by, parts, wanted)], np.diff(groups))
            fitted = trust * (len(sizes) - 1)
            # A curve passes through a row for each parameter, half of which a new row would pass.
            curve = curve + _passed_by(excess(), share - fitted / 2 / (len(errors) + 1))
        curve = np.maximum(curve, curves[-1]) if curves else curve
        curves.append(curve)
    return np.array(curves)


def _grouped(edges: Indices, share: float) -> Indices:
    """Which edges to keep, so that enough rows between any two lie past the quantile."""
    kept, least = [0], _FEWEST_BEYOND / share
    for place, edge in enumerate(edges.tolist()):
        if edge - edges[kept[-1]] >= least and edges[-1] - edge >= least:
            kept.append(place)
    return np.array([*kept, len(edges) - 1])


def _trust(seen: Floats, sizes: Indices, share: float) -> float:
    """How much of the bins' differences to believe: James and Stein's factor, from Pearson's χ²,
    if that is a deviation above its mean."""
    free = len(sizes) - 1
    chi_square = float(sizes @ (seen - np.average(seen, weights=sizes)) ** 2) / share / (1 - share)
    return 1 - free / chi_square if free and chi_square > free + (2 * free) ** 0.5 else 0.0


def _passed_by(errors: Floats, share: float) -> float:
    """The value that this share of new errors would pass, or the nearest that there is."""
    place = min(max((len(errors) + 1) * (1 - share) - 1, 0), len(errors) - 1)
    below = min(int(place), len(errors) - 2)
    parted = np.partition(errors, below)
    low, high = parted[below], parted[below + 1 :].min()
    return float(low + (place - below) * (high - low))


def _table(values: Floats) -> Table:
    return tuple(map(tuple, values.tolist()))
