"""The pieces that kernels share when they visit rows one at a time.

Rows come as three arrays: CSR's, or the flat values of a dense matrix and two Nones. Numba drops
the branch that does not apply, so each kernel is written once for both.
"""

from typing import Any

import numpy as np

from leastwise.kernels.arrays import Array, Floats
from leastwise.kernels.jit import inlined
from leastwise.kernels.simd import prefetch
from leastwise.kernels.tiles import address_of
from leastwise.solvers.descent.objective import Objective

_ROWS_AHEAD = 12
_BYTES_AHEAD = 1024  # of each row; the processor follows a longer one by itself


@inlined
def span(starts: Array | None, row: Any, p: int) -> tuple[Any, Any]:
    """Where a row's entries start, and their number. Unsigned, so that loops vectorise."""
    if starts is None:
        return np.uint64(row * p), np.uint64(p)
    return np.uint64(starts[row]), np.uint64(starts[row + 1] - starts[row])


@inlined
def column(indices: Array | None, start: Any, k: Any) -> Any:
    if indices is None:
        return k
    return np.uint64(indices[start + k])


@inlined
def weight_of(weights: Floats, row: Any) -> Any:
    return weights[row] if len(weights) else 1.0


@inlined
def fetch_ahead(
    data: Array, indices: Array | None, starts: Array | None, y: Floats, weights: Floats,
    order: Array, i: int, p: int,
) -> None:  # fmt: skip
    """Start loading a later row. In shuffled order, waiting for memory is most of the cost."""
    row = order[min(i + _ROWS_AHEAD, len(order) - 1)]
    start, count = span(starts, row, p)
    _fetch(data, np.int64(start), np.int64(count))
    if indices is not None:
        _fetch(indices, np.int64(start), np.int64(count))
    if starts is not None:
        later = order[min(i + 2 * _ROWS_AHEAD, len(order) - 1)]
        prefetch(address_of(starts) + later * starts.itemsize)
    prefetch(address_of(y) + 8 * row)
    if len(weights):
        prefetch(address_of(weights) + 8 * row)


@inlined
def _fetch(array: Array, start: Any, count: Any) -> None:
    first = address_of(array) + start * array.itemsize
    at, end = first & -64, first + min(count * array.itemsize, _BYTES_AHEAD)
    while at < end:
        prefetch(at)
        at += 64


@inlined
def excess(objective: Objective, residual: float) -> float:
    """How far a residual lies beyond the margin. NaN passes through."""
    beyond = abs(residual) - objective.margin
    return 0.0 if beyond < 0 else beyond


@inlined
def dloss(objective: Objective, residual: float, slope: float) -> float:
    """The loss's derivative in the residual, were its slope this one."""
    size = slope * excess(objective, residual)
    return np.copysign(objective.cap if size > objective.cap else size, residual)  # type: ignore[no-any-return]


@inlined
def loss(objective: Objective, residual: float) -> float:
    size = abs(dloss(objective, residual, objective.slope))
    return size * (excess(objective, residual) - size * (0.5 / objective.slope))


@inlined
def truncate(w: float, u: float, q: float) -> float:
    """The cumulative L1 penalty (Tsuruoka, Tsujii and Ananiadou, 2009). Coefficient w moves towards
    zero by what is left of u, all the shrinkage so far, after q, the signed moves made already."""
    if w > 0:
        return max(0.0, w - (u + q))
    return min(0.0, w + (u - q)) if w < 0 else w
