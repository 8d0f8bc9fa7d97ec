"""Intervals for rows, by either method."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from leastwise.design.rows import Rows
from leastwise.fitting.fit import Fit
from leastwise.fitting.intervals.calibration import Calibration, covariates_of
from leastwise.fitting.intervals.leverage import Leverage
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.results import Coverage
from leastwise.inference.distributions import critical_t
from leastwise.kernels.arrays import Floats

REPORTED_LEVEL = 0.9

IntervalKind = Literal["observation", "mean"]


@dataclass(frozen=True)
class Bounds:
    """They are calibrated if there is a `calibration`, and else classical."""

    fit: Fit
    equation: Equation
    level: float
    kind: IntervalKind = "observation"
    calibration: Calibration | None = None
    leverage: Leverage | None = None  # None if the fit has no summary

    def around(self, rows: Rows) -> Floats:
        """(2, rows), on the scale that was fitted. NaN where the training rows bound nothing."""
        design, predictions = self.equation.design, self.equation.linear(rows)
        if self.calibration is None:
            return predictions + np.outer([-1, 1], self._margins(rows))
        leverage = self.leverage.of_new(rows) if self.leverage else np.zeros(len(rows))
        covariates = covariates_of(design, rows, predictions, leverage)
        return predictions + self.calibration.offsets(covariates, self.level)

    def coverage(self, rows: Rows) -> Coverage | None:
        """Among those of the rows that get an interval, if any does."""
        rows = rows.where(~rows.in_any(self.equation.without_rule(rows).values()))
        actual, (lower, upper) = rows.numbers[self._target], self.around(rows)
        slack = 1e-12 * np.abs(actual).max(initial=0)  # an exact fit misses by its rounding
        covered = int(np.count_nonzero((lower - slack <= actual) & (actual <= upper + slack)))
        bounded = int(np.count_nonzero(lower <= upper))
        return Coverage(self.level, bounded, covered) if bounded else None

    @property
    def _target(self) -> str:
        return self.equation.design.schema.target.name

    def _margins(self, rows: Rows) -> Floats:
        encoder, margins = self.equation.design.encoder, [np.empty(0)]
        if self.fit.effects:
            assert self.leverage is not None
            variance = self.leverage.of_new(rows) / self.leverage.mean_weight
            variance += (self.kind == "observation") / self._weights(rows)
            exact = self.fit.require_uncertainty()
            spread = float(exact.residual_sd[0]) * critical_t(self.level, exact.df_residual)
            return np.sqrt(variance) * spread
        for chunk in encoder.chunks(rows):
            X, weights = encoder.matrix(chunk), self._weights(chunk)
            margins.append(self.fit.margins(X, self.level, self.kind, weights)[:, 0])
        return np.concatenate(margins)

    def _weights(self, rows: Rows) -> Floats:
        """A row with none has the mean weight."""
        weight, moments = self.equation.design.schema.weight, self.fit.require_moments()
        given = rows.numbers.get(weight.name, 0) if weight else 0
        return np.where(np.greater(given, 0), given, moments.weight / moments.count)
