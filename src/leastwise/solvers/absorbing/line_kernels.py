"""The kernels that apply the reduced equations, and their factors, to a cache line of columns."""

from typing import Any

import numpy as np

from leastwise.kernels.arrays import FLOAT64, Floats, Indices
from leastwise.kernels.jit import inlined, kernel
from leastwise.kernels.numbering import Codes
from leastwise.kernels.simd import (
    REGISTER_BYTES,
    fma,
    load,
    load_code,
    load_number,
    prefetch,
    splat,
    store,
)
from leastwise.solvers.absorbing.level_tables import LINE

_BYTES = 8 * LINE
_AHEAD = 32  # rows between fetching a level and using it


@kernel
def sweep(
    starts: Indices, others: int, count: int, weights: int, effects: int, means: int, out: int
) -> None:
    """As `Schur._sweep`, for `count` other effects. Arrays are given by address, or as 0."""
    for lane in range(0, _BYTES, REGISTER_BYTES):
        tables = effects and effects + lane, means + lane, out and out + lane
        # A constant count lets the compiler drop the innermost loops.
        if count == 1 and not weights:
            _sweep(starts, others, 1, 0, *tables)
        elif count == 1:
            _sweep(starts, others, 1, weights, *tables)
        elif count == 2:
            _sweep(starts, others, 2, weights, *tables)
        else:
            _sweep(starts, others, count, weights, *tables)


@inlined
def _sweep(
    starts: Indices, others: int, count: int, weights: int, effects: int, means: int, out: int
) -> None:
    for level in range(len(starts) - 1):
        first, stop = starts[level], starts[level + 1]
        if first == stop:
            continue
        ahead = min(_AHEAD, starts[-1] - stop)
        if not effects:
            mean = load(means + _BYTES * level)
            for row in range(first, stop):
                _fetch(others, count, row + ahead, out)
                _add_to_levels(others, count, row, out, mean * splat(_weight(weights, row)))
            continue
        origin, total, weight = _effects_of(others, count, first, effects), splat(0.0), 0.0
        for row in range(first, stop):
            _fetch(others, count, row + ahead, effects)
            w = _weight(weights, row)
            total = fma(_effects_of(others, count, row, effects) - origin, splat(w), total)
            weight += w
        mean = total * splat(1 / weight)
        if not out:
            store(means + _BYTES * level, load(means + _BYTES * level) - (origin + mean))
            continue
        for row in range(first, stop):
            _fetch(others, count, row + ahead, out)
            centred = (_effects_of(others, count, row, effects) - origin) - mean
            _add_to_levels(others, count, row, out, centred * splat(_weight(weights, row)))


@inlined
def _weight(weights: int, row: int) -> float:
    return load_number(weights + 8 * row, FLOAT64) if weights else 1.0


@inlined
def _level_at(others: int, entry: int, table: int) -> int:
    return table + _BYTES * load_code(others + 4 * entry, 4)  # type: ignore[no-any-return]


@inlined
def _fetch(others: int, count: int, row: int, table: int) -> None:
    """The first of the other effects is the largest, and the likeliest to be out of the cache."""
    prefetch(_level_at(others, row * count, table))


@inlined
def _effects_of(others: int, count: int, row: int, table: int) -> Any:
    total = load(_level_at(others, row * count, table))
    for k in range(1, count):
        total = total + load(_level_at(others, row * count + k, table))
    return total


@inlined
def _add_to_levels(others: int, count: int, row: int, table: int, values: Any) -> None:
    for k in range(count):
        at = _level_at(others, row * count + k, table)
        store(at, load(at) + values)


@kernel
def substitute(
    rows: Codes, starts: Indices, neighbours: Codes, shares: Floats, inverse_pivots: Floats, x: int
) -> None:
    """As `LaplacianFactor._substitute`."""
    for table in range(x, x + _BYTES, REGISTER_BYTES):
        for i in range(len(rows)):
            own = load(table + _BYTES * rows[i])
            for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                at = table + _BYTES * neighbours[entry]
                store(at, fma(own, splat(shares[entry]), load(at)))
        for i in range(len(rows) - 1, -1, -1):
            own = load(table + _BYTES * rows[i]) * splat(inverse_pivots[i])
            for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                own = fma(load(table + _BYTES * neighbours[entry]), splat(shares[entry]), own)
            store(table + _BYTES * rows[i], own)
