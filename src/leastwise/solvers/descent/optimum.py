"""Check a run of stochastic descent against the exact line."""

import math
from collections.abc import Callable

import numpy as np

from leastwise.kernels.caching import cached_property
from leastwise.moments.moments import Moments
from leastwise.solvers.descent.evaluators import SummaryEvaluator, mean_loss
from leastwise.solvers.descent.objective import Objective
from leastwise.solvers.descent.packed_rows import PackedBatches
from leastwise.solvers.descent.progress import Descent, Line, how_far_short

NEARLY_ZERO = 1e-12  # of the first loss: a fit this good is not held to a share of what is left
_FLOAT64_DOUBT = 1e-10  # of each column's squares; far above the rounding of their factorisation


class Optimum:
    """The exact least-squares or ridge line, worked out when first needed. For any other
    objective it is not the optimum, but a run that it beats is still known to be short."""

    def __init__(
        self, summary: Callable[[], Moments], batches: PackedBatches, objective: Objective
    ) -> None:
        self._summary, self._batches, self._objective = summary, batches, objective
        self._rows, self._slack, self._strength = 0, NEARLY_ZERO, 1.0

    def divide_by_rows(self, rows: int) -> None:
        """A schedule's loss is a mean over the rows, not their weight, and never quite vanishes.
        It is taken along the epoch, and so is not that of the last line."""
        self._rows, self._slack = rows, 1e-6

    @cached_property
    def _moments(self) -> Moments:
        return self._summary()

    @cached_property
    def _lower_bound(self) -> float:
        """On the least squared loss, from one Cholesky factorisation in float64."""
        moments, objective = self._moments, self._objective
        products = moments.products(objective.fit_intercept).hi / moments.weight
        diagonal = products.ravel()[:: len(products) + 1]
        diagonal *= 1 - _FLOAT64_DOUBT
        diagonal[:-1] += objective.l2
        try:
            return float(np.linalg.cholesky(products)[-1, -1] ** 2 / 2)
        except np.linalg.LinAlgError:
            return 0.0

    @cached_property
    def _evaluator(self) -> SummaryEvaluator:
        moments, objective = self._moments, self._objective
        self._strength = self._rows / moments.weight if self._rows else 1.0
        ridge = Objective(0.0, objective.l2 * self._strength, objective.fit_intercept)
        return SummaryEvaluator(moments, ridge)

    def gap(self, run: Descent, objective: Objective, share: float) -> str | None:
        """How far short its line is, if by more than this share of the least loss."""
        exact, measured = objective.is_ridge, None if self._rows else run.losses[-1]
        if exact and measured and measured < (1 + share) * self._lower_bound:
            return None
        evaluator = self._evaluator
        value = self._value(run.line, objective) if exact or measured is None else measured
        scale = evaluator.scale
        least = evaluator.least if exact else self._value(evaluator.optimum, objective)
        scale = min(scale, objective.cap * math.sqrt(scale))
        if not value - least > max(share * least, self._slack * scale):
            return None
        if exact:
            return how_far_short(value, least)
        return f"the loss is {value:.6g}, and even the least-squares line reaches {least:.6g}"

    def _value(self, line: Line, objective: Objective) -> float:
        if objective.is_ridge:
            return self._evaluator.exact_value(line)
        penalty = self._strength * objective.penalty(line.coef)
        return mean_loss(self._batches, objective, line) + penalty
