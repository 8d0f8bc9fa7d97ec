"""Two-stage least squares, from one summary of the terms, the instruments and the target."""

from typing import NamedTuple

import numpy as np

from leastwise.errors import InputError
from leastwise.kernels.arrays import Floats, Indices
from leastwise.moments.factor import factor_features
from leastwise.moments.moments import Moments
from leastwise.solvers.exact.least_squares import solve
from leastwise.wording import counted


class Mixing(NamedTuple):
    """New features and a new target: `[X, y] @ matrix.T + offset`."""

    matrix: Floats
    offset: Floats


class TwoStages:
    """The summary's first `terms` features are the model's. `exogenous` are the places of all that
    the first stages use: the model's own exogenous terms, and the instruments."""

    def __init__(self, moments: Moments, terms: int, exogenous: Indices, centred: bool) -> None:
        self.moments, self.exogenous, self.centred = moments, exogenous, centred
        self.included = exogenous[exogenous < terms]
        self.endogenous = np.setdiff1d(np.arange(terms), exogenous)
        self._terms, self._units = terms, np.eye(moments.n_features + 1)
        shared, rank = self._rank(self.included), self._rank(np.arange(terms))
        self.instrument_rank, self.endogenous_rank = self._rank(exogenous) - shared, rank - shared
        if self.instrument_rank < self.endogenous_rank:
            raise InputError(
                f"There are too few instruments: {self.instrument_rank:,} for "
                f"{counted(self.endogenous_rank, 'endogenous term')}. One that repeats the other "
                "instruments, the exogenous terms or the effects does not count."
            )
        self._projected = self._project()
        self._projected_moments = moments.mixed(*self._projected)
        if len(factor_features(self._projected_moments, centred).basis) < rank:
            raise InputError(
                "The instruments do not move each endogenous term apart from the other terms, "
                "so the model is not identified."
            )

    def _rank(self, features: Indices) -> int:
        return len(factor_features(self.moments.select(features), self.centred).basis)

    def _project(self) -> Mixing:
        """The terms as the first stages predict them, and the target."""
        matrix, offset = self._units[[*range(self._terms), -1]], np.zeros(self._terms + 1)
        if count := len(self.endogenous):
            columns = self._units[np.append(self.exogenous, self.endogenous)]
            stages = solve(self.moments.mixed(columns, None, count), fit_intercept=self.centred)
            matrix[self.endogenous] = stages.coef @ self._units[self.exogenous]
            offset[self.endogenous] = stages.intercept
        return Mixing(matrix, offset)

    def second_stage(self) -> Mixing:
        """The predicted terms, and a target made of their fitted values and the model's own
        residuals. Least squares on those has the right coefficients and the right errors."""
        matrix, offset = (part.copy() for part in self._projected)
        coef = solve(self._projected_moments, fit_intercept=self.centred).coef[0]
        matrix[-1] -= coef @ (self._units[: self._terms] - matrix[:-1])
        offset[-1] = coef @ offset[:-1]
        return Mixing(matrix, offset)

    def conditional_stage(self, term: int) -> Mixing:
        """The exogenous columns, with what the other endogenous terms leave of one as target."""
        others = np.delete(np.arange(self._terms), term)
        columns = np.eye(self._terms + 1)[[*others, term]]
        coef = solve(self._projected_moments.mixed(columns), fit_intercept=self.centred).coef[0]
        rest = self._units[term] - (coef * np.isin(others, self.endogenous)) @ self._units[others]
        matrix = np.vstack([self._units[self.exogenous], rest])
        return Mixing(matrix, np.zeros(len(matrix)))
