"""Many targets are fitted a group at a time, since a summary grows with the square of its width."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.fitting.fit import Fit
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


def _field(solution: Solution, name: str) -> Any:
    values = getattr(solution, name)
    return values if np.ndim(values) else np.full(len(solution.coef), values)
