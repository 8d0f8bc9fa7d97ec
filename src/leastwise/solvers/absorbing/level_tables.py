"""Tables with a row for each level, laid out so that a kernel reaches one in few cache lines."""

import math

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.jit import can_skip_numba
from leastwise.kernels.numbering import Codes

LINE = 8
"""Floats in a cache line, which is a whole number of registers on any processor."""
_FEW_VALUES = 4096


def new_table(levels: int, columns: int) -> Floats:
    """Zeros, with spare columns to fill whole cache lines."""
    shape = (levels, -(-columns // LINE) * LINE)
    memory = np.zeros(math.prod(shape) + LINE)
    start = -memory.ctypes.data % (8 * LINE) // 8
    return memory[start : start + math.prod(shape)].reshape(shape)


def checked_codes(codes: Codes, rows: int, levels: int) -> Codes:
    """Kernels use a code as an address, so it must lie inside its table."""
    codes = np.ascontiguousarray(codes, np.int32)
    if codes.shape != (rows,) or (rows and codes.view(np.uint32).max() >= levels):
        raise ValueError(f"Each of the {rows} rows needs a code from 0 to {levels - 1}.")
    return codes


def sum_by_level(codes: Codes, levels: int, values: Floats) -> Floats:
    return np.column_stack([np.bincount(codes, column, levels) for column in values.T])


def suits_numpy(values: int, seconds: float) -> bool:
    """Whether a job, which takes NumPy this long, is too small to load or compile kernels for."""
    return values <= _FEW_VALUES or can_skip_numba(seconds)
