"""Standardise columns, or undo that, in blocks that stay in the cache."""

import math
from typing import Any

import numpy as np

from leastwise.core.arrays import Array, Floats
from leastwise.core.checks import require_finite
from leastwise.core.columns import Columns
from leastwise.core.threads import in_parallel, split_rows

_BLOCK_VALUES = 1 << 16
_LONG_ROW = 2048  # NumPy is slow along short rows, so several are taken as one


def rescale(
    X: Columns, mean: Floats, scale: Floats, *, inverse: bool = False, in_place: bool = False
) -> Array:
    """`(X - mean) / scale`, or `X * scale + mean`, worked in float64. NaN passes through.

    The result has X's precision if that is a float's. `in_place` is honoured where X allows it.
    """
    (n, p), first = X.shape, X.parts[0]
    dtype = first.dtype if len(X.parts) == 1 else np.result_type(*{part.dtype for part in X.parts})
    dtype = dtype if dtype.char in "ef" else np.dtype(np.float64)
    if in_place and len(X.parts) == 1 and first.dtype == dtype and first.flags.writeable:
        require_finite(X, "X", allow_nan=True)  # while nothing has been overwritten
        out = first
    elif len(X.parts) == 1:
        out = np.empty_like(first, dtype, subok=False)
    else:
        out = np.empty((n, p), dtype, order="F")

    def work(rows: slice) -> bool:
        infinite, start = False, 0
        for part in X.parts:
            these = slice(start, start := start + part.shape[1])
            infinite |= _by_blocks(part[rows], mean[these], scale[these], inverse, out[rows, these])
        return infinite

    if n * p <= _BLOCK_VALUES:
        with np.errstate(all="ignore"):
            infinite = _block(
                first if len(X.parts) == 1 else X.to_array(), mean, scale, inverse, out
            )
    else:
        infinite = any(in_parallel(work, split_rows(n, n * p * 5e-10)))
    if infinite:
        if out is not first:
            require_finite(X, "X", allow_nan=True)
        raise ValueError(f"A scaled value overflows {dtype}: it is far beyond those seen in fit.")
    return out


def rescale_sparse(X: Any, scale: Floats, *, inverse: bool = False, in_place: bool = False) -> Any:
    """As `rescale`, with no mean. CSC stays CSC, and other formats become CSR."""
    X = X if X.format == "csc" else X.tocsr()
    if np.isinf(X.data).any():
        require_finite(X, "X", allow_nan=True)
    factors = scale.take(X.indices) if X.format == "csr" else scale.repeat(np.diff(X.indptr))
    (np.multiply if inverse else np.divide)(X.data, factors, out=factors)
    data = factors.astype(X.dtype, copy=False) if X.dtype.kind == "f" else factors
    if in_place:
        X.data = data
        return X
    return type(X)((data, X.indices.copy(), X.indptr.copy()), X.shape)


def _by_blocks(source: Array, mean: Floats, scale: Floats, inverse: bool, out: Array) -> bool:
    n, p = source.shape
    together = _LONG_ROW // p
    if 1 < together <= n and source.flags.c_contiguous and out.flags.c_contiguous:
        whole = n // together * together
        long_source, long_out = (a[:whole].reshape(-1, together * p) for a in (source, out))
        long_mean, long_scale = np.tile(mean, together), np.tile(scale, together)
        infinite = _by_blocks(long_source, long_mean, long_scale, inverse, long_out)
        return infinite | _by_blocks(source[whole:], mean, scale, inverse, out[whole:])

    by_column = abs(out.strides[0]) < abs(out.strides[1])
    height = max(1, min(n, _BLOCK_VALUES) if by_column else _BLOCK_VALUES // p)
    width = math.ceil(_BLOCK_VALUES / height) if by_column else p
    infinite = False
    with np.errstate(all="ignore"):
        for j in range(0, p, width):
            these = slice(j, j + width)
            for i in range(0, n, height):
                block = np.s_[i : i + height, these]
                infinite |= _block(source[block], mean[these], scale[these], inverse, out[block])
    return infinite


def _block(source: Array, mean: Floats, scale: Floats, inverse: bool, out: Array) -> bool:
    """Returns whether any result is infinite."""
    room = out if out.dtype == np.float64 else None
    if inverse:
        np.add(np.multiply(source, scale, room), mean, out)
    else:
        np.divide(np.subtract(source, mean, room), scale, out)
    return bool(np.count_nonzero(np.isinf(out)))
