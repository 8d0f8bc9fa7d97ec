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
from leastwise.matrices.columns import EXACT, Columns
from leastwise.moments.summarize import median
from leastwise.solvers.absorbing.conjugate_gradients import conjugate_gradients
from leastwise.solvers.absorbing.level_moments import LevelMoments
from leastwise.solvers.absorbing.level_tables import (
    LINE,
    checked_codes,
    dots,
    inverse_of,
    new_table,
    scale_rows,
)
from leastwise.solvers.absorbing.preconditioner import Preconditioner
from leastwise.solvers.absorbing.residuals import sum_residuals
from leastwise.solvers.absorbing.schur import Schur

# Errors, as shares of a column's norm.
_FIRST_TOLERANCE, _LATER_TOLERANCE = 1e-12, 1e-15
_WANTED, _WORST = 1e-10, 1e-9
_MOST_ROUNDS = 8
_QUICK_STEPS, _MOST_STEPS = 100, 2000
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
    with np.errstate(all="ignore"):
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
    # A light row's residual hardly counts in the norm, but should have its digits too.
    is_uneven = is_stiff or (weights is not None and _has_many_light_rows(weights))
    equations = _Equations(codes, levels, weights, m, complete=is_stiff)
    shift = median(columns, None, n)
    sums, products = sum_residuals(columns, shift, codes, levels, (), weights, precise=False)
    norms = np.sqrt(products.hi.diagonal())
    _require_finite(norms)
    total_weight = equations.schur.level_weights.sum()
    centred = np.sqrt(np.maximum(norms**2 - sums[-1].sum(axis=0)[:m] ** 2 / total_weight, 0.0))
    equations.reduce(sums)
    effects = equations.solve(norms, _FIRST_TOLERANCE)
    effects[0][:, :m] += shift

    earlier = np.full(m, np.inf)
    for attempt in range(_MOST_ROUNDS):
        sums, within = sum_residuals(columns, np.zeros(m), codes, levels, effects, weights)
        equations.reduce(sums)
        norms, error = np.sqrt(within.hi.diagonal()), equations.error()
        rounding = EXACT * (centred + equations.norm_of_first(effects[0]))
        wanted = _WANTED * norms * (0.0 if is_uneven else np.sqrt(_least_eigenvalue(within.hi)))
        settled = (error <= wanted + rounding) | (error > earlier / 4)
        failed = ~(error <= _WORST * centred + 1e3 * rounding)
        if failed.any() and settled.all() and not equations.precondition.complete:
            equations.complete()
        elif settled.all() or attempt == _MOST_ROUNDS - 1:
            break
        for table, more in zip(effects, equations.solve(norms, _LATER_TOLERANCE), strict=True):
            table += more
        earlier = np.minimum(earlier, error)
    if failed.any():
        raise InputError(
            "The absorbed effects did not converge: too few rows, or too little weight, connect "
            "their levels. Absorb fewer effects, or make the weights less uneven."
        )
    accuracy = _share(4 * (error + rounding), centred)
    return Absorption([table[:, :m] for table in effects], within, accuracy)


class _Equations:
    """The normal equations, solved for a cache line of columns at a time."""

    def __init__(
        self, codes: Sequence[Codes], levels: Sequence[int], weights: Floats | None, m: int,
        complete: bool,
    ) -> None:  # fmt: skip
        self._codes, self._weights, self._m = codes, weights, m
        self.schur = Schur(codes, levels, weights)
        self.precondition = Preconditioner(self.schur, codes, weights, complete)
        self._lines = [slice(j, j + LINE) for j in range(0, m, LINE)]
        self._amplification = np.ones(len(self._lines) * LINE)

    def complete(self) -> None:
        self.precondition = Preconditioner(self.schur, self._codes, self._weights, True)

    def reduce(self, sums: Sequence[Floats]) -> None:
        """Take the levels' sums, which are used up, as the right-hand side."""
        self._means, self._reduced = sums[0], np.concatenate(sums[1:])
        scale_rows(self._means, inverse_of(self.schur.level_weights), self._means)
        for line in self._lines:
            self._reduced[:, line] -= self.schur.spread(np.ascontiguousarray(self._means[:, line]))

    def norm_of_first(self, table: Floats) -> Floats:
        weighted = np.empty_like(table)
        scale_rows(table, self.schur.level_weights, weighted)
        squares = np.concatenate([dots(table[:, line], weighted[:, line]) for line in self._lines])
        return np.sqrt(squares[: self._m])  # type: ignore[no-any-return]

    def error(self) -> Floats:
        """An estimate of the norm of what `solve` would add to each column's fit."""
        blocks = (np.ascontiguousarray(self._reduced[:, line]) for line in self._lines)
        sizes = np.concatenate([dots(block, self.precondition(block)) for block in blocks])
        others = np.sqrt(np.abs(sizes) * self._amplification)[: self._m]
        error: Floats = np.hypot(others, self.norm_of_first(self._means))
        return error

    def solve(self, norms: Floats, tolerance: float) -> list[Floats]:
        """The effects, with an error below this share of the `norms`."""
        scale = np.ones(self._reduced.shape[1])
        scale[: self._m] = np.where(norms > 0, norms, 1.0)
        others = new_table(*self._reduced.shape)
        for line in self._lines:
            solution = self._solve_line(line, scale[line], tolerance)
            solution *= scale[line]
            others[:, line], means = solution, np.ascontiguousarray(self._means[:, line])
            self.schur.subtract_means(solution, means)
            self._means[:, line] = means
        return [self._means, *np.split(others, self.schur.offsets[1:-1])]

    def _solve_line(self, line: slice, scale: Floats, tolerance: float) -> Floats:
        while True:
            is_last = self.precondition.complete
            solution, self._amplification[line], finished = conjugate_gradients(
                self.schur.times, self.precondition, self._reduced[:, line] / scale,
                tolerance, _MOST_STEPS if is_last else _QUICK_STEPS,
            )  # fmt: skip
            if finished or is_last:
                return solution
            self.complete()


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
