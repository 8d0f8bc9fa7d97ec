"""The scores of rows whose leverage h is so near 1 that a subtraction leaves few digits of 1 − h.

The hat matrix has H·H = H and H·e = 0. So with sums over j ≠ i, which cancel nothing,
1 − hᵢᵢ = Σ hᵢⱼ² / hᵢᵢ and eᵢ = −Σ hᵢⱼ·eⱼ / hᵢᵢ. That takes one more pass.
"""

from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from leastwise.inference.covariance.independent import leverage_of
from leastwise.inference.covariance.scores import Observed, Read, Scorer, total_of
from leastwise.inference.uncertainty import Uncertainty
from leastwise.kernels.arrays import Floats
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.in_place import GrowsInPlace
from leastwise.matrices.columns import dense_rows

HIGH_LEVERAGE = 0.999
_LEAST_REST = 1e-10  # of 1 − h, where it is found by subtraction after all


def high_scores(
    fit: Uncertainty, scorer: Scorer, high: Sequence[Observed], power: int, read: Read
) -> tuple[Floats, Floats]:
    """Their whitened scores; and apart, whitened, the rows that fix a direction all alone."""
    whitened, residuals, rest = high_rows(fit, scorer, high, read)
    lone = rest == 0
    multipliers = residuals[~lone] * rest[~lone] ** (-power / 2)
    return whitened[~lone] * multipliers[:, None], whitened[lone]


def high_rows(
    fit: Uncertainty, scorer: Scorer, high: Sequence[Observed], read: Read
) -> tuple[Floats, Floats, Floats]:
    """The rows whitened and their residuals, each times the root of its weight; and 1 − h."""
    factor, of_mean = fit.factor, fit.fit_intercept / fit.moments.weight
    X = np.vstack([dense_rows(rows.X, slice(None)) for rows in high])
    roots = np.concatenate([_root_weights(rows) for rows in high])
    residuals = roots * np.concatenate([scorer.residuals(rows) for rows in high])
    centred = (DoubleDouble.of(X) - fit.centre[None, : X.shape[1]])[:, factor.basis]
    ones = np.full((len(X), int(fit.fit_intercept)), np.sqrt(of_mean))
    whitened = roots[:, None] * np.hstack([ones, factor.whiten(centred)])
    leverage = np.vecdot(whitened, whitened)
    if high[0].absorbed_leverage is not None:  # the effects' part of H is not at hand
        rest = 1 - leverage - np.hstack([np.asarray(rows.absorbed_leverage) for rows in high])
        rest[rest < _LEAST_REST] = 0
    else:
        slopes = np.zeros(X.shape)
        slopes[:, factor.basis] = factor.solve(centred).hi * roots[:, None]
        new = partial(_HatSums, scorer, slopes, of_mean * roots)
        among = new().hat(X, roots) * ~np.eye(len(X), dtype=bool)
        sums = read(partial(total_of, new, None)).sums
        squares, products = sums[0] + np.vecdot(among, among), sums[1] + among @ residuals
        rounding = 1e-13 * (1 + np.abs(slopes[:, factor.basis]) @ np.sqrt(factor.diagonal))
        residuals, rest = -products / leverage, squares * (squares > rounding**2) / leverage
    return whitened, residuals, rest


def _root_weights(rows: Observed) -> Floats:
    return np.ones(len(rows)) if rows.weights is None else np.sqrt(rows.weights)


class _HatSums(GrowsInPlace):
    """For each high row i, Σ hᵢⱼ² and Σ hᵢⱼ·eⱼ over the rows j that are not high."""

    def __init__(self, scorer: Scorer, slopes: Floats, of_mean: Floats) -> None:
        self._scorer, self._slopes, self._of_mean = scorer, slopes, of_mean
        self.sums = np.zeros((2, len(slopes)))

    def hat(self, X: Floats, roots: Floats) -> Floats:
        centred = X - self._scorer.origin - self._scorer.centre[1, :-1]
        return np.asarray((self._slopes @ centred.T + self._of_mean[:, None]) * roots)

    def add(self, rows: Observed) -> None:
        for run, whitened in self._scorer.whitened(rows.X):
            some = rows[run]
            roots = _root_weights(some) * (leverage_of(some, whitened) <= HIGH_LEVERAGE)
            hat = self.hat(dense_rows(rows.X, run), roots)
            self.sums += [np.vecdot(hat, hat), hat @ (roots * self._scorer.residuals(some))]

    def __iadd__(self, other: Self) -> Self:
        self.sums += other.sums
        return self
