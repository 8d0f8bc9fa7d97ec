"""Batch gradient descent on half the mean squared error, plus alpha·‖coef‖² / 2.

Textbook steps converge only at a rate below 2 / the Hessian's largest eigenvalue. Automatic ones
are conjugate gradients (Hestenes and Stiefel, 1952), preconditioned by the Hessian's diagonal.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from leastwise.kernels.arrays import Array, Floats, is_sparse
from leastwise.kernels.elementwise import inner
from leastwise.kernels.jit import across, optional_reordering_kernel
from leastwise.matrices.columns import Columns
from leastwise.moments.moments import Moments
from leastwise.moments.summarize import summarize
from leastwise.solvers.descent.evaluators import Evaluator, RowEvaluator, SummaryEvaluator
from leastwise.solvers.descent.objective import Objective, dot
from leastwise.solvers.descent.packed_rows import PackedRows
from leastwise.solvers.descent.progress import (
    Descent,
    DivergenceError,
    Line,
    Watcher,
    how_far_short,
    round_down,
)
from leastwise.wording import counted

TOLERANCE = 1e-12
_WORTH_A_WARNING = 1e-6  # of the variance of y
_SCALED_STEPS = 100  # before the summary is used as the preconditioner
_ALWAYS_SUMMARY, _NEVER_SUMMARY = 300, 4096  # features

Steps = tuple[Floats, Floats, bool]
"""Some steps: the point after each, the objective there, and whether the last one has arrived."""


def from_summary(moments: Moments, alpha: float = 0.0, fit_intercept: bool = True) -> Evaluator:
    return SummaryEvaluator(moments, Objective(0.0, float(alpha), fit_intercept))


def descend_rows(
    X: Any,
    y: Array,
    weights: Floats | None,
    objective: Objective,
    start: Line,
    rate: float | None,
    max_steps: int,
    **options: Any,
) -> Descent:
    """`descend`, on a summary of the rows unless its steps would cost more than theirs."""
    n, p = X.shape
    entries = X.nnz if is_sparse(X) else n * p
    if p <= _ALWAYS_SUMMARY or (p <= _NEVER_SUMMARY and p * p <= entries):
        moments = summarize(X, y, weights)
        moments.require_solvable(getattr(X, "names", None))
        return descend(
            SummaryEvaluator(moments, objective), rate, max_steps, start=start, **options
        )

    batch = PackedRows(X, y, weights)
    evaluator = RowEvaluator(lambda: iter([batch]), p, objective)
    if rate is None or is_sparse(X) or n >= min(_ALWAYS_SUMMARY, max_steps // 2):
        return descend(evaluator, rate, max_steps, start=start, **options)
    # Textbook steps stay in the span of the start and these few rows, and turn with the axes.
    rows = Columns.of(X).to_array()
    axes, turned = np.linalg.qr(np.vstack([rows, start.coef]).T)
    start = Line(turned[:, -1], start.intercept)
    run = descend_rows(turned.T[:-1], y, weights, objective, start, rate, max_steps, **options)
    run.line = Line(axes @ run.line.coef, run.line.intercept)
    run.path = run.path and [Line(axes @ coef, intercept) for coef, intercept in run.path]
    return run


@np.errstate(all="ignore")
def descend(
    evaluator: Evaluator,
    rate: float | None = None,
    max_steps: int = 1000,
    tol: float | None = TOLERANCE,
    *,
    summed: bool = False,
    start: Line | None = None,
    keep_path: bool = False,
    watch: Watcher | None = None,
) -> Descent:
    """Take textbook steps of this `rate` on the mean or `summed` gradient, or with None, scaled
    steps of the best length. Stop within `tol`·var(y) of the least mean squared error."""
    start = start or Line(np.zeros(len(evaluator.shift)), 0.0)
    run = Descent.starting(start, keep_path)
    if not max_steps:
        return run
    goal = -np.inf if tol is None else tol * evaluator.scale
    factor = evaluator.weight if summed else 1.0
    point = evaluator.point(start)
    if rate is None:
        runs_of_steps = _automatic_steps(evaluator, point, goal)
    elif isinstance(evaluator, SummaryEvaluator):
        runs_of_steps = _summary_steps(evaluator, point, rate * factor, goal, max_steps)
    else:
        runs_of_steps = _row_steps(evaluator, point, rate * factor, goal)

    lowest, limit, arrived = (np.inf if rate is None else evaluator.at(point).value), None, False
    for points, values, arrived in runs_of_steps:
        # Below the limit every step goes down, so a rise is divergence, or else only rounding.
        rounding = 1e-13 * (lowest + evaluator.scale)
        if rate is not None and not (np.diff(values, prepend=lowest) <= rounding).all():
            limit = limit or 2 / (_largest_eigenvalue(evaluator) * factor)
            if rate >= limit or not np.isfinite(values).all():
                raise _diverged(rate, limit)
        lowest, point = values[-1], points[-1]
        run.losses += values.tolist()
        if run.path is not None:
            run.path += map(evaluator.line, points)
        if watch:
            watch(len(run.losses), run.losses[-1])
        if arrived or len(run.losses) == max_steps:
            break
    run.line, run.rows_evaluated = evaluator.line(point), len(run.losses) * evaluator.count
    if not arrived:
        run.shortfall = _shortfall(evaluator, run, max(goal, _WORTH_A_WARNING * evaluator.scale))
    return run


def _shortfall(evaluator: Evaluator, run: Descent, allowed: float) -> str | None:
    opening = (
        f"Gradient descent stopped short of the optimum after {counted(len(run.losses), 'step')}"
    )
    if isinstance(evaluator, SummaryEvaluator):
        value = evaluator.exact_value(run.line)
        gap, detail = value - evaluator.least, how_far_short(value, evaluator.least)
    else:
        iterate = evaluator.at(evaluator.point(run.line))
        gap = dot(iterate.gradient * _preconditioner(evaluator), iterate.gradient) / 2
        detail = f"the loss is {iterate.value:.6g} and still falling"
    return f"{opening}: {detail}." if gap > allowed else None


def _preconditioner(evaluator: Evaluator) -> Floats:
    """The inverse of the Hessian's diagonal."""
    precision = evaluator.precision
    return np.append(precision / (1 + evaluator.objective.l2 * precision), 1.0)


def _automatic_steps(evaluator: Evaluator, point: Floats, goal: float) -> Iterator[Steps]:
    summary = evaluator if isinstance(evaluator, SummaryEvaluator) else None
    scaling = _preconditioner(evaluator)
    if evaluator.objective.l2:  # a constant column's coefficient earns nothing for its penalty
        point = np.where(scaling == 0, 0.0, point)
    _, value, gradient = evaluator.at(point)
    direction = -scaling * gradient
    slope = -dot(direction, gradient)
    steps = 0
    while summary is None or steps < _SCALED_STEPS:
        change = evaluator.hessian_times(direction)
        curvature = dot(direction, change)
        if slope > 1e-26 * evaluator.scale and curvature > 0:
            length = slope / curvature
            point, gradient = point + length * direction, gradient + length * change
            value = max(value - length * slope / 2, summary.least if summary else 0.0)
            slope, previous = dot(gradient * scaling, gradient), slope
            direction = slope / previous * direction - scaling * gradient
        steps += 1
        # With correlated columns a small gradient may be far from the optimum. A summary tells.
        flat = slope <= 1e-4 * goal
        if flat and summary:
            value = summary.exact_value(summary.line(point))
        arrived = flat and not (summary and value - summary.least > goal)
        yield point[None], np.array([value]), arrived
        if flat:
            break
    assert summary is not None
    while True:  # in whitened columns the gradient points straight at the optimum
        yield summary.point(summary.optimum)[None], np.array([summary.least]), goal >= 0


def _raw_gradient(evaluator: Evaluator, gradient: Floats) -> Floats:
    """With respect to the coefficients and the intercept, in place of the offset."""
    raw: Floats = gradient + np.append(evaluator.shift, 0.0) * gradient[-1]
    return raw


def _as_move(evaluator: Evaluator, change: Floats) -> Floats:
    """A change in the coefficients and the intercept, as a change in the point."""
    return np.append(change[:-1], change[-1] + dot(evaluator.shift, change[:-1]))


def _row_steps(evaluator: Evaluator, point: Floats, rate: float, goal: float) -> Iterator[Steps]:
    scaling, gradient = _preconditioner(evaluator), evaluator.at(point).gradient
    while True:
        point = point - rate * _as_move(evaluator, _raw_gradient(evaluator, gradient))
        _, value, gradient = evaluator.at(point)
        yield point[None], np.array([value]), dot(gradient * scaling, gradient) / 2 <= goal


def _summary_steps(
    evaluator: SummaryEvaluator, point: Floats, rate: float, goal: float, steps: int
) -> Iterator[Steps]:
    objective, point = evaluator.objective, point.copy()
    at_once = max(1, min(1000, 50_000_000 // len(point) ** 2))
    for done in range(0, steps, at_once):
        size = min(at_once, steps - done)
        points, values = np.empty((size, len(point))), np.empty(size)
        taken = _take_steps(
            evaluator.products, evaluator.shift, objective.l2, rate, evaluator.least + goal,
            point, points, values,
        )  # fmt: skip
        arrived = values[taken - 1] <= evaluator.least + goal
        yield points[:taken], np.maximum(values[:taken], evaluator.least), arrived


@optional_reordering_kernel(lambda products, *args: len(args[-1]) * (7e-6 + 1e-9 * products.size))
def _take_steps(
    products: Floats, shift: Floats, alpha: float, rate: float, target: float, point: Floats,
    points: Floats, values: Floats,
) -> int:  # fmt: skip
    """`_row_steps` on a summary, until `values` is full or reaches the target. Returns how many."""
    p = len(shift)
    gradient = np.empty(p)
    for step in range(len(values) + 1):
        offset = point[p]
        value = products[p, p] + offset * offset
        for i in across(0, p):
            product = alpha * point[i]
            for j in across(0, p):
                product += inner(products[i, j], point[j])
            gradient[i] = product - products[p, i] + shift[i] * offset
            value += inner(point[i], product - 2 * products[p, i])
        if step:
            values[step - 1] = value / 2
            if step == len(values) or value / 2 <= target:
                return step
        point[p] -= rate * offset
        for i in across(0, p):
            points[step, i] = point[i] = point[i] - rate * gradient[i]
            point[p] -= rate * inner(gradient[i], shift[i])
        points[step, p] = point[p]
    return 0


def _largest_eigenvalue(evaluator: Evaluator) -> float:
    """Of the Hessian in the user's own columns, by Lanczos iteration."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    def hessian_times(change: Floats) -> Floats:
        return _raw_gradient(evaluator, evaluator.hessian_times(_as_move(evaluator, change)))

    size = len(evaluator.shift) + 1
    probe = np.cos(np.arange(1.0, size + 1) ** 2)  # favours no direction
    probe[-1] *= evaluator.objective.fit_intercept
    unit = float(np.abs(hessian_times(probe)).max())
    if not unit:
        return np.finfo(float).tiny.item()
    mask = np.append(np.ones(size - 1), evaluator.objective.fit_intercept)
    hessian = LinearOperator((size, size), lambda v: hessian_times(v * mask) / unit, dtype=float)
    return unit * float(eigsh(hessian, 1, v0=probe, tol=1e-6, return_eigenvectors=False)[0])


def _diverged(rate: float, limit: float) -> DivergenceError:
    safe = round_down(limit / 2)
    return DivergenceError(
        f"Gradient descent diverged: a learning rate of {rate:g} overshoots by more at every step. "
        f"Use {safe:g}; on these columns it must stay below {limit:.3g}.",
        safe,
    )
