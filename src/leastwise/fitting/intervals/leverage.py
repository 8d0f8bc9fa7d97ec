"""How far a fit's predictions would move with the noise in its rows."""

from dataclasses import dataclass

import numpy as np

from leastwise.fitting.fit import Fit
from leastwise.inference.uncertainty import Uncertainty
from leastwise.kernels.arrays import Floats
from leastwise.solvers.standardise import Standard

_LEAST_PENALTY = 1e-10  # for each unit of weight, so that redundant terms can be factored


@dataclass(frozen=True)
class Whitener:
    """Takes terms to coordinates in which the curvature of the fit's objective is the identity.

    A row's squared length there, times its weight, is its leverage.
    """

    centre: Floats
    matrix: Floats  # (terms, coordinates)
    constant: float  # the first coordinate, which is the intercept's
    mean_weight: float
    exact: Uncertainty | None  # with no penalty

    @classmethod
    def of(cls, fit: Fit) -> "Whitener":
        """To first order, a lasso is a fit of the terms that it keeps (Rad and Maleki, 2020)."""
        moments, method, design = fit.require_moments(), fit.method, fit.design
        assert design is not None
        centred, p = method.fit_intercept, moments.n_features
        centre, constant = moments.mean[:p] * centred, centred * moments.weight**-0.5
        mean_weight = moments.weight / moments.count
        if not (method.penalty and method.alpha):
            exact = fit.whitening
            matrix = exact.whitener if centred else np.c_[np.zeros(p), exact.whitener]
            return cls(centre, matrix, constant, mean_weight, exact)
        standard = Standard.of(moments, centred).floored(design.indicators, method.least_deviation)
        kept = np.flatnonzero(fit.solution.coef[0]) if method.l1 else np.arange(p)
        scales = standard.scales[kept]
        curvature = moments.products(centred).hi[np.ix_(kept, kept)] * scales * scales[:, None]
        ridge = (method.alpha - method.l1) * (moments.weight if method.l1 else 1)
        curvature += np.eye(len(kept)) * max(ridge, _LEAST_PENALTY * moments.weight)
        matrix = np.zeros((p, 1 + len(kept)))
        matrix[kept, 1:] = scales[:, None] * np.linalg.inv(np.linalg.cholesky(curvature)).T
        return cls(centre, matrix, constant, mean_weight, None)

    def whiten(self, X: Floats) -> Floats:
        whitened: Floats = (X - self.centre) @ self.matrix
        whitened[:, 0] = self.constant
        return whitened

    def leverage(self, X: Floats) -> Floats:
        """Of new rows of average weight. It is NaN where the fitted rows say nothing."""
        whitened = self.whiten(X)
        squares: Floats = np.einsum("nr,nr->n", whitened, whitened)
        if self.exact:
            squares[~self.exact.is_estimable(X - self.centre, squares)] = np.nan
        return squares * self.mean_weight
