"""The residual and the leverage of each row, in its own summary's fit among a stack of them."""

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.jit import across, inlined, optional_kernel
from leastwise.kernels.lanes import lanes_at_once, scratch
from leastwise.moments.noise import SUMMARY_NOISE
from leastwise.moments.stacks.triangles import across_seconds, entry
from leastwise.solvers.exact.stacked import StackSolution

_OWN, _ROW_SUM, _FORM, _SIZES = range(4)


class StackResiduals:
    """For the rows that were fitted."""

    @np.errstate(all="ignore")
    def __init__(self, solved: StackSolution) -> None:
        inverse = solved.inverse()
        self._solved, self._constant = solved, inverse.shape[0] - solved.stack.n_features
        self._inverse = inverse[self._constant :, self._constant :]
        inflation = np.einsum("pn,np->n", solved.stack.spread[:-1], self._inverse.hi.diagonal())
        self._condition = np.maximum(inflation, 1.0)

    def of(self, values: Floats, weights: Floats, at: Indices) -> tuple[Floats, Floats]:
        """For the columns `[X, y]`: the residuals, and 1 − h for each leverage h, which is zero if
        rounding hides it."""
        solved = self._solved
        residuals, rest, size = _residuals(
            solved.stack.triangles.parts, solved.line.parts, self._inverse.parts, at, values,
            np.array(weights), float(self._constant),
        )  # fmt: skip
        return residuals, rest * (rest > SUMMARY_NOISE * (self._condition[at] + size))


def _seconds(triangles: Floats, line: Floats, inverse: Floats, at: Indices, *_: object) -> float:
    return int(triangles.shape[1] + 3 * line.shape[1]) * across_seconds(1, len(at))


@optional_kernel(_seconds)
def _residuals(
    triangles: Floats, line: Floats, inverse: Floats, at: Indices, values: Floats, weights: Floats,
    constant: float,
) -> Floats:  # fmt: skip
    """(3, rows): each one's residual; 1 − h for its leverage h; and the size of the terms that
    cancel in h. `values` are of `[X, y]`, and `inverse` is that of the centred features' products.

    It is to 32 digits, since an outlier's leverage is 1 to many.
    """
    p, n = len(values) - 1, len(at)
    tile, out = lanes_at_once(n, 1), np.empty((3, n))
    z, work = scratch(2, p + 1, tile), scratch(2, 4, tile)
    for start in range(0, n, tile):
        lanes, places, w = min(tile, n - start), at[start:].view(np.uint64), weights[start:]
        work.fill(0.0)
        for j in range(p + 1):
            _gather(
                work, triangles[0, entry(j + 1, 0)], triangles[1, entry(j + 1, 0)], places, lanes
            )
            given = values[j, start:]
            for s in across(0, lanes):
                z[0, j, s], z[1, j, s] = rounding.add(
                    given[s], 0.0, -work[0, _OWN, s], -work[1, _OWN, s]
                )
        for i in range(p):
            _gather(work, line[0, i + 1], line[1, i + 1], places, lanes)
            _add_product(z, p, -1.0, work, _OWN, z, i, lanes)
            work[0, _ROW_SUM].fill(0.0)
            work[1, _ROW_SUM].fill(0.0)
            for j in range(i + 1):
                _gather(work, inverse[0, i, j], inverse[1, i, j], places, lanes)
                _add_product(work, _ROW_SUM, 1.0 + (j < i), work, _OWN, z, j, lanes)
            _add_product(work, _FORM, 1.0, work, _ROW_SUM, z, i, lanes)
            for s in across(0, lanes):
                work[0, _SIZES, s] += np.abs(z[0, i, s]) * np.sqrt(work[0, _OWN, s])
        _gather(work, triangles[0, 0], triangles[1, 0], places, lanes)
        residual, rest, size = out[0, start:], out[1, start:], out[2, start:]
        for s in across(0, lanes):
            hi, lo = rounding.divide(constant, 0.0, work[0, _OWN, s], work[1, _OWN, s])
            hi, lo = rounding.add(hi, lo, work[0, _FORM, s], work[1, _FORM, s])
            rest[s] = rounding.add_product(1.0, 0.0, hi, lo, -w[s], 0.0)[0]
            residual[s], size[s] = z[0, p, s], 1 + w[s] * work[0, _SIZES, s] ** 2
    return out


@inlined
def _gather(work: Floats, hi: Floats, lo: Floats, places: Array, lanes: int) -> None:
    """Each lane's value, into the row `_OWN`."""
    for s in across(0, lanes):
        work[0, _OWN, s], work[1, _OWN, s] = hi[places[s]], lo[places[s]]


@inlined
def _add_product(
    out: Floats, k: int, factor: float, a: Floats, i: int, b: Floats, j: int, lanes: int
) -> None:
    """`out[k] += factor * a[i] * b[j]`, where the factor is a power of two."""
    for s in across(0, lanes):
        out[0, k, s], out[1, k, s] = rounding.add_product(
            out[0, k, s],
            out[1, k, s],
            factor * a[0, i, s],
            factor * a[1, i, s],
            b[0, j, s],
            b[1, j, s],
        )
