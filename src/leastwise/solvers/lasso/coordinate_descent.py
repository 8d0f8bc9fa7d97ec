"""The kernel that minimises ½‖y − X·w‖² + l1·‖w‖₁ + ½·l2·‖w‖² for a series of penalties.

It sweeps a working set of columns, and stops when the duality gap over all of them is small.
Between sweeps it jumps to the minimum for the current signs, where the sweeps so far have cost as
much as that will. So correlated columns take a few sweeps, and easy problems never pay for a jump.
With too many columns in use to jump, it shuffles them and gathers momentum.
"""

import math
from typing import NamedTuple

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.jit import Kernel, across, inlined

PRODUCTS, DENSE, SPARSE = range(3)
GAP, PASSES, CONVERGED, WEAKEST_PIVOT = range(4)  # the columns of a report

_ROUNDING = 2e-15
_DAMPING = 1e-11  # with dependent columns, a jump then runs on until one of them reaches zero
_FEWEST_NEWCOMERS = 64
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
    pull: Floats
    """Xᵀy"""
    total: float
    """yᵀy"""


class Room(NamedTuple):
    """All the memory that the kernel uses. `members` are the columns that `root` factors."""

    coef: Floats
    state: Floats
    blank: Floats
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
def _balance(slope: float, w: float, l1: float, positive: bool) -> float:
    """The slope that the l1 penalty cancels at w, or of several, the nearest to this one."""
    if w != 0:
        return l1 if w > 0 else -l1
    return l1 if slope > l1 else slope if positive or slope > -l1 else -l1


@inlined
def _gap(l1: float, l2: float, error: float, steepest: float, held: float, off: float) -> float:
    """The gap to the best multiple of the residuals that is feasible in the dual. `held` is
    l1·‖w‖₁. `off` sums w·excess, or without an l1 penalty, excess²."""
    if l1 == 0 and l2 > 0:
        return off / (2 * l2)
    share = l1 / steepest if steepest > l1 else 1.0
    return (1 - share) ** 2 * error / 2 + (1 - share) * held + share * abs(off)


@inlined
def _sweep(
    problem: Problem, room: Room, count: int, l1: float, l2: float, positive: bool,
    error: float, slack: float,
) -> tuple[float, bool]:  # fmt: skip
    """Minimise along each working column. Returns about the gap that the sweep started from, and
    whether it changed any sign."""
    steepest = held = off = 0.0
    flipped = False
    for place in range(count):
        j = room.working[place]
        w, norm = room.coef[j], problem.norms[j]
        slope = _slope(problem, room.state, j) - l2 * w
        excess = slope - _balance(slope, w, l1, positive)
        held += l1 * abs(w)
        if abs(excess) > slack * norm:
            steepest = max(steepest, slope if positive else abs(slope))
            off += excess * (w if l1 else excess)
            curvature = norm * norm + l2
            free = slope + curvature * w
            new = (free - _balance(free, 0.0, l1, positive)) / curvature
            _move(problem, room.state, j, new - w)
            room.coef[j] = new
            flipped |= not new * w > 0
    return _gap(l1, l2, error, steepest, held, off), flipped


@inlined
def _choose(problem: Problem, room: Room, bar: float, positive: bool) -> tuple[int, int, int, bool]:
    """List the columns in use, and the most promising of those with a slope above the bar. Returns
    their number, their length in all, how many are in use, and whether it left promising ones."""
    p, used, promising, best = len(room.coef), 0, 0, 0.0
    for j in range(p):
        slope = room.slopes[j] if positive else abs(room.slopes[j])
        room.scores[j] = 0.0
        if room.coef[j] != 0:
            used += 1
        elif slope > bar and problem.norms[j] > 0:
            room.scores[j] = (slope - bar) / problem.norms[j]
            best = max(best, room.scores[j])
            promising += 1
    wanted = min(max(2 * used, _FEWEST_NEWCOMERS), len(room.state) + 1)
    least, found = 0.0, promising
    for _ in range(12):  # bisect for a score that about the wanted number beat
        if wanted // 2 <= found <= wanted or promising <= wanted:
            break
        middle, above = (least + best) / 2, 0
        for j in range(p):
            above += room.scores[j] > middle
        if above < wanted // 2:
            best = middle
        else:
            least, found = middle, above
    count = length = 0
    for j in range(p):
        if room.coef[j] != 0 or room.scores[j] > least:
            room.working[count] = j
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
def _admit(problem: Problem, room: Room, size: int, j: int, l2: float) -> None:
    """Extend the Cholesky factor by column j."""
    column = room.steps[0]
    _move(problem, room.blank, j, -1.0)
    for i in range(size):
        column[i] = _slope(problem, room.blank, room.members[i])
    _move(problem, room.blank, j, 1.0)
    _solve_lower(room.root, size, column)
    left = whole = problem.norms[j] ** 2 + l2
    for i in range(size):
        room.root[i, size] = column[i]
        left -= column[i] * column[i]
    room.root[size, size] = math.sqrt(max(left, 0.0) + _DAMPING * whole)
    room.members[size], room.is_member[j] = j, 1


@inlined
def _dismiss(room: Room, size: int, place: int) -> None:
    """Take a column out of the factor, and rotate the rows after it back into a triangle."""
    room.is_member[room.members[place]] = 0
    for i in range(size):
        row = room.root[i]
        for k in range(np.uint64(max(place, i - 1)), np.uint64(size - 1)):
            row[k] = row[k + np.uint64(1)]
    for i in range(place, size - 1):
        room.members[i], room.steps[1, i] = room.members[i + 1], room.steps[1, i + 1]
        upper, lower = room.root[i], room.root[i + 1]
        radius = math.sqrt(upper[i] ** 2 + lower[i] ** 2)
        cos, sin = upper[i] / radius, lower[i] / radius
        for k in across(i, size - 1):
            upper[k], lower[k] = cos * upper[k] + sin * lower[k], cos * lower[k] - sin * upper[k]


@inlined
def _jump(
    problem: Problem, room: Room, count: int, size: int, l1: float, l2: float, factored_l2: float
) -> tuple[int, int]:
    """Newton's step on the columns in use, dropping each that reaches zero on the way. Returns the
    factor's new size, and how many solves it took."""
    coef, step, excess, before = room.coef, room.steps[0], room.steps[1], room.scores
    for place in range(size - 1, -1, -1):
        if coef[room.members[place]] == 0:
            _dismiss(room, size, place)
            size -= 1
    for place in range(count):
        j = room.working[place]
        before[j] = coef[j]
        if coef[j] != 0 and not room.is_member[j]:
            _admit(problem, room, size, j, factored_l2)
            size += 1
    for i in range(size):
        j = room.members[i]
        excess[i] = _slope(problem, room.state, j) - l2 * coef[j] - math.copysign(l1, coef[j])
    solves = 0
    while True:
        solves += 1
        for i in range(size):
            step[i] = excess[i]
        _solve_lower(room.root, size, step)
        reach, blocked = 1.0, -1
        for i in range(size - 1, -1, -1):
            total, row = step[i], room.root[i]
            for k in range(np.uint64(i + 1), np.uint64(size)):
                total -= row[k] * step[k]
            step[i], w = total / row[i], coef[room.members[i]]
            if (w > 0) != (step[i] > 0) and abs(w) < reach * abs(step[i]):
                reach, blocked = abs(w / step[i]), i
        for i in range(size):
            j = room.members[i]
            new = coef[j] + reach * step[i]
            coef[j] = new if i != blocked and (new > 0) == (before[j] > 0) else 0.0
            excess[i] *= 1 - reach
        if blocked < 0:
            break
        _dismiss(room, size, blocked)
        size -= 1
    for place in range(count):
        j = room.working[place]
        if coef[j] != before[j]:
            _move(problem, room.state, j, coef[j] - before[j])
    return size, solves


@inlined
def _coast(
    problem: Problem, room: Room, count: int, l1: float, l2: float, streak: int, lowest: float
) -> tuple[int, float]:
    """Carry on along the last step, as in Nesterov's method, or undo it if the objective rose.
    Returns the new count of steps that went down, and the objective."""
    coef, state = room.coef, room.state
    objective = 0.0
    for place in range(count):
        j = room.working[place]
        objective += l1 * abs(coef[j]) + l2 * coef[j] ** 2 / 2
        if problem.form == PRODUCTS:
            objective -= coef[j] * (problem.pull[j] + state[j]) / 2
    if problem.form != PRODUCTS:
        for i in range(len(state)):
            objective += state[i] ** 2 / 2
        objective -= state[-1] ** 2
    rose = streak > 1 and objective > lowest
    push = -1.0 if rose else streak / (streak + 3)
    for place in range(count):
        j = room.working[place]
        w = coef[j]
        coef[j], room.past_coef[j] = w + push * (w - room.past_coef[j]), w
    for i in range(len(state)):
        now = state[i]
        state[i], room.past_state[i] = now + push * (now - room.past_state[i]), now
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
def _refresh(problem: Problem, room: Room) -> None:
    """Work out the state afresh, since its rounding errors add up, and then every slope."""
    for i in range(len(room.state)):
        room.state[i] = problem.origin[i]
    used = False
    for j in range(len(room.coef)):
        if room.coef[j] != 0:
            _move(problem, room.state, j, room.coef[j])
            used = True
    for j in range(len(room.coef)):
        room.slopes[j] = _slope(problem, room.state, j) if used else problem.pull[j]


@inlined
def _assess(
    problem: Problem, room: Room, l1: float, l2: float, positive: bool
) -> tuple[float, float, float, float]:
    """The gap, the objective, its squared terms, and the rounding in a unit column's slope.

    An excess that rounding accounts for is none, or a column in vast units could never pass.
    """
    error, size, held = problem.total, math.sqrt(problem.total), 0.0
    for j in range(len(room.coef)):
        w = room.coef[j]
        error += w * (l2 * w - problem.pull[j] - room.slopes[j])
        size += abs(w) * problem.norms[j]
        held += l1 * abs(w)
    error, slack = max(error, 0.0), _ROUNDING * size
    steepest = off = 0.0
    for j in range(len(room.coef)):
        w = room.coef[j]
        slope = room.slopes[j] - l2 * w
        excess = slope - _balance(slope, w, l1, positive)
        if abs(excess) > slack * problem.norms[j] > 0:
            steepest = max(steepest, slope if positive else abs(slope))
            off += excess * (w if l1 else excess)
    return _gap(l1, l2, error, steepest, held, off), error / 2 + held, error, slack


@inlined
def _jump_cost(problem: Problem, room: Room, count: int, length: int) -> tuple[int, float]:
    """How many columns are in use, and about the work of a jump: boundless if they do not fit."""
    used = new = 0
    for place in range(count):
        j = room.working[place]
        used += room.coef[j] != 0
        new += room.coef[j] != 0 and not room.is_member[j]
    depth = 1 if problem.form == PRODUCTS else length // count
    cost = new * used * (used - new * 0.8 + 2 * depth) / 2 + used * used
    return used, cost if used <= len(room.root) else math.inf


def _descend(
    problem: Problem, room: Room, penalties: Floats, positive: bool, tol: float, passes: float,
    credit: float, path: Floats, report: Floats,
) -> None:  # fmt: skip
    """For each (l1, l2) in turn, from `room.coef`, fill in a row of `path` and of `report`.

    Work is counted in values read. `credit` is the work that jumps may do before any sweep.
    """
    p, size, factored_l2, stale, seed, were_used = len(room.coef), 0, 0.0, True, 0, -1
    whole = len(problem.values) + p
    for at in range(len(penalties)):
        l1, l2 = penalties[at, 0], penalties[at, 1]
        # A factor made for a somewhat larger l2 only takes shorter steps.
        if not 0.75 * factored_l2 <= l2 <= factored_l2:
            for i in range(size):
                room.is_member[room.members[i]] = 0
            size, factored_l2 = 0, l2
        # Slopes seldom change faster than l1, so the last answer shows which columns may enter.
        bar = min(l1, max(2 * l1 - penalties[max(at - 1, 0), 0], 0.8 * l1))
        work, extra_round, jumps = 0, False, False
        while True:
            if stale:
                _refresh(problem, room)
            gap, objective, error, slack = _assess(problem, room, l1, l2, positive)
            stale, close = False, work > 0 and gap <= tol * objective
            # Where jumps are cheap, one more round usually ends on the exact answer.
            extra_round = close and jumps and not extra_round and gap > 1e-4 * tol * objective
            if (close and not extra_round) or work >= passes * whole:
                break
            count, length, used, crowded = _choose(problem, room, bar, positive)
            growing, were_used = crowded and used > 1.2 * were_used, used
            # Look at the other columns again before the work has grown by half.
            limit = min(passes * whole, work + max(work / 2, 4 * whole))
            sweeps, streak, lowest, stale, bar = 0, 0, 0.0, count > 0, l1
            while count and work < limit and not (growing and sweeps == _SWEEPS_WHILE_GROWING):
                used, cost = _jump_cost(problem, room, count, length)
                # While the set grows, a jump is only to keep it from outnumbering the rows.
                jumps = cost <= credit and (not growing or (used >= len(room.state) and not sweeps))
                if jumps:
                    size, solves = _jump(problem, room, count, size, l1, l2, factored_l2)
                    credit, streak = credit - cost - 2 * (solves - 1) * used * used, 0
                elif sweeps >= 2:
                    seed = _shuffle(room.working, count, seed)
                    if length > len(room.state):
                        streak, lowest = _coast(problem, room, count, l1, l2, streak, lowest)
                estimate, flipped = _sweep(problem, room, count, l1, l2, positive, error, slack)
                sweeps, work, credit = sweeps + 1, work + length, credit + 2 * length + 100 * count
                if estimate <= tol * objective / 2 and not (jumps and flipped):
                    break
            work += p
        weakest = 1.0
        for i in range(size):
            weakest = min(weakest, (room.root[i, i] / problem.norms[room.members[i]]) ** 2)
        for j in range(p):
            path[at, j] = room.coef[j]
        report[at, GAP], report[at, PASSES] = gap, min(work / whole, passes)
        report[at, CONVERGED], report[at, WEAKEST_PIVOT] = gap <= tol * objective, weakest


def _python_seconds(problem: Problem, room: Room, penalties: Floats, *_: object) -> float:
    p = len(room.coef)
    return (len(penalties) + 5) * p * (3e-5 + 5e-7 * p) if problem.form == PRODUCTS else math.inf


# It allocates nothing, so it does without Numba's reference counts, which are slow to compile.
descend = Kernel(_descend, _python_seconds, {"fastmath": {"reassoc", "contract"}, "_nrt": False})
