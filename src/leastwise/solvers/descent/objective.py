"""What descent minimises: the mean loss of the residuals, plus a penalty on the coefficients."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.elementwise import where
from leastwise.kernels.jit import inlined

LOSSES = ("squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive")
_VERTICAL = 1e300  # finite, so that it times zero is zero
_HUBER_SIGMAS = 1.345  # 95% efficient on normal noise (Holland and Welsch, 1977)
_MARGIN_SIGMAS = 0.1


class Objective(NamedTuple):
    """mean(loss) + l1·‖coef‖₁ + l2·‖coef‖² / 2. The default is half the mean squared error.

    One shape serves every loss: its derivative is zero up to `margin`, and then rises at `slope`
    until it reaches `cap`.
    """

    l1: float = 0.0
    l2: float = 0.0
    fit_intercept: bool = True
    margin: float = 0.0
    slope: float = 1.0
    cap: float = math.inf
    relative: bool = False
    """Whether epsilon is a multiple of the residuals' scale, which `at_scale` must fill in."""

    def with_loss(self, loss: str, epsilon: float | None) -> Objective:
        relative = epsilon is None and loss != "squared_error"
        if epsilon is None:
            epsilon = _HUBER_SIGMAS if loss == "huber" else _MARGIN_SIGMAS
        margin, slope, cap = {
            "squared_error": (0.0, 1.0, math.inf),
            "huber": (0.0, 1.0, epsilon),
            "epsilon_insensitive": (epsilon, _VERTICAL, 1.0),
            "squared_epsilon_insensitive": (epsilon, 2.0, math.inf),
        }[loss]
        return self._replace(margin=margin, slope=slope, cap=cap, relative=relative)

    @property
    def is_ridge(self) -> bool:
        """Whether a summary of the rows gives the exact optimum."""
        return self == Objective(0.0, self.l2, self.fit_intercept)

    def penalty(self, coef: Floats) -> float:
        lasso = self.l1 and self.l1 * float(np.abs(coef).sum())
        return lasso + (self.l2 and self.l2 * dot(coef, coef) / 2)


@inlined
def at_scale(objective: Objective, sigma: float) -> Objective:
    """A relative objective, for residuals of this scale."""
    l1, l2, fit_intercept, margin, slope, cap, _ = objective
    margin, cap = margin * sigma, cap if margin else cap * sigma
    return Objective(l1, l2, fit_intercept, margin, slope, cap, False)


@inlined
def _excess(objective: Objective, residual: Any) -> Any:
    """How far a residual lies beyond the margin. NaN passes through."""
    beyond = abs(residual) - objective.margin
    return where(beyond < 0, 0.0, beyond)


@inlined
def _steepness(objective: Objective, excess: Any, slope: float) -> Any:
    size = slope * excess
    return where(size > objective.cap, objective.cap, size)


@inlined
def dloss(objective: Objective, residual: Any, slope: float) -> Any:
    """The loss's derivative in the residual, were its slope this one."""
    return np.copysign(_steepness(objective, _excess(objective, residual), slope), residual)


@inlined
def loss(objective: Objective, residual: Any) -> Any:
    excess = _excess(objective, residual)
    size = _steepness(objective, excess, objective.slope)
    return size * (excess - size * (0.5 / objective.slope))


@inlined
def truncate(w: Any, u: Any, q: Any) -> Any:
    """The cumulative L1 penalty (Tsuruoka, Tsujii and Ananiadou, 2009). Coefficient w moves towards
    zero by what is left of u, all the shrinkage so far, after q, the signed moves made already."""
    moved = w - q - np.copysign(u, w)
    return where((w == 0) | ((w > 0) & (moved < 0)) | ((w < 0) & (moved > 0)), 0.0, moved)


def dot(a: Floats, b: Floats) -> float:
    # On long vectors BLAS would wake its own threads, which then spin beside ours.
    return float(a.dot(b) if len(a) < 10_000 else np.einsum("p,p", a, b))
