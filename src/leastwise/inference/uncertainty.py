"""How sure a least-squares fit is of its coefficients and its predictions.

As in R's `lm`, a weight is a precision: a row of weight 4 has half the noise of a row of weight 1.
"""

from typing import Any, NamedTuple

import numpy as np

from leastwise.inference.covariance.robust import RobustCovariance
from leastwise.inference.distributions import critical_t
from leastwise.kernels import rounding
from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.caching import cached_property
from leastwise.kernels.double_double import DoubleDouble, row_seconds
from leastwise.kernels.jit import optional_kernel
from leastwise.matrices.columns import FLOAT64_RESOLUTION, dense_rows, row_blocks
from leastwise.moments.factor import rounding_noise
from leastwise.moments.moments import Moments
from leastwise.moments.noise import NEW_ROW_SLACK, UNRESOLVED
from leastwise.solvers.exact.least_squares import plain_fit


class NullDirections(NamedTuple):
    """For each dependency, a line that is zero at every fitted row. A new row x has a prediction
    only if `abs(coef @ x + intercept) <= tolerance * (1 + abs(coef) @ abs(x))` for all of them."""

    coef: Floats
    """(dependencies, features)"""
    intercept: Floats
    tolerance: Floats


class Uncertainty:
    """The exact, unpenalised fit to a summary, with what its errors follow from."""

    is_least_squares = True

    def __init__(self, moments: Moments, fit_intercept: bool = True, absorbed: int = 0) -> None:
        """`absorbed` parameters were taken out of the rows before they were summarised."""
        self.moments, self.fit_intercept = moments, fit_intercept
        self.factor, self.coef, self._intercept, self.redundant = plain_fit(moments, fit_intercept)
        self.df_residual = moments.count - len(self.factor.basis) - fit_intercept
        self.df_residual = max(self.df_residual - absorbed, 0)
        self.centre = DoubleDouble(moments.exact_mean.parts * fit_intercept)

    @cached_property
    def squared_error(self) -> DoubleDouble:
        error = np.zeros((2, self.moments.n_targets))
        _squared_errors(self.moments.products(self.fit_intercept).parts, self.coef.parts, error)
        return DoubleDouble(error)

    @cached_property
    def residual_sd(self) -> Floats:
        """For each target, the deviation of the noise in a row of weight 1."""
        return np.sqrt(self.squared_error.hi / (self.df_residual or np.nan))

    def whiten(self, centred: Floats) -> Floats:
        """Centred rows in coordinates where the fitted rows are orthonormal. With an intercept,
        the first coordinate is its."""
        whitened: Floats = (self.whitener.T @ centred.T).T
        if self.fit_intercept:
            whitened[:, 0] = self.moments.weight**-0.5
        return whitened

    @cached_property
    def whitener(self) -> Floats:
        """The matrix that `whiten` applies: (features, coordinates)."""
        shape = self.moments.n_features, self.fit_intercept + len(self.factor.basis)
        whitener = np.zeros(shape)
        whitener[self.factor.basis, int(self.fit_intercept) :] = self.factor.inverse_root()
        return whitener

    @cached_property
    def columns(self) -> Floats:
        """The ones, if there is an intercept, and each feature, in the coordinates of `whiten`."""
        constant, factor, p = int(self.fit_intercept), self.factor, self.moments.n_features
        columns = np.zeros((constant + len(factor.basis), constant + p))
        columns[:constant] = (
            np.append(1, self.centre.hi[:p])[1 - constant :] * self.moments.weight**0.5
        )
        columns[constant:, constant + np.append(factor.basis, factor.dependent)] = factor.root()
        return columns

    def whitened_coef(self, target: int = 0) -> Floats:
        """The fitted values in those coordinates."""
        place, constant = self.moments.n_features + target, int(self.fit_intercept)
        cross = self.moments.products(self.fit_intercept).parts[:, place : place + 1]
        whitened = self.factor.whiten(DoubleDouble(cross.take(self.factor.basis, axis=2)))
        mean = [self.moments.mean[place] * self.moments.weight**0.5] * constant
        return np.concatenate([mean, whitened[0]])

    def exact_line(self, target: int = 0) -> DoubleDouble:
        """Any intercept, and then the coefficients."""
        intercept = self._intercept.parts[:, target : target + self.fit_intercept]
        return DoubleDouble(np.concatenate([intercept, self.coef.parts[:, target]], axis=1))

    def sensitivity(self, combinations: DoubleDouble) -> Floats:
        """How each combination of (intercept, coefficients), a row, moves with each whitened
        coordinate. Its error is the norm times the noise. One that is not estimable has NaN."""
        constant, factor = int(self.fit_intercept), self.factor
        of_intercept = combinations.parts[:, :, :constant]

        def centred(features: Indices) -> DoubleDouble:
            part = DoubleDouble(combinations.parts.take(constant + features, axis=2))
            if constant:  # the intercept is the prediction at zero: on Filip, nine digits cancel
                centre = self.centre.parts.take(features, axis=1)[:, None]
                part.add_product(DoubleDouble(-of_intercept), DoubleDouble(centre))
            return part

        on_basis = centred(factor.basis)
        of_ones = of_intercept[0] * self.moments.weight**-0.5
        whitened = np.concatenate([of_ones, factor.whiten(on_basis)], axis=1)
        if len(factor.dependent):
            # By Cauchy-Schwarz, the noise in the fitted rows can open no wider a gap than this.
            gap = centred(factor.dependent) - on_basis @ self._dependencies.T
            bound = np.outer(row_norms(whitened), self._noise_norms)
            whitened[(np.abs(gap.hi) > bound).any(axis=1)] = np.nan
        return whitened

    def term_sensitivity(self) -> Floats:
        """The `sensitivity` of any intercept, and of each coefficient."""
        constant, factor = int(self.fit_intercept), self.factor
        if len(factor.dependent):
            return self.sensitivity(DoubleDouble.of(np.eye(constant + self.moments.n_features)))
        if not constant:
            return self.whitener
        at_zero = factor.whiten(DoubleDouble(-self.centre.parts.take(factor.basis[None], axis=1)))
        return np.concatenate([[[self.moments.weight**-0.5, *at_zero[0].tolist()]], self.whitener])

    def centred(self, rows: Floats) -> Floats:
        """A copy of these rows of X, less the centre. It is in column order, in
        which NumPy's loops are long however few the columns."""
        hi, lo = self.centre.parts[:, : rows.shape[1]]
        centred: Floats = np.subtract(rows, hi, order="F")
        centred -= lo
        return centred

    def is_estimable(self, centred: Floats, leverage: Floats | float) -> Array:
        """Whether each row obeys the dependencies that the fitted rows did. The data says
        nothing about the prediction for one that does not."""
        basis, dependent = self.factor.basis, self.factor.dependent
        if not len(dependent):
            return np.ones(len(centred), dtype=bool)
        gap = centred[:, dependent] - centred[:, basis] @ self._dependencies.hi.T
        deviation = np.sqrt(np.reshape(leverage + 1 / self.moments.weight, (-1, 1)))
        bound = NEW_ROW_SLACK * self._noise_norms * deviation
        return np.asarray((np.abs(gap) <= bound).all(axis=1))

    @cached_property
    def null_directions(self) -> NullDirections:
        """The dependencies, to test rows that are not held as a dense matrix."""
        basis, dependent, p = self.factor.basis, self.factor.dependent, self.moments.n_features
        coef = DoubleDouble(np.zeros((2, len(dependent), p)))
        coef.hi[np.arange(len(dependent)), dependent] = 1
        coef[:, basis] = -self._dependencies
        intercept = -(coef @ self.centre[:p, None]).hi[:, 0]
        # Scaled so that the terms add up to about 1 in a fitted row. A column of zeros has no size.
        size = np.abs(coef.hi) @ np.sqrt(self.moments.squares()[:p] / self.moments.weight)
        unit = np.where(size > 0, size, 1.0)
        of_rows = rounding_noise(self.moments, self.fit_intercept) / self.moments.weight
        noise = np.sqrt(self.factor.dependency_noise(self._dependencies.hi, of_rows)) / unit
        tolerance = np.maximum(NEW_ROW_SLACK * noise, 4 * FLOAT64_RESOLUTION) * (size > 0)
        return NullDirections(coef.hi / unit[:, None], intercept / unit, tolerance)

    @cached_property
    def _dependencies(self) -> DoubleDouble:
        return self.factor.dependencies()

    @cached_property
    def _noise_norms(self) -> Floats:
        return np.sqrt(self.factor.dependency_noise(self._dependencies.hi))

    def margins(
        self, X: Any, level: float, weights: Floats | float | None = 1.0,
        robust: RobustCovariance | None = None,
    ) -> Floats:  # fmt: skip
        """Half the width of each row's interval: (rows, targets), NaN where there is none.

        The interval is for a new observation of this weight, or for the mean if that is None.
        """
        variance, df = np.empty(X.shape[0]), self.df_residual
        for run in row_blocks(*X.shape):
            centred = self.centred(dense_rows(X, run))
            whitened = self.whiten(centred)
            of_mean = leverage = np.einsum("nr,nr->n", whitened, whitened)
            if robust is not None:
                roots = robust.roots(whitened / np.sqrt(leverage + 5e-324)[:, None])
                of_mean = leverage * (np.square(roots / (self.residual_sd or 1)) @ robust.signs)
            variance[run] = of_mean
            if len(self.factor.dependent):
                variance[run][~self.is_estimable(centred, leverage)] = np.nan
        if weights is not None:
            with np.errstate(divide="ignore"):
                variance += np.divide(1, weights)
        critical = critical_t(level, robust.degrees_of_freedom(df) if robust else df)
        return np.sqrt(variance)[:, None] * (self.residual_sd * critical)


@optional_kernel(lambda products, coef, out: row_seconds(2 * coef[0].size, coef.shape[2]))
def _squared_errors(products: Floats, coef: Floats, out: Floats) -> None:
    """For each target, cᵀ·products·c, where the contrast c is its `y − X @ coef`."""
    _, targets, p = coef.shape
    for target in range(targets):
        y = p + target
        row = products[:, y : y + 1].copy()
        for j in range(p):
            hi, lo = -coef[0, target, j], -coef[1, target, j]
            rounding.add_scaled_row(row, 0, hi, lo, products, j, 0, p + targets)
        hi, lo = row[0, 0, y], row[1, 0, y]
        for j in range(p):
            hi, lo = rounding.add_product(
                hi, lo, -coef[0, target, j], -coef[1, target, j], row[0, 0, j], row[1, 0, j]
            )
        if not hi < UNRESOLVED * products[0, y, y]:  # less is the summary's own rounding
            out[0, target], out[1, target] = hi, lo


def row_norms(rows: Floats) -> Floats:
    """Safe from overflow and underflow, whatever the units."""
    return np.asarray(np.hypot.reduce(rows, axis=1))
