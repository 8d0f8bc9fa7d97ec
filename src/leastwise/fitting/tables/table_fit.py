"""A fit to tables, with the summary of their rows and the story of how it went."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from leastwise.design.design import Design
from leastwise.design.names import name_key
from leastwise.design.schema import Schema
from leastwise.errors import InputError, quoted
from leastwise.fitting.effects import ByLevel
from leastwise.fitting.fit import Fit
from leastwise.fitting.intervals.calibration import Calibration
from leastwise.fitting.intervals.leverage import Leverage
from leastwise.fitting.intervals.unseen import OutOfFold
from leastwise.fitting.tables import remarks
from leastwise.fitting.tables.predicting.equation import Dependency, Equation
from leastwise.fitting.tables.reading.holdout import Holdout
from leastwise.fitting.tables.reading.sample import Sample
from leastwise.fitting.tables.reading.split import Split
from leastwise.fitting.tables.reading.term_moments import TermMoments
from leastwise.fitting.tables.repeats.fingerprint import LearnedTable
from leastwise.fitting.tables.repeats.sketch import Sketch
from leastwise.fitting.tables.results import Results
from leastwise.kernels.arrays import Floats
from leastwise.kernels.caching import cached_property
from leastwise.kernels.double_double import DoubleDouble
from leastwise.solvers.exact.least_squares import exact_intercept
from leastwise.wording import listed, spelled


class Sampled(NamedTuple):
    """What a fresh fit keeps for its checks and its report, and a model file does not."""

    sample: Sample
    split: Split
    unseen_by: Equation | None  # the equation that never saw the held-out rows
    unseen_fit: tuple[Fit, TermMoments] | None = None  # and its fit, with the summary of its rows
    search: OutOfFold | None = None
    table: Callable[[], Any] = lambda: None  # gives the table again, while that is to be had


@dataclass(frozen=True, repr=False, eq=False)
class TableFit:
    fit: Fit
    seen: TermMoments
    results: Results
    learned: tuple[LearnedTable, ...]
    sketch: Sketch
    holdout: Holdout  # as it was asked for, since a tuned penalty and knots depend on it
    sampled: Sampled | None = None
    calibration: Calibration | None = None
    dependencies: tuple[Dependency, ...] | None = None  # from a model file, which spares a solve

    @property
    def design(self) -> Design:
        assert self.fit.design is not None
        return self.fit.design

    @property
    def schema(self) -> Schema:
        return self.design.schema

    @property
    def title(self) -> str:
        return "Two-stage least squares" if self.schema.first_stage else self.fit.method.title

    @cached_property
    def equation(self) -> Equation:
        return Equation.of(self.fit, self.seen, dependencies=self.dependencies)

    @cached_property
    def averaging(self) -> Equation:
        """The equation that answers every row."""
        return Equation.of(self.fit, self.seen, True, self.equation.dependencies)

    @cached_property
    def leverage(self) -> Leverage | None:
        return Leverage(self.fit, self.seen) if self.fit.moments else None

    @cached_property
    def line(self) -> Floats:
        """The intercept, and then each term's coefficient, in the units of the table."""
        solution, design = self.fit.solution, self.design
        line = DoubleDouble.of(np.append(solution.intercept, solution.coef))
        if design.origins and (exact := self.fit.uncertainty):  # whose spare digits are needed
            line[1:] = exact.coef[0]
            line[:1] = exact_intercept(exact.moments, exact.coef) * float(exact.fit_intercept)
        return design.reported(line) if design.origins else line.hi

    @property
    def coefficients(self) -> dict[str, float]:
        return dict(zip(self.design.names, self.line[1:].tolist(), strict=True))

    @property
    def intercept(self) -> float:
        return 0.0 if self.fit.effects else float(self.line[0])

    def effects(self, name: str) -> ByLevel:
        """`name` is an absorbed effect's, such as "firm" or "firm:year"."""
        effects, wanted = self.fit.effects, name_key(str(name))
        names = [each.name for each in effects.levels] if effects else []
        if not effects or wanted not in (keys := [*map(name_key, names)]):
            has = (
                f"It absorbs {listed(names)}."
                if names
                else "It absorbs none, and each level of a category is among its coefficients."
            )
            raise InputError(f"The model has no absorbed effect {quoted(name)}. {has}")
        return effects.by_level(
            names.index(name) if name in names else keys.index(wanted), float(self.line[0])
        )

    @property
    def notes(self) -> list[str]:
        """What was done with the data."""
        return remarks.fit_notes(self.design, self.results)

    @property
    def warnings(self) -> list[str]:
        """What deserves a look before the model is trusted."""
        warnings = [
            *self.results.warnings,
            *(self.fit.robust.warnings if self.fit.robust else ()),
            *(self.fit.adjustments.warnings if self.fit.adjustments else ()),
            *remarks.giveaway(self.fit),
            *remarks.extreme_quantile(self.fit),
            *remarks.missed_quantile(self.schema, self.results),
            *remarks.design_warnings(self.design),
            *(c.message for c in self.results.checks.values() if c.status == "warning"),
        ]
        return [*map(spelled, warnings)]
