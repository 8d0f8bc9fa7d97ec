"""How the levels of several effects meet in the rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from leastwise.kernels.arrays import Indices
from leastwise.kernels.jit import inlined, optional_kernel
from leastwise.kernels.numbering import Codes
from leastwise.solvers.absorbing.level_tables import checked_codes

Mask = NDArray[np.bool_]


def singletons(codes: Sequence[Codes], levels: Sequence[int]) -> Mask:
    """The rows that are alone in a level, or come to be once other such rows are dropped."""
    n = len(codes[0])
    codes = [checked_codes(own, n, count) for own, count in zip(codes, levels, strict=True)]
    dropped = np.zeros(n, bool)
    if any(_has_singleton(own, count) for own, count in zip(codes, levels, strict=True)):
        _peel(np.stack(codes), np.cumsum([0, *levels]), dropped)
    return dropped


@optional_kernel(lambda codes, levels: 4e-7 * len(codes))
def _has_singleton(codes: Codes, levels: int) -> bool:
    counts, settled = np.zeros(levels, np.uint8), 0
    for code in codes:
        count = counts[np.uint32(code)]
        counts[np.uint32(code)] = count + (count < 2)
        settled += int(count == 1)
        if settled == levels:
            return False
    return bool((counts == 1).any())


@optional_kernel(lambda codes, starts, dropped: 1e-6 * codes.size)
def _peel(codes: Codes, starts: Indices, dropped: Mask) -> None:
    """Each level keeps the sum of its rows' numbers, which names the last row that is left."""
    tallies = np.zeros((starts[-1], 2), np.int64)
    for k in range(len(codes)):
        for row in range(codes.shape[1]):
            level = np.uint64(starts[k] + codes[k, row])
            tallies[level, 0] += 1
            tallies[level, 1] += row
    alone = [each for each in range(len(tallies)) if tallies[each, 0] == 1]
    while alone:
        last = alone.pop()
        if tallies[last, 0] == 1:
            row = tallies[last, 1]
            dropped[row] = True
            for k in range(len(codes)):
                other = starts[k] + codes[k, row]
                tallies[other, 0] -= 1
                tallies[other, 1] -= row
                if tallies[other, 0] == 1:
                    alone.append(other)


def components(a: Codes, b: Codes, a_levels: int, b_levels: int) -> tuple[Codes, Codes]:
    """For the levels of each effect, the number of the part that rows connect them into.
    Parts are numbered from 0, and a level with no rows has -1."""
    if a_levels < b_levels:
        return components(b, a, b_levels, a_levels)[::-1]
    a, b = checked_codes(a, len(a), a_levels), checked_codes(b, len(a), b_levels)
    partners, parents = np.full(a_levels, -1, np.int32), np.full(b_levels, -1, np.int32)
    _join(a, b, partners, parents)
    numbers = np.cumsum(parents == np.arange(b_levels), dtype=np.int32) - 1
    of_b = np.append(np.where(parents < 0, parents, numbers[parents]), np.int32(-1))
    return of_b[partners], of_b[:-1]


@inlined
def _root(parents: Codes, level: int) -> int:
    while parents[np.uint32(level)] != level:
        parent = parents[np.uint32(level)]
        parents[np.uint32(level)] = parents[np.uint32(parent)]
        level = parents[np.uint32(parent)]
    return level


@optional_kernel(lambda a, *_: 1.5e-6 * len(a))
def _join(a: Codes, b: Codes, partners: Codes, parents: Codes) -> None:
    """Union-find with path halving (Tarjan and van Leeuwen 1984), over the levels of `b` alone.
    Each level of `a` has the last of them that it met as its partner."""
    parts = len(parents)
    for row in range(len(a)):
        level, partner = b[row], partners[np.uint32(a[row])]
        partners[np.uint32(a[row])] = level
        if parts > 1 or row == 0:
            if parents[np.uint32(level)] < 0:
                parents[np.uint32(level)] = level
            partner = level if partner < 0 else partner
            if parents[np.uint32(level)] != parents[np.uint32(partner)]:
                one, other = _root(parents, level), _root(parents, partner)
                parents[max(one, other)] = min(one, other)
                parts -= one != other
    for each in range(len(parents)):
        if parents[each] >= 0:
            parents[each] = parents[parents[each]]


def is_nested(inner: Codes, outer: Codes, among: Mask | None = None) -> bool:
    """Whether all the rows of each inner level share one outer level."""
    levels = int(inner.max(initial=-1)) + 1
    inner, outer = checked_codes(inner, len(outer), levels), np.ascontiguousarray(outer, np.int32)
    among = np.empty(0, bool) if among is None else among
    return _is_nested(inner, outer, among, np.full(levels, -1, np.int32))


@optional_kernel(lambda inner, *_: 4e-7 * len(inner))
def _is_nested(inner: Codes, outer: Codes, among: Mask, seen: Codes) -> bool:
    for row in range(len(inner)):
        if len(among) and not among[row]:
            continue
        earlier = seen[np.uint32(inner[row])]
        if (earlier >= 0) & (earlier != outer[row]):
            return False
        seen[np.uint32(inner[row])] = outer[row]
    return True
