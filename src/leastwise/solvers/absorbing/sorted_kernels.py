"""The kernel that applies the reduced equations to a cache line of columns."""

from typing import Any

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.jit import inlined, kernel
from leastwise.kernels.numbering import Codes
from leastwise.kernels.simd import REGISTER_BYTES, fma, load, splat, store
from leastwise.solvers.absorbing.level_tables import LINE

_BYTES = 8 * LINE


@inlined
def _effects_of(others: Codes, row: Any, table: int) -> Floats:
    total = load(table + _BYTES * others[row, 0])
    for k in range(1, others.shape[1]):
        total = total + load(table + _BYTES * others[row, np.uint64(k)])
    return total  # type: ignore[no-any-return]


@inlined
def _add_to_levels(others: Codes, row: Any, table: int, values: Floats) -> None:
    for k in range(others.shape[1]):
        at = table + _BYTES * others[row, np.uint64(k)]
        store(at, load(at) + values)


@kernel
def sweep(
    starts: Indices, others: Codes, weights: Floats, effects: int, means: int, out: int
) -> None:
    """Each of the last three is the address of a table, or 0. As `Schur._sweep`."""
    weighted = len(weights) > 0
    for lane in range(0, _BYTES, REGISTER_BYTES):
        for level in range(len(starts) - 1):
            first, stop = np.uint64(starts[level]), np.uint64(starts[level + 1])
            if first == stop:
                continue
            if not effects:
                mean = load(means + _BYTES * level + lane)
                for row in range(first, stop):
                    weight = splat(weights[row] if weighted else 1.0)
                    _add_to_levels(others, row, out + lane, mean * weight)
                continue
            origin, total = _effects_of(others, first, effects + lane), splat(0.0)
            level_weight = 0.0
            for row in range(first, stop):
                w = weights[row] if weighted else 1.0
                total = fma(_effects_of(others, row, effects + lane) - origin, splat(w), total)
                level_weight += w
            mean = total * splat(1 / level_weight)
            if not out:
                at = means + _BYTES * level + lane
                store(at, load(at) - (origin + mean))
                continue
            for row in range(first, stop):
                centred = (_effects_of(others, row, effects + lane) - origin) - mean
                weight = splat(weights[row] if weighted else 1.0)
                _add_to_levels(others, row, out + lane, centred * weight)
