"""A fitted equation, and its answers for rows."""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.design.design import Design
from leastwise.design.rows import Mask, Rows
from leastwise.diagnostics.scores import Misses
from leastwise.fitting.fit import Fit
from leastwise.kernels.arrays import Floats
from leastwise.moments.moments import Moments


@dataclass(frozen=True)
class Equation:
    """A coefficient for each of the design's terms, in the user's units."""

    design: Design
    coef: Floats
    intercept: float

    @classmethod
    def of(cls, fit: Fit) -> "Equation":
        """The little of a fit that predicting takes."""
        assert fit.design is not None
        return cls(fit.design, fit.solution.coef[0], float(fit.solution.intercept[0]))

    @property
    def target_mean(self) -> float:
        """The guess that the equation has to beat."""
        return self.design.means[self.design.schema.target.name]

    def misses_on(
        self, moments: Moments, mae: float = math.nan, is_estimate: bool = False
    ) -> Misses:
        """The errors on summarised rows."""
        return Misses.from_moments(
            moments, self.coef, self.intercept, self.target_mean, mae, is_estimate
        )

    def linear(self, rows: Rows) -> Floats:
        """The equation's value, which under ``--log`` is the logarithm of the prediction."""
        with np.errstate(all="ignore"):
            return self.design.encoder.combine(rows, self.coef) + self.intercept

    def in_target_units(self, linear: Floats) -> Floats:
        """Undo the target's logarithm, if it has one."""
        with np.errstate(over="ignore"):
            return np.exp(linear) if self.design.schema.target.log else linear

    def predict(self, rows: Rows) -> tuple[Floats, dict[str, Mask]]:
        """Predictions, with NaN where there is no rule, and the reasons for those."""
        values, reasons = self.in_target_units(self.linear(rows)), self.design.without_rule(rows)
        if (overflow := ~np.isfinite(values)).any():
            reasons["the prediction is too large for a 64-bit number"] = overflow
        for mask in reasons.values():
            values[mask] = np.nan
        return values, reasons
