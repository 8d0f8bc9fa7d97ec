"""Many targets are fitted a group at a time, since a summary grows with the square of its width."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.fitting.fit import Fit
from leastwise.kernels.arrays import Floats
from leastwise.moments.moments import Moments
from leastwise.solvers.method import Method
from leastwise.solvers.solution import Solution

_BY_TARGET = ("coef", "intercept", "dual_gap", "passes")


def fit_each(
    method: Method,
    summaries: Sequence[Moments | Callable[[], Moments] | None],
    groups: Sequence[slice],
    solution: Solution | None = None,
) -> list[Fit]:
    """A fit for each group, from its summary. The method and the solution cover every target."""
    if len(groups) == 1:
        return [Fit(method, summaries[0], solution)]
    alphas = method.target_alphas
    return [
        Fit(
            replace(method, target_alphas=alphas[group]) if len(alphas) > 1 else method,
            summary,
            solution and replace(solution, **{n: _field(solution, n)[group] for n in _BY_TARGET}),
        )
        for summary, group in zip(summaries, groups, strict=True)
    ]


def joined_solution(fits: Sequence[Fit]) -> Solution:
    """The solution for every target."""
    if len(fits) == 1:
        return fits[0].solution
    parts = [fit.solution for fit in fits]
    worst = next((part for part in parts if part.shortfall), parts[0])
    joined: dict[str, Any] = {n: np.concatenate([_field(p, n) for p in parts]) for n in _BY_TARGET}
    return replace(worst, **joined)


def prediction_origin(
    fits: Sequence[Fit], coef: Floats, intercept: Any
) -> tuple[Floats | None, Any]:
    """None and the intercept, unless predicting from zero would lose digits."""
    for fit in fits:
        if fit.is_far_from_zero:
            return _about_mean(fits, coef, intercept)
    return None, intercept


def _about_mean(fits: Sequence[Fit], coef: Floats, intercept: Any) -> tuple[Floats | None, Any]:
    """An origin among the rows, and the prediction there, from which the others lose few digits.

    A fitted line passes through the mean. One that does not, as the user has changed it, stays.
    """
    summaries = [fit.require_moments() for fit in fits]
    p, first = summaries[0].n_features, summaries[0]
    mean, targets = first.mean[:p], np.concatenate([each.mean[p:] for each in summaries])
    if coef.size != len(targets) * p:
        return None, intercept
    rounding = 1e-14 * (np.abs(coef) @ np.abs(mean) + np.abs(targets))
    if not (np.abs(coef @ mean + intercept - targets) <= rounding).all():
        return None, intercept
    origin = np.where(np.abs(mean) > first.deviations[:p], mean, 0.0)  # sparse columns stay so
    return origin, targets - coef @ (first.exact_mean[:p] - origin).hi


def _field(solution: Solution, name: str) -> Any:
    values = getattr(solution, name)
    return values if np.ndim(values) else np.full(len(solution.coef), values)
