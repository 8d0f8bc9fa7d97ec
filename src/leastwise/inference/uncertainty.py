"""How sure a least-squares fit is of its coefficients and its predictions.

As in R's `lm`, a weight is a precision: a row of weight 4 has half the noise of a row of weight 1.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.inference.distributions import critical_t
from leastwise.kernels.arrays import Array, Floats, is_sparse
from leastwise.kernels.double_double import DoubleDouble
from leastwise.matrices.columns import Columns, row_blocks
from leastwise.moments.factor import factor_features, rounding_noise
from leastwise.moments.moments import Moments
from leastwise.solvers.exact.least_squares import least_norm


class Uncertainty:
    """The exact, unpenalised fit to a summary, with what its errors follow from."""

    def __init__(self, moments: Moments, fit_intercept: bool = True) -> None:
        moments.require_solvable()
        self.moments, self.fit_intercept = moments, fit_intercept
        self.factor = factor_features(moments, fit_intercept)
        targets = np.arange(moments.n_targets)
        self.coef, self.redundant = least_norm(moments, self.factor, targets, fit_intercept)
        self.df_residual = moments.count - len(self.factor.basis) - fit_intercept
        self.centre = moments.exact_mean * float(fit_intercept)

    @cached_property
    def squared_error(self) -> DoubleDouble:
        contrast = self.moments.contrast(self.coef)
        products = self.moments.products(self.fit_intercept)
        error = ((contrast @ products) * contrast).row_sums()
        resolved = 1e-30 * products.hi.diagonal()[self.moments.n_features :]
        error.parts[:, error.hi < resolved] = 0  # the summary's own rounding, of either sign
        return error

    @property
    def residual_sd(self) -> Floats:
        """For each target, the deviation of the noise in a row of weight 1."""
        return np.sqrt(self.squared_error.hi / (self.df_residual or np.nan))

    @cached_property
    def inverse_root(self) -> Floats:
        return self.factor.inverse_root()

    def whiten(self, centred: Floats) -> Floats:
        """Centred rows in coordinates where the fitted rows are orthonormal. With an intercept,
        the first coordinate is its."""
        whitened: Floats = centred[:, : len(self._whitener)] @ self._whitener
        if self.fit_intercept:
            whitened[:, 0] = self.moments.weight**-0.5
        return whitened

    @cached_property
    def _whitener(self) -> Floats:
        shape = self.moments.n_features, self.fit_intercept + len(self.factor.basis)
        whitener = np.zeros(shape)
        whitener[self.factor.basis, int(self.fit_intercept) :] = self.inverse_root
        return whitener

    @cached_property
    def sensitivity(self) -> Floats:
        """How each term, the intercept first, moves with each whitened coordinate. Its errors
        are these rows' norms times the noise. A term that the data cannot identify has NaN."""
        p = self.moments.n_features
        features = self._whitener.copy()
        features[self.redundant] = np.nan
        if not self.fit_intercept:
            return features
        # The intercept is the prediction at zero. On Filip's problem this sum cancels nine digits.
        mean = self.centre[None, self.factor.basis]
        toward_zero = -self.factor.whiten(mean)[0]
        intercept = np.concatenate([[self.moments.weight**-0.5], toward_zero])
        if not self.is_estimable(-self.centre.hi[None, :p], intercept @ intercept)[0]:
            intercept[:] = np.nan
        return np.vstack([intercept, features])

    def centred(self, rows: Columns) -> Floats:
        """A copy of these rows of X, or of `[X, y]`, less the centre."""
        hi, lo = self.centre.parts[:, : rows.shape[1]]
        centred: Floats = rows.to_array() - hi
        centred -= lo
        return centred

    def is_estimable(self, centred: Floats, leverage: Floats | float) -> Array:
        """Whether each row obeys the dependencies that the fitted rows did. The data says
        nothing about the prediction for one that does not."""
        basis, dependent = self.factor.basis, self.factor.dependent
        if not len(dependent):
            return np.ones(len(centred), dtype=bool)
        dependencies, noise = self._dependencies
        gap = centred[:, dependent] - centred[:, basis] @ dependencies.T
        variance = np.reshape(leverage + 1 / self.moments.weight, (-1, 1))
        return np.asarray((np.abs(gap) <= 30 * np.sqrt(noise) * np.sqrt(variance)).all(axis=1))

    @cached_property
    def _dependencies(self) -> tuple[Floats, Floats]:
        dependencies = self.factor.dependencies().hi
        noise = rounding_noise(self.moments, self.fit_intercept)
        return dependencies, self.factor.dependency_noise(dependencies, noise)

    def margins(self, X: Any, level: float, weights: Floats | float | None = 1.0) -> Floats:
        """Half the width of each row's interval: (rows, targets), NaN where there is none.

        The interval is for a new observation of this weight, or for the mean if that is None.
        """
        variance = np.empty(X.shape[0])
        for run, block in dense_blocks(X):
            centred = self.centred(block)
            whitened = self.whiten(centred)
            leverage = np.einsum("nr,nr->n", whitened, whitened)
            variance[run] = np.where(self.is_estimable(centred, leverage), leverage, np.nan)
        if weights is not None:
            with np.errstate(divide="ignore"):
                variance += np.divide(1, weights)
        spread = self.residual_sd * critical_t(level, self.df_residual)
        return np.sqrt(variance)[:, None] * spread


def dense_blocks(X: Any, rows: slice = slice(None)) -> Iterator[tuple[slice, Columns]]:
    """A few rows at a time, of an array, `Columns` or a sparse matrix."""
    for run in row_blocks(X.shape[0], X.shape[1], rows):
        yield run, Columns([X[run].toarray()]) if is_sparse(X) else Columns.of(X)[run]
