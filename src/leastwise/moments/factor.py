"""Factor a matrix of cross-products, setting aside the columns that add nothing to the others."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from leastwise.errors import InputError
from leastwise.kernels import rounding
from leastwise.kernels.array_products import add_matrix_product, row_products
from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.caching import cached_property
from leastwise.kernels.double_double import DoubleDouble, row_seconds
from leastwise.kernels.jit import across, can_skip_numba, compiled_as, inlined, optional_kernel
from leastwise.kernels.lanes import down, how_many
from leastwise.kernels.threads import blas_threads
from leastwise.matrices.columns import FLOAT64_RESOLUTION
from leastwise.moments.moments import Moments
from leastwise.moments.noise import noise_level
from leastwise.moments.stiff_weights import SWAMPED, may_hide_rows, noise_share

WELL_CONDITIONED = 1e-3
"""Float64 loses three digits at most where the correlations have no eigenvalue below this."""
LEAST_NOISE = 5e-324
_ALWAYS_EXACT_COLUMNS = 64
_NEVER_THREADED_COLUMNS = 48
_REFINABLE = 1e-4  # the share of a column that all the others must leave unexplained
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
    quick: Factor | None = None
    if len(noise) > _ALWAYS_EXACT_COLUMNS:
        quick = FloatFactor.attempt(products.hi, noise, alpha)
    if not (quick or noise_left) and can_skip_numba(1.5e-4 + 1e-7 * len(noise) ** 2, __name__):
        quick = RefinedFactor.attempt(products, noise, alpha)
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
    with blas_threads(1) if p > _NEVER_THREADED_COLUMNS else nullcontext():  # as in `FloatFactor`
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
        least_pivots = np.maximum(_REFINABLE * diagonal, _BEYOND_DOUBT * noise)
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


def _substitute(triangle: DoubleDouble, rhs: DoubleDouble, upper: bool) -> DoubleDouble:
    """`rhs @ inverse(triangle)`, for a triangular matrix with ones on its diagonal."""
    solution = rhs.copy()
    _substitute_in_place(triangle.parts, solution.parts, upper)
    return solution


@inlined
def substitute_in_place(triangle: Floats, x: Floats, upper: bool) -> None:
    size = x.shape[2]
    for i in across(0, x.shape[1]):
        for step in range(size - 1):
            k = step if upper else size - 1 - step
            if how_many(x[0, i, k] != 0):
                start, stop = (k + 1, size) if upper else (0, k)
                hi, lo = down(-x[0, i, k]), down(-x[1, i, k])
                rounding.add_scaled_row(x, i, hi, lo, triangle, k, start, stop)


def _eliminate_row_by_row(upper, pivots, k):  # type: ignore[no-untyped-def]
    for i in range(k):
        if upper[0, i, k] != 0:
            hi, lo = rounding.add_product(
                0.0, 0.0, upper[0, i, k], upper[1, i, k], -pivots[0, i], -pivots[1, i]
            )
            rounding.add_scaled_row(upper, k, hi, lo, upper, i, k + 1, upper.shape[2])


@compiled_as(lambda upper, pivots, k: _eliminate_row_by_row, jit_options={"forceinline": True})
def _eliminate(upper: Floats, pivots: Floats, k: int) -> None:
    """Take from row k what the rows above it explain."""
    factors = np.array(rounding.add_product(0.0, 0.0, *upper[:, :k, k], *-pivots[:, :k]))
    add_matrix_product(upper[:, k : k + 1, k + 1 :], factors[:, None], upper[:, :k, k + 1 :])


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
            for i in across(0, k):  # `+` copies a slice
                upper[part, i, k], upper[part, i, best] = upper[part, i, best], +upper[part, i, k]
            for j in across(k + 1, p):
                upper[part, k, j] = products[part, order[k], order[j]]
        _eliminate(upper, pivots, k)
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
    lambda triangle, x, upper: row_seconds(x.shape[2], x[0].size / 2)
)(substitute_in_place)
_factorise = optional_kernel(
    lambda g, alpha, noise, *_: row_seconds(5 * len(noise), len(noise) ** 2 / 20)
)(factorise)
