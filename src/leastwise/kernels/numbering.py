"""Number distinct integers in the order in which they come, a batch at a time."""

import copy

import numpy as np
from numpy.typing import NDArray

from leastwise.kernels.arrays import read_only
from leastwise.kernels.hashing import mix
from leastwise.kernels.jit import can_skip_numba, kernel

Codes = NDArray[np.int32]
Integers = NDArray[np.int64]

_FEWEST_BITS = 12  # so that few ids seldom collide
_PLACES_PER_WORD = 8  # the most that a range may take: as much memory as hashing may
_SMALL_RANGE = 1 << 12
_FEW_WORDS, _FEW_PAIRS = 64, 1 << 18  # that are found by comparing, which loads no kernel


class Numbering:
    """A table with a place for each integer in a range, while they are dense enough in it.
    Otherwise a hash table that doubles whenever it is half full."""

    def __init__(self) -> None:
        self._words: Integers = np.empty(0, np.int64)
        self._slots: Codes | None = None  # made when a kernel first needs them
        self._lowest: int | None = None  # the integer of the first slot, unless they are hashed
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def words(self) -> Integers:
        """The integers, in the order of their codes."""
        return self._words[: self._count]

    def codes(self, words: Integers, adds: bool = True) -> Codes:
        """A new integer gets the next code if it `adds`, and else -1."""
        is_few = len(words) <= _FEW_WORDS and 0 < len(words) * self._count <= _FEW_PAIRS
        if is_few and self._slots is None and not adds:
            is_same = words[:, None] == self.words
            return np.where(is_same.any(axis=1), is_same.argmax(axis=1), -1).astype(np.int32)
        if can_skip_numba(1e-7 * (len(words) + self._count), __name__):
            return self._codes_by_sorting(words, adds)
        words = read_only(np.ascontiguousarray(words))
        codes, done = np.empty(len(words), np.int32), 0
        while True:
            if self._slots is None:
                spread = copy.copy(self)  # other threads may be finding codes meanwhile
                spread._slots = spread._spread_out(words[done:] if adds else words[:0])
                vars(self).update(vars(spread))
            assert self._slots is not None
            done, self._count = self._number(words, codes, done, self._slots, self._count, adds)
            if done == len(words):
                return codes
            self._slots = None

    def _number(
        self, words: Integers, codes: Codes, start: int, slots: Codes, count: int, adds: bool
    ) -> tuple[int, int]:
        if self._lowest is None:
            return _hash(words, codes, start, slots, self._words, count, adds)
        return _look_up(words, codes, start, slots, self._words, count, adds, self._lowest)

    def _spread_out(self, coming: Integers) -> Codes:
        known = read_only(self.words)
        # A sample of those to come gives their range nearly, and the margins cover the rest.
        sample = np.concatenate([known, coming[:: len(coming) // 1024 + 1], coming[-1:]])
        low, high = (int(sample.min()), int(sample.max())) if len(sample) else (0, 0)
        size = 2 * (high - low) + 16
        is_dense = size <= max(_PLACES_PER_WORD * len(known), len(coming), _SMALL_RANGE)
        if is_dense and max(-low, high) < 2**62:
            self._lowest, capacity = low - size // 4, size
        else:
            self._lowest, size = None, 1 << max((2 * len(known)).bit_length(), _FEWEST_BITS)
            capacity = size // 2
        slots, self._words = np.full(size, -1, np.int32), np.empty(capacity, np.int64)
        self._number(known, np.empty(len(known), np.int32), 0, slots, 0, True)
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
def _look_up(
    words: Integers, codes: Codes, start: int, slots: Codes, known: Integers, count: int,
    adds: bool, lowest: int,
) -> tuple[int, int]:  # fmt: skip
    """As `_hash`, until a new integer is out of range."""
    for row in range(np.uint64(start), np.uint64(len(words))):
        slot, code = np.uint64(words[row]) - np.uint64(lowest), np.int32(-1)
        if slot < np.uint64(len(slots)):
            code = slots[slot]
            if code < 0 and adds:
                slots[slot], known[count], code = count, words[row], np.int32(count)
                count += 1
        elif adds:
            return np.int64(row), count  # type: ignore[return-value]
        codes[row] = code
    return len(words), count


@kernel
def _hash(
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
