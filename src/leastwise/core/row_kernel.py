"""Ridge regression for many alphas with more columns than rows, in matrices of rows × rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastwise.core.arrays import Floats, Indices, is_sparse
from leastwise.core.centred import CentredTable
from leastwise.core.least_squares import Solution
from leastwise.core.leave_one_out import LeftOut
from leastwise.core.ridge_path import Band, band_coefficients, bands

_CONDITION = 1e6  # float64 may lose this many times its rounding error
_BLOCK_VALUES = 1 << 22


class RowKernel:
    """K = X·Xᵀ for the centred rows. Ridge's coefficients are Xᵀ·inverse(K + alpha·I)·y."""

    def __init__(self, table: CentredTable) -> None:
        self._table = table
        # Centring leaves K singular along `unit`. y has no part along it, so filling that
        # direction in changes no solution.
        self._unit = table.unit * table.centre
        self._filling = self._unit * np.sqrt(table.norms @ table.norms / len(table.unit))
        kernel = self._kernel(np.flatnonzero(table.norms)) + np.outer(self._filling, self._filling)
        self._values, self._vectors = np.linalg.eigh(kernel)

    def solve(self, alpha: ArrayLike) -> Solution | None:
        """For one alpha, or one for each target. None where K is too ill conditioned for it."""
        table = self._table
        alphas = np.full(len(table.y_mean), alpha, dtype=np.float64)
        if not self._serves(alphas):
            return None
        along = table.y.T @ self._vectors / (self._values + alphas[:, None])
        coef = table.correlate(self._vectors @ along.T)
        return Solution(coef, table.intercept(coef), coef.shape[1], np.empty(0, np.intp))

    def leave_one_out(self, alphas: Floats) -> LeftOut:
        """Rows with no weight, which are not in the table, get a residual of 0."""
        table, unit = self._table, self._unit
        weighted = np.empty((len(alphas), *table.y.T.shape))
        for band in [self._band(alphas)] if self._serves(alphas) else bands(alphas, self._root):
            band = band._replace(basis=band.basis - np.outer(unit, unit @ band.basis))
            diagonal = band.shrink @ (band.basis**2).T
            weighted[band.at] = band_coefficients(band, table.y.T) / diagonal[:, None]
        residuals = np.zeros((*weighted.shape[:2], len(table.has_weight)))
        residuals[:, :, table.has_weight] = weighted / (table.unit * np.sqrt(table.weight))
        return LeftOut(np.vecdot(weighted, weighted), residuals)

    def _serves(self, alphas: Floats) -> bool:
        """Whether K's eigenvectors are accurate enough for these alphas."""
        return bool(self._values[-1] < _CONDITION * (self._values[0] + alphas.min()))

    def _band(self, alphas: Floats) -> Band:
        return Band(np.arange(len(alphas)), self._vectors, 1 / (self._values + alphas[:, None]))

    def _kernel(self, columns: Indices) -> Floats:
        X, unit, offsets = self._table.X, self._table.unit, self._table.offsets[columns]
        part: Any = X if len(columns) == X.shape[1] else X[:, columns]
        if not is_sparse(X):
            return part @ part.T  # type: ignore[no-any-return]
        kernel: Floats = (part @ part.T).toarray()
        half = part @ offsets - offsets @ offsets / 2 * unit
        kernel -= np.outer(half, unit)
        kernel -= np.outer(unit, half)
        return kernel

    def _root(self, alpha: float) -> Floats:
        """T with T·Tᵀ = inverse(K + alpha·I), without squaring the columns in large units."""
        from scipy import linalg

        table, n = self._table, len(self._unit)
        rising = np.argsort(table.norms)[np.count_nonzero(table.norms == 0) :]
        light = np.searchsorted(np.cumsum(table.norms[rising] ** 2), _CONDITION * alpha)
        root = np.linalg.cholesky(self._kernel(rising[:light]) + alpha * np.eye(n)).T
        root = np.vstack([self._filling, root])
        step = max(n, _BLOCK_VALUES // n)
        for start in range(light, len(rising) + 1, step):
            columns = rising[start : start + step]
            block = table.X[:, columns].toarray() if is_sparse(table.X) else table.X[:, columns]
            stack = np.vstack([block.T - np.outer(table.offsets[columns], table.unit), root])
            # Householder QR with pivoting keeps small rows accurate if the large ones come first.
            stack = stack[np.argsort(-np.abs(stack).max(axis=1))]
            triangle, pivots = linalg.qr(stack, mode="r", pivoting=True)
            root = triangle[:n, np.argsort(pivots)]
        inverse: Floats = linalg.solve_triangular(triangle[:n], np.eye(n))
        return inverse[np.argsort(pivots)]
