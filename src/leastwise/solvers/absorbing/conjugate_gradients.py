"""Preconditioned conjugate gradients (Hestenes and Stiefel 1952), for several columns at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.solvers.absorbing.level_tables import combine, dots, new_table

Operator = Callable[[Floats], Floats]

_NEARLY = 1e4  # of the squared error that is wanted
_DIVERGED = 1e6  # of the least squared residual so far


class Iterated(NamedTuple):
    solution: Floats
    amplification: Floats
    """How many times a column's squared error, in the matrix's norm, may exceed rᵀM⁻¹r. It is the
    trace of the inverse of the Lanczos matrix, which is above that of its least eigenvalue."""
    finished: bool


def conjugate_gradients(
    times: Operator, precondition: Operator, residual: Floats, tolerance: float, most_steps: int
) -> Iterated:
    """Solve for the right-hand sides in `residual`, which is used up.

    The matrix is singular, so rounding leaves a part of them that no solution fits, and steps that
    chase it diverge. A column that has nearly converged therefore ends with its best iterate.
    """
    solution, best, direction = (new_table(*residual.shape) for _ in range(3))
    direction[:] = precondition(residual)
    size, wanted = dots(residual, direction), tolerance**2
    least, active, at_best = size, size > wanted, np.ones(len(size), bool)
    trace, length, amplification = np.zeros_like(size), np.ones_like(size), np.ones_like(size)
    for _ in range(most_steps):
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
    if not at_best.all():
        np.copyto(solution, best, where=~at_best)
    return Iterated(solution, np.maximum(amplification, 1.0), not active.any())
