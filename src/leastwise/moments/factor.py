"""Factor a matrix of cross-products, setting aside the columns that add nothing to the others."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from leastwise.errors import InputError
from leastwise.kernels import rounding
from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.caching import cached_property
from leastwise.kernels.double_double import DoubleDouble, row_seconds
from leastwise.kernels.jit import across, inlined, optional_kernel
from leastwise.kernels.threads import blas_threads
from leastwise.matrices.columns import FLOAT64_RESOLUTION
from leastwise.moments.moments import Moments
from leastwise.moments.noise import noise_level
from leastwise.moments.stiff_weights import SWAMPED, may_hide_rows, noise_share

WELL_CONDITIONED = 1e-3
"""Float64 loses three digits at most where the correlations have no eigenvalue below this."""
LEAST_NOISE = 5e-324
_ALWAYS_EXACT_COLUMNS = 64
_BEYOND_DOUBT = 1e6  # times a column's own noise


@inlined
def adds_something(pivot: Any, noise: Any, basis_noise: Any) -> Any:
    """The rank rule. A pivot is what a column has left unexplained. It holds that column's noise,
    and that of all the columns that were subtracted from it."""
    return (pivot > noise) & ((pivot >= _BEYOND_DOUBT * noise) | (pivot > noise + basis_noise))


class Factor(ABC):
    """G = Rᵀ·R for the columns in `basis`. Those in `dependent` are combinations of them."""

    basis: Indices
    dependent: Indices
    diagonal: Floats
    """The diagonal of G, for the columns in `basis`."""
    noise: Floats
    """The rounding noise of every column that the basis leaves unfitted."""

    @abstractmethod
    def solve(self, rhs: DoubleDouble) -> DoubleDouble:
        """`rhs @ inverse(G)`. Its columns go with `basis`."""

    @abstractmethod
    def whiten(self, rows: DoubleDouble) -> Floats:
        """`rows @ inverse(R)`."""

    @abstractmethod
    def inverse_root(self) -> Floats:
        """The inverse of R: `root @ root.T` is the inverse of G."""

    @abstractmethod
    def root(self) -> Floats:
        """R, with columns for `basis` and then for `dependent`."""

    @abstractmethod
    def dependencies(self) -> DoubleDouble:
        """Each dependent column as a combination of the basis: (dependent, basis)."""

    def dependency_noise(self, dependencies: Floats, noise: Floats | None = None) -> Floats:
        """The rounding noise of all the columns in each dependency."""
        noise = self.noise if noise is None else noise
        of_basis: Floats = np.square(dependencies * np.sqrt(noise[self.basis])).sum(axis=1)
        return noise[self.dependent] + of_basis


def factor_features(moments: Moments, centred: bool = True, alpha: float = 0.0) -> Factor:
    """Factor the features' cross-products, with `alpha` added to their diagonal."""
    factor: Factor | None = moments.cache.get(centred) if alpha == 0 else None
    if factor is None:
        products = moments.products(centred)
        # A penalty settles what coarse rounding would leave open, so only float64's counts then.
        coarsest = FLOAT64_RESOLUTION if alpha else 1.0
        noise = rounding_noise(moments, centred, coarsest)

        def noise_left(taken: int) -> Floats:
            return rounding_noise(
                moments, centred, coarsest, noise_share(moments.heaviest, taken + centred)
            )

        factor = factor_products(
            products, noise, alpha, None if moments.heaviest is None else noise_left
        )
        if alpha == 0:
            moments.cache[centred] = factor
    return factor


def require_light_rows(moments: Moments, centred: bool) -> None:
    """Refuse weights that leave some direction to rows which they also hide."""
    if not may_hide_rows(moments.heaviest, centred):
        return
    factor, squares = factor_features(moments, centred), moments.squares()
    inflation = np.square(factor.inverse_root() * np.sqrt(squares[factor.basis, None])).sum(axis=1)
    if squares[factor.dependent].any() or (inflation > SWAMPED).any():
        raise InputError(
            f"A few rows have over {SWAMPED:g} times the weight of all the others together, and do "
            "not settle every coefficient, so rounding would hide the rows that do. Lower their "
            "weights: far less pins the line to a row. To leave a row out, give it a weight of 0."
        )


def factor_products(
    products: DoubleDouble, noise: Floats, alpha: float = 0.0,
    noise_left: Callable[[int], Floats] | None = None,
) -> Factor:  # fmt: skip
    """The parameters are those of `ExactFactor`."""
    is_wide = len(noise) > _ALWAYS_EXACT_COLUMNS
    quick = FloatFactor.attempt(products.hi, noise, alpha) if is_wide else None
    return quick or ExactFactor(products, noise, alpha, noise_left)


def spans_constant(moments: Moments) -> bool:
    """Whether some combination of the features is 1 in every row, and so acts as an intercept."""
    uncentred = factor_features(moments, centred=False)
    mean = uncentred.whiten(moments.exact_mean[None, uncentred.basis])
    if moments.weight * np.vdot(mean, mean) < 0.999:  # the R² of ones on the features
        return False
    return len(factor_features(moments, centred=True).basis) < len(uncentred.basis)


def conditioning(moments: Moments) -> tuple[float, Floats | None]:
    """The least eigenvalue of the correlations of the features that vary, in float64; and the
    least-squares coefficients if that makes them well conditioned."""
    p, scatter = moments.n_features, moments.scatter
    varies = np.flatnonzero(scatter.diagonal()[:p])
    coef = np.zeros((moments.n_targets, p))
    if p > _ALWAYS_EXACT_COLUMNS:
        factor = FloatFactor.attempt(scatter, rounding_noise(moments, True), 0.0)
        if factor is None or len(factor.basis) < len(varies):
            return 0.0, None
        moments.cache[True] = factor
        coef[:, varies] = factor.solve(DoubleDouble.of(scatter[p:, varies])).hi
        return factor.least_eigenvalue, coef
    scale = np.sqrt(np.abs(scatter.diagonal()[varies]))
    correlations = scatter[varies[:, None], varies] / scale / scale[:, None]
    least_eigenvalue = float(np.linalg.eigvalsh(correlations).min(initial=1.0))
    if not least_eigenvalue >= WELL_CONDITIONED:
        return least_eigenvalue, None
    coef[:, varies] = np.linalg.solve(correlations, (scatter[p:, varies] / scale).T).T / scale
    return least_eigenvalue, coef


def singular_values(moments: Moments, centred: bool) -> Floats:
    """Those of the weighted rows themselves, largest first."""
    values = np.zeros(min(moments.count, moments.n_features))
    root = factor_features(moments, centred).root()
    values[: len(root)] = np.linalg.svd(root, compute_uv=False)
    return values


def rounding_noise(
    moments: Moments, centred: bool, coarsest: float = 1.0, share: float = 1.0
) -> Floats:
    """The `noise_level` of each feature in a `share` of the weight, with its resolution held to
    `coarsest`."""
    squares = moments.squares()
    spread = moments.scatter.diagonal() if centred else squares
    return noise_level(squares * share, spread, np.minimum(moments.resolution, coarsest))[
        : moments.n_features
    ]


class ExactFactor(Factor):
    """A pivoted Uᵀ·D·U factorisation in double-double, with ones on the diagonal of U.

    It is Cholesky's with diagonal pivoting (Higham 1990), which reveals the rank.
    """

    def __init__(
        self,
        products: DoubleDouble,
        noise: Floats,
        alpha: float = 0.0,
        noise_left: Callable[[int], Floats] | None = None,
    ) -> None:
        """Factor the first `len(noise)` columns of `products`. If the weights are stiff,
        `noise_left` gives the noise that remains once so many columns are taken."""
        p = len(noise)
        order, noise = np.arange(p), np.maximum(noise, LEAST_NOISE)

        def noise_after(taken: int) -> Floats:
            return np.maximum(noise_left(taken), LEAST_NOISE) if noise_left else noise

        upper, pivots = np.zeros((2, p, p)), np.zeros((2, p))
        rank = _factorise(products.parts, alpha, noise_after(p), order, upper, pivots)
        self._upper, self._pivots = DoubleDouble(upper), DoubleDouble(pivots)
        # The pivots fall relative to their noise, so the last tells whether any is in doubt.
        doubtful = rank and pivots[0, rank - 1] < _BEYOND_DOUBT * noise[order[rank - 1]]
        for k in range(rank) if doubtful else ():
            if pivots[0, k] >= _BEYOND_DOUBT * noise[order[k]]:
                continue
            weights = _substitute(self._upper[:k, :k].T, self._upper[None, :k, k], False).hi[0]
            left = noise_after(k)
            if not adds_something(pivots[0, k], left[order[k]], weights**2 @ left[order[:k]]):
                rank = k
                break
        self.noise = noise_after(rank)
        self.basis, self.dependent = order[:rank], order[rank:]
        self.diagonal = products.hi.diagonal()[self.basis] + alpha
        self._of_dependent = self._upper[:rank, rank:]
        self._upper, self._pivots = self._upper[:rank, :rank], self._pivots[None, :rank]
        self._lower = self._upper.T

    def solve(self, rhs: DoubleDouble) -> DoubleDouble:
        halfway = _substitute(self._upper, rhs, True) / self._pivots
        return _substitute(self._lower, halfway, False)

    def whiten(self, rows: DoubleDouble) -> Floats:
        return _substitute(self._upper, rows, True).hi / np.sqrt(self._pivots.hi)

    def inverse_root(self) -> Floats:
        return self.whiten(DoubleDouble.of(np.eye(len(self.basis))))

    def root(self) -> Floats:
        return np.hstack([self._upper.hi, self._of_dependent.hi]) * np.sqrt(self._pivots.hi.T)

    def dependencies(self) -> DoubleDouble:
        return _substitute(self._lower, self._of_dependent.T, False)


class FloatFactor(Factor):
    """LAPACK's Cholesky factorisation: much quicker, and enough for well-conditioned columns."""

    def __init__(self, root: Floats, varies: Array, diagonal: Floats, noise: Floats) -> None:
        self._root, self.noise = root, noise
        self.basis, self.dependent = np.flatnonzero(varies), np.flatnonzero(~varies)
        self.diagonal = diagonal[self.basis]

    @classmethod
    def attempt(cls, products: Floats, noise: Floats, alpha: float) -> FloatFactor | None:
        """The factor, or None if the columns that vary are not well conditioned."""
        from scipy.linalg.lapack import dpotrf

        p = len(noise)
        diagonal = products.diagonal()[:p] + alpha
        varies = diagonal > noise
        if not varies.any() or (diagonal * WELL_CONDITIONED < noise)[varies].any():
            return None
        matrix = products[:p, :p].copy() if varies.all() else products[:p, :p][varies][:, varies]
        np.fill_diagonal(matrix, diagonal[varies])
        # Idle BLAS threads spin for a while afterwards, and would slow the next batch's kernel.
        with blas_threads(1):
            lower, failed = dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
        if failed:
            return None
        factor = cls(lower.T, varies, diagonal, noise)
        return factor if factor.least_eigenvalue >= WELL_CONDITIONED else None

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

        return np.asarray(
            solve_triangular(self._root.T, rows.hi.T, lower=True, check_finite=False).T
        )

    def inverse_root(self) -> Floats:
        from scipy.linalg.lapack import dtrtri

        inverse: Floats = dtrtri(self._root.T, lower=True)[0].T
        return np.triu(inverse)

    def root(self) -> Floats:
        return np.pad(np.triu(self._root), ((0, 0), (0, len(self.dependent))))

    def dependencies(self) -> DoubleDouble:
        return DoubleDouble(np.zeros((2, len(self.dependent), len(self.basis))))


def _substitute(triangle: DoubleDouble, rhs: DoubleDouble, upper: bool) -> DoubleDouble:
    """`rhs @ inverse(triangle)`, for a triangular matrix with ones on its diagonal."""
    solution = rhs.copy()
    _substitute_in_place(triangle.parts, solution.parts, upper)
    return solution


@inlined
def substitute_in_place(triangle: Floats, x: Floats, upper: bool) -> None:
    size = x.shape[2]
    for i in range(x.shape[1]):
        for step in range(size):
            k = step if upper else size - 1 - step
            if x[0, i, k] != 0:
                start, stop = (k + 1, size) if upper else (0, k)
                rounding.add_scaled_row(x, i, -x[0, i, k], -x[1, i, k], triangle, k, start, stop)


@inlined
def factorise(
    products: Floats, alpha: float, noise: Floats, order: Indices, upper: Floats, pivots: Floats
) -> int:
    """Take, in turn, the column with most left unexplained for its noise. Returns how many."""
    p = len(noise)
    for j in range(p):
        pivots[0, j], pivots[1, j] = rounding.add(products[0, j, j], products[1, j, j], alpha, 0.0)
    for k in range(p):
        best = k
        for j in range(k + 1, p):
            if pivots[0, j] / noise[order[j]] > pivots[0, best] / noise[order[best]]:
                best = j
        if not pivots[0, best] > noise[order[best]]:
            return k
        order[k], order[best] = order[best], order[k]
        for part in range(2):
            pivots[part, k], pivots[part, best] = pivots[part, best], pivots[part, k]
            for i in range(k):
                upper[part, i, k], upper[part, i, best] = upper[part, i, best], upper[part, i, k]
            for j in range(k + 1, p):
                upper[part, k, j] = products[part, order[k], order[j]]
        for i in range(k):
            if upper[0, i, k] != 0:
                hi, lo = rounding.add_product(
                    0.0, 0.0, upper[0, i, k], upper[1, i, k], -pivots[0, i], -pivots[1, i]
                )
                rounding.add_scaled_row(upper, k, hi, lo, upper, i, k + 1, p)
        pivot_hi, pivot_lo = pivots[0, k], pivots[1, k]
        for j in across(k + 1, p):
            hi, lo = rounding.divide(upper[0, k, j], upper[1, k, j], pivot_hi, pivot_lo)
            pivots[0, j], pivots[1, j] = rounding.add_product(
                pivots[0, j], pivots[1, j], -hi, -lo, upper[0, k, j], upper[1, k, j]
            )
            upper[0, k, j], upper[1, k, j] = hi, lo
        upper[0, k, k] = 1.0
    return p


_substitute_in_place = optional_kernel(
    lambda triangle, x, upper: row_seconds(x[0].size, x.shape[2])
)(substitute_in_place)
_factorise = optional_kernel(
    lambda g, alpha, noise, *_: row_seconds(len(noise) * (len(noise) + 8) / 2, len(noise))
)(factorise)
