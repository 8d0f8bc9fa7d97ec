"""Minimise ½‖y − X·w‖² + l1·‖w‖₁ + ½·l2·‖w‖², in the form that the solvers read.

Column j's *slope* is sⱼ = xⱼᵀ(y − X·w) − l2·wⱼ. At the minimum sⱼ = l1·sign(wⱼ), or |sⱼ| ≤ l1 where
wⱼ = 0; its *violation* is how far it is from that.
"""

from typing import NamedTuple

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.jit import inlined

PRODUCTS, DENSE, SPARSE = range(3)
GAP, PASSES, CONVERGED, PIVOT = range(4)  # of a report; the pivot is the factor's smallest
ROUNDING = 2e-15  # in a unit column's slope, for each unit of ‖y‖ + Σ |wⱼ|·‖xⱼ‖


class Problem(NamedTuple):
    """Column j is `values[starts[j]:starts[j + 1]]`: of XᵀX for PRODUCTS, and otherwise of X.

    A *state* is `origin` less w times the columns: Xᵀ·residuals, or the residuals themselves.
    """

    form: int
    values: Floats
    starts: Indices
    rows: Array
    """SPARSE: the row of each value."""
    offsets: Floats
    """Centring takes their outer product from XᵀX. Residuals are followed by `offsets @ w`."""
    unit: Floats
    """The direction that centring takes from the residuals. Empty if there is none."""
    norms: Floats
    """Of the centred columns. One of norm 0 is never used."""
    origin: Floats
    Xty: Floats
    yty: float


class Workspace(NamedTuple):
    """All the memory that the kernel uses. `root` is the Cholesky factor of the `members`."""

    coef: Floats
    state: Floats
    zero_state: Floats
    slopes: Floats
    scores: Floats
    working: Indices
    members: Indices
    is_member: Indices
    root: Floats
    steps: Floats
    past_coef: Floats
    past_state: Floats
    rounded: Array
    """Space for a DENSE problem's values in float32, which are twice as quick to read. Or empty."""


@inlined
def column_slope(problem: Problem, state: Floats, j: int) -> float:
    """Column j times the residuals."""
    if problem.form == PRODUCTS:
        return state[j]  # type: ignore[no-any-return]
    values, start, stop = problem.values, problem.starts[j], problem.starts[j + 1]
    total = 0.0
    if problem.form == DENSE:
        for i in range(np.uint64(stop - start)):
            total += values[np.uint64(start) + i] * state[i]
    else:
        for i in range(np.uint64(start), np.uint64(stop)):
            total += values[i] * state[problem.rows[i]]
    return total + problem.offsets[j] * state[-1]  # type: ignore[no-any-return]


@inlined
def move(problem: Problem, state: Floats, j: int, change: float) -> None:
    """Update the state for a change in wⱼ."""
    values, start, stop = problem.values, problem.starts[j], problem.starts[j + 1]
    if problem.form == SPARSE:
        for i in range(np.uint64(start), np.uint64(stop)):
            state[problem.rows[i]] -= change * values[i]
    else:
        for i in range(np.uint64(stop - start)):
            state[i] -= change * values[np.uint64(start) + i]
    if problem.form != PRODUCTS:
        state[-1] += change * problem.offsets[j]


@inlined
def move_then_slope(
    problem: Problem, values: Array, state: Floats, moved: int, change: float, j: int
) -> float:
    """Both in one loop, over these values of a DENSE problem."""
    first, second = np.uint64(problem.starts[moved]), np.uint64(problem.starts[j])
    total = 0.0
    for i in range(np.uint64(len(state) - 1)):
        state[i] -= change * values[first + i]
        total += values[second + i] * state[i]
    state[-1] += change * problem.offsets[moved]
    return total + problem.offsets[j] * state[-1]  # type: ignore[no-any-return]
