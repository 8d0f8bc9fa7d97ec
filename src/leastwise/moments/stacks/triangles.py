"""A symmetric matrix as its lower triangle, stored row by row."""

import functools
from typing import Any

import numpy as np

from leastwise.kernels.arrays import Array, Indices
from leastwise.kernels.jit import inlined


@inlined
def entry(i: Any, j: Any) -> Any:
    """The place of (i, j), where j ≤ i."""
    return i * (i + 1) // 2 + j


def across_seconds(steps: float, values: float) -> float:
    """About how long NumPy takes over double-double operations on so many values in all."""
    return 1.5e-5 * steps + 1e-8 * values


@functools.lru_cache(maxsize=16)
def entries(size: int) -> Indices:
    """The place of every (i, j) of a symmetric matrix. Do not write to it."""
    i, j = np.indices((size, size))
    return np.asarray(entry(np.maximum(i, j), np.minimum(i, j)))


@functools.lru_cache(maxsize=16)
def positions(size: int) -> Array:
    """The i and then the j of each entry, unsigned for a kernel. Do not write to it."""
    return np.array(np.tril_indices(size), np.uint64)
