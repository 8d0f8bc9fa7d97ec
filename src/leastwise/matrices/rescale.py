"""Standardise columns, or undo that, in one pass."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from leastwise.kernels.arrays import Array, Floats
from leastwise.kernels.jit import across, inlined, optional_kernel
from leastwise.kernels.lanes import how_many
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.matrices.checks import require_finite
from leastwise.matrices.columns import Columns

_BLOCK_VALUES = 1 << 18
_LONG_ROW = 512  # short rows do not vectorise, so several are taken as one

_Block = tuple[Array, Array, slice, bool]
"""Some of X, C-ordered space for its result, their columns, and whether it runs row by row."""


def rescale(
    X: Columns, mean: Floats, scale: Floats, *, inverse: bool = False, in_place: bool = False
) -> Array:
    """`(X - mean) / scale`, or `X * scale + mean`, worked in float64. NaN passes through.

    The result is float32 if X is, and else float64. `in_place` is honoured where X allows it.
    """
    (n, p), first, whole = X.shape, X.parts[0], len(X.parts) == 1
    dtype = np.float32 if all(part.dtype == np.float32 for part in X.parts) else np.float64
    in_place &= whole and first.dtype == dtype and first.flags.writeable and first.flags.forc
    if in_place:
        require_finite(X, "X", allow_nan=True)  # while nothing has been overwritten
    by_rows = whole and (p == 1 or abs(first.strides[1]) <= abs(first.strides[0]))
    out = first if in_place else np.empty((n, p), dtype, "C" if by_rows else "F")
    blocks = list(_blocks(X, out, by_rows))
    factors = np.array([mean, scale])

    def work(share: slice) -> int:
        infinite = 0
        for source, result, columns, by_row in blocks[share]:
            values = np.array(source, dtype, order="C", copy=in_place or None).ravel()
            values.setflags(write=False)  # so that one compiled kernel serves all arrays
            means, scales = factors[:, columns]
            infinite += _rescale(values, means, scales, by_row, inverse, result.ravel())
        return infinite

    if sum(in_parallel(work, split_rows(len(blocks), n * p * 4e-10))):
        if not in_place:
            require_finite(X, "X", allow_nan=True)
        raise _overflow(out)
    return out


def rescale_sparse(X: Any, scale: Floats, *, inverse: bool = False, in_place: bool = False) -> Any:
    """As `rescale`, with no mean. CSC stays CSC, and other formats become CSR."""
    X = X if X.format == "csc" else X.tocsr()
    columns = X.indices
    if X.format == "csc":
        columns = np.arange(X.shape[1], dtype=columns.dtype).repeat(np.diff(X.indptr))
    values = X.data if X.dtype == np.float32 else X.data.astype(np.float64, copy=False)
    data = np.empty_like(values)
    if _rescale_entries(values, columns, scale, inverse, data):
        require_finite(X, "X", allow_nan=True)
        raise _overflow(data)
    if in_place:
        X.data = data
        return X
    return type(X)((data, X.indices.copy(), X.indptr.copy()), X.shape)


def _overflow(out: Array) -> ValueError:
    return ValueError(f"A scaled value overflows {out.dtype}: it is far beyond those seen in fit.")


def _blocks(X: Columns, out: Array, by_rows: bool) -> Iterator[_Block]:
    n, p = X.shape
    if by_rows:
        height = max(1, _BLOCK_VALUES // p)
        for i in range(0, n, height):
            yield X.parts[0][i : i + height], out[i : i + height], slice(None), True
        return
    width, start = max(1, _BLOCK_VALUES // n), 0
    for part in X.parts:
        for j in range(0, part.shape[1], width):
            columns = slice(start + j, start + min(j + width, part.shape[1]))
            for i in range(0, n, _BLOCK_VALUES):
                rows = slice(i, i + _BLOCK_VALUES)
                yield part[rows, j : j + width].T, out[rows, columns].T, columns, False
        start += part.shape[1]


@inlined
def _scaled(value: Any, mean: Any, scale: Any, inverse: bool) -> Any:
    return value * scale + mean if inverse else (value - mean) / scale


@optional_kernel(lambda values, *_: 5e-9 * len(values))
def _rescale_entries(
    values: Array, columns: Array, scale: Floats, inverse: bool, out: Array
) -> int:
    infinite = 0
    for i in across(0, len(values)):
        out[i] = _scaled(values[i], 0.0, scale[np.uint64(columns[i])], inverse)
        infinite += how_many(abs(out[i]) == np.inf)
    return infinite


@optional_kernel(lambda values, mean, *_: 6e-9 * len(values) + 1e-6 * len(mean))
def _rescale(
    values: Array, mean: Floats, scale: Floats, by_row: bool, inverse: bool, out: Array
) -> int:
    """Returns how many results are infinite."""
    p, infinite = len(mean), 0
    if not by_row:
        n = len(values) // p
        for j in range(p):
            centre, spread = mean[j], scale[j]
            for i in across(j * n, j * n + n):
                out[i] = _scaled(values[i], centre, spread, inverse)
                infinite += how_many(abs(out[i]) == np.inf)
        return infinite
    width = p * max(1, min(_LONG_ROW, len(values)) // p)
    means, scales = np.empty((width // p, p)), np.empty((width // p, p))
    for i in across(0, width // p):
        for j in across(0, p):
            means[i, j], scales[i, j] = mean[j], scale[j]
    centres, spreads = means.reshape(width), scales.reshape(width)
    for start in range(0, len(values), width):
        row, result = values[start : start + width], out[start : start + width]
        for j in across(0, len(row)):
            result[j] = _scaled(row[j], centres[j], spreads[j], inverse)
            infinite += how_many(abs(result[j]) == np.inf)
    return infinite
