"""Preconditioned conjugate gradients (Hestenes and Stiefel 1952), for several columns at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.solvers.absorbing.level_tables import new_table

Operator = Callable[[Floats], Floats]

_NEARLY = 1e4  # of the squared error that is wanted
_DIVERGED = 1e6  # of the least squared error so far


class Iterated(NamedTuple):
    solution: Floats
    amplification: Floats
    """How many times a column's squared error, in the matrix's norm, may exceed rᵀM⁻¹r. It is the
    trace of the inverse of the Lanczos matrix, which is above that of its least eigenvalue."""
    finished: bool


def dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->j", a, b)  # type: ignore[no-any-return]


def conjugate_gradients(
    times: Operator, precondition: Operator, residual: Floats, tolerance: Floats, most_steps: int
) -> Iterated:
    """Solve for the right-hand sides in `residual`, which is used up.

    The matrix is singular, so rounding leaves a part of them that no solution fits, and steps that
    chase it diverge. Each column therefore ends with its best iterate.
    """
    solution, best, direction = (new_table(*residual.shape) for _ in range(3))
    direction += precondition(residual)
    size, wanted = dots(residual, direction), tolerance**2
    least, active = np.full_like(size, np.inf), size > wanted
    trace, length, amplification = np.zeros_like(size), np.ones_like(size), np.ones_like(size)
    for _ in range(most_steps):
        if not active.any():
            break
        product = times(direction)
        curvature = dots(direction, product)
        active &= curvature > 0
        step = np.where(active, size / curvature, 0.0)
        solution += step * direction
        residual -= step * product
        preconditioned = precondition(residual)
        size, earlier = dots(residual, preconditioned), size
        ratio = np.where(active, size / earlier, 0.0)
        trace, length = trace + step * length, 1 + ratio * length
        converged = size * np.maximum(trace, 1.0) <= wanted
        improved = active & (converged | (size < least) | (least > _NEARLY * wanted))
        np.copyto(best, solution, where=improved)
        least, amplification = np.where(improved, [size, trace], [least, amplification])
        active &= ~converged & (size < _DIVERGED * least)
        direction *= ratio
        direction += preconditioned
    return Iterated(best, np.maximum(amplification, 1.0), not active.any())
