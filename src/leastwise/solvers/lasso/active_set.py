"""The active-set method of Osborne, Presnell and Turlach (2000), in array operations.

It solves for the present signs, drops a column that would cross zero, and otherwise takes in the
column whose slope is furthest above the penalty.
"""

from collections.abc import Callable

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.jit import can_skip_numba
from leastwise.moments.factors.exact import ExactFactor
from leastwise.solvers.lasso import coordinate_descent
from leastwise.solvers.lasso.problem import (
    PRODUCTS,
    ROUNDING,
    Problem,
)

_DAMPING = 1e-14  # with dependent columns, a step runs on until one reaches zero
_MOST_SECONDS = 1.0
_AT_ONCE = 16  # penalties
_REPEATS = 3  # steps with the same signs, each of which corrects the rounding of the last


def follow_path(
    problem: Problem, products_of: Callable[[int], Floats], coef: Floats, penalties: Floats,
    positive: bool, path: Floats, report: Floats,
) -> int:  # fmt: skip
    """As `coordinate_descent.descend`, in float64, until Numba is worth its wait. Returns how many
    of the penalties it solved. `products_of` gives a row of XᵀX."""
    norms, p, signs = problem.norms, len(coef), np.sign(coef)
    scaling = np.divide(1, norms, out=np.zeros(p), where=norms > 0)
    reading = 0.0 if problem.form == PRODUCTS else 2e-5 + len(problem.values) * 4e-10
    products: dict[int, Floats] = {}
    at, steps, repeats, spent = 0, 0, 0, 0.0
    while at < len(penalties):
        used = np.flatnonzero(signs)
        k, new = len(used), [j for j in used.tolist() if j not in products]
        seconds = 6e-5 + p * (k + 30) * 2e-9 + k**2 * 1e-8 + k**3 * 1e-10 + len(new) * reading
        spent += seconds
        if spent > _MOST_SECONDS or not can_skip_numba(seconds, coordinate_descent.__name__):
            return at
        products.update((j, products_of(j)) for j in new)
        rows = np.array([products[j] for j in used.tolist()]).reshape(k, p)

        # With one l2, the same matrix serves the penalties that follow, while the signs hold.
        l2, some = penalties[at, 1], penalties[at : at + _AT_ONCE]
        l1 = some[: len(some) if (some[:, 1] == l2).all() else 1, :1]
        w, hessian, scale = coef[used], rows[:, used], (norms[used] ** 2 + l2) ** -0.5
        slopes = problem.Xty[used] - w @ hessian - l2 * w
        hessian *= scale * scale[:, None]
        hessian.flat[:: k + 1] = 1 + _DAMPING
        try:
            inverse = np.linalg.inv(hessian)
        except np.linalg.LinAlgError:
            return at
        minima = w + ((slopes - l1 * signs[used]) * scale) @ inverse * scale
        holds, steps = (minima * signs[used] > 0).all(axis=1), steps + 1
        is_stuck = steps > 100 + 4 * p or repeats > _REPEATS
        if not (holds[0] or is_stuck):
            leaving, length = _first_to_cross(w, minima[0] - w, signs[used])
            coef[used] += min(length, 1.0) * (minima[0] - w)
            coef[used[leaving]] = signs[used[leaving]] = 0.0
            repeats += length == 0  # it has only just come in
            continue

        slopes = problem.Xty - minima @ rows
        excess = (slopes if positive else np.abs(slopes)) - l1
        excess[:, used] = np.abs(slopes[:, used] - l2 * minima - l1 * signs[used])
        excess = (excess - 1e-12 * l1) * scaling
        rounding = ROUNDING * (np.sqrt(problem.yty) + np.abs(minima) @ norms[used])
        holds &= excess.max(axis=1) <= rounding
        count = len(holds) if holds.all() else int(holds.argmin())
        if is_stuck and not count:
            if problem.form != PRODUCTS:
                return at
            path[at], report[at] = coef, (np.inf, 1, False, 0.0)  # for `refine_exactly`
            at, steps, repeats, signs = at + 1, 0, 0, np.sign(coef)
            continue
        coef[used] = minima[max(count - 1, 0)]
        if count:
            done = slice(at, at := at + count)
            path[done], path[done, used] = 0.0, minima[:count]
            report[done] = 0.0, 1, True, 1 / np.abs(inverse.diagonal()).max(initial=1.0)
            steps = repeats = 0
        if count < len(holds):
            excess[count, used] = 0
            entering = excess[count].argmax()
            if excess[count, entering] <= rounding[count]:
                repeats += not count
            elif (minima[count] * signs[used] > 0).all():
                coef[used], signs[entering] = minima[count], np.sign(slopes[count, entering])
    return at


def _first_to_cross(coef: Floats, step: Floats, signs: Floats) -> tuple[int, float]:
    """Which coefficient reaches zero first, and after how much of the step: infinity if none."""
    lengths = np.full(len(coef), np.inf)
    np.divide(np.abs(coef), np.abs(step), out=lengths, where=step * signs < 0)
    first = int(lengths.argmin())
    return first, float(lengths[first])


def refine_exactly(
    products: DoubleDouble,
    noise: Floats,
    target: int,
    coef: Floats,
    l1: float,
    l2: float,
    positive: bool,
) -> bool:
    """Move `coef` to the minimum in double-double, where its columns are too near collinear for
    float64, and say whether it got there. `products` are those of `[X, y]`."""
    p = len(noise)
    squares, Xty = products.hi.diagonal(), products[None, p + target][:, :p]
    norms = np.sqrt(np.where(squares[:p] > noise, squares[:p], 0.0))
    margin = 1e-12 * l1 + 1e-26 * norms * np.sqrt(abs(squares[p + target]))
    features = products[:p, :p]
    exact, signs, barred = DoubleDouble.of(coef[None]), np.sign(coef), norms == 0
    for _ in range(100 + 4 * p):
        used = np.flatnonzero(signs)
        factor = ExactFactor(features[used[:, None], used], noise[used], l2)
        basis, step = used[factor.basis], DoubleDouble(np.zeros((2, 1, p)))
        if len(factor.dependent):
            # This direction changes no prediction, so follow it the way that the penalty falls.
            step[:, basis] = -factor.dependencies()[:1]
            step[0, used[factor.dependent[0]]] = 1.0
            step, limit = -step if step.hi[0] @ signs > -1e-12 else step, np.inf
        else:
            minimum = factor.solve(Xty[:, basis] - l1 * signs[None, basis])
            step[:, basis], limit = minimum - exact[:, basis], 1.0
        leaving, length = _first_to_cross(exact.hi[0], step.hi[0], signs)
        if length < limit:
            barred[leaving] |= length == 0  # it has only just come in
            exact = exact + step * length
            exact[0, leaving] = signs[leaving] = 0.0
            continue
        exact = exact + step
        slopes = (Xty - exact @ features).hi[0]
        violation = (slopes if positive else np.abs(slopes)) - l1 - margin
        candidates = np.flatnonzero((violation > 0) & (signs == 0) & ~barred)
        if not len(candidates):
            coef[:] = exact.hi[0]
            return True
        entering = candidates[(violation[candidates] / norms[candidates]).argmax()]
        signs[entering] = np.sign(slopes[entering])
    return False
