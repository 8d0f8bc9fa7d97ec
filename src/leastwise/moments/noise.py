"""Tell a column's real spread from the rounding of its values."""

from typing import Any

import numpy as np

from leastwise.kernels.arrays import Array, Floats, is_sparse
from leastwise.kernels.double_double import row_seconds
from leastwise.kernels.jit import across, inlined, optional_kernel
from leastwise.matrices.columns import (
    EXACT,
    FLOAT32_RESOLUTION,
    FLOAT64_RESOLUTION,
    LARGEST_WHOLE,
    WHOLE,
    Columns,
    resolution_of,
)

SUMMARY_NOISE = 1e-28
"""The share of a column's scatter that the summary's own arithmetic could account for."""
UNRESOLVED = 1e-30
"""A squared error below this share of the target's scatter is the summary's own rounding."""
NEW_ROW_SLACK = 30  # a new row brings rounding of its own, perhaps from more arithmetic
_COMPUTED = 1e-13  # the relative error of values that were computed or printed
_PRINTED = 5e-15  # that of 15 digits


def noise_level(squares: Floats, spread: Floats, resolution: Floats | float) -> Floats:
    """The sum of squares, for each column, that rounding its values could account for.

    It scales with the column, so rank does not depend on units. It covers the dtype's rounding,
    and that of values that were computed or printed, unless they are known to be exact. Each is
    held to a share of the column's deviation, because a small real spread on a vast mean is not
    noise. docs/reference/accuracy.md lists the allowances.
    """
    table = np.empty((4, *squares.shape))
    table[0], table[1], table[2] = squares, spread, resolution
    _fill_in_noise(table.reshape(4, -1))
    return table[3]  # type: ignore[no-any-return]


@inlined
def fill_in_noise(table: Floats) -> None:
    """`noise_level`, from the first three rows into the fourth."""
    for j in across(0, table.shape[1]):
        squares, spread, error = table[0, j], table[1, j], table[2, j] ** 2
        of_float64 = np.minimum(error, FLOAT64_RESOLUTION**2)
        # A few float32 rows among float64 ones do not average out, so each gets two roundings.
        of_few_rows = np.minimum(4 * error - 3 * of_float64, FLOAT32_RESOLUTION**2)
        stored = np.minimum(np.maximum(error, of_few_rows) * squares, 1e-2 * spread)
        inexact_share = (of_float64 - EXACT**2) / (FLOAT64_RESOLUTION**2 - EXACT**2)
        computed = inexact_share * np.minimum(
            np.minimum(_COMPUTED**2 * squares, 1e-6 * spread),
            np.maximum(_PRINTED**2 * squares, 1e-23 * spread),
        )
        # Fractions are summed about zero unless their range is narrow, which costs some digits.
        unshifted = np.minimum(40 * np.minimum(error, EXACT**2) * squares, 1e-25 * spread)
        least = np.maximum(np.maximum(of_float64 * squares, unshifted), SUMMARY_NOISE * spread)
        table[3, j] = np.maximum(np.maximum(stored, computed), least)


_fill_in_noise = optional_kernel(lambda table: row_seconds(1, table.shape[1]))(fill_in_noise)


@inlined
def could_hide_whole_numbers(size: Any, resolution: Any) -> Any:
    """Which columns are so large that their allowance could hide a difference of 1."""
    return size * np.maximum(resolution, _COMPUTED) > 1e-4


def measure_resolution(X: Any, size: Floats) -> Floats:
    """The resolution of `Columns` or a sparse matrix, which is finer for whole numbers.

    `size` is about the largest value in each column. Only those where it matters are read.
    """
    resolution = np.full(len(size), resolution_of(X.dtype)) if is_sparse(X) else X.resolution()
    exact = could_hide_whole_numbers(size, resolution)
    if not np.count_nonzero(exact):
        return resolution
    if is_sparse(X):
        entries = X.tocoo()
        exact[entries.col[_may_be_rounded(entries.data)]] = False
    else:
        _keep_whole(X, exact)
    return np.where(exact, np.where(size < LARGEST_WHOLE, WHOLE, EXACT), resolution)


def _keep_whole(X: Columns, chosen: Array) -> None:
    """Clear the `chosen` columns that hold a value which may be rounded."""
    for run in X.blocks():
        start = 0
        for part in X[run].parts:
            own, start = chosen[start : start + part.shape[1]], start + part.shape[1]
            if part.dtype.kind == "f" and own.any():
                own[own] = ~_may_be_rounded(part.T[own]).any(axis=1)
        if not chosen.any():
            return


def _may_be_rounded(values: Array) -> Array:
    """Fractions, and floats so large that they would be whole in any case."""
    if values.dtype.kind != "f":
        return np.zeros(values.shape, dtype=bool)
    limit = min(1 / np.finfo(values.dtype).eps, LARGEST_WHOLE)
    return np.asarray((values != np.rint(values)) | (np.abs(values) >= limit))


def standard_deviations(
    mean: Floats, variance: Floats, resolution: Floats | float = FLOAT64_RESOLUTION
) -> Floats:
    """Zero for a constant column: one whose variance rounding could account for."""
    varies = variance > noise_level(variance + mean * mean, variance, resolution)
    return np.sqrt(np.where(varies, variance, 0.0))
