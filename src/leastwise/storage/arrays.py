"""Long arrays in a model file."""

from typing import Any

import numpy as np

from leastwise.kernels.arrays import Array


def packed(values: Array, dtype: str = "<f8") -> bytes:
    """Row by row. JSON holds it as base 64."""
    return np.ascontiguousarray(values, dtype).tobytes()


def unpacked(stored: bytes, *shape: int, dtype: str = "<f8") -> Any:
    """Raises ValueError for another size, or a value that is not finite."""
    values = np.frombuffer(stored, dtype).reshape(shape).astype(dtype[1:])
    if not np.isfinite(values).all():
        raise ValueError("an array has a value that is not finite")
    return values
