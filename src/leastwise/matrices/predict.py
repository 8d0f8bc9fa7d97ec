"""Apply coefficients to rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastwise.kernels.arrays import Floats, is_sparse
from leastwise.kernels.jit import can_skip_numba
from leastwise.matrices.checks import require_finite
from leastwise.matrices.columns import Columns

_SMALL = 20_000  # values; one NumPy call is then the quickest way
_FEW_TARGETS = 4


@np.errstate(all="ignore")
def predict(
    X: Any, coef: Floats, intercept: ArrayLike, finite: bool = False, *,
    n_jobs: int | None = None, origin: Floats | None = None,
) -> Floats:  # fmt: skip
    """`(X - origin) @ coef.T + intercept` in float64, of shape (rows, targets).

    X is a 2-D array, `Columns` or a sparse matrix. NaN and infinity pass through to the result,
    or are an error if it must be `finite`.
    """
    if is_sparse(X):
        if origin is not None:  # only the columns that move are filled in
            moved = np.flatnonzero(origin)
            intercept = (X[:, moved].toarray() - origin[moved]) @ coef[:, moved].T + intercept
            coef = np.where(origin, 0.0, coef)
        out: Floats = np.asarray(X @ coef.T + intercept, dtype=np.float64)
    elif (X := Columns.of(X)).shape[0] * X.shape[1] <= _SMALL:
        out = (X.to_array() if origin is None else X.to_array() - origin).dot(coef.T) + intercept
    else:
        shift = np.zeros(X.shape[1]) if origin is None else origin
        out = _combine(X, shift, coef, intercept, n_jobs)
    if finite and not math.isfinite(out.item() if out.size == 1 else np.einsum("nk->", out)):
        require_finite(X, "X")
        for row in np.argwhere(~np.isfinite(out))[:1, 0]:
            raise ValueError(f"The prediction for row {row} (counting from 0) overflows float64.")
    return out


def residual_squares(
    rows: Columns, weights: Floats | None, coef: Floats, mean: Floats, n_jobs: int | None
) -> Floats:
    """Each target's sum of squared residuals about their mean, from the rows of `[X, y]`."""
    contrast = np.hstack([-coef, np.eye(len(coef))])
    squares, totals, weight = np.zeros(len(coef)), np.zeros(len(coef)), 0.0
    step = max(4096, len(rows) // 64, (1 << 20) // rows.shape[1])
    for start in range(0, len(rows), step):
        run = slice(start, start + step)
        residuals = _combine(rows[run], mean, contrast, 0.0, n_jobs)
        weighted = residuals if weights is None else residuals * weights[run, None]
        squares += np.einsum("nk,nk->k", weighted, residuals)
        totals += np.einsum("nk->k", weighted)
        weight += len(residuals) if weights is None else weights[run].sum()
    return np.maximum(squares - totals * (totals / weight), 0.0)


def _combine(
    rows: Columns, shift: Floats, coef: Floats, intercept: ArrayLike, n_jobs: int | None
) -> Floats:
    """`(rows - shift) @ coef.T + intercept`."""
    n, p = rows.shape
    out = np.empty((n, len(coef)))
    if len(coef) <= _FEW_TARGETS and not can_skip_numba(
        n * p * 2e-9, "leastwise.matrices.combinations"
    ):
        from leastwise.matrices.combinations import combine

        combine(rows, shift, coef, np.full(len(coef), intercept, np.float64), out, n_jobs)
        return out
    for run in rows.blocks():
        block = rows[run].to_array()
        np.matmul(block - shift if shift.any() else block, coef.T, out=out[run])
        np.add(out[run], intercept, out=out[run])
    return out
