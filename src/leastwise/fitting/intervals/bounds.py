"""Intervals for rows, by either method."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from leastwise.design.rows import Rows
from leastwise.fitting.fit import Fit
from leastwise.fitting.intervals.calibration import Calibration, covariates_of
from leastwise.fitting.intervals.leverage import Whitener
from leastwise.fitting.tables.equation import Equation
from leastwise.fitting.tables.results import Coverage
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
    whitener: Whitener | None = None  # for a calibration, if the fit has a summary

    def around(self, rows: Rows) -> Floats:
        """(2, rows), on the scale that was fitted. NaN where the training rows bound nothing."""
        design, predictions = self.equation.design, self.equation.linear(rows)
        if self.calibration is None:
            return predictions + np.outer([-1, 1], self._margins(rows))
        leverage = np.zeros(len(rows))
        if self.whitener and len(rows):
            matrices = map(design.encoder.matrix, design.encoder.chunks(rows))
            leverage = np.concatenate([*map(self.whitener.leverage, matrices)])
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
        design, moments = self.equation.design, self.fit.require_moments()
        margins, typical = [np.empty(0)], moments.weight / moments.count
        weight, encoder = design.schema.weight, design.encoder
        for chunk in encoder.chunks(rows):
            given = chunk.numbers.get(weight.name, typical) if weight else typical
            weights = np.where(np.greater(given, 0), given, typical)
            found = self.fit.margins(encoder.matrix(chunk), self.level, self.kind, weights)
            margins.append(found[:, 0])
        return np.concatenate(margins)
