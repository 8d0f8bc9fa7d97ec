"""Scrambling bits, in arrays and in kernels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.kernels.jit import inlined

Words = NDArray[np.uint64]


@inlined
def mix(words: Any) -> Any:
    """SplitMix64: each bit of the result depends on every bit of the input."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


@inlined
def unit_interval(words: Any, key: Any) -> Any:
    """A number in [0, 1) for each word."""
    return np.int64(mix(words ^ key) >> np.uint64(11)) * 2.0**-53
