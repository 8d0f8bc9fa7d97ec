"""Random numbers that depend on a row's place alone, so batches and workers cannot change them."""

import functools

import numpy as np
from numpy.typing import NDArray

from leastwise.kernels.hashing import mix, unit_interval

_ROW_BITS = 40


def row_id(file: int, row: int) -> int:
    """It rises through each file, and from one file to the next."""
    return (file << _ROW_BITS) + row


def file_of(ids: NDArray[np.int64]) -> NDArray[np.int64]:
    """The position of the file that each row is in."""
    return ids >> _ROW_BITS


@functools.lru_cache
def key_of(seed: int) -> np.uint64:
    return np.uint64(mix(np.array([seed % 2**64], np.uint64))[0])


def uniform(ids: NDArray[np.int64], seed: int) -> NDArray[np.float64]:
    """A number in [0, 1) for each id."""
    return np.asarray(unit_interval(ids.view(np.uint64), key_of(seed)))
