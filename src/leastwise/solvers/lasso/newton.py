"""Newton's step for the present signs of the coefficients (Osborne, Presnell and Turlach 2000).

Its Cholesky factor is kept from step to step, and updated as columns come and go.
"""

import math

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.jit import across, inlined
from leastwise.solvers.lasso.problem import PRODUCTS, Problem, Workspace, column_slope, move

_DAMPING = 1e-11  # with dependent columns, a step runs on until one reaches zero


@inlined
def _solve_lower(root: Floats, size: int, x: Floats) -> None:
    for i in range(size):
        x[i] /= root[i, i]
        known, row = x[i], root[i]
        for k in across(i + 1, size):
            x[k] -= known * row[k]


@inlined
def _add_column(problem: Problem, space: Workspace, size: int, j: int, l2: float) -> None:
    """Extend the Cholesky factor by column j."""
    column = space.steps[0]
    move(problem, space.zero_state, j, -1.0)
    for i in range(size):
        column[i] = column_slope(problem, space.zero_state, space.members[i])
    move(problem, space.zero_state, j, 1.0)
    _solve_lower(space.root, size, column)
    left = whole = problem.norms[j] ** 2 + l2
    for i in range(size):
        space.root[i, size] = column[i]
        left -= column[i] * column[i]
    space.root[size, size] = math.sqrt(max(left, 0.0) + _DAMPING * whole)
    space.members[size], space.is_member[j] = j, 1


@inlined
def _drop_column(space: Workspace, size: int, place: int) -> None:
    """Take a column out of the factor, and rotate the rows after it back into a triangle."""
    space.is_member[space.members[place]] = 0
    for i in range(size):
        row = space.root[i]
        for k in range(np.uint64(max(place, i - 1)), np.uint64(size - 1)):
            row[k] = row[k + np.uint64(1)]
    for i in range(place, size - 1):
        space.members[i], space.steps[1, i] = space.members[i + 1], space.steps[1, i + 1]
        upper, lower = space.root[i], space.root[i + 1]
        radius = math.sqrt(upper[i] ** 2 + lower[i] ** 2)
        cos, sin = upper[i] / radius, lower[i] / radius
        for k in across(i, size - 1):
            upper[k], lower[k] = cos * upper[k] + sin * lower[k], cos * lower[k] - sin * upper[k]


@inlined
def newton_step(
    problem: Problem, space: Workspace, count: int, size: int, l1: float, l2: float,
    factored_l2: float,
) -> tuple[int, int]:  # fmt: skip
    """Newton's step on the columns in use, dropping each that reaches zero on the way. Returns the
    factor's new size, and how many solves it took."""
    coef, step, violation, before = space.coef, space.steps[0], space.steps[1], space.scores
    for place in range(size - 1, -1, -1):
        if coef[space.members[place]] == 0:
            _drop_column(space, size, place)
            size -= 1
    for place in range(count):
        j = space.working[place]
        before[j] = coef[j]
        if coef[j] != 0 and not space.is_member[j]:
            _add_column(problem, space, size, j, factored_l2)
            size += 1
    for i in range(size):
        j = space.members[i]
        violation[i] = (
            column_slope(problem, space.state, j) - l2 * coef[j] - math.copysign(l1, coef[j])
        )
    solves = 0
    while True:
        solves += 1
        for i in range(size):
            step[i] = violation[i]
        _solve_lower(space.root, size, step)
        length, blocked = 1.0, -1
        for i in range(size - 1, -1, -1):
            total, row = step[i], space.root[i]
            for k in range(np.uint64(i + 1), np.uint64(size)):
                total -= row[k] * step[k]
            step[i], w = total / row[i], coef[space.members[i]]
            if (w > 0) != (step[i] > 0) and abs(w) < length * abs(step[i]):
                length, blocked = abs(w / step[i]), i
        for i in range(size):
            j = space.members[i]
            new = coef[j] + length * step[i]
            coef[j] = new if i != blocked and (new > 0) == (before[j] > 0) else 0.0
            violation[i] *= 1 - length
        if blocked < 0:
            break
        _drop_column(space, size, blocked)
        size -= 1
    for place in range(count):
        j = space.working[place]
        if coef[j] != before[j]:
            move(problem, space.state, j, coef[j] - before[j])
    return size, solves


@inlined
def newton_cost(problem: Problem, space: Workspace, count: int, length: int) -> tuple[int, float]:
    """How many columns are in use, and a Newton step's work: infinite if they do not fit."""
    used = new = 0
    for place in range(count):
        j = space.working[place]
        used += space.coef[j] != 0
        new += space.coef[j] != 0 and not space.is_member[j]
    depth = 1 if problem.form == PRODUCTS else length // count
    cost = new * used * (used - new * 0.8 + 2 * depth) / 2 + used * used
    return used, cost if used <= len(space.root) else math.inf
