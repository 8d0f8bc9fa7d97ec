"""The factor of independent columns, in a process that does without Numba."""

from __future__ import annotations

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.array_products import add_matrix_product, row_products
from leastwise.kernels.arrays import Floats
from leastwise.kernels.caching import cached_property
from leastwise.kernels.double_double import DoubleDouble
from leastwise.moments.factors.base import (
    BEYOND_DOUBT,
    LEAST_NOISE,
    Factor,
)

_REFINABLE = 1e-4  # the share of a column that all the others must leave unexplained


class RefinedFactor(Factor):
    """A float64 factor whose results are corrected from residuals in double-double (Wilkinson
    1963). It is as accurate as `ExactFactor`, and much quicker without Numba."""

    def __init__(self, products: DoubleDouble, lower: Floats, noise: Floats) -> None:
        """`lower` is the Cholesky factor of the correlations."""
        self._products, self._lower, self.noise = products, lower, noise
        self.basis, self.dependent = np.arange(len(noise)), np.arange(0)
        self.diagonal = products.hi.diagonal()
        self._scale = np.sqrt(self.diagonal)
        self._inverse = np.linalg.inv(lower.T) / self._scale[:, None]

    @classmethod
    def attempt(cls, products: DoubleDouble, noise: Floats, alpha: float) -> RefinedFactor | None:
        """The factor, or None unless every column is far from depending on the others."""
        p = len(noise)
        products = products[:p, :p] + alpha * np.eye(p) if alpha else products[:p, :p]
        diagonal = products.hi.diagonal()
        if not (p and 1e-250 < diagonal.min() <= diagonal.max() < 1e250):
            return None
        scale = np.sqrt(diagonal)
        try:
            lower = np.linalg.cholesky(products.hi / scale / scale[:, None])
        except np.linalg.LinAlgError:
            return None
        factor = cls(products, np.asarray(lower), np.maximum(noise, LEAST_NOISE))
        least_pivots = np.maximum(_REFINABLE * diagonal, BEYOND_DOUBT * noise)
        # The inverse's diagonal is one over each column's pivot, were it taken last.
        inflation = np.square(factor._inverse * np.sqrt(least_pivots)[:, None]).sum(axis=1)
        return factor if inflation.max() < 1 else None

    def solve(self, rhs: DoubleDouble) -> DoubleDouble:
        inverse = self._inverse
        x = DoubleDouble.of(rhs.hi @ inverse @ inverse.T)
        for _ in range(2):  # each step gains ten digits or more
            residual = rhs.copy()
            add_matrix_product(residual.parts, -x.parts, self._products.parts)
            step = residual.hi @ inverse @ inverse.T
            x.parts[:] = rounding.add(x.hi, x.parts[1], step, 0.0)
            if (np.abs(step) <= 1e-15 * np.abs(x.hi)).all():
                break
        return x

    def whiten(self, rows: DoubleDouble) -> Floats:
        return rows.hi @ self.inverse_root()

    def inverse_root(self) -> Floats:
        return np.asarray(np.linalg.inv(self._root / self._scale) / self._scale[:, None])

    def root(self) -> Floats:
        return self._root.copy()

    def dependencies(self) -> DoubleDouble:
        return DoubleDouble(np.zeros((2, 0, len(self.basis))))

    @cached_property
    def _root(self) -> Floats:
        """After one step of Newton's method on Rᵀ·R = G."""
        lower = self._lower * self._scale[:, None]
        residual = self._products - DoubleDouble(np.array(row_products(lower)))
        error = self._inverse.T @ residual.hi @ self._inverse
        root: Floats = lower.T + (np.triu(error) - np.diag(error.diagonal() / 2)) @ lower.T
        return root
