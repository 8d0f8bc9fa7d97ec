"""Passes over a run of CSR rows in float64. Each kernel overwrites its `out`.

Sums along a row are not reordered: vector gathers would take twice as long.
"""

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.jit import inlined, kernel, reordering_kernel
from leastwise.kernels.simd import prefetch

_AHEAD = 256  # entries


@kernel
def sum_columns(starts: Indices, indices: Indices, data: Floats, by: Floats, out: Floats) -> None:
    """For each column, its product with the vector `by`, and its sum of squares."""
    out[:] = 0
    for row in range(len(by)):
        factor = by[row]
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            j, value = np.uint64(indices[entry]), data[entry]
            out[j, 0] += value * factor
            out[j, 1] += value * value


@inlined
def _fetch_ahead(indices: Indices, data: Floats, entry: int) -> None:
    """Enough for a row of usual length. A loop over the real one would be mispredicted."""
    for line in range(4):
        prefetch(np.int64(data.ctypes.data) + 8 * (entry + _AHEAD) + 64 * line)
    for line in range(2):
        prefetch(np.int64(indices.ctypes.data) + indices.itemsize * (entry + _AHEAD) + 64 * line)


@kernel
def gradient(
    starts: Indices, indices: Indices, data: Floats, unit: Floats, offsets: Floats,
    y: Floats, coef: Floats, bias: float, out: Floats,
) -> None:  # fmt: skip
    """Aᵀ·(A·coef − y), where A = X − outer(unit, offsets), and bias = offsets·coef. An empty y or
    `coef` is zero."""
    out[:], total = 0, 0.0
    for row in range(len(unit)):
        entries = range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
        _fetch_ahead(indices, data, starts[row])
        residual = -bias * unit[row] - (y[row] if len(y) else 0.0)
        if len(coef):
            for entry in entries:
                residual += data[entry] * coef[np.uint64(indices[entry])]
        for entry in entries:
            out[np.uint64(indices[entry])] += data[entry] * residual
        total += residual * unit[row]
    for j in range(len(out)):
        out[j] -= total * offsets[j]


@kernel
def sum_pairs(starts: Indices, indices: Indices, data: Floats, out: Floats) -> None:
    """The lower triangle of XᵀX, row after row. The entries are in order."""
    out[:] = 0
    for row in range(len(starts) - 1):
        first = np.uint64(starts[row])
        for a in range(first, np.uint64(starts[row + 1])):
            i, value = np.uint64(indices[a]), data[a]
            line = i * (i + np.uint64(1)) // np.uint64(2)
            for b in range(first, a + np.uint64(1)):
                out[line + np.uint64(indices[b])] += value * data[b]


@reordering_kernel
def multiply_triangle(triangle: Floats, offsets: Floats, x: Floats, out: Floats) -> None:
    """(XᵀX − outer(offsets, offsets))·x, from the result of `sum_pairs`."""
    bias = 0.0
    for i in range(len(x)):
        bias += offsets[i] * x[i]
    for i in range(len(x)):
        line, own = triangle[i * (i + 1) // 2 :], x[i]
        total = line[i] * own - bias * offsets[i]
        for j in range(np.uint64(i)):
            total += line[j] * x[j]
            out[j] += line[j] * own
        out[i] = total
