"""Learn from rows that are seen once, with no schedule: choose the kind of step, and take them."""

import numpy as np

from leastwise.solvers.descent.objective import Objective
from leastwise.solvers.descent.packed_rows import PackedRows
from leastwise.solvers.descent.progress import Line
from leastwise.solvers.descent.scales import RunningScales
from leastwise.solvers.descent.sgd_implicit import ImplicitSGD
from leastwise.solvers.descent.sgd_rls import RLS

_ALWAYS_RLS, _NEVER_RLS = 64, 512  # features
_RLS_ROWS = 2048  # at once
_LITTLE_LEFT = 0.004  # of R²


class StreamingSGD:
    """Plain least squares on few columns takes second-order steps. On some hundreds it starts with
    them, and goes over to first-order steps once more rows could add little to R²."""

    def __init__(
        self,
        objective: Objective,
        average_from: int,
        scales: RunningScales,
        start: Line | None,
        steps: int,
        sigma: float = 0.0,
    ) -> None:
        """A `start` counts for as much as the rows that `scales` has seen, in these `steps`.
        `sigma` is the scale of its residuals, if that is known."""
        p = scales.n_features
        self._objective, self.scales, self.steps = objective, scales, steps
        self.line = start or Line(np.zeros(p), 0.0)
        plain = objective.is_ridge and not objective.l2 and not average_from
        self.method: RLS | ImplicitSGD
        if plain and p <= (_ALWAYS_RLS if scales.count else _NEVER_RLS):
            self.method = RLS(scales, self.line, objective.fit_intercept)
        else:
            self.method = ImplicitSGD(scales, start, steps, objective, average_from, sigma)

    def learn(self, batch: PackedRows, seed: int | None) -> float:
        """Step on every row once. Returns the mean objective, each row's taken before its step."""
        scales, weight, objective = self.scales, self.scales.weight, self._objective
        lazily = isinstance(self.method, ImplicitSGD)
        scales.observe(batch, objective.fit_intercept, lazily, strict=True)
        total, line = 0.0, np.empty(batch.n_features + 1)
        for order in batch.runs(None if seed is None else seed + self.steps):
            done = 0
            while done < len(order):
                if self._has_little_left():
                    self.method = ImplicitSGD(scales, self.line, self.steps, objective, 0)
                end = done + _RLS_ROWS if isinstance(self.method, RLS) else None
                rows = order[done:end]
                losses, self.steps = self.method.step(batch, rows, self.steps, line)
                total, done, self.line = total + losses, done + len(rows), Line(line[:-1], line[-1])
        return total / (scales.weight - weight or 1.0) + objective.penalty(self.line.coef)

    def _has_little_left(self) -> bool:
        """Fitted to n rows, p columns miss the best R² by about p / n of the noise's share."""
        n, p = self.steps, len(self.line.coef)
        if p <= _ALWAYS_RLS or n < 4 * p or isinstance(self.method, ImplicitSGD):
            return False
        return self.method.unexplained * p / (n - p) < _LITTLE_LEFT
