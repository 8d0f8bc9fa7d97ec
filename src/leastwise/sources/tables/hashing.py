"""Random numbers that depend on a row's place alone, so batches and workers cannot change them."""

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]
_ROW_BITS = 40


def mix(words: Words) -> Words:
    """SplitMix64: each bit of the result depends on every bit of the input."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def row_ids(file: int, first: int, count: int) -> NDArray[np.int64]:
    """Numbers for consecutive rows that rise through each file, and from one file to the next."""
    return np.arange(count, dtype=np.int64) + ((file << _ROW_BITS) + first)


def file_of(ids: NDArray[np.int64]) -> NDArray[np.int64]:
    """The position of the file that each row is in."""
    return ids >> _ROW_BITS


def uniform(ids: NDArray[np.int64], seed: int) -> NDArray[np.float64]:
    """A number in [0, 1) for each id."""
    key = mix(np.array([seed % 2**64], np.uint64))
    return (mix(ids.view(np.uint64) ^ key) >> np.uint64(11)) * 2.0**-53
