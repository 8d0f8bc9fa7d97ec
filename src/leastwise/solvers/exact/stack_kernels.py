"""The steps around a stack's sweep. In NumPy they would take longer than it does, and the threads
would queue for the GIL between them."""

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.jit import across, optional_kernel
from leastwise.moments.noise import UNRESOLVED, fill_in_noise
from leastwise.moments.stacks.triangles import across_seconds, entry


def _seconds(steps: int, n: int) -> float:
    return steps * across_seconds(1, n)


@optional_kernel(lambda triangles, resolution: _seconds(len(resolution), triangles.shape[2]))
def feature_noise(triangles: Floats, resolution: Floats) -> Floats:
    """The `noise_level` of each, (features, n). Its resolution may be one for all summaries."""
    hi, n = triangles[0], triangles.shape[2]
    noise, table = np.empty((len(resolution), n)), np.empty((4, n))
    for j in range(len(resolution)):
        mean, spread = hi[entry(j + 1, 0)], hi[entry(j + 1, j + 1)]
        for s in across(0, n):
            table[0, s], table[1, s] = mean[s] * mean[s] * hi[0, s] + spread[s], spread[s]
        if resolution.shape[1] == 1:
            table[2].fill(resolution[j, 0])
        else:
            for s in across(0, n):
                table[2, s] = resolution[j, s]
        fill_in_noise(table)
        for s in across(0, n):
            noise[j, s] = table[3, s]
    return noise


@optional_kernel(lambda triangles, swept, basis, *_: _seconds(1, basis.size // 3))
def read_off(
    triangles: Floats, swept: Floats, basis: Array, count: Indices, unpenalised: int,
    line: Floats, rank: Indices, error: Floats, r2: Floats,
) -> None:  # fmt: skip
    """Fill in the last four. The error is zero if the rows are no more than the terms: the `rank`
    plus `unpenalised`, which a penalty makes negative."""
    p, n = basis.shape
    target, last = entry(p + 1, 0), triangles.shape[1] - 1
    for s in across(0, n):
        gap = np.divide(0.0, count[s] * 1.0)  # NaN for no rows
        line[0, 0, s], line[1, 0, s] = swept[0, target, s] + gap, swept[1, target, s]
        rank[s], r2[s] = 0, gap
    for j in range(p):
        for s in across(0, n):
            line[0, j + 1, s] = swept[0, target + j + 1, s] * basis[j, s] + r2[s]
            line[1, j + 1, s] = swept[1, target + j + 1, s] * basis[j, s]
            rank[s] += basis[j, s]
    for s in across(0, n):
        total, hi = triangles[0, last, s], swept[0, last, s]
        is_real = (hi >= UNRESOLVED * total) & (count[s] > rank[s] + unpenalised)
        error[0, s], error[1, s] = hi * is_real, swept[1, last, s] * is_real
        explained = (total - error[0, s]) + (triangles[1, last, s] - error[1, s])
        r2[s] += np.maximum(explained, 0.0) / total


@optional_kernel(lambda triangles, line, at, X: _seconds(2 * line.shape[1], len(at)))
def predict_rows(triangles: Floats, line: Floats, at: Indices, X: Floats) -> Floats:
    """Each by the line `at` its place. X, (2, features, rows), is left centred.

    It is about the means, and to 32 digits, since an outlier can take them far from other rows.
    """
    p, n, places = X.shape[1], len(at), at.view(np.uint64)
    out, rest, own = np.empty(n), np.empty(n), np.empty((4, n))
    for s in across(0, n):
        k, target = places[s], entry(p + 1, 0)
        out[s], rest[s] = triangles[0, target, k] + 0.0 * line[0, 0, k], triangles[1, target, k]
    for j in range(p):
        for s in across(0, n):
            k, mean = places[s], entry(j + 1, 0)
            own[0, s], own[1, s] = triangles[0, mean, k], triangles[1, mean, k]
            own[2, s], own[3, s] = line[0, j + 1, k], line[1, j + 1, k]
        for s in across(0, n):
            hi, lo = rounding.add(X[0, j, s], X[1, j, s], -own[0, s], -own[1, s])
            out[s], rest[s] = rounding.add_product(out[s], rest[s], hi, lo, own[2, s], own[3, s])
            X[0, j, s] = hi
    return out


@optional_kernel(lambda left, nonzero, right, out: _seconds(len(nonzero), out[0, 0].size))
def multiply(left: Floats, nonzero: Indices, right: Floats, out: Floats) -> None:
    """`out += left @ right` for stacks of matrices, given the places where `left` is not zero."""
    for place in range(len(nonzero)):
        i, k = nonzero[place, 0], nonzero[place, 1]
        for j in across(0, out.shape[2]):
            for s in across(0, out.shape[3]):
                out[0, i, j, s], out[1, i, j, s] = rounding.add_product(
                    out[0, i, j, s], out[1, i, j, s], right[0, k, j, s], right[1, k, j, s],
                    left[0, i, k, s], left[1, i, k, s],
                )  # fmt: skip
