"""The sweep operator (Goodnight 1979) on a stack of summaries, with `ExactFactor`'s pivots.

Let G be the products of `[1, X, y]`, and B the constant and the features that are swept. Then the
result holds −inverse(G[B, B]) in (B, B), the regression of each other column on B in (B, other),
and the products of the others' residuals in (other, other). A summary's means and scatter are
already G swept on the constant, but for the entry (0, 0).
"""

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Array, Floats
from leastwise.kernels.double_double import DoubleDouble, row_seconds
from leastwise.kernels.jit import across, compiled_as, inlined, large_kernel
from leastwise.moments.factor import LEAST_NOISE, adds_something
from leastwise.moments.stack import entry

_TILE = 128  # summaries that are worked on together, in the cache
_SCORE, _CHOSEN, _OWN_NOISE, _BASIS_NOISE, _PIVOT, _PIVOT_LO = range(6)


def sweep(triangles: DoubleDouble, noise: Floats) -> tuple[DoubleDouble, Array]:
    """Sweep each feature that adds something to the others, given its `noise`: (features, n).

    Also returns which were swept, in the same shape.
    """
    swept, basis = np.empty_like(triangles.parts), np.empty(noise.shape)
    _sweep(triangles.parts, np.maximum(noise, LEAST_NOISE, order="C"), swept, basis)
    return DoubleDouble(swept), basis > 0


@compiled_as(lambda count: lambda count: _TILE)
def _tile_size(count: int) -> int:
    """NumPy does best with all at once."""
    return max(count, 1)


def _seconds(triangles: Floats, noise: Floats, *_: Floats) -> float:
    return row_seconds(1.5 * len(noise) * (triangles.shape[1] + 8), noise.shape[1])


@large_kernel(_seconds)
def _sweep(triangles: Floats, all_noise: Floats, swept: Floats, all_basis: Floats) -> None:
    """Summaries differ in their pivots, so a column is picked by multiplying with 0s and 1s."""
    p, n = all_noise.shape
    size, tile = p + 2, _tile_size(n)
    hi, lo = np.empty((entry(size, 0), tile)), np.empty((entry(size, 0), tile))
    column, ratio = np.empty((2, size, tile)), np.empty((2, size, tile))
    noise, basis, picked = np.empty((p, tile)), np.empty((p, tile)), np.zeros((size, tile))
    state = np.empty((6, tile))
    for start in range(0, n, tile):
        lanes = min(tile, n - start)
        for e in range(len(hi)):
            _copy(hi[e], triangles[0, e, start:], lanes)
            _copy(lo[e], triangles[1, e, start:], lanes)
        for j in range(p):
            _copy(noise[j], all_noise[j, start:], lanes)
        basis.fill(0.0)
        for s in across(0, lanes):
            hi[0, s], lo[0, s] = rounding.divide(-1.0, 0.0, hi[0, s], lo[0, s])
        for _ in range(p):
            _choose(hi, noise, state, lanes)
            _pick(hi, lo, noise, basis, state, picked, column, lanes)
            _eliminate(hi, lo, basis, state, picked, column, ratio, lanes)
        for e in range(len(hi)):
            _copy(swept[0, e, start:], hi[e], lanes)
            _copy(swept[1, e, start:], lo[e], lanes)
        for j in range(p):
            _copy(all_basis[j, start:], basis[j], lanes)


@inlined
def _copy(to: Floats, source: Floats, lanes: int) -> None:
    for s in across(0, lanes):
        to[s] = source[s]


@inlined
def _choose(hi: Floats, noise: Floats, state: Floats, lanes: int) -> None:
    """The feature with most left unexplained for its noise, or 0. A swept one's is negative."""
    state.fill(0.0)
    for j in range(1, len(noise) + 1):
        diagonal = entry(j, j)
        for s in across(0, lanes):
            score = hi[diagonal, s] / noise[j - 1, s]
            state[_CHOSEN, s] = np.maximum(state[_CHOSEN, s], (score > state[_SCORE, s]) * float(j))
            state[_SCORE, s] = np.maximum(state[_SCORE, s], score)


@inlined
def _pick(
    hi: Floats, lo: Floats, noise: Floats, basis: Floats, state: Floats, picked: Floats,
    column: Floats, lanes: int,
) -> None:  # fmt: skip
    """Gather the chosen column, its pivot, and the noise that the pivot holds."""
    column.fill(0.0)
    for j in range(1, len(noise) + 1):
        for s in across(0, lanes):
            picked[j, s] = state[_CHOSEN, s] == float(j)
        for i in range(len(picked)):
            e = entry(max(i, j), min(i, j))
            for s in across(0, lanes):
                column[0, i, s] += picked[j, s] * hi[e, s]
                column[1, i, s] += picked[j, s] * lo[e, s]
    for j in range(1, len(noise) + 1):
        for s in across(0, lanes):
            weight = basis[j - 1, s] * column[0, j, s]
            state[_PIVOT, s] += picked[j, s] * column[0, j, s]
            state[_PIVOT_LO, s] += picked[j, s] * column[1, j, s]
            state[_OWN_NOISE, s] += picked[j, s] * noise[j - 1, s]
            state[_BASIS_NOISE, s] += weight * noise[j - 1, s] * weight


@inlined
def _eliminate(
    hi: Floats, lo: Floats, basis: Floats, state: Floats, picked: Floats, column: Floats,
    ratio: Floats, lanes: int,
) -> None:  # fmt: skip
    """Subtract column·columnᵀ / pivot. Clearing the pivot's row first, and putting −1 for the pivot
    in the column, makes that same step write the row's new values."""
    for s in across(0, lanes):
        goes = adds_something(state[_PIVOT, s], state[_OWN_NOISE, s], state[_BASIS_NOISE, s]) * 1.0
        state[_CHOSEN, s] = goes
        state[_PIVOT, s], state[_PIVOT_LO, s] = rounding.divide(
            -goes, 0.0, goes * state[_PIVOT, s] + (1.0 - goes), goes * state[_PIVOT_LO, s]
        )
    for i in range(len(picked)):
        for s in across(0, lanes):
            pick = picked[i, s] * state[_CHOSEN, s]
            c_hi, c_lo = column[0, i, s] * (1.0 - pick) - pick, column[1, i, s] * (1.0 - pick)
            picked[i, s], column[0, i, s], column[1, i, s] = pick, c_hi, c_lo
            ratio[0, i, s], ratio[1, i, s] = rounding.add_product(
                0.0, 0.0, c_hi, c_lo, state[_PIVOT, s], state[_PIVOT_LO, s]
            )
        for j in range(i + 1):
            e = entry(i, j)
            for s in across(0, lanes):
                kept = (1.0 - picked[i, s]) * (1.0 - picked[j, s])
                hi[e, s], lo[e, s] = rounding.add_product(
                    kept * hi[e, s], kept * lo[e, s],
                    ratio[0, i, s], ratio[1, i, s], column[0, j, s], column[1, j, s],
                )  # fmt: skip
    for j in range(len(basis)):
        for s in across(0, lanes):
            basis[j, s] += picked[j + 1, s]
