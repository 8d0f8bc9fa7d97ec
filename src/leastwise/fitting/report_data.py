"""The numbers that a report shows, computed once for Python callers and the command line alike."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from leastwise.diagnostics.advice import Advice
from leastwise.diagnostics.checks import diagnose
from leastwise.diagnostics.column_advice import advice_for_columns
from leastwise.diagnostics.drawn_rows import DrawnRows, Predictions, draw_rows
from leastwise.diagnostics.evidence import Evidence
from leastwise.diagnostics.findings import Diagnostics
from leastwise.diagnostics.median_errors import median_errors
from leastwise.diagnostics.method_record import MethodRecord
from leastwise.diagnostics.playground import Playground, playground_of
from leastwise.diagnostics.ridge_trade_off import Penalty, RidgeTradeOff, trade_off_of
from leastwise.diagnostics.scores import with_medians
from leastwise.diagnostics.search_record import SearchRecord
from leastwise.fitting.by_column.view import ColumnView
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.caching import cached_property
from leastwise.wording import recording_cuts

_CURVE_POINTS = 400


@dataclass(frozen=True)
class ReportData:
    """Everything that a report draws. What can be derived is computed on first use."""

    evidence: Evidence
    target: str  # What the scores measure: "price", where `evidence.target` may be "log(price)".
    training: Predictions  # For the rows that `evidence.train` scores.
    held_out: Predictions | None = None  # For the rows of another table, which the model never saw.
    intervals: Floats | None = None  # (p, 2): 95% bounds of each coefficient, NaN where unknown.
    numeric: Sequence[int] | None = None  # The terms that are measurements; by default, not 0 or 1.
    # Those that are days since 1970 UTC, each with its column's time zone if it has one.
    dates: Mapping[int, str | None] = field(default_factory=dict)
    logs: Collection[int] = ()  # Those that are the natural logarithm of something.
    rare: Mapping[int, int] = field(default_factory=dict)  # The rows of those that have few.
    is_log: bool = False  # Whether `evidence.target` is the logarithm of `target`.
    penalty: Penalty | None = None  # What the model's is, if that is a ridge.
    loss_curve: Sequence[float] | None = None
    method: str = "Least squares"
    source: str = ""  # The data's name, such as a file's.
    rows_skipped: int = 0
    notes: Sequence[str] = ()  # Plain sentences on how the data was read and split.
    cautions: Sequence[str] = ()  # Warnings about the data, shown beside those of the checks.
    # The rows behind `evidence.train`: all of them, held-out ones too; only the training rows; or
    # given rows that are not the ones the model learned.
    rows_label: Literal["All rows", "Training rows", "Given rows"] = "All rows"
    # The evidence in the terms that were fitted, where those are better conditioned.
    as_fitted: Evidence | None = None
    # With the powers and products of dates and the like taken about their means. From zero they
    # are vast and cancel, so their sizes could not be compared.
    centred: "ReportData | None" = None
    advice: Sequence[Advice] | None = None  # By default, remedies are tried on the columns.
    search: SearchRecord | None = None  # If a search chose the terms.
    method_record: MethodRecord = field(default_factory=MethodRecord)
    view_of: Callable[[DrawnRows], ColumnView] | None = None
    cut_lists: dict[str, str] = field(default_factory=dict)  # As `recording_cuts` fills it.
    most_listed: int = 1000  # Terms in the table of coefficients, and in the playground.

    @cached_property
    def findings(self) -> Diagnostics:
        """The checks' findings, before any remedy is tried."""
        with recording_cuts(self.cut_lists):
            return diagnose(self.as_fitted or self.evidence, self.rows_label).spelled()

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """The findings with their remedies."""
        found = self.findings
        return found.advised(
            advice_for_columns(self.evidence, found) if self.advice is None else self.advice
        )

    @cached_property
    def drawn(self) -> DrawnRows:
        """The rows that every chart of rows draws."""
        return draw_rows(self.training, self.held_out, self.findings["influence"].labels)

    @cached_property
    def standardised(self) -> Floats:
        """The change in the prediction for one standard deviation of each term."""
        evidence = (self.centred or self).evidence
        return evidence.coef * evidence.spread[:-1]

    @cached_property
    def is_indicator(self) -> NDArray[np.bool_]:
        """Which terms are only ever 0 or 1."""
        X = self.evidence.sample.X
        return np.asarray(((X == 0) | (X == 1)).all(axis=0))

    @cached_property
    def ranking(self) -> Indices:
        """The terms, from the largest standardised coefficient to the smallest."""
        return np.argsort(-np.abs(self.standardised), kind="stable")

    @cached_property
    def example(self) -> int | None:
        """The strongest term whose coefficient can be read alone, if there is one."""
        evidence, overlapping = self.evidence, set(self.findings["collinearity"].terms)
        if len(evidence.derived) or evidence.spread[-1] == 0:
            return None
        rare = self.is_indicator & (np.abs(evidence.moments.mean[:-1] - 0.5) > 0.45)
        readable = (term for term in self.ranking if evidence.terms[term] not in overlapping)
        return next((int(t) for t in readable if self.standardised[t] and not rare[t]), None)

    @cached_property
    def losses(self) -> tuple[Indices, Floats] | None:
        """Iterations and their losses, for a model that has any."""
        return thinned_curve(self.loss_curve)

    @cached_property
    def ridge(self) -> RidgeTradeOff | None:
        """None unless the model minimises squared misses, and has a coefficient to shrink."""
        if self.evidence.robust or self.evidence.instrumented:
            return None
        return trade_off_of((self.centred or self).evidence, self.penalty)

    @cached_property
    def by_column(self) -> ColumnView:
        assert self.view_of
        return self.view_of(self.drawn)

    @cached_property
    def playground(self) -> Playground | None:
        """Rows of the numeric terms, strongest correlation first; None where there is none."""
        numeric = np.flatnonzero(~self.is_indicator) if self.numeric is None else self.numeric
        return playground_of(self.evidence, numeric, self.most_listed)


def judged_by_medians(
    data: ReportData, held_out: tuple[Floats, Floats] | None = None
) -> ReportData:
    """For a model of Huber's loss, with the median errors of the sampled rows. `held_out` gives the
    actual and predicted values of all such rows, where they are at hand."""
    evidence, own, others = data.evidence, data.training, data.held_out or data.training
    learned = own.is_random & ~own.is_held_out
    guess = float(np.median(own.actual[learned]))
    held_out = held_out or (others.actual[others.is_random], others.unseen[others.is_random])
    train, test = with_medians(
        (evidence.train, median_errors(own.actual[learned], own.predicted[learned], None, guess)),
        (evidence.test, median_errors(*held_out, None, guess)),
    )
    scored: dict[str, Any] = {"train": train, "test": test}
    as_fitted = data.as_fitted and replace(data.as_fitted, **scored)
    return replace(data, evidence=replace(evidence, **scored), as_fitted=as_fitted)


def thinned_curve(losses: Sequence[float] | None) -> tuple[Indices, Floats] | None:
    """Some iterations and their losses, with every early one, where the curve is steep."""
    if losses is None or not len(losses):
        return None
    spaced = [space(1, len(losses), _CURVE_POINTS) for space in (np.geomspace, np.linspace)]
    steps = np.unique(np.rint(spaced).astype(np.intp))
    return steps, np.asarray(losses, dtype=np.float64)[steps - 1]
