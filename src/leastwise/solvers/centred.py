"""Rows for the methods that cannot use a summary: centred, and times their root weights."""

from typing import Any

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices, is_sparse
from leastwise.matrices.checks import (
    UNDERFLOW,
    column_label,
    no_rows,
    out_of_range,
    require_finite,
)
from leastwise.matrices.columns import canonical
from leastwise.moments.noise import measure_resolution, noise_level


class CentredTable:
    """The rows that have weight. The centred features are `X - outer(unit, offsets)`, so that a
    sparse X stays sparse. X may be the caller's own array."""

    def __init__(
        self, X: Any, y: Array, weights: Floats | None, centre: bool, by_rows: bool = False
    ) -> None:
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
        self._given, self._weighted, self.centre = X, weights is not None, centre
        self._weights = np.ones(len(y)) if weights is None else weights
        self.weight = float(self._weights.sum())
        self.unit = np.sqrt(self._weights / self.weight)
        """The direction that centring removes."""

        with np.errstate(all="ignore"):  # bad values spread to the squares, and are named below
            self.y, self.y_mean = self._centred(y)
            if is_sparse(X):
                self.X, shift, self.offsets, spread = self._sparse(X, by_rows)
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

    def from_median(self, which: Indices) -> Floats:
        """Some features as a dense array, measured from their median where others are centred.
        The mean would spread one vast value, with its rounding error, to every row."""
        X = self._given
        part = X[:, which].toarray() if is_sparse(X) else X.to_array()[:, which]
        if self.centre:
            part = part - np.quantile(part, 0.5, axis=0, method="lower").astype(np.float64)
        return part * np.sqrt(self._weights)[:, None]  # type: ignore[no-any-return]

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
            values *= np.sqrt(self._weights)[:, None]
        return values, origin + mean

    def _dense(self, X: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The columns, what was subtracted from them, their offsets and their centred squares."""
        zeros = np.zeros(X.shape[1])
        if not self._weighted and X.flags.forc:
            offsets = np.einsum("np->p", X) / np.sqrt(self.weight) if self.centre else zeros
            squares = np.einsum("np,np->p", X, X)
            if (offsets**2 <= 0.9 * squares).all():  # it costs a digit at most, and saves a copy
                return X, zeros, offsets, squares - offsets**2
        X, mean = self._centred(X)
        return X, mean, zeros, np.einsum("np,np->p", X, X)

    def _sparse(self, X: Any, by_rows: bool) -> tuple[Any, Floats, Floats, Floats]:
        from scipy.sparse import csr_array

        X = canonical(csr_array(X)) if by_rows else canonical(csr_array(X.T)).T
        (n, p), values, lengths = X.shape, X.data, np.diff(X.indptr)

        def holding(values: Floats) -> Any:
            return type(X)((values, X.indices, X.indptr), X.shape)

        # Only a column with no gaps can have a mean that dwarfs its spread.
        shift, heaviest = np.zeros(p), self._weights.argmax()
        full = np.flatnonzero((np.bincount(X.indices) if by_rows else lengths) == n)
        if self.centre and len(full):
            shift[full] = X[np.full(len(full), heaviest), full]
            values = values - (shift[X.indices] if by_rows else shift.repeat(lengths))
        if self._weighted:
            roots = np.sqrt(self._weights)
            values = values * (roots.repeat(lengths) if by_rows else roots[X.indices])
        offsets = self.unit @ holding(values) if self.centre else np.zeros(p)
        spread = np.maximum(np.ones(n) @ holding(values * values) - offsets**2, 0.0)
        return holding(values), shift, offsets, spread
