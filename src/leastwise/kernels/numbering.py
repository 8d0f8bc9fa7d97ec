"""Number distinct integers in the order in which they come, a batch at a time."""

import numpy as np
from numpy.typing import NDArray

from leastwise.kernels.hashing import mix
from leastwise.kernels.jit import can_skip_numba, kernel

Codes = NDArray[np.int32]
Integers = NDArray[np.int64]

_FEWEST_BITS = 6


class Numbering:
    """A hash table that doubles whenever it is half full."""

    def __init__(self) -> None:
        self._words: Integers = np.empty(0, np.int64)
        self._slots: Codes | None = None  # made when a kernel first needs them
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def words(self) -> Integers:
        """The integers, in the order of their codes."""
        return self._words[: self._count]

    def codes(self, words: Integers, adds: bool = True) -> Codes:
        """A new integer gets the next code if it `adds`, and else -1."""
        if can_skip_numba(1e-7 * (len(words) + self._count)):
            return self._codes_by_sorting(words, adds)
        words = np.ascontiguousarray(words).view()
        words.flags.writeable = False  # so that one compiled kernel serves all
        codes, done = np.empty(len(words), np.int32), 0
        while True:
            if self._slots is None:
                self._slots = self._spread_out()
            done, self._count = _number(
                words, codes, done, self._slots, self._words, self._count, adds
            )
            if done == len(words):
                return codes
            self._slots = None

    def _spread_out(self) -> Codes:
        known = self.words
        known.flags.writeable = False
        slots = np.full(1 << max((2 * len(known)).bit_length(), _FEWEST_BITS), -1, np.int32)
        self._words = np.empty(len(slots) // 2, np.int64)
        _number(known, np.empty(len(known), np.int32), 0, slots, self._words, 0, True)
        return slots

    def _codes_by_sorting(self, words: Integers, adds: bool) -> Codes:
        both, known = np.concatenate([self.words, words]), self._count
        _, firsts, places = np.unique(both, return_index=True, return_inverse=True)
        codes: Codes = firsts.argsort().argsort().astype(np.int32)[places[known:]]
        if not adds:
            return np.where(codes < known, codes, np.int32(-1))
        self._words, self._slots, self._count = both[np.sort(firsts)], None, len(firsts)
        return codes


@kernel
def _number(
    words: Integers, codes: Codes, start: int, slots: Codes, known: Integers, count: int, adds: bool
) -> tuple[int, int]:
    """Double hashing (Knuth, TAOCP volume 3, section 6.4), until `known` is full. Consecutive ids
    take consecutive slots, and so never collide. Returns the rows done and the new count."""
    mask = np.uint64(len(slots) - 1)
    for row in range(start, len(words)):
        word = words[row]
        slot = (np.uint64(word) + mix(np.uint64(word) & ~mask)) & mask
        code = slots[slot]
        while code >= 0 and known[np.uint32(code)] != word:
            slot = (slot + (mix(~np.uint64(word)) | np.uint64(1))) & mask
            code = slots[slot]
        if code < 0 and adds:
            if count == len(known):
                return row, count
            slots[slot], known[count], code = count, word, np.int32(count)
            count += 1
        codes[row] = code
    return len(words), count
