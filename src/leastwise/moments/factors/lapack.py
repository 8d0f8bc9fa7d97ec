"""The factor of many well-conditioned columns."""

from __future__ import annotations

import numpy as np

from leastwise.kernels.arrays import Array, Floats
from leastwise.kernels.caching import cached_property
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.threads import blas_threads
from leastwise.moments.factors.base import (
    WELL_CONDITIONED,
    Factor,
)


class FloatFactor(Factor):
    """LAPACK's Cholesky factorisation: much quicker, and enough for well-conditioned columns.

    It runs on one thread. SciPy's idle threads spin for a while, and would slow NumPy's or ours.
    """

    def __init__(self, root: Floats, varies: Array, diagonal: Floats, noise: Floats) -> None:
        self._root, self.noise = root, noise
        self.basis, self.dependent = np.flatnonzero(varies), np.flatnonzero(~varies)
        self.diagonal = diagonal[self.basis]

    @classmethod
    def attempt(cls, products: Floats, noise: Floats, alpha: float) -> FloatFactor | None:
        """The factor, or None if the columns that vary are not well conditioned."""
        p = len(noise)
        diagonal = products.diagonal()[:p] + alpha
        varies = diagonal > noise
        if not varies.any() or (diagonal * WELL_CONDITIONED < noise)[varies].any():
            return None
        matrix = products[:p, :p].copy() if varies.all() else products[:p, :p][varies][:, varies]
        return cls.in_place(matrix, varies, diagonal, noise, WELL_CONDITIONED)

    @classmethod
    def in_place(
        cls, matrix: Floats, varies: Array, diagonal: Floats, noise: Floats, least_eigenvalue: float
    ) -> FloatFactor | None:
        """Overwrite the products of the columns that vary, given this diagonal, with their factor.
        None if their correlations have a smaller eigenvalue."""
        from scipy.linalg.lapack import dpotrf

        np.fill_diagonal(matrix, diagonal[varies])
        with blas_threads(1):
            lower, failed = dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
        if failed:
            return None
        factor = cls(lower.T, varies, diagonal, noise)
        return factor if factor.least_eigenvalue >= least_eigenvalue else None

    @cached_property
    def least_eigenvalue(self) -> float:
        """About the least eigenvalue of the correlations, by inverse iteration."""
        scale = np.sqrt(self.diagonal)
        probe = np.cos(np.arange(1.0, len(scale) + 1) ** 2)[None, :]  # favours no direction
        for _ in range(3):
            probe = probe / np.sqrt(np.vdot(probe, probe))
            probe = self.solve(DoubleDouble.of(probe * scale)).hi * scale
        return float(np.vdot(probe, probe) ** -0.5)

    def solve(self, rhs: DoubleDouble) -> DoubleDouble:
        from scipy.linalg.blas import dtrsv

        lower = self._root.T
        solved = [dtrsv(lower, dtrsv(lower, b, lower=True), lower=True, trans=1) for b in rhs.hi]
        return DoubleDouble.of(np.reshape(solved, rhs.shape))

    def whiten(self, rows: DoubleDouble) -> Floats:
        from scipy.linalg import solve_triangular

        with blas_threads(1):
            whitened = solve_triangular(self._root.T, rows.hi.T, lower=True, check_finite=False)
        return np.asarray(whitened.T)

    def inverse_root(self) -> Floats:
        from scipy.linalg.lapack import dtrtri

        with blas_threads(1):
            inverse: Floats = dtrtri(self._root.T, lower=True)[0].T
        return np.triu(inverse)

    def root(self) -> Floats:
        return np.pad(np.triu(self._root), ((0, 0), (0, len(self.dependent))))

    def dependencies(self) -> DoubleDouble:
        return DoubleDouble(np.zeros((2, len(self.dependent), len(self.basis))))
