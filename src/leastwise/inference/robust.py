"""Heteroscedasticity-consistent (sandwich) covariances, from a second pass over the rows.

HC0 is from White (1980), and HC1 to HC3 from MacKinnon and White (1985).
"""

from typing import Any

import numpy as np

from leastwise.inference.uncertainty import Uncertainty, dense_blocks
from leastwise.kernels.arrays import Array, Floats
from leastwise.kernels.threads import blas_threads, in_parallel, split_rows

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


def robust_covariance(
    fit: Uncertainty, target: int, kind: str, X: Any, y: Array, weights: Floats | None,
    n_jobs: int | None = None,
) -> tuple[Floats, Floats]:  # fmt: skip
    """The covariance of the whitened coefficients, from the rows that were fitted and one target.

    Also returns the whitened rows that fix a direction all alone. Their residual is zero whatever
    their noise, so no error can be estimated for a term that they move.
    """
    n, p = X.shape
    coef = fit.coef.hi[target]
    y_hi, y_lo = fit.centre.parts[:, p + target]
    size = fit.sensitivity.shape[1]

    def work(share: slice) -> tuple[Floats, Floats, list[Floats]]:
        meat, totals, lone = np.zeros((size, size)), np.zeros(2), []
        for run, block in dense_blocks(X, share):
            centred = fit.centred(block)
            w = 1.0 if weights is None else weights[run]
            residuals = y[run] - y_hi - y_lo - centred @ coef
            whitened = fit.whiten(centred)
            leverage = w * np.einsum("nr,nr->n", whitened, whitened)
            totals += (w * residuals * residuals).sum(), leverage.sum()
            alone = leverage > 1 - 1e-12
            lone.append(whitened[alone])
            inflation = np.where(alone, 1, 1 - leverage) ** (-LEVERAGE_POWERS[kind] / 2)
            whitened *= (w * residuals * inflation)[:, None]
            meat += whitened.T @ whitened
        return meat, totals, lone

    with blas_threads(1):
        parts = in_parallel(work, split_rows(n, n * size * (3e-9 + size * 5e-11), n_jobs))
    squared_error, leverage = sum((part[1] for part in parts), np.zeros(2))
    count = n if weights is None else np.count_nonzero(weights)
    spread = fit.moments.products(fit.fit_intercept).hi[p + target, p + target]
    same_error = np.isclose(squared_error, fit.squared_error.hi[target], 1e-4, 1e-12 * spread)
    if not (count == fit.moments.count and same_error and np.isclose(leverage, size, 1e-4)):
        raise ValueError(
            "Robust errors need the very rows and weights that the model learned from, "
            f"and these {count:,} rows are not those {fit.moments.count:,}."
        )
    meat = sum((part[0] for part in parts), np.zeros((size, size)))
    if kind == "HC1":
        meat *= count / (fit.df_residual or np.nan)
    return meat, np.vstack([rows for part in parts for rows in part[2]])
