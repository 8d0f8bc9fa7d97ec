"""The kernel that minimises ½‖y − X·w‖² + l1·‖w‖₁ + ½·l2·‖w‖² for a series of penalties.

Column j's *slope* is sⱼ = xⱼᵀ(y − X·w) − l2·wⱼ. At the minimum sⱼ = l1·sign(wⱼ), or |sⱼ| ≤ l1 where
wⱼ = 0; its *violation* is how far it is from that. Coordinate descent (Friedman, Hastie and
Tibshirani, 2010) sets each wⱼ to soft_threshold(sⱼ + c·wⱼ, l1) / c, with c = ‖xⱼ‖² + l2. It sweeps
a working set of columns, and stops when the duality gap over all of them is small.

Between sweeps a Newton step finds the minimum for the current signs (Osborne, Presnell and Turlach,
2000), once the sweeps have cost as much as that will. So correlated columns take a few sweeps, and
easy problems never pay for one. With too many columns in use, it shuffles them and adds momentum.
"""

import math
from typing import NamedTuple

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.jit import Kernel, across, inlined

PRODUCTS, DENSE, SPARSE = range(3)
GAP, PASSES, CONVERGED, PIVOT = range(4)  # of a report; the pivot is the factor's smallest

_ROUNDING = 2e-15
_DAMPING = 1e-11  # with dependent columns, a Newton step runs on until one reaches zero
_FEWEST_CANDIDATES = 64
_SWEEPS_WHILE_GROWING = 2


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


@inlined
def _slope(problem: Problem, state: Floats, j: int) -> float:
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
def _move(problem: Problem, state: Floats, j: int, change: float) -> None:
    values, start, stop = problem.values, problem.starts[j], problem.starts[j + 1]
    if problem.form == SPARSE:
        for i in range(np.uint64(start), np.uint64(stop)):
            state[problem.rows[i]] -= change * values[i]
    else:
        column = values[start:stop]
        for i in across(0, stop - start):
            state[i] -= change * column[i]
    if problem.form != PRODUCTS:
        state[-1] += change * problem.offsets[j]


@inlined
def _subgradient(slope: float, w: float, l1: float, positive: bool) -> float:
    """Of l1·|w|: where there are several, the nearest to this slope."""
    if w != 0:
        return l1 if w > 0 else -l1
    return l1 if slope > l1 else slope if positive or slope > -l1 else -l1


@inlined
def _gap(
    l1: float, l2: float, error: float, max_slope: float, penalty: float, violations: float
) -> float:
    """The gap to the best multiple of the residuals that is feasible in the dual. `penalty` is
    l1·‖w‖₁. `violations` sums w·violation, or without an l1 penalty, violation²."""
    if l1 == 0 and l2 > 0:
        return violations / (2 * l2)
    share = l1 / max_slope if max_slope > l1 else 1.0
    return (1 - share) ** 2 * error / 2 + (1 - share) * penalty + share * abs(violations)


@inlined
def _sweep(
    problem: Problem, space: Workspace, count: int, l1: float, l2: float, positive: bool,
    error: float, rounding: float,
) -> tuple[float, bool]:  # fmt: skip
    """Minimise along each working column. Returns about the gap that the sweep started from, and
    whether it changed any sign."""
    max_slope = penalty = violations = 0.0
    flipped = False
    for place in range(count):
        j = space.working[place]
        w, norm = space.coef[j], problem.norms[j]
        slope = _slope(problem, space.state, j) - l2 * w
        violation = slope - _subgradient(slope, w, l1, positive)
        penalty += l1 * abs(w)
        if abs(violation) > rounding * norm:
            max_slope = max(max_slope, slope if positive else abs(slope))
            violations += violation * (w if l1 else violation)
            curvature = norm * norm + l2
            unpenalised = slope + curvature * w
            new = (unpenalised - _subgradient(unpenalised, 0.0, l1, positive)) / curvature
            _move(problem, space.state, j, new - w)
            space.coef[j] = new
            flipped |= not new * w > 0
    return _gap(l1, l2, error, max_slope, penalty, violations), flipped


@inlined
def _choose_working_set(
    problem: Problem, space: Workspace, cutoff: float, positive: bool
) -> tuple[int, int, int, bool]:
    """List the columns in use, and the most promising of those with a slope above `cutoff`.
    Returns their number, their length in all, how many are in use, and whether any were left."""
    p, used, promising, best = len(space.coef), 0, 0, 0.0
    for j in range(p):
        slope = space.slopes[j] if positive else abs(space.slopes[j])
        space.scores[j] = 0.0
        if space.coef[j] != 0:
            used += 1
        elif slope > cutoff and problem.norms[j] > 0:
            space.scores[j] = (slope - cutoff) / problem.norms[j]
            best = max(best, space.scores[j])
            promising += 1
    wanted = min(max(2 * used, _FEWEST_CANDIDATES), len(space.state) + 1)
    least, found = 0.0, promising
    for _ in range(12):  # bisect for a score that about the wanted number beat
        if wanted // 2 <= found <= wanted or promising <= wanted:
            break
        middle, above = (least + best) / 2, 0
        for j in range(p):
            above += space.scores[j] > middle
        if above < wanted // 2:
            best = middle
        else:
            least, found = middle, above
    count = length = 0
    for j in range(p):
        if space.coef[j] != 0 or space.scores[j] > least:
            space.working[count] = j
            count += 1
            length += problem.starts[j + 1] - problem.starts[j] + 1
    return count, length, used, found < promising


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
    _move(problem, space.zero_state, j, -1.0)
    for i in range(size):
        column[i] = _slope(problem, space.zero_state, space.members[i])
    _move(problem, space.zero_state, j, 1.0)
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
def _newton_step(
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
        violation[i] = _slope(problem, space.state, j) - l2 * coef[j] - math.copysign(l1, coef[j])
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
            _move(problem, space.state, j, coef[j] - before[j])
    return size, solves


@inlined
def _extrapolate(
    problem: Problem, space: Workspace, count: int, l1: float, l2: float, streak: int, lowest: float
) -> tuple[int, float]:
    """Nesterov's momentum, restarted if the objective rose (O'Donoghue and Candès, 2015).
    Returns the new count of steps that went down, and the objective."""
    coef, state = space.coef, space.state
    objective = 0.0
    for place in range(count):
        j = space.working[place]
        objective += l1 * abs(coef[j]) + l2 * coef[j] ** 2 / 2
        if problem.form == PRODUCTS:
            objective -= coef[j] * (problem.Xty[j] + state[j]) / 2
    if problem.form != PRODUCTS:
        for i in range(len(state)):
            objective += state[i] ** 2 / 2
        objective -= state[-1] ** 2
    rose = streak > 1 and objective > lowest
    momentum = -1.0 if rose else streak / (streak + 3)
    for place in range(count):
        j = space.working[place]
        w = coef[j]
        coef[j], space.past_coef[j] = w + momentum * (w - space.past_coef[j]), w
    for i in range(len(state)):
        now = state[i]
        state[i], space.past_state[i] = now + momentum * (now - space.past_state[i]), now
    return 0 if rose else streak + 1, objective


@inlined
def _shuffle(working: Indices, count: int, seed: int) -> int:
    """A fixed order can be a thousand times slower on correlated columns. Returns the next seed."""
    for place in range(1, count):
        seed = (seed * 1664525 + 1013904223) & 0xFFFFFFFF
        other = seed * (place + 1) >> 32
        working[place], working[other] = working[other], working[place]
    return seed


@inlined
def _refresh(problem: Problem, space: Workspace) -> None:
    """Work out the state afresh, since its rounding errors add up, and then every slope."""
    for i in range(len(space.state)):
        space.state[i] = problem.origin[i]
    used = False
    for j in range(len(space.coef)):
        if space.coef[j] != 0:
            _move(problem, space.state, j, space.coef[j])
            used = True
    for j in range(len(space.coef)):
        space.slopes[j] = _slope(problem, space.state, j) if used else problem.Xty[j]


@inlined
def _assess(
    problem: Problem, space: Workspace, l1: float, l2: float, positive: bool
) -> tuple[float, float, float, float]:
    """The gap, the objective, its squared terms, and the rounding in a unit column's slope.

    A violation that rounding accounts for is none, or a column in vast units could never pass.
    """
    error, size, penalty = problem.yty, math.sqrt(problem.yty), 0.0
    for j in range(len(space.coef)):
        w = space.coef[j]
        error += w * (l2 * w - problem.Xty[j] - space.slopes[j])
        size += abs(w) * problem.norms[j]
        penalty += l1 * abs(w)
    error, rounding = max(error, 0.0), _ROUNDING * size
    max_slope = violations = 0.0
    for j in range(len(space.coef)):
        w = space.coef[j]
        slope = space.slopes[j] - l2 * w
        violation = slope - _subgradient(slope, w, l1, positive)
        if abs(violation) > rounding * problem.norms[j] > 0:
            max_slope = max(max_slope, slope if positive else abs(slope))
            violations += violation * (w if l1 else violation)
    return _gap(l1, l2, error, max_slope, penalty, violations), error / 2 + penalty, error, rounding


@inlined
def _newton_cost(problem: Problem, space: Workspace, count: int, length: int) -> tuple[int, float]:
    """How many columns are in use, and a Newton step's work: infinite if they do not fit."""
    used = new = 0
    for place in range(count):
        j = space.working[place]
        used += space.coef[j] != 0
        new += space.coef[j] != 0 and not space.is_member[j]
    depth = 1 if problem.form == PRODUCTS else length // count
    cost = new * used * (used - new * 0.8 + 2 * depth) / 2 + used * used
    return used, cost if used <= len(space.root) else math.inf


def _descend(
    problem: Problem, space: Workspace, penalties: Floats, positive: bool, tol: float,
    passes: float, budget: float, path: Floats, report: Floats,
) -> None:  # fmt: skip
    """For each (l1, l2) in turn, from `space.coef`, fill in a row of `path` and of `report`.

    Work is counted in values read. `budget` is what Newton steps may do before any sweep.
    """
    p, size, factored_l2, stale, seed, were_used = len(space.coef), 0, 0.0, True, 0, -1
    whole = len(problem.values) + p
    for at in range(len(penalties)):
        l1, l2 = penalties[at, 0], penalties[at, 1]
        # A factor made for a somewhat larger l2 only takes shorter steps.
        if not 0.75 * factored_l2 <= l2 <= factored_l2:
            for i in range(size):
                space.is_member[space.members[i]] = 0
            size, factored_l2 = 0, l2
        # Slopes seldom change faster than l1, so the last answer shows which columns may enter:
        # the strong rule of Tibshirani et al. (2012).
        cutoff = min(l1, max(2 * l1 - penalties[max(at - 1, 0), 0], 0.8 * l1))
        work, extra_round, newton = 0, False, False
        while True:
            if stale:
                _refresh(problem, space)
            gap, objective, error, rounding = _assess(problem, space, l1, l2, positive)
            stale, close = False, work > 0 and gap <= tol * objective
            # Where Newton steps are cheap, one more round usually ends on the exact answer.
            extra_round = close and newton and not extra_round and gap > 1e-4 * tol * objective
            if (close and not extra_round) or work >= passes * whole:
                break
            count, length, used, more_left = _choose_working_set(problem, space, cutoff, positive)
            growing, were_used = more_left and used > 1.2 * were_used, used
            # Look at the other columns again before the work has grown by half.
            limit = min(passes * whole, work + max(work / 2, 4 * whole))
            sweeps, streak, lowest, stale, cutoff = 0, 0, 0.0, count > 0, l1
            while count and work < limit and not (growing and sweeps == _SWEEPS_WHILE_GROWING):
                used, cost = _newton_cost(problem, space, count, length)
                # While the set grows, Newton steps only keep it from outnumbering the rows.
                useful = not growing or (used >= len(space.state) and not sweeps)
                newton = useful and cost <= budget
                if newton:
                    size, solves = _newton_step(problem, space, count, size, l1, l2, factored_l2)
                    budget, streak = budget - cost - 2 * (solves - 1) * used * used, 0
                elif sweeps >= 2:
                    seed = _shuffle(space.working, count, seed)
                    if length > len(space.state):
                        streak, lowest = _extrapolate(problem, space, count, l1, l2, streak, lowest)
                estimate, flipped = _sweep(problem, space, count, l1, l2, positive, error, rounding)
                sweeps, work, budget = sweeps + 1, work + length, budget + 2 * length + 100 * count
                if estimate <= tol * objective / 2 and not (newton and flipped):
                    break
            work += p
        pivot = 1.0
        for i in range(size):
            pivot = min(pivot, (space.root[i, i] / problem.norms[space.members[i]]) ** 2)
        for j in range(p):
            path[at, j] = space.coef[j]
        report[at, GAP], report[at, PASSES] = gap, min(work / whole, passes)
        report[at, CONVERGED], report[at, PIVOT] = gap <= tol * objective, pivot


def _python_seconds(problem: Problem, space: Workspace, penalties: Floats, *_: object) -> float:
    p = len(space.coef)
    return (len(penalties) + 5) * p * (3e-5 + 5e-7 * p) if problem.form == PRODUCTS else math.inf


# It allocates nothing, so it does without Numba's reference counts, which are slow to compile.
descend = Kernel(_descend, _python_seconds, {"fastmath": {"reassoc", "contract"}, "_nrt": False})
