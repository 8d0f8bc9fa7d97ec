"""Preconditioned conjugate gradients (Hestenes and Stiefel 1952), for several columns at once."""

from collections import deque
from collections.abc import Callable

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.solvers.absorbing.level_tables import combine, dots, new_table

Operator = Callable[[Floats], Floats]

_MOST_STEPS = 2000
_WINDOW = 4  # steps over which progress is measured
_NEARLY = 1e4  # of the squared error that is wanted
_DIVERGED = 1e6  # of the least squared residual so far


def conjugate_gradients(
    times: Operator, precondition: Operator, solution: Floats, residual: Floats, tolerance: float,
    patience: int | None,
) -> tuple[Floats, bool]:  # fmt: skip
    """Improve a `solution` and its `residual` in place, unless over `patience` more steps seem
    to be needed. Returns each column's amplification, and whether all finished.

    The squared error, in the matrix's norm, may exceed rᵀM⁻¹r by the amplification: the trace of
    the inverse of the Lanczos matrix, which is above the inverse of its least eigenvalue.

    The matrix is singular, so rounding leaves a part of the residual that no solution fits, and
    steps that chase it diverge. A column that nearly converged therefore ends at its best iterate.
    """
    best, direction = new_table(*residual.shape), new_table(*residual.shape)
    direction[:] = precondition(residual)
    size, wanted = dots(residual, direction), tolerance**2
    least, active, at_best = size, size > wanted, np.ones(len(size), bool)
    # `length` is the direction's squared norm in M, over `size`.
    trace, length, amplification = np.zeros_like(size), np.ones_like(size), np.ones_like(size)
    recent = deque([size], _WINDOW + 1)
    for _ in range(_MOST_STEPS):
        if not active.any():
            break
        product = times(direction)
        curvature = dots(direction, product)
        active &= curvature > 0
        step = np.where(active, size / curvature, 0.0)
        combine(residual, 1.0, product, -step)
        preconditioned = precondition(residual)
        size, earlier = dots(residual, preconditioned), size
        ratio = np.where(active, size / earlier, 0.0)
        trace, length = trace + step * length, 1 + ratio * length

        converged = size * np.maximum(trace, 1.0) <= wanted
        improved = active & (converged | (size < least) | (least > _NEARLY * wanted))
        if (leaving := active & at_best & ~improved).any():
            np.copyto(best, solution, where=leaving)
        at_best = np.where(active, improved, at_best)
        least, amplification = np.where(improved, [size, trace], [least, amplification])
        active &= ~converged & (size < _DIVERGED * least)

        combine(solution, 1.0, direction, step)
        combine(direction, ratio, preconditioned, 1.0)

        recent.append(size)
        if patience and len(recent) > _WINDOW:
            gain, needed = np.log(recent[0] / size) / _WINDOW, np.log(size / wanted)
            if (active & (least > _NEARLY * wanted) & (needed > patience * gain)).any():
                break
    if not active.any() and not at_best.all():
        np.copyto(solution, best, where=~at_best)
    return np.maximum(amplification, 1.0), not active.any()
