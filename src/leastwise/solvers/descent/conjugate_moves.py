"""Combine the moves of recent epochs, as conjugate gradients combine steps."""

import math

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.elementwise import inner, where
from leastwise.kernels.jit import across, inlined, optional_reordering_kernel
from leastwise.solvers.descent.evaluators import Iterate

_REMEMBERED_VALUES, _FEWEST_MOVES, _MOST_MOVES = 1 << 22, 3, 60
_MOVE, _CHANGE = range(2)


class ConjugateMoves:
    """Recent moves, made conjugate, and how the gradient changes along each."""

    def __init__(self, size: int) -> None:
        most = min(max(_REMEMBERED_VALUES // size, _FEWEST_MOVES), _MOST_MOVES, size)
        self._memory, self._count = np.empty((most, 2, size)), 0

    def forget(self) -> None:
        self._count = 0

    def combine(self, start: Iterate, end: Iterate, l1: float) -> tuple[Floats, float, bool]:
        """Remember the move between these. Returns the point to which the moves best lead from the
        lower one, its gain were the objective quadratic, and whether this move was too short."""
        point = np.empty(len(start.point))
        self._count, gain, is_short = _combine(
            self._memory, self._count, start.point, start.gradient, end.point, end.gradient,
            end.value <= start.value, l1, point,
        )  # fmt: skip
        return point, gain, is_short


@optional_reordering_kernel(lambda memory, *_: 3e-5 + 4e-6 * len(memory) + 3e-9 * memory.size)
def _combine(
    memory: Floats, count: int, start: Floats, start_gradient: Floats, end: Floats,
    end_gradient: Floats, is_lower: bool, l1: float, out: Floats,
) -> tuple[int, float, bool]:  # fmt: skip
    size = len(start)
    newest, slopes = np.empty((2, size)), np.empty((2, size))
    for j in across(0, size):
        newest[_MOVE, j] = end[j] - start[j]
        newest[_CHANGE, j] = end_gradient[j] - start_gradient[j]
        slopes[0, j], slopes[1, j] = start_gradient[j], end_gradient[j]
    kinks = 0.0  # of the L1 penalty, which a coefficient passes as it changes sign
    if l1:
        for j in across(0, size - 1):
            before, after = np.sign(start[j]), np.sign(end[j])
            slopes[0, j] += l1 * before
            slopes[1, j] += l1 * after
            kinks += inner(after - before, after - before)
    is_short = _dot(slopes[1], newest[_MOVE]) < _dot(slopes[0], newest[_MOVE]) / 3
    count = 0 if kinks else _remember(memory, count, newest)

    best, slope, gain = end if is_lower else start, slopes[int(is_lower)], 0.0
    for j in across(0, size):
        out[j] = 0.0
    for m in range(min(count, len(memory))):
        along = _dot(memory[m, _MOVE], slope)
        gain += along * along / 2
        for j in across(0, size):
            out[j] -= along * memory[m, _MOVE, j]
    for j in across(0, size):
        out[j] += best[j]
    for j in across(0, size - 1 if l1 else 0):
        out[j] = where(np.sign(out[j]) == np.sign(best[j]), out[j], 0.0)
    return count, gain, is_short


@inlined
def _remember(memory: Floats, count: int, newest: Floats) -> int:
    """Returns the new count of moves. One that adds no direction starts the memory afresh."""
    size, conjugate = newest.shape[1], newest.copy()
    for m in range(min(count, len(memory))):
        overlap = _dot(memory[m, _CHANGE], newest[_MOVE])
        for j in across(0, size):
            conjugate[_MOVE, j] -= overlap * memory[m, _MOVE, j]
            conjugate[_CHANGE, j] -= overlap * memory[m, _CHANGE, j]
    curvature = _dot(conjugate[_MOVE], conjugate[_CHANGE])
    whole = _dot(newest[_MOVE], newest[_CHANGE])
    if not curvature > 1e-12 * abs(whole):
        count, conjugate, curvature = 0, newest, whole
    if not curvature > 0:
        return count
    slot, unit = count % len(memory), 1 / math.sqrt(curvature)
    for j in across(0, size):
        memory[slot, _MOVE, j] = conjugate[_MOVE, j] * unit
        memory[slot, _CHANGE, j] = conjugate[_CHANGE, j] * unit
    return count + 1


@inlined
def _dot(a: Floats, b: Floats) -> float:
    product = 0.0
    for j in across(0, len(a)):
        product += inner(a[j], b[j])
    return product
