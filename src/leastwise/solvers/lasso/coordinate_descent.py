"""The kernel that solves a `Problem` for a series of penalties.

Coordinate descent (Friedman, Hastie and Tibshirani 2010) sets each wⱼ to
soft_threshold(sⱼ + c·wⱼ, l1) / c, with c = ‖xⱼ‖² + l2. It sweeps a working set of columns, and
stops when the duality gap over all of them is small.

It takes a Newton step once the sweeps have cost as much as that will. So correlated columns take a
few sweeps, and easy problems never pay for one. Meanwhile it shuffles the columns and extrapolates.
"""

import math

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.jit import REORDERING, Kernel, inlined
from leastwise.solvers.lasso.newton import newton_cost, newton_step
from leastwise.solvers.lasso.problem import (
    CONVERGED,
    DENSE,
    GAP,
    PASSES,
    PIVOT,
    PRODUCTS,
    ROUNDING,
    Problem,
    Workspace,
    column_slope,
    move,
    move_then_slope,
)

_FEWEST_CANDIDATES = 64
_SWEEPS_WHILE_GROWING = 2
_BRIEF_SWEEPS = 150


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
    error: float, rounding: float, rounded: Array,
) -> tuple[float, bool]:  # fmt: skip
    """Minimise along each working column. Returns about the gap that the sweep started from, and
    whether it changed any sign."""
    max_slope = penalty = violations = 0.0
    flipped, moved, change = False, 0, 0.0  # each move waits for the next column
    for place in range(count):
        j = space.working[place]
        w, norm = space.coef[j], problem.norms[j]
        if len(rounded):
            slope = move_then_slope(problem, rounded, space.state, moved, change, j)
        elif change and problem.form == DENSE:
            slope = move_then_slope(problem, problem.values, space.state, moved, change, j)
        else:
            if change:
                move(problem, space.state, moved, change)
            slope = column_slope(problem, space.state, j)
        slope, moved, change = slope - l2 * w, j, 0.0
        violation = slope - _subgradient(slope, w, l1, positive)
        penalty += l1 * abs(w)
        if abs(violation) > rounding * norm:
            max_slope = max(max_slope, slope if positive else abs(slope))
            violations += violation * (w if l1 else violation)
            curvature = norm * norm + l2
            unpenalised = slope + curvature * w
            new = (unpenalised - _subgradient(unpenalised, 0.0, l1, positive)) / curvature
            space.coef[j], change = new, new - w
            flipped |= not new * w > 0
    move(problem, space.state, moved, change)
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
    # Leaving out a few saves little, and each that is needed later undoes the progress.
    takes_all = 2 * (used + found) > p
    count = length = 0
    for j in range(p):
        if space.coef[j] != 0 or space.scores[j] > least or (takes_all and problem.norms[j] > 0):
            space.working[count] = j
            count += 1
            length += problem.starts[j + 1] - problem.starts[j] + 1
    return count, length, used, found < promising and not takes_all


@inlined
def _extrapolation(problem: Problem, space: Workspace, count: int, l1: float, l2: float) -> float:
    """The multiple of the way from the past point to this one by which it is best to go on."""
    coef, state, past_state = space.coef, space.state, space.past_state
    slope = curvature = penalty_slope = 0.0
    for place in range(count):
        j = space.working[place]
        w, change = coef[j], coef[j] - space.past_coef[j]
        slope, curvature = slope + l2 * w * change, curvature + l2 * change * change
        penalty_slope += l1 * (change if w > 0 else -change if w < 0 else abs(change))
        if problem.form == PRODUCTS:
            slope -= change * state[j]
            curvature -= change * (state[j] - past_state[j])
    if problem.form != PRODUCTS:
        for i in range(len(state)):
            change = state[i] - past_state[i]
            slope, curvature = slope + state[i] * change, curvature + change * change
        change = state[-1] - past_state[-1]
        slope, curvature = slope - 2 * state[-1] * change, curvature - 2 * change * change
    # Any further would multiply the rounding by which the state has left the coefficients.
    length = min(-(slope + penalty_slope) / curvature, 1.0) if curvature > 0 else 0.0
    while length > 0.1:  # the penalty turns up wherever a coefficient crosses zero
        rise = length * (slope + length * curvature / 2)
        for place in range(count):
            j = space.working[place]
            rise += l1 * (abs(coef[j] + length * (coef[j] - space.past_coef[j])) - abs(coef[j]))
        if rise < 0:
            return length
        length /= 2
    return 0.0


@inlined
def _extrapolate(problem: Problem, space: Workspace, count: int, length: float) -> None:
    """With an exact length, this is the method of parallel tangents (Shah, Buehler and Kempthorne
    1964)."""
    coef, state = space.coef, space.state
    for place in range(count):
        j = space.working[place]
        w = coef[j]
        coef[j], space.past_coef[j] = w + length * (w - space.past_coef[j]), w
    for i in range(len(state)):
        now = state[i]
        state[i], space.past_state[i] = now + length * (now - space.past_state[i]), now
    # Residuals that drift off centre would seem to fall without end along dependent columns.
    if len(problem.unit):
        along = 0.0
        for i in range(len(problem.unit)):
            along += problem.unit[i] * state[i]
        state[-1] = -along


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
            move(problem, space.state, j, space.coef[j])
            used = True
    for j in range(len(space.coef)):
        space.slopes[j] = column_slope(problem, space.state, j) if used else problem.Xty[j]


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
    error, rounding = max(error, 0.0), ROUNDING * size
    max_slope = violations = 0.0
    for j in range(len(space.coef)):
        w = space.coef[j]
        slope = space.slopes[j] - l2 * w
        violation = slope - _subgradient(slope, w, l1, positive)
        if abs(violation) > rounding * problem.norms[j] > 0:
            max_slope = max(max_slope, slope if positive else abs(slope))
            violations += violation * (w if l1 else violation)
    return _gap(l1, l2, error, max_slope, penalty, violations), error / 2 + penalty, error, rounding


def _descend(
    problem: Problem, space: Workspace, penalties: Floats, positive: bool, tol: float,
    passes: float, budget: float, path: Floats, report: Floats,
) -> None:  # fmt: skip
    """For each (l1, l2) in turn, from `space.coef`, fill in a row of `path` and of `report`.

    Work is counted in values read. `budget` is what Newton steps may do before any sweep.
    """
    p, size, factored_l2, stale, seed, were_used = len(space.coef), 0, 0.0, True, 0, -1
    whole, has_rounded = len(problem.values) + p, False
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
        work, extra_round, newton, may_round = 0, False, False, len(space.rounded) > 0
        last_gap = math.inf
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
            # Look at the other columns again before the work has grown by half, if they are many.
            has_most = 2 * count > p
            stride = max(4 * work, 24 * whole) if has_most else max(work / 2, 4 * whole)
            limit = min(passes * whole, work + stride)
            sweeps, has_past, stale, cutoff = 0, False, count > 0, l1
            # In float32 the gap falls only so far, and Newton steps are never exact.
            may_round, last_gap = may_round and not newton and gap < last_gap / 2, gap
            rounded = space.rounded[: len(space.rounded) * (may_round and has_most)]
            if len(rounded) and not has_rounded:
                for i in range(len(rounded)):
                    rounded[i] = problem.values[i]
                has_rounded = True
            while count and work < limit and not (growing and sweeps == _SWEEPS_WHILE_GROWING):
                used, cost = newton_cost(problem, space, count, length)
                # While the set grows, Newton steps only keep it from outnumbering the rows.
                useful = not growing or (used >= len(space.state) and not sweeps)
                newton = useful and cost <= budget
                if newton:
                    size, solves = newton_step(problem, space, count, size, l1, l2, factored_l2)
                    budget, has_past = budget - cost - 2 * (solves - 1) * used * used, False
                elif sweeps and not growing:
                    seed = _shuffle(space.working, count, seed)
                    if length > len(space.state):
                        onward = _extrapolation(problem, space, count, l1, l2) if has_past else 0.0
                        _extrapolate(problem, space, count, onward)
                        has_past = True
                estimate, flipped = _sweep(
                    problem, space, count, l1, l2, positive, error, rounding, rounded
                )
                # Along a path a factor serves many penalties. One alone is often done without it.
                pay = 2.0 if len(penalties) > 1 or work > _BRIEF_SWEEPS * length else 0.5
                budget += pay * length + 100 * count
                sweeps, work = sweeps + 1, work + length
                if estimate <= tol * objective / 2 and not (newton and flipped):
                    may_round &= not len(rounded)  # what is left may be their error
                    break
            work += p
        pivot = 1.0
        for i in range(size):
            pivot = min(pivot, (space.root[i, i] / problem.norms[space.members[i]]) ** 2)
        for j in range(p):
            path[at, j] = space.coef[j]
        report[at, GAP], report[at, PASSES] = gap, min(work / whole, passes)
        report[at, CONVERGED], report[at, PIVOT] = gap <= tol * objective, pivot


# It allocates nothing, so it does without Numba's reference counts, which are slow to compile.
descend = Kernel(_descend, None, REORDERING | {"_nrt": False})
