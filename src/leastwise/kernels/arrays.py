"""Names for the kinds of array that pass through the core."""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

FLOAT64, FLOAT32, INT64 = range(3)  # the dtypes that a kernel can read through an address
GUARD_BYTES = 4096
"""Left unused beside memory that one thread writes. Another's prefetcher would keep taking it."""


def is_sparse(X: object) -> bool:
    """Whether X is a SciPy sparse matrix, without paying to import SciPy."""
    sparse = sys.modules.get("scipy.sparse") if hasattr(X, "tocsr") else None
    return sparse is not None and bool(sparse.issparse(X))


def read_only(array: Array) -> Array:
    """A view of it. Numba would compile a kernel once for each kind."""
    view = array.view()
    view.flags.writeable = False
    return view


def aligned_zeros(*shape: int) -> Floats:
    """They start at a cache line, and have a guard on each side."""
    size, guard = math.prod(shape), GUARD_BYTES // 8
    memory = np.zeros(size + 2 * guard + 8)
    start = guard + -memory.ctypes.data % 64 // 8
    return memory[start : start + size].reshape(shape)
