"""The sweep operator (Goodnight 1979) on a stack of summaries, with `ExactFactor`'s pivots.

Let G be the products of `[1, X, y]`, and B the constant and the features that are swept. Then the
result holds −inverse(G[B, B]) in (B, B), the regression of each other column on B in (B, other),
and the products of the others' residuals in (other, other). A summary's means and scatter are
already G swept on the constant, but for the entry (0, 0).
"""

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.jit import across, inlined, optional_kernel
from leastwise.kernels.lanes import copy_lanes, lanes_at_once, scratch
from leastwise.moments.factors.base import LEAST_NOISE, WELL_CONDITIONED, adds_something
from leastwise.moments.stacks.triangles import across_seconds, entries, entry, positions

_TINY = 1e-5  # of the scale of a result's rounding error: a smaller result has under ten digits
_SCORE, _CHOSEN, _OWN_NOISE, _BASIS_NOISE, _PIVOT, _PIVOT_LO = range(6)


def sweep(
    triangles: DoubleDouble, noise: Floats, wanted: Array, precise: bool
) -> tuple[DoubleDouble, Array]:
    """Sweep each feature that adds something to the others, given its `noise`: (features, n).

    Also returns which were swept, in the same shape. Unless the result must be `precise` to 32
    digits, float64 does the summaries in which it provably gets ten. The results of those that
    are not `wanted` mean nothing.
    """
    swept, basis = np.zeros(triangles.parts.shape), np.zeros(noise.shape)
    noise, doubtful = np.maximum(noise, LEAST_NOISE, order="C"), np.ones(noise.shape[1])
    if not precise:
        _sweep_quickly(triangles.parts, noise, swept, basis, doubtful)
    if len(which := np.flatnonzero((doubtful > 0) & wanted)):
        size = len(noise) + 2
        places = entries(size).view(np.uint64)
        _sweep(triangles.parts, noise, which, places, positions(size), swept, basis)
    return DoubleDouble(swept), basis > 0


def _quick_seconds(triangles: Floats, noise: Floats, *_: Floats) -> float:
    p, values = len(noise), triangles[0].size
    return across_seconds(p * (p + 12) / 4, p * values / 15)


@optional_kernel(_quick_seconds)
def _sweep_quickly(
    triangles: Floats, noise: Floats, swept: Floats, basis: Floats, doubtful: Floats
) -> None:
    """In float64, in the features' own order, passing over those that are exactly constant."""
    p, n = noise.shape
    size, tile, last = p + 2, lanes_at_once(n, p // 4 + 1), triangles.shape[1] - 1
    hi, column = scratch(1, last + 1, tile)[0], scratch(1, size, tile)[0]
    state = scratch(1, 3, tile)[0]
    for start in range(0, n, tile):
        lanes, given = min(tile, n - start), triangles[0]
        for e in across(0, last):
            copy_lanes(hi[e], given[e, start:], lanes)
        for s in across(0, lanes):
            hi[0, s], hi[last, s], state[0, s] = -1.0 / hi[0, s], 0.0, 0.0
        for k in range(1, p + 1):
            _eliminate_quickly(hi, k, given[entry(k, k), start:], column, state, lanes)
        for e in across(0, last):
            copy_lanes(swept[0, e, start:], hi[e], lanes)
        total, total_lo = given[last, start:], triangles[1, last, start:]
        error, error_lo = swept[0, last, start:], swept[1, last, start:]
        for s in across(0, lanes):  # so that a small R² keeps its digits
            error[s], error_lo[s] = rounding.add(total[s], total_lo[s], hi[last, s], 0.0)
        _check(hi, given, noise, start, state, basis, doubtful[start:], lanes)


@inlined
def _eliminate_quickly(
    hi: Floats, k: int, spread: Floats, column: Floats, state: Floats, lanes: int
) -> None:
    """`state[0]` counts the pivots that were not positive."""
    for s in across(0, lanes):
        varies, pivot = (spread[s] != 0) * 1.0, hi[entry(k, k), s]
        state[0, s] += varies * (pivot <= 0)
        state[1, s] = varies / (pivot + (1.0 - varies))
        state[2, s] = state[1, s] == 0
    for i in range(len(column)):
        e = entry(max(i, k), min(i, k))
        for s in across(0, lanes):
            column[i, s] = hi[e, s]
            hi[e, s] *= state[2, s]
    column[k].fill(-1.0)
    for i in range(len(column)):
        row = hi[entry(i, 0) :]
        for s in across(0, lanes):
            state[2, s] = column[i, s] * state[1, s]
        for j in across(0, i + 1):
            for s in across(0, lanes):
                row[j, s] -= state[2, s] * column[j, s]


@inlined
def _check(
    hi: Floats, given: Floats, all_noise: Floats, start: int, state: Floats, all_basis: Floats,
    doubtful: Floats, lanes: int,
) -> None:  # fmt: skip
    """With V the sum of the variance inflation factors, which bounds the condition, rounding moves
    the squared error by about ε·V·Syy, and coefficient j by ε·V·√(Syy·inverse(G)[j, j])."""
    p = len(all_noise)
    target, faults, inflation = entry(p + 1, 0), state[0], state[1]
    total, mean = given[target + p + 1, start:], given[target, start:]
    inflation.fill(1.0)
    for j in range(1, p + 1):
        spread = given[entry(j, j), start:]
        for s in across(0, lanes):
            inflation[s] -= spread[s] * hi[entry(j, j), s]
    for j in range(1, p + 1):
        noise, basis = all_noise[j - 1, start:], all_basis[j - 1, start:]
        for s in across(0, lanes):
            inverse, least = -hi[entry(j, j), s], _TINY * inflation[s]
            # No order of the features could give this one a smaller pivot.
            is_sound = adds_something(1.0 / inverse, noise[s], np.inf) & (
                hi[target + j, s] ** 2 / inverse >= least * least * total[s]
            )
            basis[s] = inverse != 0
            faults[s] += basis[s] - basis[s] * is_sound
    for s in across(0, lanes):
        least, intercept = _TINY * inflation[s], np.abs(hi[target, s])
        is_sound = (faults[s] == 0) & (inflation[s] * WELL_CONDITIONED <= 1)
        is_sound &= total[s] + hi[target + p + 1, s] >= least * total[s]
        is_sound &= (mean[s] == 0) & (intercept == 0) | (
            intercept >= least * np.sqrt(-hi[0, s] * total[s]) + _TINY * np.abs(mean[s])
        )
        doubtful[s] = 1.0 - is_sound


def _seconds(triangles: Floats, noise: Floats, which: Indices, *_: Array) -> float:
    p = len(noise)
    return p * across_seconds(p + 12, 1.8 * (triangles.shape[1] + 3 * p) * len(which))


@optional_kernel(_seconds)
def _sweep(
    triangles: Floats, all_noise: Floats, which: Indices, places: Array, pairs: Array,
    swept: Floats, all_basis: Floats,
) -> None:  # fmt: skip
    """Summaries differ in their pivots, so a column is picked by multiplying with 0s and 1s."""
    p, n = len(all_noise), len(which)
    size, tile = p + 2, lanes_at_once(n, triangles.shape[1])
    hi, lo = scratch(1, entry(size, 0), tile)[0], scratch(1, entry(size, 0), tile)[0]
    column, state = scratch(4, size, tile), scratch(1, 6, tile)[0]
    noise, basis = scratch(1, p, tile)[0], scratch(1, p, tile)[0]
    picked = scratch(1, size, tile)[0]
    for start in range(0, n, tile):
        lanes, at = min(tile, n - start), which[start:].view(np.uint64)
        for e in across(0, len(hi)):
            for s in across(0, lanes):
                hi[e, s], lo[e, s] = triangles[0][e, at[s]], triangles[1][e, at[s]]
        for j in range(p):
            for s in across(0, lanes):
                noise[j, s], basis[j, s] = all_noise[j, at[s]], 0.0
        for s in across(0, lanes):
            hi[0, s], lo[0, s] = rounding.divide(-1.0, 0.0, hi[0, s], lo[0, s])
        for _ in range(p):
            _choose(hi, noise, state, lanes)
            _pick(hi, lo, noise, basis, state, picked, column, places, lanes)
            _eliminate(hi, lo, basis, state, picked, column, pairs, lanes)
        for e in across(0, len(hi)):
            for s in across(0, lanes):
                swept[0][e, at[s]], swept[1][e, at[s]] = hi[e, s], lo[e, s]
        for j in range(p):
            for s in across(0, lanes):
                all_basis[j, at[s]] = basis[j, s]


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
    column: Floats, places: Array, lanes: int,
) -> None:  # fmt: skip
    """Gather the chosen column, its pivot, and the noise that the pivot holds."""
    for j in range(1, len(noise) + 1):
        for s in across(0, lanes):
            picked[j, s] = state[_CHOSEN, s] == float(j)
    column[:2].fill(0.0)
    for j in range(1, len(noise) + 1):
        for i in across(0, len(picked)):
            e = places[j, i]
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
    pairs: Array, lanes: int,
) -> None:  # fmt: skip
    """Subtract column·columnᵀ / pivot. Clearing the pivot's row first, and putting −1 for the pivot
    in the column, makes that same step write the row's new values. The last two parts of
    `column` are for −column / pivot."""
    for s in across(0, lanes):
        goes = adds_something(state[_PIVOT, s], state[_OWN_NOISE, s], state[_BASIS_NOISE, s]) * 1.0
        state[_CHOSEN, s] = goes
        state[_PIVOT, s], state[_PIVOT_LO, s] = rounding.divide(
            -goes, 0.0, goes * state[_PIVOT, s] + (1.0 - goes), goes * state[_PIVOT_LO, s]
        )
    for i in across(0, len(picked)):
        for s in across(0, lanes):
            pick = picked[i, s] * state[_CHOSEN, s]
            c_hi, c_lo = column[0, i, s] * (1.0 - pick) - pick, column[1, i, s] * (1.0 - pick)
            picked[i, s], column[0, i, s], column[1, i, s] = pick, c_hi, c_lo
            column[2, i, s], column[3, i, s] = rounding.add_product(
                0.0, 0.0, c_hi, c_lo, state[_PIVOT, s], state[_PIVOT_LO, s]
            )
    for e in across(0, len(hi)):
        i, j = pairs[0, e], pairs[1, e]
        for s in across(0, lanes):
            kept = (1.0 - picked[i, s]) * (1.0 - picked[j, s])
            hi[e, s], lo[e, s] = rounding.add_product(
                kept * hi[e, s], kept * lo[e, s],
                column[2, i, s], column[3, i, s], column[0, j, s], column[1, j, s],
            )  # fmt: skip
    for j in range(len(basis)):
        for s in across(0, lanes):
            basis[j, s] += picked[j + 1, s]
