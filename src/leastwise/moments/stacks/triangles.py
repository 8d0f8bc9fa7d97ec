"""A symmetric matrix as its lower triangle, stored row by row."""

import functools
from typing import Any

import numpy as np

from leastwise.kernels.arrays import Indices
from leastwise.kernels.jit import inlined


@inlined
def entry(i: Any, j: Any) -> Any:
    """The place of (i, j), where j ≤ i."""
    return i * (i + 1) // 2 + j


@functools.lru_cache(maxsize=16)
def entries(size: int) -> Indices:
    """The place of every (i, j) of a symmetric matrix. Do not write to it."""
    i, j = np.indices((size, size))
    return np.asarray(entry(np.maximum(i, j), np.minimum(i, j)))
