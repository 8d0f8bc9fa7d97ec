"""A model fitted to files: what ``lw.fit_file`` and ``lw.load`` return."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.design.schema import Schema
from leastwise.diagnostics.scores import finite
from leastwise.errors import InputError
from leastwise.fitting.tables import remarks
from leastwise.fitting.tables.equation import Equation
from leastwise.fitting.tables.fingerprint import Learned
from leastwise.fitting.tables.method import Method
from leastwise.fitting.tables.results import Results
from leastwise.fitting.tables.summary import Summary
from leastwise.inference.summary_table import Summary as SummaryTable
from leastwise.inference.tabulate import describe, tabulate
from leastwise.inference.uncertainty import Uncertainty
from leastwise.kernels.arrays import Floats
from leastwise.moments.moments import Moments
from leastwise.sources.files.paths import PathLike
from leastwise.wording import spelled

if TYPE_CHECKING:
    from leastwise.diagnostics.report_data import ReportData
    from leastwise.reporting.page import Report


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """The equation, the summary of the rows that it came from, and how well it did."""

    equation: Equation
    learned_summary: Summary
    method: Method
    results: Results
    learned: tuple[Learned, ...]
    report_data: "Callable[[], ReportData] | None" = field(default=None)

    @property
    def schema(self) -> Schema:
        """The columns' roles."""
        return self.equation.design.schema

    @property
    def coefficients(self) -> dict[str, float]:
        """Each term's coefficient, in the units of the file."""
        return dict(zip(self.equation.design.names, self.equation.coef.tolist(), strict=True))

    @property
    def intercept(self) -> float:
        """The equation's constant."""
        return self.equation.intercept

    @cached_property
    def moments(self) -> Moments | None:
        """The summary in the equation's terms; ``None`` if they are too many."""
        return self.learned_summary.moments_of(self.equation.design)

    @cached_property
    def uncertainty(self) -> Uncertainty | None:
        """What errors and intervals follow from; ``None`` where they would not be valid."""
        if self.moments is None or not self.method.is_least_squares:
            return None
        return Uncertainty(self.moments)

    @property
    def why_no_uncertainty(self) -> str:
        """For a model that has none."""
        if self.method.penalty:
            return "A penalty biases the coefficients, so errors and intervals would not be valid."
        return "Errors and intervals hold for the exact solution, which --solver exact gives."

    def summary(self, level: float = 0.95) -> SummaryTable:
        """Standard errors, p-values and intervals, as ``LinearRegression.summary()`` has them."""
        names = self.equation.design.names
        if self.uncertainty:
            return tabulate(self.uncertainty, names, 0, level)
        if self.moments is None:
            raise InputError("This model has too many terms for a summary; see .coefficients.")
        coef, intercept = self.equation.coef[None], np.array([self.intercept])
        return describe(self.moments, names, coef, intercept, self.why_no_uncertainty)

    @property
    def notes(self) -> list[str]:
        """What was done with the data."""
        results = self.results
        return [
            *([results.split_note] if results.split_note else []),
            *remarks.skipped_note(results.rows),
            *remarks.unused_notes(self.equation.design, results.set_aside),
            *remarks.design_notes(self.equation.design),
            *map(spelled, results.notes),
        ]

    @property
    def warnings(self) -> list[str]:
        """What deserves a look before the model is trusted."""
        return [
            *self.results.warnings,
            *(remarks.giveaway(self.equation, self.moments) if self.moments else []),
            *remarks.design_warnings(self.equation.design),
            *(c.message for c in self.results.checks.values() if c.status == "warning"),
        ]

    def predict(self, frame: Any) -> Floats:
        """Predict each row of a pandas or Polars data frame, finding the features by name.

        A row for which the model has no rule gets NaN, and a warning says why.
        """
        from leastwise.fitting.tables.predicting import predict_frame

        return predict_frame(self, frame, None)[0]

    def predict_interval(self, frame: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """The bounds within which each row's target falls with probability ``level``."""
        from leastwise.fitting.tables.predicting import predict_frame

        _, lower, upper = predict_frame(self, frame, level)
        return lower, upper

    def save(self, path: PathLike) -> None:
        """Write the model file, which holds no rows. It is written whole or not at all."""
        from leastwise.storage.model_file import save

        save(self, path)

    def report(self) -> "Report":
        """The interactive page. It draws a sample of the rows, so only a fresh fit has one."""
        from leastwise.reporting.page import Report

        if self.report_data is None:
            raise InputError(
                "There is no report for this model: it takes a fresh fit_file(...), of few enough "
                "terms for an exact summary. A loaded model holds no rows to draw."
            )
        return Report(self.report_data())

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        results, design = self.results, self.equation.design
        return {
            "target": self.schema.target.label,
            "coefficients": self.coefficients,
            "intercept": self.intercept,
            "rows": {**asdict(results.rows), "skipped": results.rows.skipped},
            "train": asdict(results.train),
            "test": asdict(results.test) if results.test else None,
            "inference": _inference(self.summary()) if self.uncertainty else None,
            "split": results.split,
            "cv": asdict(results.cv) if results.cv else None,
            "method": asdict(self.method),
            "columns": {column.name: column.kind for column in self.schema.features},
            "base_levels": {name: design.levels[name][key][0] for name, key in design.base.items()},
            "set_aside": results.set_aside,
            "diagnostics": {name: asdict(check) for name, check in results.checks.items()},
            "files": [{"name": file.name, "rows": file.rows} for file in self.learned],
            "notes": self.notes,
            "warnings": self.warnings,
        }

    def __repr__(self) -> str:
        from leastwise.reporting.model_text import model_text

        return model_text(self)


def _inference(summary: SummaryTable) -> dict[str, Any]:
    columns = summary.to_dict()
    terms = [
        {"term": term, **{key: finite(values[i]) for key, values in columns.items()}}
        for i, term in enumerate(columns.pop("term"))
    ]
    overall = ("adjusted_r2", "residual_sd", "f_statistic", "f_p_value", "aic", "bic")
    return {
        "level": summary.level,
        "terms": terms,
        "df_residual": summary.df_residual,
        **{key: finite(getattr(summary, key)) for key in overall},
    }
