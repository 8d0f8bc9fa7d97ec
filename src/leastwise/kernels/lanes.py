"""For kernels whose loops are vector lanes when compiled, and whole arrays in NumPy."""

from typing import Any

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.jit import across, compiled_as, inlined

SIDE_BY_SIDE = 120  # rows of 128 would collide in the cache
_CACHED_VALUES = 15_000


@compiled_as(lambda count, rows: lambda count, rows: max(min(count, SIDE_BY_SIDE), 1))
def lanes_at_once(count: int, rows: int) -> int:
    """NumPy does best with as many as leave its arrays, of so many rows, in the cache."""
    return max(min(count, _CACHED_VALUES // rows), 1)


@compiled_as(lambda value: lambda value: value, inline="always")
def down(value: Any) -> Any:
    """A value from the outer of two `across` loops, for use in the inner one."""
    return value[:, None]


@compiled_as(lambda flag: lambda flag: flag, inline="always")
def how_many(flag: Any) -> Any:
    """How often a condition holds in this turn of an `across` loop."""
    return np.count_nonzero(flag)


@inlined
def scratch(parts: int, rows: int, lanes: int) -> Floats:
    """Zeros, placed so that no vector straddles two lines of the cache."""
    room = np.zeros(parts * rows * lanes + 8)
    start = -np.intp(room.ctypes.data) % 64 // 8
    return room[start : start + parts * rows * lanes].reshape(parts, rows, lanes)


@inlined
def copy_lanes(to: Floats, source: Floats, lanes: int) -> None:
    for s in across(0, lanes):
        to[..., s] = source[..., s]
