"""Number the distinct strings in an array of Python objects, without copying them."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from leastwise.kernels.arrays import Array, Indices
from leastwise.kernels.distinct import GOLDEN_RATIO, MOST, SLOT_BITS
from leastwise.kernels.jit import atomic_kernel, inlined

_WORD = 8  # bytes
_MASKS = (np.tri(_WORD + 1, _WORD, -1, np.uint8) * 255).view(np.int64).ravel()  # of the first bytes
_INT64 = ir.IntType(64)


def distinct_strings(objects: Array) -> tuple[NDArray[np.uint16], Indices] | None:
    """As `distinct_words`. An object that is no string is equal only to itself."""
    codes, firsts = np.empty(len(objects), np.uint16), np.empty(MOST, np.intp)
    count = _number(objects.ctypes.data, objects.strides[0], codes, firsts)
    return None if count < 0 else (codes, firsts[:count])


@intrinsic  # type: ignore[untyped-decorator]
def _load(context: Any, address: Any) -> Any:
    def load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], _INT64.as_pointer()), align=1)

    return types.int64(types.int64), load


@intrinsic  # type: ignore[untyped-decorator]
def _utf8(context: Any, address: Any) -> Any:
    """Where an object's UTF-8 starts, and its size. The start is 0 if it has none."""

    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        python, size = context.get_python_api(builder), cgutils.alloca_once(builder, _INT64)
        kind = ir.FunctionType(_INT64, [_INT64, size.type])
        function = cgutils.get_or_insert_function(builder.module, kind, "PyUnicode_AsUTF8AndSize")
        start = builder.call(function, [args[0], size])
        with builder.if_then(cgutils.is_null(builder, start), likely=False):
            python.err_clear()
        return context.make_tuple(builder, signature.return_type, [start, builder.load(size)])

    return types.UniTuple(types.int64, 2)(types.int64), call


@inlined
def _head(start: int, size: int) -> tuple[int, int]:
    """The first two words, padded with zeros, without a branch on the size. Python aligns the text
    and ends it with a zero, so a word that starts at or before that zero can be read whole."""
    first = _load(start) & _MASKS[min(size, _WORD)]
    return first, _load(start + _WORD * (size >= _WORD)) & _MASKS[min(max(size - _WORD, 0), _WORD)]


@inlined
def _mixed(digest: Any, word: int) -> Any:
    return (digest ^ (digest >> np.uint64(32)) ^ np.uint64(word)) * GOLDEN_RATIO


@atomic_kernel
def _number(address: int, stride: int, codes: NDArray[np.uint16], firsts: Indices) -> int:
    """It holds the GIL, so that no string can be freed meanwhile."""
    slots, count = np.full(1 << SLOT_BITS, -1, np.int16), 0
    known = np.empty((MOST, 4), np.int64)  # each one's head, size and start
    other = 0  # the last object that was no string, since a gap recurs and is slow to tell
    for row in range(len(codes)):
        held, start, size = _load(address + row * stride), 0, -1
        if held == 0:  # NumPy reads it as None
            return -1
        if held != other:
            start, size = _utf8(held)
        if start == 0:
            other, first, second, size = held, held, 0, -1
        else:
            first, second = _head(start, size)
        digest = _mixed(_mixed(np.uint64(size), first), second)
        for at in range(2 * _WORD, size, _WORD):
            digest = _mixed(digest, _load(start + min(at, size - _WORD)))
        slot = digest >> np.uint64(64 - SLOT_BITS)
        while slots[slot] >= 0:
            code = np.uint16(slots[slot])
            differences = (known[code, 0] ^ first) | (known[code, 1] ^ second)
            if known[code, 2] == size:
                for at in range(2 * _WORD, size, _WORD):
                    offset = min(at, size - _WORD)
                    differences |= _load(known[code, 3] + offset) ^ _load(start + offset)
                if differences == 0:
                    break
            slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
        if slots[slot] < 0:
            if count == MOST:
                return -1
            slots[slot], firsts[count] = count, row
            known[count, 0], known[count, 1] = first, second
            known[count, 2], known[count, 3] = size, start
            count += 1
        codes[row] = slots[slot]
    return count
