"""A fit to tables, with the summary of their rows and the story of how it went."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from leastwise.design.schema import Schema
from leastwise.diagnostics.report_data import ReportData
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables import remarks
from leastwise.fitting.tables.equation import Equation
from leastwise.fitting.tables.fingerprint import LearnedTable
from leastwise.fitting.tables.results import Results
from leastwise.fitting.tables.term_moments import TermMoments
from leastwise.wording import spelled


@dataclass(frozen=True, repr=False, eq=False)
class TableFit:
    """All that a model file holds, and for a fresh fit, what its report draws."""

    fit: Fit
    seen: TermMoments
    results: Results
    learned: tuple[LearnedTable, ...]
    report_data: Callable[[], ReportData] | None = None

    @cached_property
    def equation(self) -> Equation:
        return Equation.of(self.fit)

    @property
    def schema(self) -> Schema:
        """The columns' roles."""
        return self.equation.design.schema

    @property
    def coefficients(self) -> dict[str, float]:
        """Each term's coefficient, in the units of the table."""
        return dict(zip(self.equation.design.names, self.equation.coef.tolist(), strict=True))

    @property
    def intercept(self) -> float:
        """The equation's constant."""
        return self.equation.intercept

    @property
    def notes(self) -> list[str]:
        """What was done with the data."""
        results, design = self.results, self.equation.design
        notes = [
            *filter(None, [results.split_note]),
            *remarks.skipped_note(results.rows),
            *remarks.unused_notes(design, results.set_aside),
            *remarks.design_notes(design),
            *results.notes,
        ]
        return [*map(spelled, notes)]

    @property
    def warnings(self) -> list[str]:
        """What deserves a look before the model is trusted."""
        warnings = [
            *self.results.warnings,
            *(remarks.giveaway(self.equation, self.fit.moments) if self.fit.moments else []),
            *remarks.design_warnings(self.equation.design),
            *(c.message for c in self.results.checks.values() if c.status == "warning"),
        ]
        return [*map(spelled, warnings)]
