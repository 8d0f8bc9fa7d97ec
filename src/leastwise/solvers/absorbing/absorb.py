"""Absorb any number of effects from rows in memory, by iterative refinement.

Each round reads the rows for their residuals' sums in each level, which are zero at the answer, and
solves the normal equations for a correction. One correction is usually enough, and a second read
confirms it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.errors import InputError
from leastwise.kernels.arrays import Floats
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.numbering import Codes
from leastwise.kernels.threads import blas_threads
from leastwise.matrices.columns import EXACT, Columns
from leastwise.moments.summarize import median
from leastwise.solvers.absorbing.equations import Equations
from leastwise.solvers.absorbing.level_moments import LevelMoments
from leastwise.solvers.absorbing.level_tables import checked_codes
from leastwise.solvers.absorbing.residuals import sum_residuals

# Errors, as shares of a column's norm.
_FIRST_TOLERANCE, _LATER_TOLERANCE = 1e-12, 1e-15
_WANTED, _WORST = 1e-10, 1e-9
_MOST_ROUNDS = 8
_ROUNDINGS = 1000  # an estimate of error may amplify a column's own rounding this much
_UNEVEN, _STIFF = 1e2, 1e8  # the mean weight over that of a light row, and of the lightest


@dataclass(frozen=True)
class Absorption:
    effects: list[Floats]
    """For each effect, levels × columns. A column less its rows' effects is its residual."""
    within: DoubleDouble
    """The weighted cross-products of the residuals."""
    accuracy: Floats
    """For each column, a bound on the norm of its residual's error, over its own centred norm."""


def absorb(
    codes: Sequence[Codes], levels: Sequence[int], columns: Columns, weights: Floats | None
) -> Absorption:
    """Fit each column on the indicators of all the levels. Weights are above zero."""
    if len(codes) == 1:
        return _absorb_one(codes[0], levels[0], columns, weights)
    order = sorted(range(len(codes)), key=lambda k: -levels[k])
    codes = [checked_codes(codes[k], len(columns), levels[k]) for k in order]
    weights = None if weights is None else np.require(weights, np.float64, ["C", "A"])
    with np.errstate(all="ignore"), blas_threads(1):
        found = _refine(codes, [levels[k] for k in order], columns, weights)
    return Absorption([found.effects[k] for k in np.argsort(order)], found.within, found.accuracy)


def _absorb_one(codes: Codes, levels: int, columns: Columns, weights: Floats | None) -> Absorption:
    moments = LevelMoments(columns.shape[1])
    moments.add(codes, levels, columns, weights)
    means, totals, within = moments.means, moments.weights, moments.within.hi.diagonal()
    _require_finite(within)
    centred = within + totals @ (means - totals @ means / totals.sum()) ** 2
    error = EXACT * np.sqrt(within + totals @ means**2)
    return Absorption([means], moments.within, _share(error, np.sqrt(centred)))


def _refine(
    codes: Sequence[Codes], levels: Sequence[int], columns: Columns, weights: Floats | None
) -> Absorption:
    n, m = columns.shape
    is_stiff = weights is not None and weights.min() * _STIFF < weights.mean()
    is_uneven = is_stiff or (weights is not None and _has_many_light_rows(weights))
    equations, shift = Equations(codes, levels, weights, m, is_stiff), median(columns, None, n)
    sums, products = sum_residuals(columns, shift, codes, levels, (), weights, precise=False)
    norms = np.sqrt(products.hi.diagonal())
    _require_finite(norms)
    root_weight = np.sqrt(n if weights is None else weights.sum())
    centred = np.sqrt(np.maximum(norms**2 - (sums[-1].sum(axis=0)[:m] / root_weight) ** 2, 0.0))
    equations.pose(sums)
    effects = equations.solve(norms, _FIRST_TOLERANCE)
    worst = _WORST * centred + _ROUNDINGS * EXACT * (norms + np.abs(shift) * root_weight)
    effects[0][:, :m] += shift

    earlier = np.full(m, np.inf)
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        # Rounding a heavy level's sum could hide the light row that ties it to the others.
        sums, within = sum_residuals(
            columns, np.zeros(m), codes, levels, effects, weights, compensated=is_stiff
        )
        equations.pose(sums)
        norms, error = np.sqrt(within.hi.diagonal()), equations.correction_norms()
        rounding = EXACT * (centred + equations.effect_norms(effects))
        # A light row's residual hardly counts in the norm, but should have its digits too.
        wanted = 0.0 if is_uneven else _WANTED * norms * np.sqrt(_least_eigenvalue(within.hi))
        is_settled = ((error <= wanted + rounding) | (error > earlier / 4)).all()
        has_converged = (error + rounding <= worst).all()
        if not rounds_left or (is_settled and (has_converged or not equations.strengthen())):
            break
        for table, more in zip(effects, equations.solve(norms, _LATER_TOLERANCE), strict=True):
            table += more
        earlier = np.minimum(earlier, error)
    if not has_converged:
        raise InputError(
            "The absorbed effects did not converge: too few rows, or too little weight, connect "
            "their levels. Absorb fewer effects, or make the weights less uneven."
        )
    accuracy = _share(4 * (error + rounding), centred)
    return Absorption([table[:, :m] for table in effects], within, accuracy)


def _has_many_light_rows(weights: Floats) -> bool:
    return bool(_UNEVEN * np.quantile(weights[:: -(-len(weights) // 1000)], 0.05) < weights.mean())


def _least_eigenvalue(products: Floats) -> float:
    """Of the correlations. Errors in nearly collinear columns count for that much more."""
    varies = np.flatnonzero(products.diagonal() > 0)
    norms = np.sqrt(products.diagonal()[varies])
    correlations = products[np.ix_(varies, varies)] / norms / norms[:, None]
    return float(np.linalg.eigvalsh(correlations).min(initial=1.0).clip(0.0))


def _share(error: Floats, norms: Floats) -> Floats:
    return np.divide(error, norms, out=np.zeros(len(norms)), where=norms > 0)


def _require_finite(squares: Floats) -> None:
    if not np.isfinite(squares).all():
        raise InputError("A column has a value that is not finite, or too large to square.")
