"""Absorb several effects from rows in memory, by iterative refinement.

Each round reads the rows for their residuals' sums in each level, which are zero at the answer, and
solves the normal equations for a correction. One correction is usually enough, and a second read
confirms it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.errors import InputError
from leastwise.kernels.arrays import Floats
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.numbering import Codes
from leastwise.kernels.threads import blas_threads
from leastwise.matrices.columns import EXACT, Columns
from leastwise.moments.factors.base import WELL_CONDITIONED
from leastwise.moments.summarize import median
from leastwise.solvers.absorbing.equations import Equations
from leastwise.solvers.absorbing.level_tables import checked_codes
from leastwise.solvers.absorbing.residuals import sum_residuals

# Errors, as shares of a column's norm.
_FIRST_TOLERANCE, _LATER_TOLERANCE = 1e-12, 1e-15
_WANTED, _WORST = 1e-10, 1e-9
_MARGIN = 4  # from an estimate of error to a bound
_MOST_ROUNDS = 8
_MOST_TRUSTED_ROWS = 1000  # in a level, whose mean has as many roundings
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
    order = sorted(range(len(codes)), key=lambda k: -levels[k])
    codes = [checked_codes(codes[k], len(columns), levels[k]) for k in order]
    weights = None if weights is None else np.require(weights, np.float64, ["C", "A"])
    with np.errstate(all="ignore"), blas_threads(1):
        fit = _Refinement(codes, [levels[k] for k in order], columns, weights)
        within, error = fit.confirm_quickly() or fit.refine()
    effects = [fit.effects[order.index(k)][:, : columns.shape[1]] for k in range(len(order))]
    return Absorption(effects, within, _share(_MARGIN * error, fit.centred_norms))


class _Refinement:
    """It starts with a first solution. The largest effect is the first."""

    def __init__(
        self, codes: Sequence[Codes], levels: Sequence[int], columns: Columns,
        weights: Floats | None,
    ) -> None:  # fmt: skip
        n, m = columns.shape
        self._codes, self._levels = codes, levels
        self._sum = partial(sum_residuals, columns, weights=weights)
        self._is_stiff = weights is not None and weights.min() * _STIFF < weights.mean()
        self._is_uneven = self._is_stiff or (weights is not None and _has_many_light_rows(weights))
        self._equations = Equations(codes, levels, weights, m, self._is_stiff)

        shift = median(columns, None, n)
        sums, products = self._sum(codes, levels, shift=shift, precise=False)
        self._norms = norms = np.sqrt(products.hi.diagonal())
        _require_finite(norms)
        root_weight = np.sqrt(n if weights is None else weights.sum())
        of_mean = sums[-1].sum(axis=0)[:m] / root_weight
        self.centred_norms: Floats = np.sqrt(np.maximum(norms**2 - of_mean**2, 0.0))
        self._rounding = EXACT * (norms + np.abs(shift) * root_weight)  # that of the values
        self._equations.pose(sums)
        self.effects = self._equations.solve(norms, _FIRST_TOLERANCE)
        self.effects[0][:, :m] += shift

    def confirm_quickly(self) -> tuple[DoubleDouble, Floats] | None:
        """The products and each column's error, if an easy problem is solved well enough.

        The largest effect is found by taking means, so its sums are taken on trust.
        """
        most_rows = self._equations.most_rows()
        if self._is_uneven or most_rows > _MOST_TRUSTED_ROWS:
            return None
        codes, effects = self._codes[::-1], self.effects[::-1]
        sums, within = self._sum(codes, self._levels[:0:-1], effects, precise=False)
        of_others = self._equations.norms_of_others(self.effects)
        error = self._equations.correction_of_others(np.concatenate(sums[::-1]))
        error += self._rounding + EXACT * most_rows * (self._norms + of_others)
        least, wanted = _wanted(within.hi)
        return (within, error) if least > WELL_CONDITIONED and (error <= wanted).all() else None

    def refine(self) -> tuple[DoubleDouble, Floats]:
        """As `confirm_quickly`, correcting the effects for as long as that helps."""
        equations, earlier = self._equations, np.full(len(self._norms), np.inf)
        worst = _WORST * self.centred_norms + _ROUNDINGS * self._rounding
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            # Rounding a heavy level's sum could hide the light row that ties it to the others.
            sums, within = self._sum(
                self._codes, self._levels, self.effects, compensated=self._is_stiff
            )
            equations.pose(sums)
            error = equations.correction()
            rounding = self._rounding + EXACT * equations.norms_of_others(self.effects)
            # A light row's residual hardly counts in the norm, but should have its digits too.
            wanted = rounding + (0.0 if self._is_uneven else _wanted(within.hi)[1])
            is_settled = ((error <= wanted) | (error > earlier / 4)).all()
            if (is_settled or not rounds_left) and (error + rounding <= worst).all():
                return within, error + rounding
            if is_settled and not equations.strengthen():
                break
            corrections = equations.solve(np.sqrt(within.hi.diagonal()), _LATER_TOLERANCE)
            for table, correction in zip(self.effects, corrections, strict=True):
                table += correction
            earlier = np.minimum(earlier, error)
        raise InputError(
            "The absorbed effects did not converge: too few rows, or too little weight, connect "
            "their levels. Absorb fewer effects, or make the weights less uneven."
        )


def _wanted(products: Floats) -> tuple[float, Floats]:
    """The least eigenvalue of the correlations, and the error that each column may have, since in
    nearly collinear ones it counts for more."""
    varies = products.diagonal() > 0
    norms = np.sqrt(products.diagonal()[varies])
    correlations = products[varies][:, varies] / norms / norms[:, None]
    least = max(float(np.linalg.eigvalsh(correlations).min(initial=1.0)), 0.0)
    return least, _WANTED * np.sqrt(products.diagonal() * least)


def _has_many_light_rows(weights: Floats) -> bool:
    return bool(_UNEVEN * np.quantile(weights[:: -(-len(weights) // 1000)], 0.05) < weights.mean())


def _share(error: Floats, norms: Floats) -> Floats:
    return np.divide(error, norms, out=np.zeros(len(norms)), where=norms > 0)


def _require_finite(squares: Floats) -> None:
    if not np.isfinite(squares).all():
        raise InputError("A column has a value that is not finite, or too large to square.")
