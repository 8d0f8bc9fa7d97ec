"""The factor that finds the rank, in double-double."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.array_products import add_matrix_product
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.double_double import DoubleDouble, row_seconds
from leastwise.kernels.jit import across, compiled_as, inlined, optional_kernel
from leastwise.kernels.lanes import down, how_many
from leastwise.moments.factors.base import (
    BEYOND_DOUBT,
    LEAST_NOISE,
    Factor,
    adds_something,
)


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
        doubtful = rank and pivots[0, rank - 1] < BEYOND_DOUBT * noise[order[rank - 1]]
        for k in range(rank) if doubtful else ():
            if pivots[0, k] >= BEYOND_DOUBT * noise[order[k]]:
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
    lambda triangle, x, upper: row_seconds(x.shape[2], x[0].size / 5)
)(substitute_in_place)
_factorise = optional_kernel(
    lambda g, alpha, noise, *_: row_seconds(5 * len(noise), len(noise) ** 2 / 60)
)(factorise)
