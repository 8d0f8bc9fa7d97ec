"""Factor a matrix of cross-products, setting aside the columns that add nothing to the others."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from leastwise.errors import InputError
from leastwise.kernels.arrays import Floats
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.jit import can_skip_numba
from leastwise.kernels.threads import blas_threads
from leastwise.matrices.columns import FLOAT64_RESOLUTION
from leastwise.moments.factors.base import (
    WELL_CONDITIONED,
    Factor,
)
from leastwise.moments.factors.exact import ExactFactor
from leastwise.moments.factors.lapack import FloatFactor
from leastwise.moments.factors.refined import RefinedFactor
from leastwise.moments.moments import Moments
from leastwise.moments.noise import noise_level
from leastwise.moments.stiff_weights import SWAMPED, may_hide_rows, noise_share

_ALWAYS_EXACT_COLUMNS = 64
_NEVER_THREADED_COLUMNS = 48


def factor_features(moments: Moments, centred: bool = True, alpha: float = 0.0) -> Factor:
    """Factor the features' cross-products, with `alpha` added to their diagonal."""
    factor: Factor | None = moments.cache.get(centred) if alpha == 0 else None
    if factor is None:
        products = moments.products(centred)
        # A penalty settles what coarse rounding would leave open, so only float64's counts then.
        coarsest = FLOAT64_RESOLUTION if alpha else 1.0
        noise = rounding_noise(moments, centred, coarsest)

        def noise_left(taken: int) -> Floats:
            return rounding_noise(
                moments, centred, coarsest, noise_share(moments.heaviest, taken + centred)
            )

        factor = factor_products(
            products, noise, alpha, None if moments.heaviest is None else noise_left
        )
        if alpha == 0:
            moments.cache[centred] = factor
    return factor


def require_light_rows(moments: Moments, centred: bool) -> None:
    """Refuse weights that leave some direction to rows which they also hide."""
    if not may_hide_rows(moments.heaviest, centred):
        return
    factor, squares = factor_features(moments, centred), moments.squares()
    inflation = np.square(factor.inverse_root() * np.sqrt(squares[factor.basis, None])).sum(axis=1)
    if squares[factor.dependent].any() or (inflation > SWAMPED).any():
        raise InputError(
            f"A few rows have over {SWAMPED:g} times the weight of all the others together, and do "
            "not settle every coefficient, so rounding would hide the rows that do. Lower their "
            "weights: far less pins the line to a row. To leave a row out, give it a weight of 0."
        )


def factor_products(
    products: DoubleDouble, noise: Floats, alpha: float = 0.0,
    noise_left: Callable[[int], Floats] | None = None,
) -> Factor:  # fmt: skip
    """The parameters are those of `ExactFactor`."""
    quick: Factor | None = None
    if len(noise) > _ALWAYS_EXACT_COLUMNS:
        quick = FloatFactor.attempt(products.hi, noise, alpha)
    seconds = 1.5e-4 + 1e-7 * len(noise) ** 2
    if not (quick or noise_left) and can_skip_numba(seconds, ExactFactor.__module__):
        quick = RefinedFactor.attempt(products, noise, alpha)
    return quick or ExactFactor(products, noise, alpha, noise_left)


def spans_constant(moments: Moments) -> bool:
    """Whether some combination of the features is 1 in every row, and so acts as an intercept."""
    uncentred = factor_features(moments, centred=False)
    mean = uncentred.whiten(moments.exact_mean[None, uncentred.basis])
    if moments.weight * np.vdot(mean, mean) < 0.999:  # the R² of ones on the features
        return False
    return len(factor_features(moments, centred=True).basis) < len(uncentred.basis)


def conditioning(moments: Moments) -> tuple[float, Floats | None]:
    """The least eigenvalue of the correlations of the features that vary, in float64; and the
    least-squares coefficients if that makes them well conditioned."""
    p, scatter = moments.n_features, moments.scatter
    varies = np.flatnonzero(scatter.diagonal()[:p])
    coef = np.zeros((moments.n_targets, p))
    if p > _ALWAYS_EXACT_COLUMNS:
        factor = FloatFactor.attempt(scatter, rounding_noise(moments, True), 0.0)
        if factor is None or len(factor.basis) < len(varies):
            return 0.0, None
        moments.cache[True] = factor
        coef[:, varies] = factor.solve(DoubleDouble.of(scatter[p:, varies])).hi
        return factor.least_eigenvalue, coef
    scale = np.sqrt(np.abs(scatter.diagonal()[varies]))
    correlations = scatter[varies[:, None], varies] / scale / scale[:, None]
    with blas_threads(1) if p > _NEVER_THREADED_COLUMNS else nullcontext():  # as in `FloatFactor`
        least_eigenvalue = float(np.linalg.eigvalsh(correlations).min(initial=1.0))
    if not least_eigenvalue >= WELL_CONDITIONED:
        return least_eigenvalue, None
    coef[:, varies] = np.linalg.solve(correlations, (scatter[p:, varies] / scale).T).T / scale
    return least_eigenvalue, coef


def singular_values(moments: Moments, centred: bool) -> Floats:
    """Those of the weighted rows themselves, largest first."""
    values = np.zeros(min(moments.count, moments.n_features))
    root = factor_features(moments, centred).root()
    values[: len(root)] = np.linalg.svd(root, compute_uv=False)
    return values


def rounding_noise(
    moments: Moments, centred: bool, coarsest: float = 1.0, share: float = 1.0
) -> Floats:
    """The `noise_level` of each feature in a `share` of the weight, with its resolution held to
    `coarsest`."""
    squares = moments.squares()
    spread = moments.scatter.diagonal() if centred else squares
    return noise_level(squares * share, spread, np.minimum(moments.resolution, coarsest))[
        : moments.n_features
    ]
