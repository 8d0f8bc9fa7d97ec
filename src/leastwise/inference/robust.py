"""Heteroscedasticity-consistent (sandwich) covariances, from a second pass over the rows.

HC0 is from White (1980), and HC1 to HC3 from MacKinnon and White (1985).
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from leastwise.inference.uncertainty import Uncertainty, dense_blocks
from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.threads import blas_threads, in_parallel, split_rows
from leastwise.matrices.columns import dense_rows

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
_HIGH_LEVERAGE = 0.999  # nearer to 1, a subtraction leaves too few digits of 1 − h

_Blocks = Iterator[tuple[slice, Floats, Floats, Floats]]
"""Some rows' places, centred features, root weights, and residuals times those."""


class RobustCovariance(NamedTuple):
    root: Floats
    """`root.T @ root` is the covariance of the whitened coefficients."""
    lone_rows: Floats
    """The whitened rows that fix a direction all alone. Their residual is zero whatever their
    noise, so no error can be estimated for a term that they move."""

    def deviations(self, directions: Floats) -> Floats:
        """The error along each of these whitened directions of length 1, or NaN."""
        moved = (np.abs(directions @ self.lone_rows.T) > 1e-9).any(axis=1)
        return np.where(moved, np.nan, np.linalg.norm(directions @ self.root.T, axis=1))


def robust_covariance(
    fit: Uncertainty, target: int, kind: str, X: Any, y: Array, weights: Floats | None,
    n_jobs: int | None = None,
) -> RobustCovariance:  # fmt: skip
    """From the rows that were fitted, and one target."""
    n, p = X.shape
    coef, power = fit.coef.hi[target], -LEVERAGE_POWERS[kind] / 2
    y_hi, y_lo = fit.centre.parts[:, p + target]
    size = fit.moments.count - fit.df_residual
    shares = split_rows(n, n * size * (3e-9 + size * 5e-11), n_jobs)

    def blocks(share: slice) -> _Blocks:
        for run, block in dense_blocks(X, share):
            centred = fit.centred(block)
            roots = np.ones(len(centred)) if weights is None else np.sqrt(weights[run])
            yield run, centred, roots, roots * (y[run] - y_hi - y_lo - centred @ coef)

    def work(share: slice) -> tuple[Floats, Floats, list[int]]:
        meat, totals, high = np.zeros((size, size)), np.zeros(2), []
        for run, centred, roots, residuals in blocks(share):
            whitened = fit.whiten(centred)
            leverage = roots * roots * np.einsum("nr,nr->n", whitened, whitened)
            totals += residuals @ residuals, leverage.sum()
            is_high = leverage > _HIGH_LEVERAGE
            high += (run.start + np.flatnonzero(is_high)).tolist()
            inflation = np.where(is_high, 1, 1 - leverage) ** power * ~is_high
            whitened *= (roots * residuals * inflation)[:, None]
            meat += whitened.T @ whitened
        return meat, totals, high

    with blas_threads(1):
        meats, totals, highs = zip(*in_parallel(work, shares), strict=True)
    squared_error, leverage = np.sum(totals, axis=0)
    count = n if weights is None else np.count_nonzero(weights)
    spread = fit.moments.products(fit.fit_intercept).hi[p + target, p + target]
    # Both are worked out in float64 here, which loses digits where the columns nearly cancel.
    norms = np.sqrt(fit.factor.diagonal)
    lost = 1e-15 * (np.abs(coef[fit.factor.basis]) @ norms) + 1e-6 * np.sqrt(abs(spread))
    same_error = np.isclose(squared_error**0.5, fit.squared_error.hi[target] ** 0.5, 5e-5, lost)
    lost = 1e-15 * (norms @ np.abs(fit.whitener[fit.factor.basis])).sum()
    if not (count == fit.moments.count and same_error and np.isclose(leverage, size, 1e-4, lost)):
        raise ValueError(
            "Robust errors need the very rows and weights that the model learned from, "
            f"and these {count:,} rows are not those {fit.moments.count:,}."
        )
    # A row of high leverage keeps its own line in the root, where it cannot swamp the others.
    values, vectors = np.linalg.eigh(sum(meats))
    values[values < 1e-15 * values.max(initial=0)] = 0
    root, lone_rows = (vectors * np.sqrt(values)).T, np.empty((0, size))
    if len(high := np.concatenate(highs).astype(np.intp)):
        roots = np.ones(len(high)) if weights is None else np.sqrt(weights[high])
        centred = (DoubleDouble.of(dense_rows(X, high)) - fit.centre[None, :p])[:, fit.factor.basis]
        whitened, residuals, rest = _high_leverage(fit, centred, high, roots, blocks(slice(n)))
        lone = rest == 0
        scores = whitened[~lone] * (residuals[~lone] * rest[~lone] ** power)[:, None]
        root, lone_rows = np.vstack([root, scores]), whitened[lone]
    if kind == "HC1":
        root *= np.sqrt(count / (fit.df_residual or np.nan))
    return RobustCovariance(root, lone_rows)


def _high_leverage(
    fit: Uncertainty, centred: DoubleDouble, rows: Indices, roots: Floats, blocks: _Blocks
) -> tuple[Floats, Floats, Floats]:
    """These rows whitened, their residuals, and 1 − h, which is zero if rounding hides it.

    The hat matrix has H·H = H and H·e = 0. So with sums over j ≠ i, which cancel nothing,
    1 − hᵢᵢ = Σ hᵢⱼ² / hᵢᵢ and eᵢ = −Σ hᵢⱼ·eⱼ / hᵢᵢ.
    """
    factor, of_mean = fit.factor, fit.fit_intercept / fit.moments.weight
    whitened = roots[:, None] * np.hstack(
        [np.full((len(rows), int(fit.fit_intercept)), np.sqrt(of_mean)), factor.whiten(centred)]
    )
    slopes = factor.solve(centred).hi * roots[:, None]
    squares, products = np.zeros((2, len(rows)))
    for run, others, other_roots, residuals in blocks:
        hat = (slopes @ others[:, factor.basis].T + of_mean * roots[:, None]) * other_roots
        own = np.flatnonzero((run.start <= rows) & (rows < run.stop))
        hat[own, rows[own] - run.start] = 0
        squares += np.vecdot(hat, hat)
        products += hat @ residuals
    leverage = np.vecdot(whitened, whitened)
    rounding = 1e-13 * (1 + np.abs(slopes) @ np.sqrt(factor.diagonal))
    return whitened, -products / leverage, squares * (squares > rounding**2) / leverage
