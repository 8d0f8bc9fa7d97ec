"""Least squares and ridge regression with more columns than rows, in matrices of rows × rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastwise.kernels.arrays import Array, Floats, Indices, is_sparse
from leastwise.kernels.caching import cached_property
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.threads import blas_threads, thread_count
from leastwise.moments.factors.base import WELL_CONDITIONED
from leastwise.moments.factors.lapack import FloatFactor
from leastwise.solvers.centred import CentredTable
from leastwise.solvers.exact.ridge_path import (
    Band,
    band_coefficients,
    bands,
    spectral_band,
)
from leastwise.solvers.gram import blas_threads_for, cholesky, gram, subtract_outer
from leastwise.solvers.solution import Solution

_CONDITION = 1e6  # float64 may lose this many times its rounding error
_FEW_ALPHAS = 8  # a factor for each is then quicker than the eigenvectors
_BLOCK_VALUES = 1 << 22


class RowSpace:
    """With K = X·Xᵀ for the centred rows, the coefficients are Xᵀ·inverse(K + alpha·I)·y.

    X is `Columns` or a sparse matrix, and y is (rows, targets). `n_alphas` will be asked for.
    """

    def __init__(
        self,
        X: Any,
        y: Array,
        weights: Floats | None,
        fit_intercept: bool,
        n_jobs: int | None,
        n_alphas: int = 1,
    ) -> None:
        table = self.table = CentredTable(X, y, weights, fit_intercept)
        self._n_jobs, self._few_alphas = n_jobs, n_alphas <= _FEW_ALPHAS
        self._unit = table.unit * fit_intercept
        self._kernel = self._kernel_of(np.flatnonzero(table.norms))

    def solve(self, alpha: ArrayLike) -> Solution | None:
        """The minimum-norm solution, for one alpha or one for each target. None only if X is
        sparse and too ill conditioned for K."""
        table = self.table
        (n, p), alphas = table.X.shape, np.full(len(table.y_mean), alpha, dtype=np.float64)
        coef = np.zeros((len(alphas), p))
        for each in sorted(set(alphas.tolist()), reverse=True):
            targets = alphas == each
            y, rank = table.y[:, targets], p if each else n - table.centre
            with blas_threads_for(n, self._n_jobs):
                found = self.by_factor(y, each)
                if found is None and (band := self._spectrum(np.array([each]))):
                    found = table.correlate(band_coefficients(band, y.T)[0].T)
            if found is not None:
                coef[targets] = found
                continue
            if is_sparse(table.X):
                return None
            centred = (table.X - np.outer(table.unit, table.offsets)) * (table.norms > 0)
            with blas_threads(thread_count(self._n_jobs)):
                coef[targets], rank = _solve_stably(centred, y, table.noise, each)
        return Solution(coef, table.intercept(coef), rank, np.arange(0 if alphas.all() else p))

    def leave_one_out(self, alphas: Floats) -> tuple[Floats, Floats]:
        """For alphas above zero: the weighted sums of squares, (alphas, targets), and the
        residuals, (alphas, targets, rows). Rows with no weight get a residual of 0."""
        table = self.table
        weighted = np.empty((len(alphas), *table.y.T.shape))
        with blas_threads_for(len(table.y), self._n_jobs):
            for band in self._bands(alphas):
                diagonal = band.shrink @ (band.basis**2).T
                weighted[band.at] = band_coefficients(band, table.y.T) / diagonal[:, None]
        residuals = np.zeros((*weighted.shape[:2], len(table.has_weight)))
        residuals[:, :, table.has_weight] = weighted / (table.unit * np.sqrt(table.weight))
        return np.vecdot(weighted, weighted), residuals

    def by_factor(self, y: Floats, alpha: float) -> Floats | None:
        """The coefficients. If the factor has lost digits, the residuals correct them."""
        table = self.table
        # With a penalty the rows may be dependent, and no residual shows the error that this makes.
        least = 1 / _CONDITION if alpha else 1e-9
        least = max(least, _CONDITION * table.noise.sum() / (self._kernel.trace() or 1.0))
        if not (factor := self._factor(alpha, min(least, WELL_CONDITIONED))):
            return None
        duals = factor.solve(DoubleDouble.of(y.T)).hi.T
        coef = table.correlate(duals)
        for _ in range(0 if factor.least_eigenvalue >= WELL_CONDITIONED else 1 if alpha else 2):
            residuals = y - table.combine(coef) - alpha * duals
            step = factor.solve(DoubleDouble.of(residuals.T)).hi.T
            duals, coef = duals + step, coef + table.correlate(step)
        return coef

    def _bands(self, alphas: Floats) -> Iterable[Band]:
        """By the quickest way that is accurate, and with no part along `unit`."""
        unit, left, diagonal = self._unit, np.argsort(alphas), self._kernel.diagonal()
        while len(left):
            # The Frobenius norm of the correlations bounds their largest eigenvalue.
            scaled = self._kernel / (diagonal + alphas[left[0]])
            largest = 1 + np.sqrt(np.einsum("nm,mn", scaled, scaled))
            if factor := self._factor(alphas[left[0]], min(largest / _CONDITION, WELL_CONDITIONED)):
                band = Band(left[:1], factor.inverse_root(), np.ones((1, len(unit))))
            elif spectrum := self._spectrum(alphas[left]):
                band = spectrum._replace(at=left)
            else:
                yield from (
                    b._replace(at=left[b.at]) for b in bands(alphas[left], self._stable_root)
                )
                return
            yield band._replace(basis=band.basis - np.outer(unit, unit @ band.basis))
            left = left[len(band.at) :]

    def _factor(self, alpha: float, least_eigenvalue: float) -> FloatFactor | None:
        return cholesky(self._kernel, alpha, least_eigenvalue) if self._few_alphas else None

    @cached_property
    def _eigen(self) -> tuple[Floats, Floats]:
        values, vectors = np.linalg.eigh(self._kernel)
        return values, vectors

    def _spectrum(self, alphas: Floats) -> Band | None:
        values, vectors = self._eigen
        if not values[-1] < _CONDITION * (values[0] + alphas.min()):
            return None
        return spectral_band(values, vectors, alphas)

    def _kernel_of(self, columns: Indices, scales: Floats | None = None) -> Floats:
        X, unit, offsets = self.table.X, self.table.unit, self.table.offsets[columns]
        part = X if len(columns) == X.shape[1] else X[:, columns]
        part = part if scales is None else part * scales
        kernel: Floats = (part @ part.T).toarray() if is_sparse(X) else gram(part.T, self._n_jobs)
        if self.table.centre:
            along = np.einsum("nm,m->n", kernel, unit) * offsets.any()
            removed = np.einsum("n,n", along, unit)
            # Centring leaves K singular along `unit`. y has no part along it, so filling that
            # direction in changes no solution.
            filled = (kernel.trace() - removed) / len(unit)
            half = along - (removed + filled) / 2 * unit
            subtract_outer(kernel, half, unit)
            subtract_outer(kernel, unit, half)
        return kernel

    def _stable_root(self, alpha: float) -> Floats:
        """T with T·Tᵀ = inverse(K + alpha·I), without squaring the columns in large units."""
        from scipy import linalg

        table, n = self.table, len(self._unit)
        rising = np.argsort(table.norms)[np.count_nonzero(table.norms == 0) :]
        light = np.searchsorted(np.cumsum(table.norms[rising] ** 2), _CONDITION * alpha)
        root = np.linalg.cholesky(self._kernel_of(rising[:light]) + alpha * np.eye(n)).T
        step = max(n, _BLOCK_VALUES // n)
        for start in range(light, len(rising) + 1, step):
            stack = np.vstack([table.from_median(rising[start : start + step]).T, root])
            triangle, pivots = linalg.qr(stack[_largest_first(stack)], mode="r", pivoting=True)
            root = triangle[:n, np.argsort(pivots)]
        inverse: Floats = linalg.solve_triangular(triangle[:n], np.eye(n))[np.argsort(pivots)]
        # An intercept is a column in boundless units, which takes its direction out. The same
        # rids the directions that X lacks of their rounding errors, and they are added exactly.
        lacking = self._dependencies
        taken = np.column_stack([table.unit, lacking]) if table.centre else lacking
        along = np.linalg.qr(inverse.T @ taken)[0]
        return np.hstack([inverse - inverse @ along @ along.T, lacking / np.sqrt(alpha)])

    @cached_property
    def _dependencies(self) -> Floats:
        """Orthonormal combinations of the centred rows that are zero, as copied rows give."""
        table = self.table
        used = np.flatnonzero(table.norms)
        values, vectors = np.linalg.eigh(self._kernel_of(used, 1 / table.norms[used]))
        vectors = vectors[:, values <= 1e-13 * values[-1]]
        is_exact = (np.abs(table.correlate(vectors)) <= 1e-11 * table.norms).all(axis=1)
        vectors = vectors[:, is_exact & (len(used) > 0)]
        vectors[np.square(vectors).sum(axis=1) < 1e-20] = 0  # these rows take no part
        return vectors


def _largest_first(rows: Floats) -> Indices:
    """Householder QR with pivoting keeps small rows accurate if the large ones come first."""
    return np.argsort(-np.abs(rows).max(axis=1))


def _solve_stably(A: Floats, b: Floats, noise: Floats, alpha: float) -> tuple[Floats, int]:
    """For dependent rows or very unequal units, where the kernel matrix loses too much."""
    from scipy import linalg

    p = A.shape[1]
    scaled = A / np.sqrt(np.where(noise > 0, noise, 1))
    left, singular, _ = linalg.svd(linalg.qr(scaled.T, mode="r")[0][: len(A)].T)
    # In these units each column's noise has norm 1, spread over all the rows.
    floor = max(1 + np.sqrt(p / len(A)), singular[0] * 1e-14)
    span = left[:, singular > floor]
    rank = span.shape[1]
    if not rank:
        return np.zeros((b.shape[1], p)), 0
    # Ridge is the least-norm solution once each row has a column of √alpha to itself.
    system = np.vstack([A.T @ span, np.sqrt(alpha) * np.eye(rank)])
    order = _largest_first(system)
    q, r, pivots = linalg.qr(system[order], mode="economic", pivoting=True)
    solution = np.empty((len(system), b.shape[1]))
    solution[order] = q @ linalg.solve_triangular(r, (span.T @ b)[pivots], trans="T")
    return solution[:p].T, p if alpha else rank
