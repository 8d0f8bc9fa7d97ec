"""Number the distinct values of an array, in one pass."""

import numpy as np
from numpy.typing import NDArray

from leastwise.kernels.arrays import Indices
from leastwise.kernels.jit import kernel

GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
SLOT_BITS = 15
MOST = 1 << (SLOT_BITS - 1)  # so that half of the slots stay free


def distinct_words(words: NDArray[np.uint64]) -> tuple[NDArray[np.uint16], Indices] | None:
    """A code for each word, and where each code first occurs. None if there are too many."""
    codes, firsts = np.empty(len(words), np.uint16), np.empty(MOST, np.intp)
    count = _number(words, codes, firsts)
    return None if count < 0 else (codes, firsts[:count])


@kernel
def _number(words: NDArray[np.uint64], codes: NDArray[np.uint16], firsts: Indices) -> int:
    """Multiplicative hashing with linear probing (Knuth, TAOCP volume 3, section 6.4)."""
    slots, count = np.full(1 << SLOT_BITS, -1, np.int16), 0
    known = np.empty(MOST, np.uint64)
    for row in range(len(words)):
        word = words[row]
        slot = np.int64((word * GOLDEN_RATIO) >> np.uint64(64 - SLOT_BITS))
        while slots[slot] >= 0 and known[slots[slot]] != word:
            slot = (slot + 1) % len(slots)
        if slots[slot] < 0:
            if count == MOST:
                return -1
            slots[slot], known[count], firsts[count] = count, word, row
            count += 1
        codes[row] = slots[slot]
    return count
