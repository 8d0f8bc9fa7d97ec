"""Rows for the methods that cannot use a summary: centred, and times their root weights."""

from typing import Any

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices, is_sparse
from leastwise.kernels.jit import can_skip_numba
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.matrices.checks import (
    UNDERFLOW,
    column_label,
    no_rows,
    out_of_range,
    require_finite,
)
from leastwise.matrices.columns import canonical
from leastwise.moments.noise import measure_resolution, noise_level
from leastwise.solvers.gram import gram, subtract_outer

SPARSE_KERNELS = "leastwise.solvers.sparse_kernels"
_MEAN_SHARE = 0.9  # of a column's squares. Centring it later then costs a digit at most.


class CentredTable:
    """The rows that have weight. The centred features are `X - outer(unit, offsets)`, so that a
    sparse X stays sparse. X may be the caller's own array."""

    def __init__(
        self, X: Any, y: Array, weights: Floats | None, centre: bool,
        by_rows: bool = False, n_jobs: int | None = None,
    ) -> None:  # fmt: skip
        """X is `Columns` or a sparse matrix, kept as CSC or `by_rows`. y is (rows, targets)."""
        given, names = (X, y), getattr(X, "names", None)
        self.has_weight = np.ones(len(y), bool) if weights is None else weights != 0
        """Which of the given rows are here."""
        if weights is not None and not self.has_weight.all():
            require_finite(X, "X")
            require_finite(y, "y")
            kept = np.flatnonzero(self.has_weight)
            X, y, weights = X[kept], y[kept], weights[kept]
        if not len(y):
            raise no_rows()
        self.unweighted, self._weighted, self.centre = X, weights is not None, centre
        self._weights = np.ones(len(y)) if weights is None else weights
        self.weight = float(self._weights.sum())
        self._roots = self._weights if weights is None else np.sqrt(weights)
        self.unit = self._roots / np.sqrt(self.weight)
        """The direction that centring removes."""

        with np.errstate(all="ignore"):  # bad values spread to the squares, and are named below
            self.y, self.y_mean = self._centred(y)
            if is_sparse(X):
                self.X, shift, self.offsets, spread = self._sparse(X, by_rows, n_jobs)
            else:
                self.X, shift, self.offsets, spread = self._dense(X.to_array())
            self.mean = shift + self.offsets / np.sqrt(self.weight)
            squares = spread + self.weight * self.mean**2
            y_squares = np.einsum("nk,nk", self.y, self.y)
            if not np.isfinite(squares.sum() + y_squares):
                require_finite(given[0], "X")
                require_finite(given[1], "y")
                worst = column_label(int(np.nan_to_num(squares, nan=np.inf).argmax()), names)
                raise out_of_range(worst if np.isfinite(y_squares) else "y", too_large=True)
        if y_squares < UNDERFLOW and self.y.any():
            raise out_of_range("y", too_large=False)
        if len(tiny := np.flatnonzero(squares < UNDERFLOW)):
            for column in tiny[self.X[:, tiny].nonzero()[1][:1]]:
                raise out_of_range(column_label(column, names), too_large=False)
        resolution = measure_resolution(X, np.sqrt(squares / self.weight))
        self.noise = noise_level(squares, spread, resolution)
        self.norms = np.sqrt(np.where(spread > self.noise, spread, 0))
        """Of the centred columns, or zero for those that are constant apart from rounding."""

    def correlate(self, vectors: Floats) -> Floats:
        """Each column of `vectors` times the centred features: (vectors, features)."""
        along = np.einsum("n,nk->k", self.unit, vectors)
        if is_sparse(self.X) or len(along) != 1:
            products = np.ascontiguousarray(vectors.T @ self.X)
        else:  # BLAS would wake its threads, which then spin for longer than this takes
            products = np.einsum("n,np->p", vectors[:, 0], self.X)[None]
        products -= np.outer(along, self.offsets)
        return products * (self.norms > 0)  # type: ignore[no-any-return]

    def combine(self, coef: Floats) -> Floats:
        """The centred features times each row of `coef`: (rows, targets)."""
        if is_sparse(self.X) or len(coef) != 1:
            products: Floats = self.X @ coef.T
        else:
            products = np.einsum("np,p->n", self.X, coef[0])[:, None]
        products -= np.outer(self.unit, np.einsum("kp,p->k", coef, self.offsets))
        return products

    def products(self, n_jobs: int | None) -> Floats:
        """The cross-products of dense centred features."""
        products = gram(self.X, n_jobs)
        subtract_outer(products, self.offsets, self.offsets)
        return products

    def from_median(self, which: Indices) -> Floats:
        """Some features as a dense array, measured from their median where others are centred.
        The mean would spread one vast value, with its rounding error, to every row."""
        X = self.unweighted
        part = X[:, which].toarray() if is_sparse(X) else X.to_array()[:, which]
        if self.centre:
            part = part - np.quantile(part, 0.5, axis=0, method="lower").astype(np.float64)
        return part * self._roots[:, None]  # type: ignore[no-any-return]

    def intercept(self, coef: Floats) -> Floats:
        return self.y_mean - np.einsum("...p,p", coef, self.mean)  # type: ignore[no-any-return]

    def _centred(self, values: Array) -> tuple[Floats, Floats]:
        """A centred copy, times the root weights; and the mean."""
        # From one of the rows first, so that a vast mean costs no digits.
        origin = values[self._weights.argmax()].astype(np.float64) * self.centre
        values = values - origin
        mean = np.einsum("n,np->p", self._weights, values) / self.weight * self.centre
        values -= mean
        if self._weighted:
            values *= self._roots[:, None]
        return values, origin + mean

    def _dense(self, X: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The columns, what was subtracted from them, their offsets and their centred squares."""
        zeros = np.zeros(X.shape[1])
        if not self._weighted and X.flags.forc:
            offsets = np.einsum("np->p", X) / np.sqrt(self.weight) if self.centre else zeros
            squares = np.einsum("np,np->p", X, X)
            if (offsets**2 <= _MEAN_SHARE * squares).all():  # which saves a copy
                return X, zeros, offsets, squares - offsets**2
        X, mean = self._centred(X)
        return X, mean, zeros, np.einsum("np,np->p", X, X)

    def _sparse(
        self, X: Any, by_rows: bool, n_jobs: int | None
    ) -> tuple[Any, Floats, Floats, Floats]:
        """As `_dense`."""
        from scipy.sparse import csc_array, csr_array

        X = canonical(X) if by_rows else canonical(X.T).T
        n, shift = X.shape[0], np.zeros(X.shape[1])

        def weighted(values: Floats) -> tuple[Any, Floats, Floats]:
            if self._weighted:
                roots = self._roots
                values = values * (roots.repeat(np.diff(X.indptr)) if by_rows else roots[X.indices])
            held = (csr_array if by_rows else csc_array)((values, X.indices, X.indptr), X.shape)
            sums, squares = _sum_columns(held, self._roots, n_jobs)
            return held, sums / np.sqrt(self.weight) * self.centre, squares

        held, offsets, squares = weighted(X.data)
        if not (offsets**2 <= _MEAN_SHARE * squares).all() and self.centre:
            # Only a column with no gaps can have a mean that dwarfs its spread.
            counts = np.bincount(X.indices) if by_rows else np.diff(X.indptr)
            if len(full := np.flatnonzero(counts == n)):
                shift[full] = X[[self._weights.argmax()]].toarray()[0, full]
                each = shift[X.indices] if by_rows else shift.repeat(counts)
                held, offsets, squares = weighted(X.data - each)
        return held, shift, offsets, np.maximum(squares - offsets**2, 0.0)


def _sum_columns(X: Any, by: Floats, n_jobs: int | None) -> tuple[Floats, Floats]:
    """Each sparse column's product with a vector, and its sum of squares."""
    n, p = X.shape
    if X.format == "csc" or can_skip_numba(X.nnz * 4e-9, SPARSE_KERNELS):
        return by @ X, np.ones(n) @ type(X)((X.data * X.data, X.indices, X.indptr), X.shape)
    from leastwise.solvers.sparse_kernels import sum_columns

    def work(run: slice) -> Floats:
        out = np.empty((p, 2))
        sum_columns(X.indptr[run.start : run.stop + 1], X.indices, X.data, by[run], out)
        return out

    first, *others = in_parallel(work, split_rows(n, (X.nnz - 2 * p) * 1e-9, n_jobs))
    sums, squares = sum(others, first).T
    return sums, squares
